/* The reads that must not need the lock on a bad night. try_hit gives TIERCE_MISS for one that
 * does. */
#include "story.h"

#define MAX_LAG SECOND

static struct plan outage_plan(void) {
    struct plan plan = quiet_plan();
    plan.options.max_lag_ms = MAX_LAG / MILLISECOND;
    plan.origin.outage_reloads = 1;
    plan.spaces[0].rows = 20;
    return plan;
}

static void in_an_outage_hits_and_stale_answers_take_no_lock(void **state) {
    (void)state;
    struct plan plan = outage_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    for (int id = 0; id < 3; id++)
        EXPECT(a, id, 1, ORIGIN);
    cut_from(a, 0, 4 * SECOND);
    world_run(world, 2 * MAX_LAG);

    EXPECT(a, 0, 1, ORIGIN); /* the one reload of this second */
    EXPECT(a, 0, 1, L1);
    assert_true(hit(a, 0, ROLE_GET) == TIERCE_OK && !a->value.stale);
    assert_true(get(a, 1).event.stale && get(a, 2).event.stale);
    for (int round = 0; round < 20; round++)
        assert_true(hit(a, 1, round % 2 ? ROLE_GET : ROLE_PEEK) == TIERCE_OK && a->value.stale);

    world_run(world, SECOND); /* the next reload is due, and the first has run out */
    assert_int_equal(hit(a, 0, ROLE_GET), TIERCE_MISS);
    assert_int_equal(hit(a, 1, ROLE_GET), TIERCE_MISS);
    assert_int_equal(hit(a, 2, ROLE_PEEK), TIERCE_OK);
    world_run(world, 4 * SECOND);
    assert_int_equal(hit(a, 2, ROLE_PEEK), TIERCE_MISS);
    EXPECT(a, 2, 1, L1);
    end(world);
}

static void a_copy_past_l1_ttl_is_used_if_redis_fails_as_it_is_asked(void **state) {
    (void)state;
    struct plan plan = outage_plan();
    plan.spaces[0].options.l1_ttl_ms = 100;
    plan.spaces[0].options.soft_timeout_ms = 1000;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    EXPECT(a, 0, 1, ORIGIN);
    world_run(world, SECOND / 5);
    cut_from(a, 0, SECOND);
    for (int id = 1; id < 6; id++) { /* their timeouts open the breaker */
        call_read(a, row_at(world, 0, id), (struct read_plan){0});
        world_run(world, MILLISECOND);
    }
    EXPECT(a, 0, 1, L1);
    world_run(world, 4 * SECOND);
    end(world);
}

static void a_shard_that_is_away_slows_only_its_own_keys(void **state) {
    (void)state;
    struct plan plan = outage_plan();
    plan.shards = 2;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    for (int id = 0; id < 20; id++)
        EXPECT(a, id, 1, ORIGIN);
    cut_from(a, 1, 10 * SECOND);
    world_run(world, 2 * MAX_LAG);
    for (int id = 0; id < 20; id++)
        get(a, id);
    world_run(world, 3 * MAX_LAG);
    int healthy = 0;
    for (int id = 0; id < 20; id++) {
        bool is_healthy = node_route(a, row_at(world, 0, id)).reach == REACH_UP;
        healthy += is_healthy;
        assert_int_equal(hit(a, id, ROLE_GET) == TIERCE_OK && !a->value.stale, is_healthy);
    }
    assert_in_range(healthy, 1, 19);
    end(world);
}

static void a_process_that_was_frozen_gives_no_hit_before_its_timers_have_run(void **state) {
    (void)state;
    struct plan plan = outage_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    EXPECT(a, 0, 1, ORIGIN);
    EXPECT(a, 0, 1, L1);
    fault_pause(a, 2 * MAX_LAG);
    world_run(world, MAX_LAG + MILLISECOND);
    for (int round = 0; round < 20; round++)
        assert_int_equal(hit(a, 0, ROLE_GET), TIERCE_MISS);
    end(world);
}

static void filtered_ids_take_no_lock_until_they_are_inserted(void **state) {
    (void)state;
    struct plan plan = outage_plan();
    plan.spaces[0].filtered = true;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    world_run(world, SECOND);
    assert_int_equal(get(a, 100).result, TIERCE_ABSENT); /* it is doubted */
    assert_int_equal(get(a, 101).result, TIERCE_ABSENT);
    assert_int_equal(hit(a, 102, ROLE_GET), TIERCE_ABSENT);
    assert_int_equal(hit(a, 102, ROLE_PEEK), TIERCE_MISS);
    change(b, 102);
    EXPECT(a, 102, 1, ORIGIN);
    assert_int_equal(hit(a, 103, ROLE_GET), TIERCE_ABSENT);
    world_run(world, SECOND);
    assert_int_equal(hit(a, 103, ROLE_GET), TIERCE_MISS); /* the next doubt is due */
    end(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_an_outage_hits_and_stale_answers_take_no_lock),
        cmocka_unit_test(a_copy_past_l1_ttl_is_used_if_redis_fails_as_it_is_asked),
        cmocka_unit_test(a_shard_that_is_away_slows_only_its_own_keys),
        cmocka_unit_test(a_process_that_was_frozen_gives_no_hit_before_its_timers_have_run),
        cmocka_unit_test(filtered_ids_take_no_lock_until_they_are_inserted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
