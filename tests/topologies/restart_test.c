/* One server that restarts, with and without its last writes. */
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

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_restart_that_loses_nothing_keeps_l2_warm),
        CASE(records_from_an_old_snapshot_stay_void),
        CASE(the_promises_hold_through_a_restart_from_an_old_snapshot),
    };
    return RUN_CASES(cases, argv);
}
