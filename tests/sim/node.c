/* A node: the real core, driven in steps as the runtime drives it. */
#include "runtime/hit.h"
#include "world.h"

#define PULSE (50 * MILLISECOND)
#define LONGEST_WRITE_DELAY (50 * MICROSECOND) /* of the I/O thread */
#define WAKING (200 * MICROSECOND)             /* after a pause, threads wake in any order */

bool node_defers(struct node *node, struct timer *timer) {
    struct world *world = node->world;
    if (node->paused_until <= now(world))
        return false;
    tierce__timer_set(&world->timers, timer, node->paused_until + 1 + draw(world, WAKING));
    return true;
}

/* ---- What the oracle is told ---- */

static void report(struct node *node, struct event event) {
    event.node = node->number;
    record(node->world, &event);
}

/* Second deletes for which memory had no room are owed until some node has sent them from the log.
 */
static bool has_unlisted_repeats(const struct node *node) {
    const struct log *log = node->core->log;
    bool any = log->spaceless->first_unlisted;
    for (size_t i = 0; log->last_unlisted && log->ring && i < log->ring->count; i++)
        any |= log->members[i]->debts.paid_until <
               tierce__debts_due_by(log->members[i], log->last_unlisted);
    for (int i = 0; i < node->world->plan.space_count; i++)
        any |= node->spaces[i]->writes->first_unlisted != 0;
    return any;
}

static void end_overflow(struct node *node) {
    if (node->overflow_since)
        report(node, (struct event){.kind = EVENT_FAULT,
                                    .fault = FAULT_OVERFLOW,
                                    .begin = node->overflow_since,
                                    .end = now(node->world)});
    node->overflow_since = 0;
}

static void report_drained(struct node *node) {
    report(node, (struct event){.kind = EVENT_DRAINED, .begin = instant(node->world)});
    losses_settle(node, true);
    if (!has_unlisted_repeats(node))
        end_overflow(node);
}

static void observe(struct node *node) {
    const struct core *core = node->core;
    uint64_t gap_generation = 0, collapses = 0;
    bool has_journal = false;
    LIST_EACH (struct shard, shard, &core->log->shards, node) {
        gap_generation += shard->trust.gap_generation;
        collapses += shard->stats.outbox_collapses;
        has_journal |= shard->journal.bytes != 0;
    }
    if (gap_generation != node->gap_generation)
        node->gap_at = now(node->world);
    /* In a Cluster a node may repeat its last minute of writes, which is as broad as a clear. */
    bool repeats_journal = node->had_journal && !has_journal;
    node->had_journal = has_journal;
    if ((collapses != node->collapses || repeats_journal || has_unlisted_repeats(node)) &&
        !node->overflow_since)
        node->overflow_since = now(node->world);
    if (node->had_items && !core->log->item_bytes && !node->closing_since)
        report_drained(node);
    node->gap_generation = gap_generation;
    node->collapses = collapses;
    node->had_items = core->log->item_bytes;
    /* The store maps its own memory, and makes room for as much as it is told lies elsewhere. */
    struct store_usage usage = tierce__store_usage(core->store);
    int64_t uncounted = node->allocated - (int64_t)usage.charged_bytes;
    node->peak_uncounted = max_i64(node->peak_uncounted, uncounted);
    node->peak_bytes = max_i64(node->peak_bytes, (int64_t)usage.bytes + uncounted);
}

void node_report_progress(struct node *node) {
    const struct core *core = node->core;
    int64_t as_of = NEVER;
    observe(node); /* a gap in this very step counts */
    for (size_t i = 0; core->log->ring && i < core->log->ring->count; i++)
        as_of = min_i64(as_of, core->log->members[i]->trust.confirmed_at - node->clock_offset);
    /* A deposed primary that it still reads from may give back what the log took away. */
    if (as_of == NEVER || as_of <= node->informed_as_of || !list_empty(&node->losses))
        return;
    node->informed_as_of = as_of;
    report(node, (struct event){.kind = EVENT_INFORMED,
                                .from = node->gap_at,
                                .begin = as_of,
                                .end = instant(node->world)});
}

tierce_snapshot node_stats(struct node *node) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    core_begin(node->core, now(node->world) + node->clock_offset);
    tierce__stats_of_cache(node->core, &stats);
    return stats;
}

struct route node_route(const struct node *node, const struct row *row) {
    char key[KEY_SIZE];
    return tierce__route(node->core, redis_key(key, node->spaces[row->space], bytes_of(row->id)));
}

