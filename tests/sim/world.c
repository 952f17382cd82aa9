/* The clock, the dice and the records of a world. */
#include "world.h"

#include <math.h>
#include <stdarg.h>

#include "base/hash.h"
#include "options/options.h"

int64_t draw(struct world *world, int64_t limit) {
    return limit > 0 ? (int64_t)(random_next(&world->random) % (uint64_t)limit) : 0;
}

int64_t draw_time(struct world *world, int64_t least, int64_t most) {
    int doublings = ilogb((double)most / (double)least) + 1;
    int64_t from = least << draw(world, doublings);
    return min_i64(from + draw(world, from), most);
}

void *world_alloc(struct world *world, size_t size) {
    return *PUSH(world->owned) = must(calloc(1, size));
}

struct task {
    struct timer timer;
    struct node *node;
    void (*action)(void *subject);
    void *subject;
};

static void on_task(struct timer *timer) {
    struct task *task = CONTAINER_OF(timer, struct task, timer);
    if (!task->node || (task->node->core && !node_defers(task->node, timer)))
        task->action(task->subject);
}

void later(struct world *world, struct node *node, int64_t delay, void (*action)(void *subject),
           void *subject) {
    struct task *task = world_alloc(world, sizeof *task);
    *task =
        (struct task){.timer.fire = on_task, .node = node, .action = action, .subject = subject};
    tierce__timer_set(&world->timers, &task->timer, now(world) + delay);
}

void world_run(struct world *world, int64_t duration) {
    int64_t until = now(world) + duration;
    while (timers_next(&world->timers) <= until) {
        struct timer *timer = world->timers.first;
        world->timers.now = max_i64(now(world), timer->at);
        tierce__timer_stop(timer);
        timer->fire(timer);
    }
    world->timers.now = max_i64(now(world), until);
}

static void trace_time(const struct world *world) {
    fprintf(world->trace, "%10.6f ", (double)now(world) / (double)SECOND);
}

void trace_line(struct world *world, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    trace_time(world);
    vfprintf(world->trace, format, arguments);
    fputc('\n', world->trace);
    va_end(arguments);
}

void record(struct world *world, const struct event *event) {
    struct node *charged = allocator_charge(NULL);
    history_add(world->history, event);
    allocator_charge(charged);
    if (world->trace && event->kind < EVENT_DRAINED) {
        trace_time(world);
        event_print(world->trace, event);
    }
}

void complain(struct world *world, const char *format, ...) {
    if (world->complaint[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world->complaint, sizeof world->complaint, format, arguments);
    va_end(arguments);
    TRACE(world, "%s", world->complaint);
}

/* The oracle gets the options as the library resolves them. */
static void declare_rules(struct world *world) {
    const struct plan *plan = &world->plan;
    tierce_options options;
    tierce_origin_options origin, own_origin;
    tierce__options_resolve(TIERCE_SCOPE_CACHE, &options, &plan->options);
    tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &origin, &plan->origin);
    tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &own_origin, NULL);
    struct limits limits = {.max_lag_ms = options.max_lag_ms,
                            .redis_timeout_ms = options.redis_timeout_ms,
                            .memory_bytes = options.memory_bytes,
                            .prompt_ms = 1 + 16 * plan->latency / MILLISECOND,
                            .recovery_ms = 1000,
                            .complete = !plan->follows,
                            .log_holds_all = !plan->log_length,
                            .has_redis = plan->shards,
                            .l1_holds_all =
                                options.memory_bytes >= 256 << 10 && !options.max_entries};
    history_set_limits(world->history, &limits);
    if (world->trace)
        limits_print(world->trace, &limits);
    for (const struct space_plan *each = plan->spaces; each < plan->spaces + plan->space_count;
         each++) {
        tierce_space_options space;
        tierce__options_resolve(TIERCE_SCOPE_SPACE, &space, &each->options);
        const tierce_origin_options *guard = each->own_origin ? &own_origin : &origin;
        struct space_rules rules = {
            .name = each->name,
            .ttl_ms = space.ttl_ms,
            .absent_ttl_ms = space.absent_ttl_ms,
            .stale_ms = max_i64(space.stale_if_error_ms, space.stale_while_refresh_ms),
            .second_delete_ms = space.second_delete_ms,
            .load_timeout_ms = origin.load_timeout_ms,
            .max_loads = origin.max_loads,
            .origin = !each->own_origin,
            .if_error_ms = space.stale_if_error_ms,
            .jitter_percent = space.jitter_percent,
            .refresh_ahead_percent = space.refresh_ahead_percent,
            .l1_ttl_ms = space.l1_ttl_ms,
            .max_load_rate = guard->max_load_rate,
            .breaker_failures = guard->breaker_failures,
            .breaker_pause_ms = guard->breaker_pause_ms,
            .outage_reloads = guard->outage_reloads,
            .filter = each->filtered,
            .followed = plan->follows,
            .loaderless = each->loaderless};
        history_add_space(world->history, &rules);
        if (world->trace)
            space_rules_print(world->trace, &rules);
    }
}

struct world *world_new(const struct plan *plan, struct interpreter *interpreter, FILE *trace) {
    struct world *world = must(calloc(1, sizeof *world));
    world->plan = *plan;
    world->plan.options.size = sizeof plan->options;
    world->plan.origin.size = sizeof plan->origin;
    for (int i = 0; i < plan->space_count; i++)
        world->plan.spaces[i].options.size = sizeof(tierce_space_options);
    world->random = hash_bytes(&plan->seed, sizeof plan->seed, 1);
    world->timers.now = SECOND; /* time 0 is for the rows that were always there */
    world->interpreter = interpreter;
    world->trace = trace;
    world->history = history_new();
    patches_follow(&world->plan);
    declare_rules(world);
    machines_start(world);
    for (int space = 0; space < plan->space_count; space++)
        for (int id = 0; id < plan->spaces[space].rows; id++)
            row_at(world, space, id);
    return world;
}

struct history *world_end(struct world *world) {
    struct history *history = world->history;
    for (int i = 1; i <= world->node_count; i++)
        node_kill(world->nodes[i]);
    losses_conclude(world);
    network_free(world);
    for (size_t i = 0; i < world->machines.count; i++)
        fake_flush(&world->machines.at[i]->fake);
    for (int space = 0; space < MOST_SPACES; space++)
        for (int id = 0; id < ROWS; id++)
            if (world->rows[space][id])
                free(world->rows[space][id]->versions.at);
    for (size_t i = 0; i < world->owned.count; i++)
        free(world->owned.at[i]);
    free((void *)world->owned.at);
    free((void *)world->machines.at);
    free(world->hindrances.at);
    free(world->commits.at);
    free(world->words.at);
    free(world->scratch.data);
    free(world->value.data);
    free(world);
    return history;
}
