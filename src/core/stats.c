/* Snapshots of the counters, with the gauges worked out. */
#include <stdio.h>

#include "core/core.h"
#include "core/filter.h"
#include "core/follower.h"
#include "core/guard.h"
#include "core/outbox.h"

static void add(tierce_snapshot *sum, const tierce_snapshot *part, tierce_scope scope) {
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (metric->scope != scope)
            continue;
        uint64_t *to = (uint64_t *)((char *)sum + metric->offset);
        const uint64_t *from = (const uint64_t *)((const char *)part + metric->offset);
        size_t words = metric->type == TIERCE_HISTOGRAM ? sizeof(tierce_histogram) / sizeof *to : 1;
        for (size_t word = 0; word < words; word++)
            to[word] += from[word];
    }
}

static void keep_worst(uint64_t *worst_ms, int64_t duration) {
    *worst_ms = (uint64_t)max_i64((int64_t)*worst_ms, duration / MILLISECOND);
}

void tierce__stats_of_space(const tierce_space *space, tierce_snapshot *snapshot) {
    add(snapshot, &space->stats, TIERCE_SCOPE_SPACE);
    snapshot->filter_ready += space->filter && tierce__filter_is_ready(space->filter);
}

void tierce__stats_of_origin(const tierce_origin *origin, tierce_snapshot *snapshot) {
    add(snapshot, &origin->stats, TIERCE_SCOPE_ORIGIN);
    snapshot->loads_running += origin->running;
    snapshot->loads_overdue += origin->overdue;
    for (size_t i = 0; i < PRIORITIES; i++)
        snapshot->loads_queued += origin->queued[i];
    snapshot->max_loads += (uint64_t)origin->options.max_loads;
    snapshot->origin_breaker_open += tierce__health_breaker_open(origin);
    snapshot->degraded += origin->degraded;
}

static bool is_up(const struct shard *shard) {
    return tierce__shard_reach(shard, shard->deployment.primary) == REACH_UP;
}

void tierce__stats_of_shard(const struct shard *shard, tierce_snapshot *snapshot) {
    add(snapshot, &shard->stats, TIERCE_SCOPE_SHARD);
    if (shard->retired)
        return;
    const struct list *servers = &shard->deployment.servers;
    for (const struct list *node = servers->next; node != servers; node = node->next) {
        const struct server *server = CONTAINER_OF(node, struct server, node);
        snapshot->redis_breaker_open += server->wanted && tierce__server_breaker_open(server);
    }
    snapshot->redis_up += is_up(shard);
    snapshot->outbox_items += shard->outbox.items.count;
    snapshot->outbox_bytes += shard->outbox.bytes;
    keep_worst(&snapshot->outbox_age_ms, tierce__outbox_age(shard));
    keep_worst(&snapshot->unconfirmed_ms,
               core_now(shard->core) - max_i64(shard->confirmed_at, shard->started_at));
}

void tierce__stats_of_cache(const struct core *core, tierce_snapshot *snapshot) {
    for (size_t i = 0; i < core->space_count; i++)
        tierce__stats_of_space(core->spaces[i], snapshot);
    for (const struct list *node = core->origins.next; node != &core->origins; node = node->next)
        tierce__stats_of_origin(CONTAINER_OF(node, tierce_origin, node), snapshot);
    for (const struct list *node = core->shards.next; node != &core->shards; node = node->next)
        tierce__stats_of_shard(shard_at(node), snapshot);
    struct store_usage usage = tierce__store_usage(core->store);
    snapshot->shards = core->ring ? core->ring->count : 0;
    snapshot->entries = usage.entries;
    snapshot->evictions = usage.evictions;
    snapshot->memory_bytes = usage.bytes;
    snapshot->memory_limit_bytes = (uint64_t)core->options.memory_bytes;
    snapshot->flights = core->flights.count;
    snapshot->mode = core->mode || !snapshot->degraded ? core->mode : TIERCE_MODE_DEGRADED;
    snapshot->max_lag_ms = (uint64_t)core->options.max_lag_ms;
    if (timer_armed(&core->mode_timer))
        keep_worst(&snapshot->mode_left_ms, core->mode_timer.at - core_now(core));
}

void tierce__describe_shard(const struct core *core, size_t index, tierce_shard_info *info) {
    const struct shard *shard = core->members[index];
    const struct deployment *deployment = &shard->deployment;
    const char *problem = tierce__deployment_problem(deployment);
    if (!*problem && shard->doubted)
        problem = DOUBT;
    if (!*problem && core->ring_stalled)
        problem = "a change of the ring has not reached a member that is down: start or remove it";
    if (!*problem && tierce__shard_reach(shard, deployment->primary) == REACH_DOWN)
        problem = "no other server says that this is the primary";
    snprintf(info->name, sizeof info->name, "%s", deployment->url.name);
    snprintf(info->problem, sizeof info->problem, "%s", problem);
    snprintf(info->eviction_policy, sizeof info->eviction_policy, "%s",
             deployment->primary ? deployment->primary->eviction_policy : "");
    const char *advice = deployment->advice ? deployment->advice : "";
    if (deployment->primary && deployment->primary->greeted && !deployment->primary->identity.run)
        advice = "INFO gives no run_id (allow +info), so a restart from an old snapshot is noticed "
                 "only by a node that saw the lost writes";
    snprintf(info->advice, sizeof info->advice, "%s", advice);
    info->share = core->ring->shares[index];
    info->weight = core->ring->members[index].weight;
    info->ring_version = core->ring->version;
}
