/* One seed: a plan, traffic with faults in it, and then the proof that all has recovered. */
#include <inttypes.h>

#include "base/hash.h"
#include "contests.h"
#include "world.h"

/* Hot rows see all the traffic. Quiet ones are written only under a fault, so that no later
 * write repairs what that one left wrong. */
enum { LEAST_OPERATIONS = 200, HOT_ROWS = 4, QUIET_ROWS = 4, USED_ROWS = HOT_ROWS + QUIET_ROWS };
#define BUSY_TIME (3 * SECOND)
#define CALM_TIME (400 * MILLISECOND)
#define BACK_ON_L2 (2 * SECOND)
#define AT_REST (8 * SECOND)

/* ---- The plan ---- */

static int64_t pick_from(uint64_t *random, const int64_t *choices, size_t count) {
    return choices[random_next(random) % count];
}

#define PICK(...)                                                                                  \
    pick_from(random, (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__})))

/* One draw to a statement, since C leaves the order inside an initialiser open. */
static void plan_space(struct space_plan *space, uint64_t *random, bool lags) {
    tierce_space_options *options = &space->options;
    space->rows = USED_ROWS - 2;
    space->batches = PICK(0, 0, 1);
    space->filtered = PICK(0, 0, 0, 1);
    options->ttl_ms = PICK(300, 1500, 0, 0);
    options->absent_ttl_ms = PICK(200, 0, 0, TIERCE_OFF);
    options->l1_ttl_ms = PICK(100, 700, 0, 0);
    options->refresh_ahead_percent = PICK(0, 60, TIERCE_OFF);
    options->stale_while_refresh_ms = PICK(0, 0, 500, TIERCE_FOREVER);
    options->stale_if_error_ms = PICK(0, 0, 400, TIERCE_OFF);
    options->soft_timeout_ms = PICK(0, 20, TIERCE_OFF);
    options->second_delete_ms = lags ? 300 : PICK(TIERCE_OFF, TIERCE_OFF, 100, 0);
    options->optional = PICK(0, 0, 0, 1);
    options->fallback = PICK(0, 0, 0, 1) ? "fallback" : NULL;
    options->max_batch = PICK(0, 2);
    options->filter_rebuild_ms = PICK(0, 1000);
}

static struct plan plan_of(uint64_t seed) {
    uint64_t *random = &(uint64_t){hash_bytes(&seed, sizeof seed, 0)};
    struct plan plan = {.seed = seed};
    plan.topology = (enum topology)PICK(TOPOLOGY_SINGLE, TOPOLOGY_SINGLE, TOPOLOGY_SINGLE,
                                        TOPOLOGY_SENTINEL, TOPOLOGY_CLUSTER);
    plan.shards = (int)(plan.topology == TOPOLOGY_SINGLE     ? PICK(1, 1, 1, 1, 2, 3)
                        : plan.topology == TOPOLOGY_SENTINEL ? PICK(1, 1, 1, 1, 1, 1, 1, 2)
                                                             : 1);
    plan.hides_info = PICK(0, 0, 0, 1);
    plan.versioned_loads = PICK(0, 1);
    plan.log_length = (uint64_t)PICK(0, 0, 3, 10);
    plan.busy_loads = (size_t)PICK(0, 1);
    plan.lease = PICK(0, 240) * MILLISECOND;
    plan.latency = PICK(100, 400, 1000) * MICROSECOND;
    plan.load_time = PICK(2, 20, 150, 150) * MILLISECOND;
    plan.replica_lag = PICK(0, 0, 0, 0, 250) * MILLISECOND;
    plan.clock_tick = PICK(1, 4) * MILLISECOND;
    plan.options.max_lag_ms = PICK(400, 1000, 1000);
    plan.options.redis_timeout_ms = PICK(50, 100);
    plan.options.memory_bytes = PICK(64, 256, 256) * 1024;
    plan.options.max_entries = PICK(0, 0, 0, 5);
    plan.origin.max_loads = PICK(1, 2, 4, 16, 16);
    plan.origin.load_timeout_ms = PICK(300, 800);
    plan.origin.max_load_rate = PICK(0, 0, 0, 50);
    plan.origin.breaker_failures = PICK(0, 2);
    plan.origin.breaker_pause_ms = 200;
    plan.origin.outage_reloads = PICK(0, 2);
    plan.space_count = (int)PICK(1, 2, 2, 3);
    for (int i = 0; i < plan.space_count; i++) {
        plan.spaces[i].name = (const char *[]){"shop:order", "shop:user", "note"}[i];
        plan_space(&plan.spaces[i], random, plan.replica_lag);
    }
    plan.spaces[1].nests = PICK(0, 1);
    plan.spaces[2].own_origin = true;
    plan.spaces[2].loaderless = !plan.spaces[2].filtered && PICK(0, 1);
    return plan;
}