static void on_pulse(void *subject) {
    struct node *node = subject;
    if (!node->closing_since && !node->core->log->item_bytes && node->alarm.at > now(node->world))
        report_drained(node);
    later(node->world, node, PULSE, on_pulse, node);
}

/* ---- Steps ---- */

void node_enter(struct node *node) {
    node->depth++;
    allocator_charge(node);
    core_begin(node->core, instant(node->world) + node->clock_offset);
}

static void take_notices(struct node *node) {
    struct buffer *lines = &node->core->notices.lines;
    for (size_t at = 0; at < lines->size; at += strlen(lines->data + at + 1) + 2)
        TRACE(node->world, "node %d: %s", node->number, lines->data + at + 1);
    lines->size = 0;
}

static void feed_workers(struct node *node) {
    for (struct list *origin; (origin = list_pop(&node->core->needs_worker));)
        for (struct list *job;
             (job = list_pop(&CONTAINER_OF(origin, tierce_origin, needs_worker)->ready));)
            work_start(node, CONTAINER_OF(job, struct job, node), NULL);
}

void node_leave(struct node *node) {
    struct world *world = node->world;
    struct core *core = node->core;
    if (node->depth > 1) {
        node->depth--;
        return;
    }
    do {
        tierce__core_settle(core);
        calls_wake(node);
    } while (core->woken || core->needs_recheck || core->needs_room_check || core->needs_poll ||
             !list_empty(&core->needs_restart) || core_has_loads_to_start(core));
    node->depth--;
    feed_workers(node);
    network_serve(node, !node->batching && !list_empty(&core->hub.writable) && chance(world, 70));
    if (!list_empty(&core->hub.writable))
        timer_set_by(&world->timers, &node->flush, now(world) + draw(world, LONGEST_WRITE_DELAY));
    int64_t next = timers_next(&core->timers) - node->clock_offset;
    if (!timer_armed(&node->alarm) || next != node->alarm.at)
        tierce__timer_set(&world->timers, &node->alarm, next);
    take_notices(node);
    observe(node);
    allocator_charge(NULL);
}

static void on_alarm(struct timer *timer) {
    struct node *node = CONTAINER_OF(timer, struct node, alarm);
    if (node_defers(node, timer))
        return;
    node_enter(node);
    tierce__timers_run(&node->core->timers);
    node_leave(node);
}

static void on_flush(struct timer *timer) {
    struct node *node = CONTAINER_OF(timer, struct node, flush);
    if (node_defers(node, timer))
        return;
    node_enter(node);
    network_serve(node, true);
    node_leave(node);
}

/* ---- Life ---- */

/* The core only tests these for NULL: origin.c plays the loaders, on the virtual clock. */
static int load_one(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)load, (void)id, (void)id_len, (void)user;
    abort();
}

static int load_many(tierce_load **loads, size_t count, void *user) {
    (void)loads, (void)count, (void)user;
    abort();
}

static void log_nothing(tierce_log_level level, const char *line, void *user) {
    (void)level, (void)line, (void)user;
}

static void check(int result) {
    if (result < 0) {
        fprintf(stderr, "a node cannot start: %s\n", tierce_error());
        abort();
    }
}

static tierce_space_options options_of(const struct node *node, int index) {
    const struct plan *plan = &node->world->plan;
    const struct space_plan *space = &plan->spaces[index];
    tierce_space_options options = space->options;
    options.load = space->loaderless || space->batches ? NULL : load_one;
    options.load_many = space->batches && !space->loaderless ? load_many : NULL;
    options.scan = space->filtered ? origin_scan : NULL;
    options.user = node->world;
    options.followed = plan->follows ? "database" : NULL;
    options.origin = space->own_origin ? NULL : node->shared_origin;
    options.max_loads = space->own_origin ? plan->origin.max_loads : 0;
    options.load_timeout_ms = space->own_origin ? plan->origin.load_timeout_ms : 0;
    return options;
}

static void open_space(struct node *node, int index) {
    tierce_space_options options = options_of(node, index);
    check(tierce__space_open(node->core, &node->spaces[index], node->world->plan.spaces[index].name,
                             &options, 0));
}

void node_update_space(struct node *node, int index) {
    tierce_space_options options = options_of(node, index);
    TRACE(node->world, "node %d updates %s", node->number, node->spaces[index]->name);
    node_enter(node);
    check(tierce__space_update(node->spaces[index], &options, 0));
    node_leave(node);
}

