/* The metric table: one row for each field of tierce_snapshot. */
#include "base/list.h"
#include "options/options.h"

#define ROW(scope, type, name, help)                                                               \
    { TIERCE_SCOPE_##scope, TIERCE_##type, #name, offsetof(tierce_snapshot, name), help }

static const tierce_metric_info rows[] = {
    ROW(SPACE, COUNTER, l1_hits, "Reads answered from L1, this process's memory."),
    ROW(SPACE, COUNTER, l2_hits, "Reads answered from L2, which is Redis."),
    ROW(SPACE, COUNTER, origin_answers,
        "Reads answered by a load: their own, or one that they shared with other reads."),
    ROW(SPACE, COUNTER, filtered,
        "Reads that the key filter answered, as it knows that no such id exists."),
    ROW(SPACE, COUNTER, fallbacks,
        "Reads that got the space's fallback value in place of an error."),
    ROW(SPACE, COUNTER, errors, "Reads that ended in an error."),
    ROW(SPACE, COUNTER, misses, "Reads that found nothing and left the loading to the caller."),
    ROW(SPACE, COUNTER, stale, "Answers marked stale: expired, or possibly invalidated."),
    ROW(SPACE, COUNTER, absent, "Answers of \"no such row\"."),
    ROW(SPACE, COUNTER, shed,
        "Loads that were refused to protect the database, or because of the mode."),
    ROW(SPACE, COUNTER, refreshes,
        "Background loads that a read started, to replace a value before or as it expires."),
    ROW(SPACE, COUNTER, invalidations, "Keys invalidated and clears made by this node."),
    ROW(SPACE, COUNTER, sets, "Values that this node set or tried to change."),
    ROW(SPACE, GAUGE, warm_pending, "Ids that still wait to be loaded ahead of their first read."),
    ROW(SPACE, GAUGE, filter_ready, "1 while the key filter answers."),
    ROW(SPACE, GAUGE, filter_bytes, "The size of the key filter."),
    ROW(SPACE, GAUGE, breaker_open,
        "1 while so many loads have failed that only an occasional trial is made."),
    ROW(SPACE, GAUGE, followed,
        "1 if a feed of the database's changes is meant to invalidate the space."),
    ROW(SPACE, GAUGE, feed_lag_ms,
        "The age of the newest moment up to which the feed has delivered every commit."),
    ROW(SPACE, GAUGE, feed_lapsed,
        "1 while that age is over max_lag, so cached values may be out of date."),
    ROW(SPACE, COUNTER, loads, "Keys of the space given to a loader."),
    ROW(SPACE, COUNTER, load_failures, "Loads of the space that failed."),
    ROW(SPACE, COUNTER, load_timeouts, "Loads of the space that took longer than load_timeout."),
    ROW(SPACE, HISTOGRAM, load_latency, "The duration of the space's loader calls."),
    ROW(SPACE, GAUGE, loads_failing, "1 while loads of the space fail or time out."),
    ROW(SPACE, GAUGE, loads_slow,
        "1 while they take ten times as long as they did, or over half of load_timeout."),
    ROW(SPACE, COUNTER, reloads,
        "Loads that were compared with an earlier value, which nobody had invalidated."),
    ROW(SPACE, COUNTER, unannounced_changes, "Reloads that found a different value."),

    ROW(ORIGIN, COUNTER, origin_loads, "Keys given to a loader."),
    ROW(ORIGIN, COUNTER, origin_calls, "Loader calls. A batch is one."),
    ROW(ORIGIN, COUNTER, origin_failures, "Loads that failed."),
    ROW(ORIGIN, COUNTER, origin_timeouts, "Loads that passed their deadline."),
    ROW(ORIGIN, COUNTER, outage_reloads,
        "Loads that replaced cached values while Redis or a feed was away."),
    ROW(ORIGIN, GAUGE, loads_running,
        "Loader calls that run now. Each holds one of max_loads permits."),
    ROW(ORIGIN, GAUGE, loads_queued, "Loads that wait for a permit."),
    ROW(ORIGIN, GAUGE, loads_overdue, "Loader calls that still run after load_timeout."),
    ROW(ORIGIN, GAUGE, max_loads, "Permits in all: how many loader calls may run at once."),
    ROW(ORIGIN, GAUGE, origin_breaker_open,
        "1 while failures limit the origin, or a space on it, to trial loads."),
    ROW(ORIGIN, GAUGE, degraded,
        "1 while it, or a space on it, is overloaded, and so serves stale values at once."),
    ROW(ORIGIN, HISTOGRAM, origin_latency, "The duration of loader calls."),

    ROW(SHARD, GAUGE, redis_up, "1 while reads use the shard."),
    ROW(SHARD, GAUGE, redis_breaker_open,
        "Servers of the shard that have failed so often that reads skip them."),
    ROW(SHARD, COUNTER, redis_reads, "Keys read from Redis."),
    ROW(SHARD, COUNTER, redis_failures, "Timeouts, errors and lost connections."),
    ROW(SHARD, COUNTER, redis_connections, "Main connections made."),
    ROW(SHARD, COUNTER, log_applied,
        "Invalidations of other nodes, read from their shared log in Redis."),
    ROW(SHARD, COUNTER, gaps,
        "Times that the node missed a part of that log, and had to check its copies again."),
    ROW(SHARD, COUNTER, eras, "Times that Redis came back empty or without some writes."),
    ROW(SHARD, GAUGE, unconfirmed_ms, "The time since the node last read the log to its end."),
    ROW(SHARD, GAUGE, outbox_items,
        "Invalidations in the outbox: made here, and not yet in Redis."),
    ROW(SHARD, GAUGE, outbox_bytes, "The memory that they take."),
    ROW(SHARD, GAUGE, outbox_age_ms, "The age of the oldest of them."),
    ROW(SHARD, COUNTER, outbox_collapses,
        "Times that a full outbox was replaced by clearing whole spaces."),
    ROW(SHARD, HISTOGRAM, redis_latency, "The round trip of requests to Redis."),
    ROW(SHARD, HISTOGRAM, invalidation_lag,
        "The time from an invalidation's arrival in Redis to its effect here."),

    ROW(CACHE, GAUGE, shards, "Redis deployments in use."),
    ROW(CACHE, GAUGE, entries, "Values held in L1."),
    ROW(CACHE, COUNTER, evictions, "Values dropped from L1 to make room."),
    ROW(CACHE, GAUGE, memory_bytes, "Memory in use, as it counts against the memory option."),
    ROW(CACHE, GAUGE, memory_limit_bytes, "The memory option."),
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