/* ---- Traffic ---- */

struct node *any_node(struct world *world) {
    int first = (int)draw(world, world->node_count);
    for (int i = 0; i < world->node_count; i++) {
        struct node *node = world->nodes[1 + (first + i) % world->node_count];
        if (node_takes_calls(node))
            return node;
    }
    return NULL;
}

static void read_row(struct node *node, struct row *row) {
    struct world *world = node->world;
    static const enum role roles[] = {ROLE_PEEK, ROLE_LEND, ROLE_FETCH};
    int64_t kind = draw(world, 12);
    struct read_plan plan = {.role = kind < 3 ? roles[kind] : ROLE_GET};
    plan.impatient = plan.role == ROLE_FETCH && chance(world, 30);
    plan.refreshes = plan.role == ROLE_FETCH && chance(world, 50);
    plan.timeout_ms = kind == 3 ? 1 + (int)draw(world, 150) : 0;
    plan.cancel_after = kind == 4 ? 1 + draw(world, 20 * MILLISECOND) : 0;
    plan.borrows = !plan.cancel_after && !node->batching && chance(world, 50);
    call_read(node, row, plan);
}

/* The last of each kind does not exist at first. */
static struct row *hot_row(struct world *world, int space, int64_t number) {
    return row_at(world, space, 2 * (int)number);
}

static void read_space(struct node *node, int space, int stride) {
    node->batching = true;
    for (int id = 0; id < USED_ROWS; id += stride)
        call_read(node, row_at(node->world, space, id), (struct read_plan){0});
    node->batching = false;
}

static void warm_space(struct node *node, int space) {
    static const tierce_id ids[] = {{"0", 1}, {"1", 1}, {"2", 1}, {"7", 1}};
    node_enter(node);
    tierce__warm(node->spaces[space], ids, COUNT_OF(ids));
    node_leave(node);
}

struct errand {
    struct node *node;
    struct write_plan plan;
};

static void run_errand(void *subject) {
    struct errand *errand = subject;
    if (node_takes_calls(errand->node))
        call_write(errand->node, errand->plan);
}

/* Commits, and tells the cache at once or a little later. */
static void write_row(struct node *node, struct row *row) {
    struct world *world = node->world;
    const struct version *last =
        row->versions.count ? &row->versions.at[row->versions.count - 1] : NULL;
    unsigned old_tags = last ? last->tags : 0;
    int64_t kind = draw(world, 20);
    bool absent = kind >= 5 && chance(world, 15);
    unsigned tags = chance(world, 70) ? old_tags : (unsigned)draw(world, 1 << TAGS);
    int64_t version = row_commit(world, row, absent, tags);
    if (world->plan.follows)
        return;

    struct errand *errand = world_alloc(world, sizeof *errand);
    errand->node = node;
    if (kind < 5)
        errand->plan = (struct write_plan){
            .kind = EVENT_SET, .row = row, .version = version, .versioned = chance(world, 50)};
    else if (kind < 8 && old_tags)
        errand->plan =
            (struct write_plan){.kind = EVENT_TAG, .name = tag_name(__builtin_ctz(old_tags))};
    else if (kind == 8)
        errand->plan = (struct write_plan){.kind = EVENT_CLEAR,
                                           .name = row->space < 2 && chance(world, 30)
                                                       ? "shop"
                                                       : world->plan.spaces[row->space].name};
    else
        errand->plan = (struct write_plan){.kind = EVENT_INVALIDATE, .row = row};
    if (errand->plan.versioned && version > 1 && !row->versions.at[version - 2].absent &&
        chance(world, 30)) { /* a slow writer brings the version before */
        struct errand *slow = world_alloc(world, sizeof *slow);
        *slow = *errand;
        slow->plan.version--;
        later(world, node, draw(world, 100 * MILLISECOND), run_errand, slow);
    }
    if (chance(world, 70))
        run_errand(errand);
    else
        later(world, node, draw_time(world, 100 * MICROSECOND, 50 * MILLISECOND), run_errand,
              errand);
}

static struct row *any_row(struct world *world) {
    int space = (int)draw(world, world->plan.space_count);
    return hot_row(world, space, draw(world, HOT_ROWS));
}

