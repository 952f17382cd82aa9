/* Tags and prefixes void what they name, and as little else as can be. */
#include "base/hash.h"
#include "fixture.h"
#include "redis/tags.h"

enum { CROWD = 3 * MOST_EXACT_MARKS };

static struct id crowd[CROWD]; /* ids that, as tags, share one slot */

static void gather_crowd(void) {
    for (int count = 0, number = 0; count < CROWD; number++) {
        crowd[count] = numbered("c:", number);
        count += tierce__tag_hash(bytes_of(crowd[count].text)).slot == 77;
    }
}

static int load_tagged(tierce_load *load, const char *id, size_t id_len, void *user) {
    tierce_load_tag(load, id, id_len);
    return origin_load(load, id, id_len, user);
}

static void read_crowd(struct fixture *f, struct node *node, int count) {
    assert_ok(tierce_sync(node->cache, PATIENCE_MS));
    for (int i = 0; i < count; i++)
        assert_fresh(get(node, crowd[i].text), origin_row(f->origin, crowd[i].text)->version);
    EVENTUALLY(!stats(node).flights && !inspect(node, crowd[count - 1].text).lease_left_ms);
}

/* Returns how many more loads there were than changes. */
static int change_and_read(struct fixture *f, int count, int rounds) {
    f->space.load = load_tagged;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    uint64_t random = 1;
    int changes = 0;
    read_crowd(f, a, count);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0, step = 1 + (int)(random_next(&random) % 7); i < count;
             i += step, changes++) {
            commit(f, crowd[i].text, round + 2);
            assert_ok(tierce_invalidate_tag((i % 2 ? a : b)->cache, BYTES(crowd[i].text)));
        }
        struct node *reader = round % 3 == 2 ? node_open(f) : round % 3 ? a : b;
        read_crowd(f, reader, count);
    }
    return f->origin->loads - count - changes;
}

static void tags_that_share_a_slot_do_not_void_each_other(void **state) {
    assert_int_equal(change_and_read(*state, MOST_EXACT_MARKS, 18), 0);
}

static void past_the_bound_of_a_slot_nothing_old_is_served(void **state) {
    assert_true(change_and_read(*state, CROWD, 18) > 0);
}

static void marks_that_the_exact_list_lacks_void_their_whole_slot(void **state) {
    struct fixture *f = *state;
    f->space.load = load_tagged;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f);
    read_crowd(f, a, 2);
    commit(f, crowd[0].text, 2);
    assert_ok(tierce_invalidate_tag(a->cache, BYTES(crowd[0].text)));
    assert_true(lab_redis_run(f->redis, "DEL tierce:{log}:tags"));
    assert_ok(tierce_invalidate_tag(a->cache, BYTES(crowd[2].text)));
    assert_fresh(get(node_open(f), crowd[0].text), 2);
}

static void ignore_reply(const tierce_reply *reply, void *user) {
    (void)reply, (void)user;
}

static void many_unrelated_tags_void_almost_nothing_and_take_bounded_memory(void **state) {
    enum { VALUES = 2000, WINDOW = 1000 };
    struct fixture *f = *state;
    f->space.load = load_tagged;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f);
    assert_int_equal(read_range(a, "c:", VALUES).errors, 0);
    uint64_t before = 0;
    for (int i = 1; i <= sized(20000, 1000000); i++) {
        tierce_async async = {.queue = a->queue, .callback = ignore_reply};
        assert_result(
            tierce_invalidate_tag_async(a->cache, BYTES(numbered("other:", i).text), &async),
            TIERCE_PENDING);
        if (i % WINDOW == 0)
            EVENTUALLY(tierce_poll(a->queue) >= 0 && !stats(a).outbox_items);
        if (i == sized(20000, 100000)) {
            assert_in_range(read_range(node_open(f), "c:", VALUES).from[TIERCE_SOURCE_ORIGIN], 0,
                            VALUES / 100);
            assert_in_range(read_range(a, "c:", VALUES).from[TIERCE_SOURCE_L1],
                            VALUES - VALUES / 100, VALUES);
        }
        before = i == 700000 ? stats(a).memory_bytes : before;
    }
    assert_true(!before || stats(a).memory_bytes < before + 100000);
}

