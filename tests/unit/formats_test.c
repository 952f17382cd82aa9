/* Samples of what users have stored in Redis. Never change one: add to them. */
#include <stdio.h>

#include "check.h"
#include "core/filter/bloom.h"
#include "redis/poll.h"
#include "redis/record.h"
#include "redis/ring.h"

#define SAMPLE(text) ((struct bytes){text, sizeof(text) - 1})

static const char record_1[] =
    "Tc\x01V\x35\x08\0\0\x4d\0\0\0\0\0\0\0\x35\x58\x5c\x18\xa3\x01\0\0\x7c\xe8\x09\xe0\x03\0\0\0"
    "\x0b\0\0\0\0\0\0\0\x0c\0\0\0\0\0\0\0\x0d\0\0\0\0\0\0\0\x0e\0\0\0\0\0\0\0"
    "\xc0\x77\x65\x18\xa3\x01\0\0\xc0\x27\x09\0\0\0\0\0\x0b\0"
    "\x0a"
    "customer:7{\"id\":1}";
static const char record_2[] =
    "\x54\x63\x02\x56\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x3a\x2b\x89\x71\0\0"
    "\0\0\x0b\0\0\0\0\0\0\0\x0c\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    "\0\0\0\0\xc0\x77\x65\x18\xa3\x01\0\0\xc0\x27\x09\0\0\0\0\0\x02\0\x80\0\0\0\0\0\0\0"
    "\x01\x7a\x5b\x5d";
static const char written_1[] =
    "\x54\x63\x01\x57\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x78\x9b\xc6\xd0\0\0"
    "\0\0\x0b\0\0\0\0\0\0\0\x0c\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
    "\0\0\0\0\xc0\x77\x65\x18\xa3\x01\0\0\xc0\x27\x09\0\0\0\0\0\x03\0\0\x01\x7a\x5b\x5d";
static const char record_key[] = "tierce:order:1";
static const char batch_1[] = "\x01k\x07\0order:1M\x05\0ordert\x04\0"
                              "2916";
static const char ring_1[] = "3 2 1293477981\n"
                             "a redis://10.0.0.1:6379 1 1\n"
                             "b redis://10.0.0.2:6379 2 1\n";

