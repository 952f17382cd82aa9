/* Stories of a Cluster. */
#include "story.h"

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

static void a_cluster_without_info_gets_its_lost_deletes_again(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.hides_info = true;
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

static void a_clear_voids_them_too_after_a_restart_that_nothing_shows(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.hides_info = true;
    struct world *world = begin(&plan);
    struct node *witness = connected(node_start(world));
    struct seat *apart;
    int id = row_apart_from_the_log(world, &apart);
    fault_replace(
        world, seat_of(world, "{log}"),
        (struct succession){.lost = SECOND / 4, .downtime = MILLISECOND, .restart = true});
    for (int i = 0; i < 5; i++)
        change(witness, id);
    EXPECT(witness, id, 6, ORIGIN);
    world_run(world, 10 * MILLISECOND);
    node_kill(witness);
    world_run(world, 3 * SECOND);
    struct node *newcomer = connected(node_start(world));
    row_commit(world, row_at(world, 0, id), false, 0);
    tell(newcomer, (struct write_plan){.kind = EVENT_CLEAR, .name = "order"});
    for (int i = 0; i < 9; i++) /* until the log has passed the record's stamp */
        change(newcomer, id + 1);
    struct node *reader = connected(node_start(world));
    EXPECT(reader, id, 7, ORIGIN);
    end(world);
}

static void a_clear_voids_what_a_node_cut_off_from_the_new_log_is_still_loading(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.origin.load_timeout_ms = 9000;
    struct world *world = begin(&plan);
    struct node *witness = connected(node_start(world)), *other = connected(node_start(world));
    struct seat *apart, *log = seat_of(world, "{log}");
    int id = row_apart_from_the_log(world, &apart);
    fault_hinder(
        world, (struct hindrance){.node = other, .machine = log->primary, .directions = BOTH_WAYS},
        SECOND / 2);
    fault_replace(world, log, (struct succession){.lost = SECOND / 4, .downtime = MILLISECOND});
    struct machine *successor = world->machines.at[world->machines.count - 1];
    fault_hinder(world,
                 (struct hindrance){.node = witness, .machine = successor, .directions = BOTH_WAYS},
                 10 * SECOND);
    for (int i = 0; i < 5; i++)
        change(witness, id + 1);
    world->slow_until = now(world) + SECOND / 8;
    world->slow_load_time = 8 * SECOND;
    call_read(witness, row_at(world, 0, id), (struct read_plan){0});
    world_run(world, SECOND / 8);
    struct record stored = {0};
    while (stored.kind != RECORD_LOADED) {
        assert_true(now(world) < MINUTE);
        world_run(world, MILLISECOND);
        stored = record_of(apart->primary, id);
    }
    row_commit(world, row_at(world, 0, id), false, 0);
    tell(other, (struct write_plan){.kind = EVENT_CLEAR, .name = "order"});
    EXPECT(other, id, 2, ORIGIN);
    end(world);
}

static void a_cluster_that_is_built_anew_with_lower_epochs_is_adopted(void **state) {
    (void)state;
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    struct world *world = begin(&plan);
    for (int i = 0; i < CLUSTER_SEATS; i++)
        world->seats[0][i].primary->epoch += 100;
    struct node *a = connected(node_start(world));
    EXPECT(a, 0, 1, ORIGIN);
    for (int i = 0; i < CLUSTER_SEATS; i++) {
        fault_replace(world, &world->seats[0][i],
                      (struct succession){.downtime = SECOND, .restart = true, .empty = true});
        world->machines.at[world->machines.count - 1]->epoch = 1 + i;
    }
    world_run(world, 15 * SECOND);
    assert_int_equal(node_stats(a).redis_up, 1);
    change(a, 1);
    EXPECT(a, 1, 2, ORIGIN);
    EXPECT(connected(node_start(world)), 1, 2, L2);
    end(world);
}

/* The log's position leaps after a failover, or without INFO for each new connection. */
static void a_leap_keeps_the_keys_whose_second_deletes_are_due(void **state) {
    struct plan plan = quiet_plan();
    plan.topology = TOPOLOGY_CLUSTER;
    plan.hides_info = *state != NULL;
    plan.spaces[0].options.second_delete_ms = 3000;
    struct world *world = begin(&plan);
    struct node *writer = connected(node_start(world)), *reader = connected(node_start(world));
    EXPECT(reader, 1, 1, ORIGIN);
    change(writer, 0);
    EXPECT(reader, 0, 2, ORIGIN);
    node_kill(writer);
    world_run(world, 2 * SECOND);
    if (plan.hides_info)
        node_start(world);
    else
        fault_replace(world, seat_of(world, "{log}"), (struct succession){.downtime = MILLISECOND});
    world_run(world, 5 * SECOND);
    EXPECT(reader, 0, 2, ORIGIN);
    assert_int_not_equal(get(reader, 1).event.source, TIERCE_SOURCE_ORIGIN);
    end(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deposed_cluster_primary_cannot_hide_its_own_failover),
        cmocka_unit_test(a_cluster_without_info_gets_its_lost_deletes_again),
        cmocka_unit_test(a_clear_voids_records_whose_stamps_a_cluster_lost_unseen),
        cmocka_unit_test(a_clear_voids_them_too_after_a_restart_that_nothing_shows),
        cmocka_unit_test(a_clear_voids_what_a_node_cut_off_from_the_new_log_is_still_loading),
        cmocka_unit_test(a_cluster_that_is_built_anew_with_lower_epochs_is_adopted),
        cmocka_unit_test(a_leap_keeps_the_keys_whose_second_deletes_are_due),
        cmocka_unit_test_prestate(a_leap_keeps_the_keys_whose_second_deletes_are_due, "no INFO"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
