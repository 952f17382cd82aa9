/* Stories of lifetimes, clocks, restarts and failovers. */
#include "story.h"

/* Runs to the middle of the millisecond in which the record of row 0 has this much life left. */
static void run_until_left(struct world *world, int64_t left_ms) {
    struct record stored = record_of(primary(world), 0);
    assert_true(stored.kind);
    int64_t at = (stored.end - left_ms) * MILLISECOND + MILLISECOND / 2;
    world_run(world, at - primary(world)->clock_offset - now(world));
}

static void a_record_with_no_life_left_is_expired_and_never_unlimited(void **state) {
    (void)state;
    for (int variant = 0; variant < 6; variant++) {
        int64_t left_ms = 1 - variant % 3;
        bool origin_fails = variant >= 3;
        struct plan plan = quiet_plan();
        struct world *world = begin(&plan);
        struct node *a = connected(node_start(world)), *b = connected(node_start(world));
        EXPECT(a, 0, 1, ORIGIN);
        run_until_left(world, left_ms);
        if (left_ms > 0) {
            struct answer last = get(b, 0);
            assert_int_equal(last.event.source, TIERCE_SOURCE_L2);
            assert_false(last.event.stale);
            assert_in_range(last.ttl_ms, 0, 1);
            world_run(world, MILLISECOND);
        }
        world->slow_until = origin_fails ? NEVER : 0;
        world->slow_load_time = MINUTE;
        struct answer next = get(b, 0);
        assert_int_equal(next.result, TIERCE_OK);
        assert_int_equal(next.event.stale, origin_fails);
        assert_int_equal(next.event.source, origin_fails ? TIERCE_SOURCE_L1 : TIERCE_SOURCE_ORIGIN);
        end(world);
    }
}

static void sleep_through(struct world *world, int64_t duration) {
    for (int i = 1; i <= world->node_count; i++)
        fault_pause(world->nodes[i], duration);
    world_run(world, duration + SECOND);
}

static void the_longest_lifetime_does_not_wrap_round(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.spaces[0].options = (tierce_space_options){.ttl_ms = TIERCE_MAX_TTL_MS,
                                                    .stale_while_refresh_ms = TIERCE_FOREVER,
                                                    .refresh_ahead_percent = TIERCE_OFF};
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    EXPECT(a, 0, 1, ORIGIN);
    EXPECT(b, 0, 1, L2);
    assert_in_range(get(b, 0).ttl_ms, TIERCE_MAX_TTL_MS / 100 * 85 - 100, TIERCE_MAX_TTL_MS);
    assert_int_equal(node_stats(a).redis_failures + node_stats(b).redis_failures, 0);

    sleep_through(world, 300 * DAY);
    EXPECT(b, 0, 1, L2);
    sleep_through(world, 100 * DAY);
    struct answer expired = get(b, 0);
    assert_true(expired.result == TIERCE_OK && expired.event.stale);
    assert_true(expired.event.end - expired.event.begin < MICROSECOND);
    world_run(world, SECOND);
    EXPECT(b, 0, 1, L1);
    assert_int_equal(world->loads, 2);
    end(world);
}

/* Rows 0 and 3 are tagged red. */
static void void_by_marks(struct node *writer, struct node *other, int64_t version) {
    struct world *world = writer->world;
    row_commit(world, row_at(world, 0, 0), false, 1);
    tell(writer, (struct write_plan){.kind = EVENT_TAG, .name = "red"});
    EXPECT(other, 0, version, ORIGIN);
    EXPECT(writer, 0, version, L2);
    EXPECT(other, 1, version - 1, L1);

    row_commit(world, row_at(world, 0, 1), false, 0);
    tell(writer, (struct write_plan){.kind = EVENT_CLEAR, .name = "order"});
    EXPECT(writer, 1, version, ORIGIN);
    EXPECT(other, 1, version, L2);
    world_run(world, SECOND);
    EXPECT(writer, 1, version, L1);
    EXPECT(other, 1, version, L1);
}

/* The core reads no wall clock, so the nodes' monotonic clocks are skewed and the server's steps.
 */