struct row *row_for_fault(struct world *world) {
    int space = (int)draw(world, world->plan.space_count);
    return chance(world, 30) ? any_row(world)
                             : row_at(world, space, 1 + 2 * (int)draw(world, QUIET_ROWS));
}

/* Calls on one row in quick succession, which is where races are. */
struct burst {
    struct world *world;
    struct row *row;
    struct node *node;
    int64_t pace;
    int left, write_percent;
};

static void go_on_bursting(void *subject) {
    struct burst *burst = subject;
    struct world *world = burst->world;
    if (!burst->node || !node_takes_calls(burst->node) || chance(world, 55))
        burst->node = any_node(world);
    struct node *node = burst->node;
    int64_t kind = draw(world, 100);
    if (node && kind < burst->write_percent)
        write_row(node, burst->row);
    else if (node && kind < burst->write_percent + 8)
        call_sync(node, burst->row);
    else if (node && kind < 95)
        read_row(node, kind < 85 ? burst->row : any_row(world));
    else if (node && kind < 98)
        read_space(node, burst->row->space, 2);
    else if (node && kind < 99)
        warm_space(node, burst->row->space);
    else if (node)
        call_write(node, (struct write_plan){.kind = EVENT_FLUSH});
    if (--burst->left)
        later(world, NULL, draw(world, burst->pace), go_on_bursting, burst);
}

static struct burst *plan_burst(struct world *world, int64_t delay) {
    struct burst *burst = world_alloc(world, sizeof *burst);
    burst->world = world;
    burst->row = any_row(world);
    burst->pace = draw_time(world, world->plan.latency, 100 * MILLISECOND);
    burst->left = 3 + (int)draw(world, 9);
    burst->write_percent = chance(world, 65) ? 30 : 0;
    later(world, NULL, max_i64(delay, 0), go_on_bursting, burst);
    return burst;
}

void write_under_fault(struct node *node, struct row *row, int64_t duration) {
    for (int after = 0; after < 2; after++) {
        struct burst *burst = plan_burst(node->world, after * (duration + 20 * MILLISECOND));
        burst->row = row;
        burst->pace = duration / 3;
        burst->write_percent = 0;
    }
    write_row(node, row);
}

static void go_on_sweeping(void *subject) {
    struct node *node = subject;
    for (int space = 0; node_takes_calls(node) && space < node->world->plan.space_count; space++)
        read_space(node, space, 1);
}

void read_all_later(struct node *node, int64_t delay) {
    later(node->world, node, delay, go_on_sweeping, node);
}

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

static void read_everything(struct world *world) {
    for (int i = 1; i <= world->node_count; i++)
        go_on_sweeping(world->nodes[i]);
}

/* The oracle excuses least when no fault is near. */
static void run_calm_traffic(struct world *world) {
    for (int i = 0; i < 4; i++)
        plan_burst(world, draw(world, CALM_TIME / 2))->pace = CALM_TIME / 12;
    for (int i = 0; world->contests && i < 3; i++) {
        world->contests->calm_at = now(world);
        contest_later(world, draw(world, CALM_TIME / 4), 0);
    }
    world_run(world, CALM_TIME * 3 / 2);
}

/* One row is written far faster than it loads, always in the same way. All nodes read it. */
static void run_busy_key(struct world *world) {
    struct row *row = any_row(world);
    struct node *writer = any_node(world), *eager = any_node(world);
    int64_t pace = max_i64(world->plan.load_time / (2 + draw(world, 8)), 3 * world->plan.latency);
    bool by_tag = row->versions.count && row->versions.at[row->versions.count - 1].tags & 1 &&
                  chance(world, 50);
    for (int i = 0; i < 40; i++) {
        row_commit(world, row, false, 1);
        call_write(writer, by_tag ? (struct write_plan){.kind = EVENT_TAG, .name = tag_name(0)}
                                  : (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
        call_read(eager, row, (struct read_plan){0});
        world_run(world, pace / 2);
        if (i % 4 == 0)
            call_read(any_node(world), row, (struct read_plan){0});
        world_run(world, pace / 2);
    }
}

/* The second space's queries fail or hang, while both it and the first miss. */
static void run_bad_neighbour(struct world *world) {
    struct node *node = any_node(world);
    fault_origin(world, 1, chance(world, 50), SECOND / 2);
    for (int i = 0; i < 24; i++) {
        call_read(node, row_at(world, 1, USED_ROWS + i), (struct read_plan){0});
        if (i % 8 == 7)
            call_read(node, row_at(world, 0, USED_ROWS + i), (struct read_plan){0});
        world_run(world, 20 * MILLISECOND);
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
