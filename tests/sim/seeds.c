/* One seed: a plan, traffic with faults in it, and then the proof that all has recovered. */
#include <inttypes.h>

#include "base/hash.h"
#include "contests.h"
#include "traffic.h"

enum { LEAST_OPERATIONS = 200 };
#define BUSY_TIME (3 * SECOND)
#define BACK_ON_L2 (2 * SECOND)
#define AT_REST (8 * SECOND)

/* ---- Traffic with faults ---- */

static void strike(void *subject) {
    struct world *world = subject;
    int64_t max_lag = from_ms(world->plan.options.max_lag_ms);
    struct node *node = world->plan.follows && chance(world, 35) ? any_node(world) : NULL;
    if (!node) {
        fault_at_random(world);
        return;
    }
    fault_feed(world, draw(world, 3 * max_lag), chance(world, 30));
    for (int i = 0; i < 3; i++)
        write_under_fault(node, row_for_fault(world), max_lag);
}

static void run_traffic(struct world *world) {
    for (int space = 0; space < world->plan.space_count; space++)
        read_space(any_node(world), space, 1);
    for (int64_t faults = 1 + draw(world, chance(world, 75) ? 4 : 12), at = 0; faults; faults--) {
        /* Faults come in company, and with calls under way. */
        at = at && chance(world, 40) ? at + draw_time(world, MILLISECOND, SECOND / 2)
                                     : draw(world, BUSY_TIME * 3 / 4);
        later(world, NULL, at, strike, world);
        plan_burst(world, at - draw_time(world, MILLISECOND, 100 * MILLISECOND));
        plan_burst(world, at + draw_time(world, MILLISECOND, 200 * MILLISECOND));
        contest_later(world, at - 10 * MILLISECOND, now(world) + BUSY_TIME);
    }
    for (int i = 0; world->contests && i < 10; i++)
        contest_later(world, draw(world, BUSY_TIME * 3 / 4), now(world) + BUSY_TIME);
    for (int i = 0; i < 16; i++)
        plan_burst(world, draw(world, BUSY_TIME));
    world_run(world, BUSY_TIME + SECOND / 2);
    while (world->operations < LEAST_OPERATIONS || !world->faults) {
        if (!world->faults)
            fault_at_random(world);
        plan_burst(world, 0);
        world_run(world, 20 * MILLISECOND);
    }
}

/* ---- Recovery ---- */

static const char *why_off_l2(struct node *node) {
    tierce_snapshot stats = node_stats(node);
    bool up = stats.redis_up == stats.shards;
    for (int id = 0; up && stats.shards && id < USED_ROWS; id++)
        up = node_route(node, row_at(node->world, 0, id)).reach == REACH_UP;
    return up ? NULL : "is not back on L2";
}

static const char *why_unconfirmed(struct node *node) {
    return node_stats(node).feed_lapsed ? "has a space that no feed vouches for" : NULL;
}

static const char *why_not_at_rest(struct node *node) {
    tierce_snapshot stats = node_stats(node);
    if (node->closing_since)
        return "has not closed";
    if (!list_empty(&node->operations) || stats.flights || stats.warm_pending)
        return "still has calls or flights";
    if (stats.loads_running || stats.loads_queued || stats.loads_overdue)
        return "still holds permits";
    return tierce__core_drained(node->core) ? why_off_l2(node) : "has not drained its outbox";
}

static const char *why_open(struct node *node) {
    (void)node;
    return "has not closed";
}

static void await(struct world *world, const char *(*why_not)(struct node *node), int64_t until) {
    for (int i = 1; i <= world->node_count;) {
        const char *why = world->nodes[i]->core ? why_not(world->nodes[i]) : NULL;
        if (why && now(world) > until) {
            complain(world, "node %d %s", i, why);
            return;
        }
        if (why)
            world_run(world, 20 * MILLISECOND);
        i = why ? 1 : i + 1;
    }
}

static void recover(struct world *world) {
    while (now(world) <= world->calm_at)
        world_run(world, world->calm_at - now(world) + 1);
    await(world, why_off_l2, now(world) + BACK_ON_L2);
    await(world, why_not_at_rest, now(world) + AT_REST);
    world_run(world, from_ms(world->plan.options.max_lag_ms + 100));
    if (world->plan.shards)
        node_start(world);
    read_everything(world);
    await(world, why_unconfirmed, now(world) + AT_REST);
    await(world, why_not_at_rest, now(world) + AT_REST);
    run_calm_traffic(world);
    if (chance(world, 30)) {
        world_run(world, 4 * SECOND); /* until no earlier trouble can excuse a failure */
        if (world->plan.space_count > 1 && chance(world, 50))
            run_bad_neighbour(world);
        else
            run_busy_key(world);
    }
    /* A loader that hangs may read two more keys, whose loaders hang in turn. */
    await(world, why_not_at_rest, now(world) + 3 * AT_REST);
    for (int i = 1; i <= world->node_count; i++)
        if (node_takes_calls(world->nodes[i]))
            node_close(world->nodes[i]);
    await(world, why_open, now(world) + AT_REST);
}

static uint64_t digest_of(const struct history *history) {
    uint64_t digest = 0;
    for (size_t i = 0; i < history->events.count; i++) {
        const struct event *event = &history->events.at[i];
        int64_t facts[] = {event->kind, event->begin, event->end, event->version, event->result};
        digest = hash_bytes(facts, sizeof facts, digest);
    }
    return digest;
}

struct outcome_of_seed run_seed(uint64_t seed, const struct seed_options *options) {
    struct plan plan = plan_of(seed);
    plan.shards *= !options->alone;
    plan.follows = options->follows;
    struct world *world = world_new(&plan, options->interpreter, options->trace);
    struct contests *contests = world->contests = options->changes ? contests_new(&plan) : NULL;
    /* The history does not show the contests, whose writes may push a node off a short log. */
    world->history->limits.l1_holds_all &= !contests || !plan.log_length;
    world->tap = options->tap;
    world->tap_user = options->tap_user;
    TRACE(world, "seed %" PRIu64 ": %d of %s%s", seed, plan.shards, shard_url(world, 0),
          plan.hides_info ? ", without INFO" : "");
    for (int64_t nodes = options->alone ? 1 : chance(world, 80) ? 3 : 4; nodes; nodes--)
        node_start(world);
    run_traffic(world);
    struct outcome_of_seed outcome = {.nodes = (size_t)world->node_count, .faults = world->faults};
    recover(world);
    outcome.operations = world->operations;
    outcome.duration = now(world) - SECOND;
    char complaint[sizeof world->complaint];
    memcpy(complaint, world->complaint, sizeof complaint);

    struct history *history = world_end(world);
    outcome.judgement = oracle_judge(history, options->report);
    if (contests) {
        contests_judge(contests, history, &outcome.judgement, options->report);
        contests_free(contests);
    }
    outcome.events = history->events.count;
    outcome.digest = digest_of(history);
    if (complaint[0] && !outcome.judgement.violations++)
        outcome.judgement.first = "liveness";
    if (complaint[0] && options->report)
        fprintf(options->report, "liveness: %s\n", complaint);
    if (options->history)
        history_print(options->history, history);
    history_free(history);
    return outcome;
}
