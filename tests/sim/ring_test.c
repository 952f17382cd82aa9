/* Stories of a ring that changes. */
#include "story.h"

static void a_new_shard_takes_no_write_before_an_old_one_knows_of_it(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.shards = 2;
    plan.latency = 100 * MICROSECOND;
    struct world *world = begin(&plan);
    struct node *node = connected(node_start(world));
    call_change_ring(node, 2, true, NULL);
    while (node->core->log->ring->count == 2)
        world_run(world, MICROSECOND);
    for (int shard = 0; shard < 2; shard++)
        fault_hinder(
            world,
            (struct hindrance){.machine = world->seats[shard][0].primary, .directions = BOTH_WAYS},
            2 * SECOND);
    world_run(world, SECOND / 2);
    for (int id = 0; id < 12; id++) {
        struct answer answer = {0};
        call_write(node, (struct write_plan){.kind = EVENT_INVALIDATE,
                                             .row = row_at(world, 0, id),
                                             .answer = &answer});
        assert_int_equal(awaited(world, &answer).result, TIERCE_QUEUED);
    }
    world_run(world, 4 * SECOND);
    assert_int_equal(node_stats(node).redis_up, 3);
    assert_int_equal(node_stats(node).outbox_items, 0);
    end(world);
}

static void a_change_of_the_ring_starts_from_the_ring_as_it_is(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.shards = 2;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    fault_hinder(world,
                 (struct hindrance){.node = b, .machine = primary(world), .directions = BOTH_WAYS},
                 SECOND);
    call_change_ring(a, 1, false, NULL);
    world_run(world, MILLISECOND);
    call_change_ring(b, 0, false, NULL); /* which would leave the two with no shard in common */
    world_run(world, 3 * SECOND);
    EXPECT(a, 0, 1, ORIGIN);
    change(b, 0);
    EXPECT(a, 0, 2, ORIGIN);
    end(world);
}