static void a_prefix_voids_the_keys_that_begin_with_its_whole_parts(void **state) {
    struct fixture *f = *state;
    const char *const ids[] = {"1:4:0", "1:4:a:b", "1:40:0", "1:4%3A:0", "2:4:0"};
    f->space.parts = 3;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    const struct {
        const char *prefix;
        unsigned voided;
    } cases[] = {
        {"order:1:4", 0x03}, {"order:1", 0x0F}, {"order:1:4:a:b", 0x02}, {"order:1:4:a", 0}};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        cache_in_both_levels(b, ids[i]);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(tierce_invalidate_prefix(a->cache, BYTES(cases[i].prefix)));
        assert_ok(tierce_sync(b->cache, PATIENCE_MS));
        struct node *reader = i % 2 ? node_open(f) : b;
        for (size_t id = 0; id < COUNT_OF(ids); id++) {
            assert_int_equal(get(reader, ids[id]).source == TIERCE_SOURCE_ORIGIN,
                             cases[i].voided >> id & 1);
            cache_in_both_levels(reader, ids[id]);
        }
    }
    assert_refused(tierce_invalidate_prefix(a->cache, BYTES("order")), TIERCE_EINVAL,
                   "is not <space>:<id>");
    f->space.parts = 0;
    space_open(f, a, "plain");
    assert_refused(tierce_invalidate_prefix(a->cache, BYTES("plain:1")), TIERCE_EINVAL,
                   "have no parts");
}

static void a_prefix_that_waits_for_redis_already_holds_on_its_node(void **state) {
    struct fixture *f = *state;
    f->space.parts = 2;
    struct node *a = node_open_relayed(f);
    cache_in_both_levels(a, "1:1");
    cut_off(a);
    commit(f, "1:1", 2);
    assert_result(tierce_invalidate_prefix(a->cache, BYTES("order:1")), TIERCE_QUEUED);
    reconnect(a);
    assert_fresh(get(a, "1:1"), 2);
}

static int scan_customers(tierce_scan *scan, void *user) {
    (void)user;
    return tierce_scan_id(scan, BYTES("1:4"));
}

static void the_filter_passes_what_lies_under_a_scanned_or_invalidated_prefix(void **state) {
    struct fixture *f = *state;
    f->space.parts = 3;
    f->space.filter_parts = 2;
    f->space.scan = scan_customers;
    struct node *a = node_open(f);
    EVENTUALLY(stats(a).filter_ready);
    assert_ok(tierce_invalidate_prefix(a->cache, BYTES("order:2")));
    assert_ok(tierce_invalidate_prefix(a->cache, BYTES("order:3:5")));
    assert_ok(tierce_invalidate(a->space, BYTES("4:6:0")));
    struct node *b = node_open(f);
    EVENTUALLY(stats(b).filter_ready);
    for (struct node *node = a; node <= b; node++) {
        for (int i = 0; !stats(node).filtered; i++) /* the first few are checked at the origin */
            assert_result(get(node, numbered("missing:1:", i).text).result, TIERCE_ABSENT);
        const char *const ids[] = {"1:4:9", "2:8:0", "3:5:1", "4:6:7"};
        for (size_t i = 0; i < COUNT_OF(ids); i++)
            assert_fresh(get(node, ids[i]), 1);
        assert_true(stats(node).filter_ready);
    }
}

static void the_log_stays_inside_its_size(void **state) {
    struct fixture *f = *state;
    f->cache.log_size_bytes = 256 << 10;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    char id[TIERCE_MAX_ID];
    for (int i = 0; i < 1000; i++) {
        assert_ok(
            tierce_invalidate(a->space, id, (size_t)sprintf(id, "%0*d", i % 2 ? 1000 : 700, i)));
        if (i % 100 == 0)
            assert_ok(tierce_sync(b->cache, PATIENCE_MS));
    }
    assert_in_range(lab_redis_integer(f->redis, "XLEN tierce:{log}:entries"), 200, 270);
    assert_int_equal(stats(b).gaps, 0);
}

int main(int argc, char **argv) {
    (void)argc;
    gather_crowd();
    const struct CMUnitTest cases[] = {
        CASE(tags_that_share_a_slot_do_not_void_each_other),
        CASE(past_the_bound_of_a_slot_nothing_old_is_served),
        CASE(marks_that_the_exact_list_lacks_void_their_whole_slot),
        CASE(many_unrelated_tags_void_almost_nothing_and_take_bounded_memory),
        CASE(a_prefix_voids_the_keys_that_begin_with_its_whole_parts),
        CASE(a_prefix_that_waits_for_redis_already_holds_on_its_node),
        CASE(the_filter_passes_what_lies_under_a_scanned_or_invalidated_prefix),
        CASE(the_log_stays_inside_its_size),
    };
    return RUN_CASES(cases, argv);
}
