/* Second deletes whose writer cannot send them. */
#include "story.h"

#define LAG (900 * MILLISECOND)
#define TAKEOVER (2 * SECOND) /* after the write */

static struct plan lagging_plan(void) {
    struct plan plan = quiet_plan();
    plan.spaces[0].options.second_delete_ms = 1000;
    plan.spaces[1] = plan.spaces[0];
    plan.spaces[1].name = "bulk";
    plan.space_count = 2;
    return plan;
}

/* The reader loads the old row from a replica, just after the writer has invalidated it. */
static void change_behind_lag(struct node *writer, struct node *reader, int id) {
    struct world *world = writer->world;
    struct row *row = row_at(world, 0, id);
    tell(writer, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
    EXPECT(reader, id, 1, ORIGIN);
    row_commit(world, row, false, 0);
}

static void invalidate_in_bulk(struct node *node, int count) {
    for (int id = 0; id < count; id++) {
        call_write(node, (struct write_plan){.kind = EVENT_INVALIDATE,
                                             .row = row_at(node->world, 1, 6 + id % (ROWS - 6))});
        if (id % 20 == 0)
            world_run(node->world, MILLISECOND);
    }
}

static tierce_source source_in_bulk_space(struct node *node) {
    struct answer answer = {0};
    call_read(node, row_at(node->world, 1, 0), (struct read_plan){.answer = &answer});
    return (tierce_source)awaited(node->world, &answer).event.source;
}

static void another_node_sends_them_for_one_that_was_killed(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    EXPECT(b, 1, 1, ORIGIN);
    change_behind_lag(a, b, 0);
    node_kill(a);
    world_run(world, LAG);
    EXPECT(b, 0, 1, L1);
    world_run(world, TAKEOVER - LAG);
    EXPECT(b, 0, 2, ORIGIN);
    world_run(world, 3 * SECOND);
    EXPECT(b, 0, 2, L1);
    EXPECT(b, 1, 1, L1);
    end(world);
}

static void a_writer_that_lives_sends_each_once(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    for (int i = 0; i < 100; i++) {
        change(a, i % 6);
        world_run(world, 30 * MILLISECOND);
    }
    world_run(world, 5 * SECOND);
    assert_int_equal(node_stats(b).log_applied, 200);
    end(world);
}

static void closing_does_not_wait_for_them(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    change_behind_lag(a, b, 0);
    node_close(a);
    assert_null(a->core);
    world_run(world, TAKEOVER);
    EXPECT(b, 0, 2, ORIGIN);
    end(world);
}

static void closing_waits_for_those_that_redis_has_forgotten(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    tell(a, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row_at(world, 0, 0)});
    fake_flush(machine_fake(primary(world)));
    note_fault(world, FAULT_REDIS, NULL, 0);
    world_run(world, 600 * MILLISECOND);
    EXPECT(b, 0, 1, ORIGIN);
    row_commit(world, row_at(world, 0, 0), false, 0);
    node_close(a);
    world_run(world, 500 * MILLISECOND);
    assert_null(a->core);
    EXPECT(b, 0, 2, ORIGIN);
    end(world);
}

static void a_node_that_starts_sends_them_before_it_trusts_redis(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    EXPECT(a, 1, 1, ORIGIN);
    change_behind_lag(a, a, 0);
    node_kill(a);
    world_run(world, 5 * SECOND);
    struct node *b = node_start(world);
    EXPECT(b, 0, 2, ORIGIN);
    EXPECT(b, 1, 1, L2);
    end(world);
}

static void if_the_log_has_lost_them_only_their_space_is_cleared(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    plan.log_length = 10;
    plan.spaces[1].options.second_delete_ms = TIERCE_OFF;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    source_in_bulk_space(b);
    EXPECT(b, 1, 1, ORIGIN);
    change_behind_lag(a, b, 0);
    node_kill(a);
    invalidate_in_bulk(b, 1000);
    world_run(world, TAKEOVER);
    EXPECT(b, 0, 2, ORIGIN);
    assert_int_equal(source_in_bulk_space(b), TIERCE_SOURCE_L1);
    end(world);
}