static void skewed_and_stepped_clocks_change_neither_marks_nor_lifetimes(void **state) {
    (void)state;
    for (int64_t step = -HOUR; step <= HOUR; step += 2 * HOUR) {
        struct plan plan = quiet_plan();
        struct world *world = begin(&plan);
        struct node *slow = connected(node_start_with_clock(world, DAY - 15 * MINUTE));
        struct node *fast = connected(node_start_with_clock(world, DAY + 15 * MINUTE));
        for (int id = 0; id < 2; id++) {
            EXPECT(slow, id, 1, ORIGIN);
            EXPECT(fast, id, 1, L2);
        }
        void_by_marks(slow, fast, 2);
        EXPECT(slow, 2, 1, ORIGIN);
        fault_step_clock(primary(world), step);
        world_run(world, SECOND * 3 / 2);
        if (step > 0) { /* to a node, that looks as if its own clock had stood still */
            EXPECT(slow, 1, 2, ORIGIN);
            EXPECT(slow, 2, 1, ORIGIN);
        }
        EXPECT(slow, 2, 1, L1);
        void_by_marks(fast, slow, 3);

        EXPECT(fast, 4, 1, ORIGIN);
        world_run(world, TTL_MS * MILLISECOND - 20 * MILLISECOND);
        EXPECT(fast, 4, 1, L1);
        EXPECT(slow, 4, 1, L2);
        world_run(world, 20 * MILLISECOND);
        EXPECT(slow, 4, 1, ORIGIN);
        EXPECT(fast, 4, 1, L2);
        end(world);
    }
}

static void a_silent_redis_costs_one_timeout_and_then_nothing(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *node = connected(node_start(world));
    fault_hinder(world, (struct hindrance){.directions = BOTH_WAYS}, MINUTE);
    int id = 0;
    for (; !node_stats(node).redis_breaker_open; id++) {
        struct answer slow = get(node, id);
        assert_int_equal(slow.result, TIERCE_OK);
        assert_true(slow.event.end - slow.event.begin < 102 * MILLISECOND);
    }
    assert_in_range(id, 1, 3);
    struct answer quick = get(node, id);
    assert_int_equal(quick.result, TIERCE_OK);
    assert_true(quick.event.end - quick.event.begin < 2 * MILLISECOND);
    end(world);
}

static void a_node_that_only_saw_a_lost_write_restores_it(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *writer = connected(node_start(world));
    connected(node_start(world));
    EXPECT(writer, 0, 1, ORIGIN);
    fault_replace(world, world->seats[0],
                  (struct succession){.lost = SECOND, .downtime = MILLISECOND, .restart = true});
    change(writer, 0);
    node_kill(writer);
    world_run(world, 2 * SECOND);
    struct node *newcomer = connected(node_start(world));
    EXPECT(newcomer, 0, 2, ORIGIN);
    end(world);
}

static void a_failover_that_loses_nothing_keeps_both_levels_warm(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_SENTINEL;
    plan.spaces[0].options.ttl_ms = 10 * TTL_MS;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    change(b, 0);
    EXPECT(a, 0, 2, ORIGIN);
    fault_replace(world, world->seats[0], (struct succession){.downtime = SECOND});
    world_run(world, 3 * SECOND);
    EXPECT(a, 0, 2, L1);
    EXPECT(b, 0, 2, L2);
    end(world);
}

static void a_deposed_primary_confirms_nothing(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_SENTINEL;
    plan.options.max_lag_ms = 1000;
    struct world *world = begin(&plan);
    struct node *moves = connected(node_start(world)), *stays = connected(node_start(world));
    EXPECT(stays, 0, 1, ORIGIN);
    fault_hinder(world,
                 (struct hindrance){.node = stays, .only_sentinels = true, .directions = BOTH_WAYS},
                 MINUTE);
    fault_replace(world, world->seats[0], (struct succession){.lingering = MINUTE});
    world_run(world, 400 * MILLISECOND);
    change(moves, 0);
    EXPECT(stays, 0, 1, L1);
    world_run(world, SECOND);
    EXPECT(stays, 0, 2, ORIGIN);
    end(world);
}

static void a_server_clock_stepped_back_does_not_prolong_a_record(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    EXPECT(a, 0, 1, ORIGIN);
    fault_step_clock(primary(world), -HOUR);
    world_run(world, TTL_MS * MILLISECOND);
    EXPECT(b, 0, 1, ORIGIN);
    EXPECT(a, 0, 1, L2);
    end(world);
}

static void a_new_era_does_not_start_a_second_load(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.load_time = SECOND;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    struct answer first = {0};
    call_read(a, row_at(world, 0, 0), (struct read_plan){.answer = &first});
    world_run(world, 10 * MILLISECOND);
    b->core->log->members[0]->place.last_seen_nonce[0] = '?'; /* so that it starts an era */
    note_fault(world, FAULT_REDIS, b, 0);
    world_run(world, 300 * MILLISECOND);
    assert_int_equal(node_stats(b).eras, 1);
    struct answer second = {0};
    call_read(b, row_at(world, 0, 0), (struct read_plan){.answer = &second});
    world_run(world, 10 * MILLISECOND);
    assert_false(first.ended);
    assert_int_equal(node_stats(b).origin_loads, 0);
    assert_int_equal(awaited(world, &second).result, TIERCE_OK);
    end(world);
}

