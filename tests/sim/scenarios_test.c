/* Stories that need a virtual clock. The oracle judges each of them too. */
#include <setjmp.h>
#include <stdarg.h>

#include "world.h"

#include <cmocka.h>

#define TTL_MS 10000
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static struct plan quiet_plan(void) {
    return (struct plan){.shards = 1,
                         .load_time = MILLISECOND,
                         .space_count = 1,
                         .spaces[0] = {.name = "order",
                                       .rows = 6,
                                       .options = {.ttl_ms = TTL_MS,
                                                   .jitter_percent = TIERCE_OFF,
                                                   .refresh_ahead_percent = TIERCE_OFF,
                                                   .second_delete_ms = TIERCE_OFF}}};
}

/* TIERCE_TRACE=1 shows what happens. */
static struct world *begin(const struct plan *plan) {
    return world_new(plan, interpreter_new(NULL), getenv("TIERCE_TRACE") ? stdout : NULL);
}

static void end(struct world *world) {
    struct interpreter *interpreter = world->interpreter;
    assert_string_equal(world->complaint, "");
    struct history *history = world_end(world);
    assert_int_equal(oracle_judge(history, stderr).violations, 0);
    history_free(history);
    interpreter_free(interpreter);
}

static struct node *connected(struct node *node) {
    world_run(node->world, 10 * MILLISECOND);
    return node;
}

static struct machine *primary(struct world *world) {
    return world->seats[0][0].primary;
}

static struct answer awaited(struct world *world, const struct answer *answer) {
    while (!answer->ended)
        world_run(world, 20 * MICROSECOND);
    world_run(world, MICROSECOND); /* for what it sent without waiting */
    return *answer;
}

static struct answer get(struct node *node, int id) {
    struct answer answer = {0};
    call_read(node, row_at(node->world, 0, id), (struct read_plan){.answer = &answer});
    return awaited(node->world, &answer);
}

static void tell(struct node *node, struct write_plan plan) {
    struct answer answer = {0};
    plan.answer = &answer;
    call_write(node, plan);
    assert_int_equal(awaited(node->world, &answer).result, TIERCE_OK);
    world_run(node->world, MILLISECOND);
}

