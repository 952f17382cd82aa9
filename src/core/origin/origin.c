/* An origin's life and its figures. */
#include <stdio.h>

#include "core/origin/private.h"
#include "options/options.h"

enum { MOST_POOLED_JOBS = 16 };

void tierce__origin_recheck(tierce_origin *origin) {
    if (!list_linked(&guard_of(origin)->needs_dispatch))
        list_append(&origin->core->needs_dispatch, &guard_of(origin)->needs_dispatch);
}

static void on_turn_due(struct timer *timer) {
    tierce__origin_recheck(&CONTAINER_OF(timer, struct guard, rate_timer)->origin);
}

tierce_origin *tierce__origin_new(struct core *core, const char *name) {
    size_t job_size = sizeof(struct job) + sizeof(tierce_load *);
    struct guard *guard = aligned_alloc(CACHE_LINE, sizeof *guard);
    if (!guard)
        return NULL;
    *guard = (struct guard){.origin.core = core};
    snprintf(guard->origin.name, sizeof guard->origin.name, "%s", name);
    guard->job_pool = pool_of(job_size, MOST_POOLED_JOBS * job_size, &core->held_bytes);
    guard->rate_timer.fire = on_turn_due;
    for (size_t i = 0; i < PRIORITIES; i++)
        list_init(&guard->queue[i]);
    list_init(&guard->scans);
    list_init(&guard->origin.ready);
    list_append(&core->origins, &guard->origin.node);
    return &guard->origin;
}

void tierce__origin_configure(tierce_origin *origin, const tierce_origin_options *options) {
    origin->options = *options;
    origin->timeout = from_ms(options->load_timeout_ms);
    rate_set(&guard_of(origin)->load_rate, options->max_load_rate);
    rate_set(&guard_of(origin)->outage_rate, options->outage_reloads);
}

void tierce__origin_free(tierce_origin *origin) {
    assert(!guard_of(origin)->running && !queued_in_all(guard_of(origin)));
    pool_free(&guard_of(origin)->job_pool);
    free(guard_of(origin));
}

void tierce__origin_count(tierce_origin *origin, enum load_news news) {
    tierce_snapshot *stats = &guard_of(origin)->stats;
    ++*(uint64_t *[]){&stats->origin_loads, &stats->origin_failures, &stats->origin_timeouts}[news];
}

void tierce__origin_stats(const tierce_origin *origin, tierce_snapshot *snapshot) {
    const struct guard *guard = guard_of(origin);
    tierce__metrics_add(snapshot, &guard->stats, TIERCE_SCOPE_ORIGIN);
    snapshot->loads_running += guard->running;
    snapshot->loads_overdue += guard->overdue;
    snapshot->loads_queued += queued_in_all(guard);
    snapshot->max_loads += (uint64_t)origin->options.max_loads;
    snapshot->origin_breaker_open += breaker_is_open(guard);
    snapshot->degraded += guard->degraded;
}