struct node *node_start(struct world *world) {
    return node_start_with_clock(world, draw_time(world, SECOND, 1000000 * SECOND));
}

struct node *node_start_with_clock(struct world *world, int64_t offset) {
    if (world->node_count + 1 == MOST_NODES)
        abort();
    struct node *node = world->nodes[++world->node_count] = world_alloc(world, sizeof *node);
    struct process *process = must(aligned_alloc(CACHE_LINE, sizeof *process));
    *process = (struct process){.node = node};
    check(tierce__hits_start(&process->cache));
    process->cache.coarse_slack = 2 * (uint32_t)world->plan.clock_tick;
    *node = (struct node){.world = world,
                          .core = &process->cache.core,
                          .number = world->node_count,
                          .clock_offset = offset,
                          .gap_at = now(world),
                          .alarm.fire = on_alarm,
                          .flush.fire = on_flush};
    list_init(&node->operations);
    list_init(&node->works);
    list_init(&node->connections);
    list_init(&node->losses);
    report(node, (struct event){.kind = EVENT_FAULT, .fault = FAULT_START, .begin = now(world)});

    struct buffer urls = {0};
    for (int shard = 0; shard < world->plan.shards; shard++)
        tierce__buffer_format(&urls, "%s ", shard_url(world, shard));
    tierce_options options = world->plan.options;
    options.redis = urls.data;
    options.log = world->trace ? log_nothing : NULL;
    node_enter(node);
    check(tierce__core_start(node->core, &options, (uint64_t)draw(world, INT64_MAX)));
    free(urls.data);
    check(tierce__origin_open(node->core, &node->shared_origin, "database", &world->plan.origin));
    for (int i = 0; i < world->plan.space_count; i++)
        open_space(node, i);
    feed_open(node);
    node_leave(node);
    losses_inherit(node);
    later(world, node, PULSE, on_pulse, node);
    return node;
}

/* Nothing that the core does from here on leaves the process. Returns what was never sent. */
static size_t destroy(struct node *node) {
    struct core *core = node->core;
    int64_t stopping_since = node->closing_since ? node->closing_since : instant(node->world);
    network_forget(node);
    feed_close(node);
    tierce__core_refuse(core);
    works_abandon(node);
    calls_abandon(node);
    tierce__abandon_loads(core);
    size_t unsent = tierce__core_stop(core);
    struct process *process = CONTAINER_OF(core, struct process, cache.core);
    tierce__hits_free(&process->cache);
    tierce__core_free(core);
    tierce__flights_free(core);
    if (node->allocated)
        complain(node->world, "node %d leaks %d bytes", node->number, (int)node->allocated);
    tierce_value_free(&node->value);
    free(process);
    node->core = NULL;
    node->gone_at = instant(node->world);
    tierce__timer_stop(&node->alarm);
    tierce__timer_stop(&node->flush);
    report(node, (struct event){.kind = EVENT_MEMORY,
                                .begin = node->gone_at,
                                .bytes = node->peak_bytes,
                                .uncounted = node->peak_uncounted});
    report(node, (struct event){.kind = EVENT_FAULT,
                                .fault = FAULT_STOP,
                                .begin = stopping_since,
                                .end = node->gone_at});
    end_overflow(node);
    losses_settle(node, false);
    return unsent;
}

void node_kill(struct node *node) {
    if (!node->core)
        return;
    TRACE(node->world, "node %d is killed", node->number);
    destroy(node);
}

static void go_on_closing(void *subject) {
    struct node *node = subject;
    struct world *world = node->world;
    const struct core *core = node->core;
    int64_t patience =
        max_i64(core->log->unshared_until - node->clock_offset, node->closing_since) +
        core->hub.timeout;
    if ((!tierce__core_drained(core) && now(world) < patience) || works_running(node) ||
        !list_empty(&node->operations)) {
        later(world, node, 5 * MILLISECOND, go_on_closing, node);
        return;
    }
    size_t unsent = destroy(node);
    if (!unsent)
        report(node, (struct event){.kind = EVENT_DRAINED,
                                    .begin = node->closing_since,
                                    .end = node->gone_at});
    if (unsent && node->closing_since > world->calm_at + 5 * SECOND)
        complain(world, "node %d closed with %zu writes unsent", node->number, unsent);
}

void node_close(struct node *node) {
    TRACE(node->world, "node %d closes", node->number);
    node->closing_since = instant(node->world);
    node_enter(node);
    tierce__core_refuse(node->core);
    node_leave(node);
    go_on_closing(node);
}