TEST(a_record_is_read_whole_and_written_the_same) {
    struct record record;
    assert_true(tierce__record_read(&record, SAMPLE(record_key), SAMPLE(record_1)));
    const uint64_t pairs[][2] = {
        {record.kind, RECORD_LOADED},
        {record.ring_version, 3},
        {record.lease_token, 77},
        {record.lease_ms, 2101},
        {record.lease_end, 1800000002101},
        {record.era, 11},
        {record.schema, 12},
        {record.version, 13},
        {record.stamp, 14},
        {record.end, 1800000600000},
        {record.life_ms, 600000},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
    assert_true(bytes_equal(record.value, bytes_of("{\"id\":1}")));
    struct bytes tags = record.tags;
    assert_int_equal(tierce__tag_hash(tags_next(&tags)).slot, 2916);
    assert_int_equal(tags.size, 0);

    struct buffer written = {0};
    tierce__record_write(&written, SAMPLE(record_key), &record);
    assert_true(bytes_equal((struct bytes){written.data, written.size}, SAMPLE(record_1)));
    tierce__buffer_free(&written);
}

TEST(families_and_exact_lifetimes_are_read) {
    struct record record;
    assert_true(tierce__record_read(&record, SAMPLE(record_key), SAMPLE(record_2)));
    assert_int_equal(record.families, tierce__prefix_families(bytes_of("customer:")));
    assert_true(bytes_equal(record.tags, SAMPLE("\x01z")) &&
                bytes_equal(record.value, SAMPLE("[]")));

    assert_true(tierce__record_read(&record, SAMPLE(record_key), SAMPLE(written_1)));
    assert_true(record.kind == RECORD_WRITTEN && !record.exact_life);
    assert_true(bytes_equal(record.tags, SAMPLE("\x01z")));
}

TEST(a_tag_is_named_by_its_slot_its_family_and_its_check) {
    struct tag_name room;
    struct bytes name = tierce__tag_name(&room, bytes_of("customer:7"));
    assert_string_equal(name.data, "2916:7:817740307");
    struct tag_reach whole = tierce__tag_reach(name), bare = tierce__tag_reach(bytes_of("2916"));
    assert_true(whole.hash.slot == 2916 && whole.families == UINT64_C(1) << 7 && whole.has_check);
    assert_true(bare.hash.slot == 2916 && bare.families == ALL_FAMILIES && !bare.has_check);
    name = tierce__key_prefix_name(&room, bytes_of("orders:1"));
    assert_true(bytes_equal(name, bytes_of("8484::2176857871:orders:1")));
    assert_true(bytes_equal(tierce__tag_reach(name).key_prefix, bytes_of("orders:1")));
    assert_int_equal(tierce__tag_reach(name).families, 0);
    assert_int_equal(tierce__tag_reach(bytes_of("2916:")).families, 0);
    assert_false(tierce__tag_reach(bytes_of(":7")).has_slot);
}

TEST(a_record_that_is_cut_changed_or_moved_is_not_read) {
    struct record record;
    assert_false(tierce__record_read(&record, bytes_of("tierce:order:2"), SAMPLE(record_1)));
    for (size_t at = 0; at < sizeof record_1 - 1; at++) {
        assert_false(
            tierce__record_read(&record, SAMPLE(record_key), (struct bytes){record_1, at}));
        bool in_lease = at >= 4 && at < 24;
        for (int bit = 0; !in_lease && bit < 8; bit++) {
            char changed[sizeof record_1];
            memcpy(changed, record_1, sizeof changed);
            changed[at] ^= (char)(1 << bit);
            assert_false(tierce__record_read(&record, SAMPLE(record_key), SAMPLE(changed)));
        }
    }
}

TEST(a_log_entry_and_a_mark_are_read) {
    const struct invalidation expected[] = {{TARGET_KEY, false, SAMPLE("order:1"), 0},
                                            {TARGET_MODULE, true, SAMPLE("order"), 0},
                                            {TARGET_TAG, false, SAMPLE("2916"), 0}};
    struct bytes batch = SAMPLE(batch_1);
    struct invalidation each;
    assert_true(tierce__batch_open(&batch));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(tierce__batch_next(&batch, &each));
        assert_int_equal(each.target, expected[i].target);
        assert_int_equal(each.again, expected[i].again);
        assert_true(bytes_equal(each.name, expected[i].name));
    }
    assert_false(tierce__batch_next(&batch, &each));
    assert_false(tierce__batch_open(&(struct bytes){batch_1, sizeof batch_1 - 2}));

    assert_true(tierce__mark_from_field(&each, bytes_of("T2916")));
    assert_true(each.target == TARGET_TAG && each.again &&
                bytes_equal(each.name, bytes_of("2916")));
    assert_false(tierce__mark_from_field(&each, bytes_of(".era")));
}

TEST(a_ring_gives_each_key_the_same_owner) {
    const char owners[] = "bbbabbbbbaaabbbbbabbabbabaaababaabbbbbbb";
    struct ring *ring = tierce__ring_parse(SAMPLE(ring_1));
    assert_non_null(ring);
    assert_int_equal(ring->version, 3);
    assert_int_equal(ring->floor, 2);
    for (size_t i = 0; owners[i]; i++) {
        char key[32];
        snprintf(key, sizeof key, "order:%zu", i);
        assert_int_equal(ring->members[tierce__ring_owner(ring, bytes_of(key))].name.data[0],
                         owners[i]);
    }
    tierce__ring_free(ring);
    assert_null(tierce__ring_parse((struct bytes){ring_1, sizeof ring_1 - 5}));
}

TEST(a_filter_sets_the_same_bits) {
    uint8_t bits[8] = {0};
    struct bloom bloom = {.bits = bits, .size = sizeof bits, .probes = 7};
    bloom_add(&bloom, bloom_hash(bytes_of("1")));
    bloom_add(&bloom, bloom_hash(bytes_of("22")));
    assert_memory_equal(bits, "\x40\x04\x80\x49\x92\x15\x00\x02", sizeof bits);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_read_whole_and_written_the_same),
        cmocka_unit_test(families_and_exact_lifetimes_are_read),
        cmocka_unit_test(a_tag_is_named_by_its_slot_its_family_and_its_check),
        cmocka_unit_test(a_record_that_is_cut_changed_or_moved_is_not_read),
        cmocka_unit_test(a_log_entry_and_a_mark_are_read),
        cmocka_unit_test(a_ring_gives_each_key_the_same_owner),
        cmocka_unit_test(a_filter_sets_the_same_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
