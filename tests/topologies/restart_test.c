/* One server over a long life: restarts with and without its last writes, and flushed scripts. */
#include "topology.h"

static void save(void *redis) {
    assert_runs(redis, "SAVE");
}

static void restart(void *redis) {
    assert_true(lab_redis_restart(redis));
}

static void save_and_restart(void *redis) {
    save(redis);
    restart(redis);
}

static void a_restart_that_loses_nothing_keeps_l2_warm(void **state) {
    struct fixture *f = *state;
    assert_l2_stays_warm(f, save_and_restart, f->redis);
}

static void records_from_an_old_snapshot_stay_void(void **state) {
    struct fixture *f = *state;
    assert_lost_writes_stay_void(f, save, restart, f->redis);
}

static void the_promises_hold_through_a_restart_from_an_old_snapshot(void **state) {
    struct fixture *f = *state;
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_LOST);
    save(f->redis);
    traffic_run(traffic, 300);
    restart(f->redis);
    traffic_settle(traffic);
    assert_runs(f->redis, "SCRIPT FLUSH");
    traffic_finish(traffic);
}

static void an_old_snapshot_stays_void_when_no_node_survives(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 300;
    struct node *before = node_open(f);
    cache_in_both_levels(before, "1");
    save(f->redis);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(before->space, BYTES("1")));
    assert_ok(node_close(before));
    restart(f->redis);
    struct node *after = node_open(f);
    assert_from(get(after, "1"), 2, TIERCE_SOURCE_ORIGIN);
    EVENTUALLY(node_logged(after, "restarted or replaced"));
}

static void the_first_set_after_the_scripts_are_flushed_is_stored(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    for (int version = 1; version < 10; version++) {
        struct id value = numbered("1=v", version);
        assert_runs(f->redis, "SCRIPT FLUSH");
        assert_ok(tierce_set(a->space, BYTES("1"), BYTES(value.text), NULL));
        assert_turns(b, "1", version, PATIENCE_MS);
    }
}

static void the_log_passes_round_positions(void **state) {
    struct fixture *f = *state;
    assert_runs(f->redis, "HSET tierce:{log}:state .head 99999990");
    struct node *a = node_open(f), *b = node_open(f);
    f->origin->tag = TAG;
    for (int version = 2; version < 20; version++) {
        cache_in_both_levels(b, "1");
        commit(f, "1", version);
        assert_ok(void_value(a, "1", version % VOIDINGS));
        assert_turns(b, "1", version, PATIENCE_MS);
    }
    assert_runs(f->redis, "HSET tierce:{log}:state .head 100099990");
    assert_runs(f->redis, "DEL tierce:{log}:entries");
    for (int i = 0; i < 20; i++) /* now the trimming does */
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_int_equal(stats(a).redis_failures + stats(b).redis_failures, 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_restart_that_loses_nothing_keeps_l2_warm),
        CASE(records_from_an_old_snapshot_stay_void),
        CASE(an_old_snapshot_stays_void_when_no_node_survives),
        CASE(the_first_set_after_the_scripts_are_flushed_is_stored),
        CASE(the_log_passes_round_positions),
        CASE(the_promises_hold_through_a_restart_from_an_old_snapshot),
    };
    return RUN_CASES(cases, argv);
}
