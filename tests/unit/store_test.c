/* The budget, eviction and pins. */
#include "store_fixture.h"

#include <sys/resource.h>

static void fills_most_of_its_budget_and_no_more(void **state) {
    (void)state;
    struct store *store = new_store(4 * MIB, 0);
    for (unsigned n = 0; n < 40000; n++) {
        assert_true(put(store, n, 1000));
        assert_in_range(tierce__store_usage(store).bytes, 0, 4 * MIB);
    }
    struct store_usage usage = tierce__store_usage(store);
    assert_in_range(usage.entries * 1000, 4 * MIB / 100 * 84, 4 * MIB);
    assert_int_equal(usage.entries + usage.evictions, 40000);
    tierce__store_free(store);
}

static void holds_exactly_max_entries(void **state) {
    (void)state;
    for (unsigned most = 1; most < 3000; most = most * 3 + 1) {
        struct store *store = new_store(64 * MIB, most);
        for (unsigned n = 0; n < most; n++)
            put(store, n, 10);
        assert_int_equal(count_held(store, 0, most), most);
        for (unsigned n = most; n < 3 * most; n++)
            put(store, n, 10);
        assert_int_equal(count_held(store, 0, 3 * most), most);
        tierce__store_free(store);
    }
}

static void a_charge_evicts_and_its_return_makes_room(void **state) {
    (void)state;
    struct store *store = new_store(MIB, 0);
    for (unsigned n = 0; n < 9000; n++)
        put(store, n, 100);
    uint64_t full = tierce__store_usage(store).entries;
    tierce__store_charge(store, MIB / 2);
    assert_in_range(tierce__store_usage(store).entries, full * 4 / 10, full / 2);
    assert_in_range(tierce__store_usage(store).bytes, MIB / 2, MIB);
    tierce__store_charge(store, MIB);
    assert_int_equal(tierce__store_usage(store).entries, 0);
    assert_false(put(store, 1, 0));
    tierce__store_charge(store, -(ptrdiff_t)(MIB + MIB / 2));
    for (unsigned n = 0; n < 9000; n++)
        put(store, n, 100);
    assert_in_range(tierce__store_usage(store).entries, full * 98 / 100, full * 102 / 100);
    tierce__store_free(store);
}

static void a_charge_evicts_nothing_that_still_fits_wherever_the_gap_is(void **state) {
    (void)state;
    for (unsigned gap = 0; gap <= 1200; gap += 100) {
        struct store *store = new_store(4 * MIB, 0);
        for (unsigned n = 0; n < 3000; n++)
            put(store, n, 1000);
        for (unsigned n = gap; n < gap + 1800; n++)
            tierce__store_remove(store, KEY(store, n));
        tierce__store_charge(store, 2 * MIB);
        assert_int_equal(count_held(store, 0, 3000), 1200);
        tierce__store_free(store);
    }
}

static void ids_of_every_length_are_compared_to_the_last_byte(void **state) {
    (void)state;
    char id[80], other[80];
    for (size_t size = 1; size <= sizeof id; size++) {
        memset(id, 'a', size);
        memset(other, 'a', size);
        assert_true(same_bytes(id, other, size));
        for (size_t at = 0; at < size; other[at++] = 'a') {
            other[at] = 'b';
            assert_false(same_bytes(id, other, size));
        }
    }
}

static void a_refused_value_takes_only_its_own_key(void **state) {
    (void)state;
    struct store *store = new_store(MIB, 0);
    for (unsigned n = 0; n < 100; n++)
        put(store, n, 100);
    assert_false(put(store, 0, 900 * KIB));
    assert_int_equal(count_held(store, 0, 1), 0);
    assert_int_equal(count_held(store, 1, 100), 99);
    tierce__store_free(store);
}

/* The popular entries lie all over the arena, so only moving them leaves a gap this large. */
static void a_large_value_displaces_only_its_weight_of_unpopular_ones(void **state) {
    (void)state;
    struct store *store = new_store(16 * MIB, 0);
    for (unsigned n = 0; n < 12000; n++)
        put(store, n, 1000);
    for (unsigned n = 0; n < 12000; n++)
        if (n % 2)
            read_through(store, n, 1000);
    assert_true(put(store, 50000, 5 * MIB));
    assert_true(is_intact(tierce__store_find(store, KEY(store, 50000)), 50000));
    assert_in_range(count_held(store, 0, 12000), 8500, 12000);
    tierce__store_free(store);
}

static void a_scan_leaves_the_popular_keys(void **state) {
    (void)state;
    struct store *store = new_store(64 * MIB, 1000);
    for (unsigned i = 0; i < 5000; i++)
        read_through(store, i % 500, 10);
    for (unsigned n = 1000; n < 7000; n++)
        read_through(store, n, 10);
    assert_in_range(count_held(store, 0, 500), 495, 500);
    tierce__store_free(store);
}

static void a_loop_larger_than_the_cache_still_hits(void **state) {
    (void)state;
    struct store *store = new_store(64 * MIB, 1000);
    unsigned hits = 0;
    for (unsigned i = 0; i < 40000; i++)
        hits += read_through(store, i % 2000, 10);
    assert_in_range(hits, 40000 * 35 / 100, 40000 / 2); /* LRU has none */
    tierce__store_free(store);
}

/* The best that any policy can do is to keep one cache's worth of the loop from its first lap. */
static void a_loop_hits_from_its_second_lap(void **state) {
    (void)state;
    uint64_t random = 0;
    for (int round = 0; round < 20; round++) {
        unsigned capacity = 200 + (unsigned)(random_next(&random) % 3000);
        unsigned length = capacity + capacity * (unsigned)(10 + random_next(&random) % 200) / 100;
        unsigned first = (unsigned)(random_next(&random) % 1000000), hits = 0;
        struct store *store = new_store(64 * MIB, capacity);
        for (unsigned i = 0; i < 2 * length; i++)
            hits += read_through(store, first + i % length, 10);
        assert_in_range(hits, capacity * 3 / 4, capacity);
        tierce__store_free(store);
    }
}

