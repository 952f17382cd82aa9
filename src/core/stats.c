/* Snapshots of the counters, with the gauges worked out. */
#include "core/filter/filter.h"
#include "core/life.h"
#include "options/options.h"

void tierce__stats_of_space(const tierce_space *space, tierce_snapshot *snapshot) {
    tierce__metrics_add(snapshot, &space->stats, TIERCE_SCOPE_SPACE);
    if (space->account && !space->closed) {
        snapshot->breaker_open += tierce__breaker_is_open(space->account);
        snapshot->loads_failing += tierce__loads_are_failing(space->account);
        snapshot->loads_slow += tierce__loads_are_slow(space->account);
    }
    snapshot->filter_ready += space->filter && tierce__filter_is_ready(space->filter);
    tierce__coverage_stats(space, snapshot);
}

void tierce__stats_of_cache(const struct core *core, tierce_snapshot *snapshot) {
    for (size_t i = 0; i < core->space_count; i++)
        tierce__stats_of_space(core->spaces[i], snapshot);
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        tierce__origin_stats(origin, snapshot);
    tierce__log_stats(core, snapshot);
    struct store_usage usage = tierce__store_usage(core->store);
    snapshot->entries = usage.entries;
    snapshot->evictions = usage.evictions;
    snapshot->memory_bytes = usage.bytes;
    snapshot->memory_limit_bytes = (uint64_t)core->options.memory_bytes;
    snapshot->flights = tierce__flight_count(core);
    snapshot->mode = core->mode || !snapshot->degraded ? core->mode : TIERCE_MODE_DEGRADED;
    snapshot->max_lag_ms = (uint64_t)core->options.max_lag_ms;
    if (timer_armed(&core->mode_timer))
        snapshot->mode_left_ms =
            (uint64_t)max_i64(core->mode_timer.at - core_now(core), 0) / MILLISECOND;
}
