/* The counters equal what really happened. */
#include "base/histogram.h"
#include "fixture.h"

static void each_read_counts_once_under_its_source(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_space *idle = space_open(f, a, "idle");
    read_range(b, "far", 3);
    assert_ok(tierce_invalidate(b->space, BYTES("behind the fills")));
    EVENTUALLY(stats(a).log_applied == 1);

    read_range(a, "far", 3);
    read_range(a, "cold", 5);
    read_range(a, "cold", 5);
    for (int i = 0; i < 2; i++)
        assert_fresh(get(a, "missing"), 0);
    f->origin->failures = 1;
    assert_result(get(a, "bad").result, TIERCE_ELOAD);
    assert_result(tierce_peek(a->space, BYTES("never"), &(tierce_value){0}), TIERCE_MISS);
    assert_fresh(finish(get_async(f, a, "async")), 1);
    assert_fresh(finish(get_async(f, a, "async")), 1);
    assert_ok(tierce_invalidate(a->space, BYTES("cold0")));
    assert_ok(tierce_set(a->space, BYTES("set"), BYTES("x"), NULL));

    EVENTUALLY(stats(a).flights == 0 && stats(a).loads_running == 0);
    tierce_snapshot all = stats(a), part = TIERCE_INIT(tierce_snapshot);
    assert_int_equal(all.l1_hits, 5 + 1 + 1);
    assert_int_equal(all.l2_hits, 3);
    assert_int_equal(all.origin_answers, 5 + 1 + 1);
    assert_int_equal(all.errors, 1);
    assert_int_equal(all.misses, 1);
    assert_int_equal(all.absent, 2);
    assert_int_equal(all.stale + all.fallbacks + all.filtered + all.shed + all.refreshes, 0);
    assert_int_equal(all.invalidations, 1);
    assert_int_equal(all.sets, 1);
    assert_int_equal(all.origin_loads, f->origin->loads - 3);
    assert_int_equal(all.origin_failures, 1);
    assert_int_equal(histogram_count(&all.origin_latency), all.origin_calls);
    assert_int_equal(all.redis_reads, 3 + 5 + 1 + 1 + 1 + 1);
    assert_true(histogram_count(&all.redis_latency) > 0);
    assert_int_equal(histogram_count(&all.invalidation_lag), 1);
    assert_int_equal(all.entries, 3 + 4 + 1 + 1 + 1);
    assert_int_equal(all.outbox_items, 0);
    assert_int_equal(all.memory_limit_bytes, 64 << 20);

    assert_ok(tierce_space_stats(a->space, &part));
    assert_int_equal(part.l1_hits, all.l1_hits);
    assert_ok(tierce_space_stats(idle, &part));
    assert_int_equal(part.l1_hits, 0);
    assert_ok(tierce_origin_stats(a->guard, &part));
    assert_int_equal(part.origin_loads, all.origin_loads);
    assert_int_equal(part.max_loads, 16);
    assert_ok(tierce_shard_stats(a->cache, 0, &part, NULL));
    assert_int_equal(part.redis_reads, all.redis_reads);
    assert_result(tierce_shard_stats(a->cache, 1, &part, NULL), TIERCE_EINVAL);
}

static void *hit_a_thousand_times(void *argument) {
    struct call *call = argument;
    for (int i = 0; i < 1000; i++)
        call->answer = get(call->node, "1");
    return NULL;
}

static void hits_by_threads_that_have_ended_still_count(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    for (int round = 0; round < 3; round++) {
        struct call *calls[20];
        for (int i = 0; i < 20; i++)
            calls[i] = call_in_thread(f, a, "1", hit_a_thousand_times);
        for (int i = 0; i < 20; i++)
            assert_fresh(finish(calls[i]), 1);
    }
    assert_int_equal(stats(a).l1_hits, 60000);
}

static void an_older_smaller_snapshot_is_not_overrun(void **state) {
    struct node *a = node_open(*state);
    assert_fresh(get(a, "1"), 1);
    tierce_snapshot older = {.size = offsetof(tierce_snapshot, filtered), .entries = 77};
    assert_ok(tierce_stats(a->cache, &older));
    assert_int_equal(older.origin_answers, 1);
    assert_int_equal(older.entries, 77);
}

static void the_parts_of_a_cache_can_be_listed(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_ptr_equal(tierce_space_at(a->cache, 0), a->space);
    assert_null(tierce_space_at(a->cache, 1));
    assert_string_equal(tierce_origin_name(tierce_origin_at(a->cache, 0)), "database");
    assert_null(tierce_origin_at(a->cache, 1));
    assert_contains(shard_info(a, 0).name, f->redis->url);
    EVENTUALLY(strcmp(shard_info(a, 0).eviction_policy, "noeviction") == 0);

    assert_string_equal(tierce_result_name(TIERCE_ESHED), "ESHED");
    assert_contains(tierce_result_text(TIERCE_ESHED), "shed");
    assert_string_equal(tierce_source_name(TIERCE_SOURCE_L2), "l2");
    assert_string_equal(tierce_mode_name(TIERCE_MODE_CACHE_ONLY), "cache-only");
    assert_null(tierce_mode_name(TIERCE_MODE_BYPASS + 1));
}

static void inspecting_changes_nothing(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    get_held(f, a, "1");
    assert_true(inspect(a, "1").loading);
    assert_true(inspect(b, "1").lease_left_ms > 0);
    origin_release(f->origin);
    EVENTUALLY(inspect(b, "1").l2.fresh);
    assert_false(inspect(b, "1").l1.held);
    assert_ok(tierce_clear(b->space));
    assert_string_equal(inspect(b, "1").l2.state, "invalidated");
    assert_int_equal(stats(b).l2_hits + stats(b).misses + stats(b).entries, 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(each_read_counts_once_under_its_source),
        CASE(hits_by_threads_that_have_ended_still_count),
        CASE(an_older_smaller_snapshot_is_not_overrun),
        CASE(the_parts_of_a_cache_can_be_listed),
        CASE(inspecting_changes_nothing),
    };
    return RUN_CASES(cases, argv);
}
