/* The metric table: one row for each field of tierce_snapshot. */
#include "base/list.h"
#include "options/options.h"

#define ROW(scope, type, name, help)                                                               \
    { TIERCE_SCOPE_##scope, TIERCE_##type, #name, offsetof(tierce_snapshot, name), help }

static const tierce_metric_info rows[] = {
    ROW(SPACE, COUNTER, l1_hits, "Reads answered from process memory."),
    ROW(SPACE, COUNTER, l2_hits, "Reads answered from Redis."),
    ROW(SPACE, COUNTER, origin_answers, "Reads answered by a load, their own or a shared one."),
    ROW(SPACE, COUNTER, filtered, "Reads that the key filter answered as absent."),
    ROW(SPACE, COUNTER, fallbacks, "Reads answered with the space's fallback."),
    ROW(SPACE, COUNTER, errors, "Reads that ended in an error."),
    ROW(SPACE, COUNTER, misses, "Reads that found nothing and left the loading to the caller."),
    ROW(SPACE, COUNTER, stale, "Answers marked stale."),
    ROW(SPACE, COUNTER, absent, "Answers of \"no such row\"."),
    ROW(SPACE, COUNTER, shed, "Loads that the guard refused."),
    ROW(SPACE, COUNTER, refreshes, "Background reloads started by a read."),
    ROW(SPACE, COUNTER, invalidations, "Keys invalidated and clears made by this node."),
    ROW(SPACE, COUNTER, sets, "Values that this node set or tried to change."),
    ROW(SPACE, GAUGE, warm_pending, "Ids still to be warmed."),
    ROW(SPACE, GAUGE, filter_ready, "1 while the key filter answers."),
    ROW(SPACE, GAUGE, filter_bytes, "The size of the key filter."),
    ROW(SPACE, GAUGE, breaker_open, "1 while the space's own breaker is open."),
    ROW(SPACE, GAUGE, followed, "1 if a feed from the database is to invalidate it."),
    ROW(SPACE, GAUGE, feed_lag_ms, "The time since the last moment that its feed vouches for."),
    ROW(SPACE, GAUGE, feed_lapsed, "1 while that is over max_lag, so its copies are unconfirmed."),

    ROW(ORIGIN, COUNTER, origin_loads, "Keys given to a loader."),
    ROW(ORIGIN, COUNTER, origin_calls, "Loader calls. A batch is one."),
    ROW(ORIGIN, COUNTER, origin_failures, "Loads that failed."),
    ROW(ORIGIN, COUNTER, origin_timeouts, "Loads that passed their deadline."),
    ROW(ORIGIN, COUNTER, outage_reloads, "Reloads made under the outage budget."),
    ROW(ORIGIN, GAUGE, loads_running, "Permits in use."),
    ROW(ORIGIN, GAUGE, loads_queued, "Loads that wait for a permit."),
    ROW(ORIGIN, GAUGE, loads_overdue, "Permits held past their deadline."),
    ROW(ORIGIN, GAUGE, max_loads, "Permits in all."),
    ROW(ORIGIN, GAUGE, origin_breaker_open,
        "1 while its breaker, or that of a space on it, is open."),
    ROW(ORIGIN, GAUGE, degraded, "1 while it, or a space on it, is degraded by overload."),
    ROW(ORIGIN, HISTOGRAM, origin_latency, "The duration of loader calls."),

    ROW(SHARD, GAUGE, redis_up, "1 while reads use the shard."),
    ROW(SHARD, GAUGE, redis_breaker_open, "Servers of the shard whose breaker is open."),
    ROW(SHARD, COUNTER, redis_reads, "Keys read from Redis."),
    ROW(SHARD, COUNTER, redis_failures, "Timeouts, errors and lost connections."),
    ROW(SHARD, COUNTER, redis_connections, "Main connections made."),
    ROW(SHARD, COUNTER, log_applied, "Invalidations of other nodes taken from the log."),
    ROW(SHARD, COUNTER, gaps, "Times that the node lost its place in the log."),
    ROW(SHARD, COUNTER, eras, "Times that Redis came back empty or without some writes."),
    ROW(SHARD, GAUGE, unconfirmed_ms, "The time since the shard was last confirmed."),
    ROW(SHARD, GAUGE, outbox_items, "Invalidations that have not reached Redis."),
    ROW(SHARD, GAUGE, outbox_bytes, "The memory that they take."),
    ROW(SHARD, GAUGE, outbox_age_ms, "The age of the oldest of them."),
    ROW(SHARD, COUNTER, outbox_collapses, "Times that a full outbox became a clear."),
    ROW(SHARD, HISTOGRAM, redis_latency, "The round trip of reads and polls."),
    ROW(SHARD, HISTOGRAM, invalidation_lag, "The time from a log entry's append to its use here."),

    ROW(CACHE, GAUGE, shards, "Redis deployments in use."),
    ROW(CACHE, GAUGE, entries, "Copies in L1."),
    ROW(CACHE, COUNTER, evictions, "Copies dropped from L1 to make room."),
    ROW(CACHE, GAUGE, memory_bytes, "Memory counted against the budget."),
    ROW(CACHE, GAUGE, memory_limit_bytes, "The budget."),
    ROW(CACHE, GAUGE, flights, "Keys being read from Redis or loaded."),
    ROW(CACHE, GAUGE, mode, "0 normal, 1 degraded, 2 cache-only, 3 bypass."),
    ROW(CACHE, GAUGE, mode_left_ms, "The time until a mode set by hand expires."),
    ROW(CACHE, GAUGE, max_lag_ms, "The max_lag option."),
};

const tierce_metric_info *tierce_metric_at(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}

void tierce__metrics_add(tierce_snapshot *sum, const tierce_snapshot *part, tierce_scope scope) {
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