static void the_window_grows_when_only_recent_keys_return(void **state) {
    (void)state;
    struct store *store = new_store(64 * MIB, 1000);
    uint64_t random = 0;
    unsigned hits = 0;
    for (unsigned n = 300; n < 40300; n++) {
        read_through(store, n, 10);
        hits += read_through(store, n - (unsigned)(random_next(&random) % 300), 10);
    }
    assert_in_range(hits, 40000 * 90 / 100, 40000);
    tierce__store_free(store);
}

static void a_replaced_entry_keeps_its_standing(void **state) {
    (void)state;
    struct store *store = new_store(64 * MIB, 1000);
    for (unsigned i = 0; i < 2000; i++)
        read_through(store, i % 500, 10);
    for (unsigned n = 0; n < 500; n++)
        put_version(store, n, 200, 2);
    for (unsigned n = 1000; n < 4000; n++)
        put(store, n, 10);
    assert_in_range(count_held(store, 0, 500), 495, 500);
    tierce__store_free(store);
}

static bool is_version_13(const struct entry *entry, void *owner) {
    (void)owner;
    return tierce__entry_copy(entry).version == 13;
}

static void the_hand_drops_dead_entries_however_popular(void **state) {
    (void)state;
    struct store *store = tierce__store_new(
        &(struct store_config){.memory_bytes = MIB, .max_entries = 100, .is_dead = is_version_13});
    for (unsigned i = 0; i < 300; i++) {
        put_version(store, i % 100, 10, 13);
        read_through(store, i % 100, 10);
    }
    for (unsigned n = 100; n < 200; n++)
        put(store, n, 10);
    assert_int_equal(count_held(store, 100, 200), 100);
    tierce__store_free(store);
}

static void absent_rows_take_at_most_a_tenth(void **state) {
    (void)state;
    for (size_t max_entries = 0; max_entries <= 1000; max_entries += 1000) {
        struct store *store = new_store(MIB, max_entries);
        for (unsigned n = 0; n < 9000; n++)
            put(store, n, 100);
        unsigned rows = count_held(store, 0, 9000);
        for (unsigned n = 10000; n < 60000; n++)
            assert_true(put_absent(store, n));
        assert_in_range(count_held(store, 0, 9000), rows * 87 / 100, rows);
        unsigned absent = count_held(store, 10000, 60000);
        assert_in_range(absent, 100, max_entries ? 100 : MIB / 10 / sizeof(struct entry));
        assert_int_equal(count_held(store, 60000 - absent, 60000), absent);
        tierce__store_free(store);
    }
}

static void pins_nest_and_outlast_removal(void **state) {
    (void)state;
    struct store *store = new_store(64 * KIB, 0);
    struct reader *reader = tierce__reader_new(store);
    const struct entry *pinned[READER_DEPTH];
    for (unsigned n = 0; n < READER_DEPTH; n++) {
        put(store, n, 3000);
        assert_null(tierce__reader_pin(reader, KEY(store, 99)));
        assert_non_null(pinned[n] = tierce__reader_pin(reader, KEY(store, n)));
    }
    assert_null(tierce__reader_pin(reader, KEY(store, 0)));
    tierce__store_remove(store, KEY(store, 0));
    for (unsigned i = 0; i < 5000; i++) {
        put_version(store, 1 + i % 700, i * 37 % 9000, i);
        assert_in_range(tierce__store_usage(store).bytes, 0, 64 * KIB);
    }
    for (unsigned n = READER_DEPTH; n--;) {
        assert_int_equal(tierce__entry_copy(pinned[n]).value_size, 3000);
        assert_true(is_intact(pinned[n], n));
        tierce__reader_unpin(reader);
    }
    assert_true(put(store, 1, 32 * KIB));
    tierce__store_free(store);
}

static void a_store_that_cannot_be_mapped_is_an_error(void **state) {
    (void)state;
    if (EMULATED) /* qemu ignores this limit */
        skip();
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){KIB * MIB, before.rlim_max}), 0);
    struct store *store = tierce__store_new(&(struct store_config){.memory_bytes = 2 * KIB * MIB});
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_null(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fills_most_of_its_budget_and_no_more),
        cmocka_unit_test(holds_exactly_max_entries),
        cmocka_unit_test(a_charge_evicts_and_its_return_makes_room),
        cmocka_unit_test(a_charge_evicts_nothing_that_still_fits_wherever_the_gap_is),
        cmocka_unit_test(ids_of_every_length_are_compared_to_the_last_byte),
        cmocka_unit_test(a_refused_value_takes_only_its_own_key),
        cmocka_unit_test(a_large_value_displaces_only_its_weight_of_unpopular_ones),
        cmocka_unit_test(a_scan_leaves_the_popular_keys),
        cmocka_unit_test(a_loop_larger_than_the_cache_still_hits),
        cmocka_unit_test(a_loop_hits_from_its_second_lap),
        cmocka_unit_test(the_window_grows_when_only_recent_keys_return),
        cmocka_unit_test(a_replaced_entry_keeps_its_standing),
        cmocka_unit_test(the_hand_drops_dead_entries_however_popular),
        cmocka_unit_test(absent_rows_take_at_most_a_tenth),
        cmocka_unit_test(pins_nest_and_outlast_removal),
        cmocka_unit_test(a_store_that_cannot_be_mapped_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