static void a_full_outbox_is_not_lost_with_a_shard_that_leaves_the_ring(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.shards = 2;
    plan.spaces[0].rows = 12;
    struct world *world = begin(&plan);
    struct node *reader = connected(node_start(world)), *writer = connected(node_start(world));
    writer->core->share = 0; /* so that every outbox is full at once */
    fault_hinder(world, (struct hindrance){.node = writer, .directions = BOTH_WAYS}, SECOND);
    call_change_ring(reader, 0, false, NULL);
    world_run(world, SECOND / 2);
    int leaving[12], count = 0;
    for (int id = 0; id < 12; id++) {
        EXPECT(reader, id, 1, ORIGIN);
        if (shard_of(writer->core->log, bytes_of(row_at(world, 0, id)->name)) ==
            writer->core->log->members[0])
            leaving[count++] = id;
    }
    for (int i = 0; i < count; i++) {
        struct row *row = row_at(world, 0, leaving[i]);
        row_commit(world, row, false, 0);
        call_write(writer, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
    }
    assert_true(node_stats(writer).outbox_collapses > 0);
    world_run(world, 3 * SECOND);
    for (int i = 0; i < count; i++)
        EXPECT(reader, leaving[i], 2, ORIGIN);
    end(world);
}

static void a_ring_that_the_old_shards_lost_voids_what_was_stored_under_it(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.shards = 2;
    plan.spaces[0].rows = 12;
    struct world *world = begin(&plan);
    struct node *knows = connected(node_start(world)), *lags = connected(node_start(world));
    fault_hinder(world, (struct hindrance){.node = lags, .directions = BOTH_WAYS}, SECOND / 2);
    for (int shard = 0; shard < 2; shard++)
        fault_replace(
            world, &world->seats[shard][0],
            (struct succession){.lost = SECOND / 4, .downtime = MILLISECOND, .restart = true});
    call_change_ring(knows, 2, true, NULL);
    world_run(world, 20 * MILLISECOND);
    for (int id = 0; id < 12; id++)
        EXPECT(knows, id, 1, ORIGIN);
    fault_hinder(world, (struct hindrance){.node = knows, .directions = BOTH_WAYS}, 3 * SECOND);
    world_run(world, 2 * SECOND);
    for (int id = 0; id < 12; id++)
        change(lags, id); /* under the old ring */
    world_run(world, 3 * SECOND);
    for (int id = 0; id < 12; id++)
        EXPECT(lags, id, 2, ORIGIN);
    end(world);
}

/* Each reads every row, and the other changes it. The oracle judges what they read later. */
static void write_to_each_other(struct node *a, struct node *b) {
    struct world *world = a->world;
    for (int round = 0; round < 3; round++) {
        for (int id = 0; id < 24; id++) {
            get(id % 2 ? a : b, id);
            struct row *row = row_at(world, 0, id);
            row_commit(world, row, false, 0);
            call_write(id % 2 ? b : a, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
        }
        world_run(world, 2 * SECOND);
    }
}

static struct plan ring_plan(void) {
    struct plan plan = quiet_plan();
    plan.shards = 2;
    plan.latency = 100 * MICROSECOND;
    plan.options.max_lag_ms = 1000;
    plan.spaces[0].rows = 24;
    return plan;
}

static void of_two_changes_at_once_one_is_refused_and_the_fleet_stays_whole(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct plan plan = ring_plan();
        plan.seed = seed;
        struct world *world = begin(&plan);
        struct node *a = connected(node_start(world)), *b = connected(node_start(world));
        struct answer first = {0}, second = {0};
        bool adds = seed % 2;
        call_change_ring(a, adds ? 2 : 0, adds, &first);
        call_change_ring(b, adds ? 3 : 1, adds, &second);
        int done = (awaited(world, &first).result == TIERCE_OK) +
                   (awaited(world, &second).result == TIERCE_OK);
        world_run(world, SECOND);
        assert_int_equal(node_stats(a).shards, adds ? 2 + done : 2 - done);
        assert_int_equal(node_stats(b).shards, node_stats(a).shards);
        assert_true(done > 0);
        write_to_each_other(a, b);
        end(world);
    }
}

static void a_change_that_reached_only_some_shards_is_not_used(void **state) {
    (void)state;
    struct plan plan = ring_plan();
    struct world *world = begin(&plan);
    struct node *knows = connected(node_start(world)), *lags = connected(node_start(world));
    cut_from(lags, 0, 10 * SECOND);
    call_change_ring(knows, 2, true, NULL);
    while (node_stats(knows).shards == 2)
        world_run(world, MICROSECOND);
    cut_from(knows, 1, 10 * SECOND);
    world_run(world, 3 * SECOND);
    write_to_each_other(knows, lags);
    world_run(world, 5 * SECOND);
    assert_int_equal(node_stats(lags).redis_up, 3);
    change(lags, 0);
    EXPECT(knows, 0, 5, ORIGIN);
    end(world);
}

static void a_member_that_dies_during_a_change_can_be_removed(void **state) {
    (void)state;
    struct plan plan = ring_plan();
    struct world *world = begin(&plan);
    struct node *node = connected(node_start(world));
    struct answer added = {0}, removed = {0};
    call_change_ring(node, 2, true, &added);
    while (node_stats(node).shards == 2)
        world_run(world, MICROSECOND);
    cut_from(node, 2, HOUR);
    assert_int_equal(awaited(world, &added).result, TIERCE_EREDIS);
    assert_int_equal(node_stats(node).redis_up, 0);
    call_change_ring(node, 2, false, &removed);
    assert_int_equal(awaited(world, &removed).result, TIERCE_OK);
    change(node, 0);
    end(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_shard_takes_no_write_before_an_old_one_knows_of_it),
        cmocka_unit_test(a_change_of_the_ring_starts_from_the_ring_as_it_is),
        cmocka_unit_test(a_full_outbox_is_not_lost_with_a_shard_that_leaves_the_ring),
        cmocka_unit_test(a_ring_that_the_old_shards_lost_voids_what_was_stored_under_it),
        cmocka_unit_test(of_two_changes_at_once_one_is_refused_and_the_fleet_stays_whole),
        cmocka_unit_test(a_change_that_reached_only_some_shards_is_not_used),
        cmocka_unit_test(a_member_that_dies_during_a_change_can_be_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