static void change(struct node *node, int id) {
    struct row *row = row_at(node->world, 0, id);
    row_commit(node->world, row, false, 0);
    tell(node, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
}

#define EXPECT(node, id, wanted_version, wanted_source)                                            \
    do {                                                                                           \
        struct answer given = get(node, id);                                                       \
        assert_int_equal(given.result, TIERCE_OK);                                                 \
        assert_int_equal(given.event.version, wanted_version);                                     \
        assert_int_equal(given.event.source, TIERCE_SOURCE_##wanted_source);                       \
        assert_false(given.event.stale);                                                           \
        world_run((node)->world, MILLISECOND);                                                     \
    } while (0)

/* Runs to the middle of the millisecond in which the record of row 0 has this much life left. */
static void run_until_left(struct world *world, int64_t left_ms) {
    struct bytes key = bytes_of("tierce:order:0");
    const struct buffer *bytes = fake_string(machine_fake(primary(world)), key);
    struct record stored = {0};
    assert_true(bytes &&
                tierce__record_read(&stored, key, (struct bytes){bytes->data, bytes->size}));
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

static struct seat *seat_of(struct world *world, const char *key) {
    return &world->seats[0][tierce__cluster_slot(bytes_of(key)) * CLUSTER_SEATS / CLUSTER_SLOTS];
}

/* The first row whose record is not on the log's primary. */
static int row_apart_from_the_log(struct world *world, struct seat **seat) {
    char key[32];
    int id = -1;
    do
        snprintf(key, sizeof key, "tierce:order:%d", ++id);
    while ((*seat = seat_of(world, key)) == seat_of(world, "{log}"));
    return id;
}

static void a_deposed_cluster_primary_cannot_hide_its_own_failover(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.options.max_lag_ms = 1000;
    struct world *world = begin(&plan);
    struct node *moves = connected(node_start(world)), *stays = connected(node_start(world));
    struct seat *seat;
    int id = row_apart_from_the_log(world, &seat);
    EXPECT(stays, id, 1, ORIGIN);
    /* It still reaches the log's primary and the deposed one, and no third. */
    const struct seat *third = &world->seats[0][3 - seat->index - seat_of(world, "{log}")->index];
    fault_hinder(
        world,
        (struct hindrance){.node = stays, .machine = third->primary, .directions = BOTH_WAYS},
        MINUTE);
    fault_replace(world, seat, (struct succession){.lingering = MINUTE});
    world_run(world, SECOND);
    change(moves, id);
    world_run(world, SECOND);
    EXPECT(stays, id, 2, ORIGIN);
    end(world);
}

static void a_cluster_without_replids_gets_its_lost_deletes_again(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.hides_replid = true;
    struct world *world = begin(&plan);
    struct node *writer = connected(node_start(world));
    struct seat *seat;
    int id = row_apart_from_the_log(world, &seat);
    EXPECT(writer, id, 1, ORIGIN);
    EXPECT(writer, id + 1, 1, ORIGIN);
    fault_replace(world, seat,
                  (struct succession){.lost = SECOND, .downtime = MILLISECOND, .restart = true});
    change(writer, id);
    world_run(world, 2 * SECOND);
    EXPECT(writer, id, 2, ORIGIN);
    EXPECT(writer, id + 1, 1, L1);
    end(world);
}

static void a_clear_voids_records_whose_stamps_a_cluster_lost_unseen(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    struct world *world = begin(&plan);
    struct node *witness = connected(node_start(world));
    struct seat *apart;
    int id = row_apart_from_the_log(world, &apart);
    fault_replace(world, seat_of(world, "{log}"),
                  (struct succession){.lost = SECOND / 4, .downtime = MILLISECOND});
    for (int i = 0; i < 5; i++)
        change(witness, id);
    EXPECT(witness, id, 6, ORIGIN);
    fault_pause(witness, 5 * SECOND);
    world_run(world, 3 * SECOND);
    struct node *newcomer = node_start(world);
    world_run(world, SECOND);
    row_commit(world, row_at(world, 0, id), false, 0);
    tell(newcomer, (struct write_plan){.kind = EVENT_CLEAR, .name = "order"});
    EXPECT(newcomer, id, 7, ORIGIN);
    world_run(world, 3 * SECOND);
    end(world);
}

static void a_new_shard_takes_no_write_before_an_old_one_knows_of_it(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.shards = 2;
    plan.latency = 100 * MICROSECOND;
    struct world *world = begin(&plan);
    struct node *node = connected(node_start(world));
    call_change_ring(node, 2, true);
    while (node->core->ring->count == 2)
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
    call_change_ring(a, 1, false);
    world_run(world, MILLISECOND);
    call_change_ring(b, 0, false); /* which would leave the two with no shard in common */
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
    call_change_ring(reader, 0, false);
    world_run(world, SECOND / 2);
    int leaving[12], count = 0;
    for (int id = 0; id < 12; id++) {
        EXPECT(reader, id, 1, ORIGIN);
        if (shard_of(writer->core, bytes_of(row_at(world, 0, id)->name)) ==
            writer->core->members[0])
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
    call_change_ring(knows, 2, true);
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

static void a_new_era_does_not_start_a_second_load(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.load_time = SECOND;
    struct world *world = begin(&plan);
    struct node *a = connected(node_start(world)), *b = connected(node_start(world));
    struct answer first = {0};
    call_read(a, row_at(world, 0, 0), (struct read_plan){.answer = &first});
    world_run(world, 10 * MILLISECOND);
    b->core->members[0]->place.witness_nonce[0] = '?'; /* so that it starts an era */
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
        cmocka_unit_test(a_deposed_cluster_primary_cannot_hide_its_own_failover),
        cmocka_unit_test(a_cluster_without_replids_gets_its_lost_deletes_again),
        cmocka_unit_test(a_clear_voids_records_whose_stamps_a_cluster_lost_unseen),
        cmocka_unit_test(a_new_shard_takes_no_write_before_an_old_one_knows_of_it),
        cmocka_unit_test(a_change_of_the_ring_starts_from_the_ring_as_it_is),
        cmocka_unit_test(a_full_outbox_is_not_lost_with_a_shard_that_leaves_the_ring),
        cmocka_unit_test(a_ring_that_the_old_shards_lost_voids_what_was_stored_under_it),
        cmocka_unit_test(a_new_era_does_not_start_a_second_load),
        cmocka_unit_test(closing_counts_a_clear_that_never_reached_redis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