static void more_than_memory_holds_are_sent_from_the_log_and_clear_nothing(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    plan.options.memory_bytes = 256 << 10;
    plan.log_length = 1000;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    source_in_bulk_space(b);
    EXPECT(b, 1, 1, ORIGIN);
    invalidate_in_bulk(a, 2000);
    change_behind_lag(a, b, 0);
    tell(a, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row_at(world, 1, 1)});
    world_run(world, LAG);
    uint64_t applied = node_stats(b).log_applied;
    world_run(world, 2 * SECOND);
    assert_true(node_stats(b).log_applied >= applied + ROWS - 6);
    EXPECT(b, 0, 2, ORIGIN);
    EXPECT(b, 1, 1, L1);
    assert_int_equal(source_in_bulk_space(b), TIERCE_SOURCE_L1);
    end(world);
}

/* The later write fits in memory again, and puts off the debt that it shares with the first. */
static void a_flush_waits_for_those_that_are_sent_from_the_log(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    plan.options.memory_bytes = 256 << 10;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    invalidate_in_bulk(a, 2000);
    world_run(world, 850 * MILLISECOND);
    tell(a, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row_at(world, 1, 0)});
    assert_int_equal(source_in_bulk_space(b), TIERCE_SOURCE_ORIGIN);
    world_run(world, 220 * MILLISECOND);
    tell(a, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row_at(world, 1, 1)});
    world_run(world, 900 * MILLISECOND);
    tell(a, (struct write_plan){.kind = EVENT_FLUSH});
    assert_int_equal(source_in_bulk_space(b), TIERCE_SOURCE_ORIGIN);
    end(world);
}

static void a_bulk_job_that_outruns_the_log_does_not_turn_a_tag_into_a_clear(void **state) {
    (void)state;
    struct plan plan = lagging_plan();
    plan.options.memory_bytes = 256 << 10;
    plan.log_length = 10;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    EXPECT(a, 1, 1, ORIGIN);
    tell(a, (struct write_plan){.kind = EVENT_TAG, .name = "unused"});
    invalidate_in_bulk(a, 2000);
    world_run(world, 2 * TAKEOVER);
    EXPECT(a, 1, 1, L1);
    end(world);
}

/* The bulk job fills the list of second deletes, or the outbox. */
static void a_bulk_job_leaves_room_for_another_space(void **state) {
    struct plan plan = lagging_plan();
    plan.options.memory_bytes = 256 << 10;
    plan.shards = *state != NULL;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world));
    EXPECT(a, 1, 1, ORIGIN);
    fault_hinder(world, (struct hindrance){.directions = BOTH_WAYS}, 2 * SECOND);
    for (int round = 0; round < 200; round++) {
        invalidate_in_bulk(a, 10 + round);
        call_write(a, (struct write_plan){.kind = EVENT_INVALIDATE,
                                          .row = row_at(world, 0, 6 + round % 10)});
    }
    world_run(world, 4 * SECOND);
    EXPECT(a, 1, 1, L1);
    end(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_node_sends_them_for_one_that_was_killed),
        cmocka_unit_test(a_writer_that_lives_sends_each_once),
        cmocka_unit_test(closing_does_not_wait_for_them),
        cmocka_unit_test(closing_waits_for_those_that_redis_has_forgotten),
        cmocka_unit_test(a_node_that_starts_sends_them_before_it_trusts_redis),
        cmocka_unit_test(if_the_log_has_lost_them_only_their_space_is_cleared),
        cmocka_unit_test(more_than_memory_holds_are_sent_from_the_log_and_clear_nothing),
        cmocka_unit_test(a_flush_waits_for_those_that_are_sent_from_the_log),
        cmocka_unit_test(a_bulk_job_that_outruns_the_log_does_not_turn_a_tag_into_a_clear),
        cmocka_unit_test(a_bulk_job_leaves_room_for_another_space),
        cmocka_unit_test_prestate(a_bulk_job_leaves_room_for_another_space, "with Redis"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
