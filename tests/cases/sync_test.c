/* Catching up with other nodes, and bulk jobs that keep pace with Redis. */
#include "base/histogram.h"
#include "fixture.h"

#include <unistd.h>

static int orders[2], receipts[2]; /* pipes to and from the writer */

static bool write_on_order(struct fixture *f, struct node *node) {
    close(orders[1]);
    for (int version; read(orders[0], &version, sizeof version) == sizeof version;) {
        origin_row(f->origin, "1")->version = version;
        int result = void_value(node, "1", (enum voiding)(version % VOIDINGS));
        if (write(receipts[1], &result, sizeof result) != sizeof result)
            return false;
    }
    return true;
}

static void after_a_sync_no_write_of_another_process_is_missed(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    assert_true(!pipe(orders) && !pipe(receipts));
    pid_t writer = child_start(f, write_on_order);
    struct node *a = node_open(f);
    for (int version = 2, result; version < 2 + sized(1500, 10000); version++) {
        assert_int_equal(write(orders[1], &version, sizeof version), sizeof version);
        assert_int_equal(read(receipts[0], &result, sizeof result), sizeof result);
        assert_ok(result);
        assert_ok(tierce_sync(a->cache, PATIENCE_MS));
        assert_fresh(get(a, "1"), version);
    }
    for (int i = 0; i < 2; i++)
        assert_true(!close(orders[i]) && !close(receipts[i]));
    assert_true(child_succeeded(f, writer));
}

static uint64_t round_trips(struct node *node) {
    tierce_snapshot snapshot = stats(node);
    return histogram_count(&snapshot.redis_latency);
}

/* The least of several tries, since a regular poll may come in between. */
static int64_t round_trips_of_syncs(struct fixture *f, struct node *node, size_t count) {
    int64_t least = NEVER;
    for (int try = 0; try < 3; try++) {
        struct call *calls[64];
        uint64_t before = round_trips(node);
        lab_relay_set(node->relay, (struct lab_rule){.replies = LAB_HOLD});
        for (size_t i = 0; i < count; i++) {
            calls[i] = call_new(f, node, "");
            assert_result(tierce_sync_async(node->cache, &calls[i]->async), TIERCE_PENDING);
        }
        lab_relay_set(node->relay, (struct lab_rule){0});
        for (size_t i = 0; i < count; i++)
            assert_ok(finish(calls[i]).result);
        least = min_i64(least, (int64_t)(round_trips(node) - before));
    }
    return least;
}

static void one_sync_costs_one_round_trip_and_many_at_once_at_most_two(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f);
    assert_int_equal(round_trips_of_syncs(f, a, 1), 1);
    assert_in_range(round_trips_of_syncs(f, a, 64), 1, 2);
}

static void a_sync_fails_while_redis_is_away_and_needs_none(void **state) {
    struct fixture *f = *state;
    f->cache.redis_timeout_ms = 100;
    struct node *a = node_open_relayed(f);
    lab_relay_set(a->relay, (struct lab_rule){.replies = LAB_HOLD});
    assert_true(tierce_sync(a->cache, 0) < 0);
    cut_off(a);
    EVENTUALLY(tierce_sync(a->cache, 0) == TIERCE_EREDIS);
    assert_contains(tierce_error(), "is not in use");
    reconnect(a);
    EVENTUALLY(tierce_sync(a->cache, 0) == TIERCE_OK);
    assert_refused(tierce_sync(a->cache, -1), TIERCE_EINVAL, "negative");
    f->cache.redis = NULL;
    assert_ok(tierce_sync(node_open(f)->cache, 0));
}

static tierce_id *make_ids(size_t count) {
    tierce_id *ids = malloc(count * (sizeof *ids + sizeof(struct id)));
    struct id *texts = (struct id *)(ids + count);
    for (size_t i = 0; i < count; i++) {
        texts[i] = numbered("", (int)i);
        ids[i] = (tierce_id){BYTES(texts[i].text)};
    }
    return ids;
}

static void a_bulk_job_is_slowed_and_never_becomes_a_clear(void **state) {
    enum { KEYS = 30000 };
    struct fixture *f = *state;
    f->cache.memory_bytes = 1 << 20;
    f->space.second_delete_ms = 100;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_id *ids = make_ids(KEYS);
    cache_in_both_levels(b, "spared");
    cache_in_both_levels(b, "29999");
    commit(f, "29999", 2);
    assert_ok(tierce_invalidate_many(a->space, ids, KEYS));
    assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    assert_ok(tierce_sync(b->cache, PATIENCE_MS));
    assert_fresh(get(b, "29999"), 2);
    assert_int_not_equal(get(b, "spared").source, TIERCE_SOURCE_ORIGIN);
    assert_true(stats(a).invalidations == KEYS && !stats(a).outbox_collapses);

    ids[KEYS - 1].size = 0;
    assert_refused(tierce_invalidate_many(a->space, ids, KEYS), TIERCE_EINVAL, "empty");
    assert_int_equal(stats(a).invalidations, KEYS);
    lab_redis_kill(f->redis);
    assert_result(tierce_invalidate_many(a->space, ids, KEYS - 1), TIERCE_QUEUED);
    free(ids);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(after_a_sync_no_write_of_another_process_is_missed),
        CASE(one_sync_costs_one_round_trip_and_many_at_once_at_most_two),
        CASE(a_sync_fails_while_redis_is_away_and_needs_none),
        CASE(a_bulk_job_is_slowed_and_never_becomes_a_clear),
    };
    return RUN_CASES(cases, argv);
}