static void closing_counts_a_clear_that_never_reached_redis(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *node = connected(node_start(world)), *other = connected(node_start(world));
    EXPECT(other, 0, 1, ORIGIN);
    fault_hinder(world, (struct hindrance){.node = node, .directions = BOTH_WAYS}, MINUTE);
    row_commit(world, row_at(world, 0, 0), false, 0);
    call_write(node, (struct write_plan){.kind = EVENT_CLEAR, .name = "order"});
    node_close(node);
    world_run(world, 7 * SECOND);
    EXPECT(other, 0, 1, L1); /* which the oracle allows only if closing said so */
    end(world);
}

static void a_node_whose_machine_was_suspended_checks_its_copies_again(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start_with_clock(world, DAY));
    EXPECT(a, 0, 1, ORIGIN);
    fault_pause(a, HOUR);
    a->clock_offset -= HOUR;
    world_run(world, HOUR + SECOND);
    EXPECT(a, 0, 1, ORIGIN);
    end(world);
}

/* Rows 0 and 1 are in the snapshot. The writes of the next second are not. */
static void restart_from_a_snapshot(struct node *writer, bool kills_nodes) {
    struct world *world = writer->world;
    EXPECT(writer, 0, 1, ORIGIN);
    EXPECT(writer, 1, 1, ORIGIN);
    fault_replace(
        world, world->seats[0],
        (struct succession){
            .lost = SECOND, .downtime = MILLISECOND, .restart = true, .kills_nodes = kills_nodes});
}

static void records_that_nobody_vouches_for_are_not_used_and_then_void(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.spaces[0].options.ttl_ms = 10 * TTL_MS;
    struct world *world = begin(&plan);
    struct node *writer = connected(node_start(world));
    restart_from_a_snapshot(writer, true);
    change(writer, 0);
    world_run(world, 2 * SECOND);
    /* Processes that come and go share one wait. */
    for (int i = 0; i < 4; i++) {
        struct node *brief = connected(node_start(world));
        EXPECT(brief, 0, 2, ORIGIN);
        world_run(world, SECOND);
        assert_int_equal(node_stats(brief).redis_up, 0);
        node_kill(brief);
    }
    world_run(world, SECOND);
    EXPECT(connected(node_start(world)), 0, 2, ORIGIN);
    EXPECT(connected(node_start(world)), 0, 2, L2);
    end(world);
}

static void a_node_that_comes_back_late_may_still_vouch(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    struct world *world = begin(&plan);
    struct node *witness = connected(node_start(world));
    restart_from_a_snapshot(witness, false);
    world_run(world, SECOND - MILLISECOND);
    fault_pause(witness, 3 * SECOND);
    world_run(world, SECOND);
    struct node *newcomer = connected(node_start(world));
    EXPECT(newcomer, 0, 1, ORIGIN);
    world_run(world, 3 * SECOND);
    EXPECT(newcomer, 1, 1, L2);
    end(world);
}

static void a_node_that_had_stopped_following_cannot_vouch(void **state) {
    (void)state;
    for (int paused = 0; paused < 2; paused++) {
        struct plan plan = quiet_plan();
        plan.spaces[0].options.ttl_ms = 10 * TTL_MS;
        struct world *world = begin(&plan);
        struct node *writer = connected(node_start(world)), *absent = connected(node_start(world));
        if (paused)
            fault_pause(absent, 9 * SECOND);
        else
            fault_hinder(world, (struct hindrance){.node = absent, .directions = BOTH_WAYS},
                         9 * SECOND);
        world_run(world, 6 * SECOND);
        if (!paused)
            change(writer, 2); /* which shows that the other was not there to the end */
        restart_from_a_snapshot(writer, false);
        change(writer, 0);
        node_kill(writer);
        world_run(world, 10 * SECOND);
        EXPECT(absent, 0, 2, ORIGIN);
        end(world);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_with_no_life_left_is_expired_and_never_unlimited),
        cmocka_unit_test(the_longest_lifetime_does_not_wrap_round),
        cmocka_unit_test(skewed_and_stepped_clocks_change_neither_marks_nor_lifetimes),
        cmocka_unit_test(a_silent_redis_costs_one_timeout_and_then_nothing),
        cmocka_unit_test(a_node_that_only_saw_a_lost_write_restores_it),
        cmocka_unit_test(a_failover_that_loses_nothing_keeps_both_levels_warm),
        cmocka_unit_test(a_deposed_primary_confirms_nothing),
        cmocka_unit_test(a_server_clock_stepped_back_does_not_prolong_a_record),
        cmocka_unit_test(a_node_whose_machine_was_suspended_checks_its_copies_again),
        cmocka_unit_test(records_that_nobody_vouches_for_are_not_used_and_then_void),
        cmocka_unit_test(a_node_that_comes_back_late_may_still_vouch),
        cmocka_unit_test(a_node_that_had_stopped_following_cannot_vouch),
        cmocka_unit_test(a_new_era_does_not_start_a_second_load),
        cmocka_unit_test(closing_counts_a_clear_that_never_reached_redis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
