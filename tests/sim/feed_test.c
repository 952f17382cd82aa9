/* Followed spaces, on the virtual clock. */
#include "story.h"

#define MAX_LAG SECOND

static struct plan followed_plan(void) {
    struct plan plan = quiet_plan();
    plan.follows = true;
    plan.options.max_lag_ms = MAX_LAG / MILLISECOND;
    return plan;
}

static struct node *following(struct node *node) {
    world_run(node->world, MAX_LAG / 2);
    assert_int_equal(node_stats(node).feed_lapsed, 0);
    return node;
}

static void a_hit_needs_no_lock_while_the_feed_keeps_up(void **state) {
    (void)state;
    struct plan plan = followed_plan();
    for (plan.shards = 0; plan.shards < 3; plan.shards++) {
        struct world *world = begin(&plan);
        struct node *node = following(node_start(world));
        EXPECT(node, 1, 1, ORIGIN);
        world_run(world, 5 * MAX_LAG);
        assert_true(hit(node, 1, ROLE_GET) == TIERCE_OK && !node->value.stale);
        end(world);
    }
}

static void a_frozen_node_gives_no_hit_past_its_watermark(void **state) {
    (void)state;
    struct plan plan = followed_plan();
    plan.shards = 0;
    struct world *world = begin(&plan);
    struct node *node = following(node_start(world));
    EXPECT(node, 1, 1, ORIGIN);
    fault_pause(node, 3 * MAX_LAG);
    world_run(world, 2 * MAX_LAG);
    assert_int_equal(hit(node, 1, ROLE_GET), TIERCE_MISS);
    end(world);
}

static void without_a_feed_the_key_filter_refuses_nothing(void **state) {
    (void)state;
    struct plan plan = followed_plan();
    plan.spaces[0].filtered = true;
    struct world *world = begin(&plan);
    struct node *node = following(node_start(world));
    world_run(world, 3 * SECOND);
    for (int id = 100; id < 110; id++)
        assert_int_equal(get(node, id).result, TIERCE_ABSENT);
    assert_int_equal(hit(node, 110, ROLE_GET), TIERCE_ABSENT);

    fault_feed(world, 5 * MAX_LAG, false);
    for (int id = 110; id < 120; id++)
        row_commit(world, row_at(world, 0, id), false, 0);
    world_run(world, MAX_LAG + MILLISECOND);
    for (int id = 110; id < 120; id++)
        EXPECT(node, id, 1, ORIGIN);
    end(world);
}

static void a_lapse_is_an_outage_and_its_end_keeps_what_has_not_changed(void **state) {
    (void)state;
    struct plan plan = followed_plan();
    plan.origin.outage_reloads = 1;
    struct world *world = begin(&plan);
    struct node *a = following(node_start(world)), *b = following(node_start(world));
    for (int id = 0; id < 4; id++)
        EXPECT(a, id, 1, ORIGIN);
    fault_feed(world, 2 * MAX_LAG, false);
    row_commit(world, row_at(world, 0, 1), false, 0);
    world_run(world, 3 * MAX_LAG / 2);

    EXPECT(b, 0, 1, ORIGIN); /* the one reload of this second */
    assert_true(get(b, 1).event.stale && get(b, 2).event.stale);
    assert_true(hit(b, 2, ROLE_GET) == TIERCE_OK && b->value.stale);

    world_run(world, 3 * MAX_LAG / 2);
    EXPECT(b, 1, 2, ORIGIN);
    EXPECT(b, 2, 1, L1);
    EXPECT(b, 3, 1, L2);
    end(world);
}

static void one_node_leads_and_with_the_defaults_its_death_is_no_outage(void **state) {
    (void)state;
    struct plan plan = followed_plan();
    plan.options.max_lag_ms = 0;
    struct world *world = begin(&plan);
    struct node *a = following(node_start(world)), *b = following(node_start(world));
    world_run(world, 10 * SECOND);
    assert_true(feed_leads(a) && !feed_leads(b));
    EXPECT(b, 2, 1, ORIGIN);
    node_kill(a);
    for (int i = 0; i < 80; i++) {
        world_run(world, 100 * MILLISECOND);
        assert_true(hit(b, 2, ROLE_GET) == TIERCE_OK && !b->value.stale);
    }
    assert_true(feed_leads(b));
    end(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hit_needs_no_lock_while_the_feed_keeps_up),
        cmocka_unit_test(a_frozen_node_gives_no_hit_past_its_watermark),
        cmocka_unit_test(without_a_feed_the_key_filter_refuses_nothing),
        cmocka_unit_test(a_lapse_is_an_outage_and_its_end_keeps_what_has_not_changed),
        cmocka_unit_test(one_node_leads_and_with_the_defaults_its_death_is_no_outage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
