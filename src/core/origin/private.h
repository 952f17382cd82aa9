#ifndef TIERCE_ORIGIN_PRIVATE_H
#define TIERCE_ORIGIN_PRIVATE_H

#include "base/pool.h"
#include "base/rate.h"
#include "core/origin/origin.h"

struct guard {
    tierce_origin origin;
    tierce_snapshot stats;

    size_t running, overdue; /* jobs with a permit */
    int64_t permit_taken_at, usual_duration;
    struct block_pool job_pool;

    struct list needs_dispatch, queue[PRIORITIES], scans;
    size_t queued[PRIORITIES];
    double queued_calls[PRIORITIES];
    struct rate load_rate, outage_rate;
    struct timer rate_timer, reload_timer;

    int64_t failures;     /* in a row */
    uint64_t last_failed; /* the key's hash */
    int64_t next_trial_at;

    bool degraded;
    int64_t overloaded_since, overloaded_at;
    struct timer recovery;
};

static inline struct guard *guard_of(const tierce_origin *origin) {
    return CONTAINER_OF(origin, struct guard, origin);
}

static inline size_t queued_in_all(const struct guard *guard) {
    return guard->queued[PRIORITY_NORMAL] + guard->queued[PRIORITY_OPTIONAL] +
           guard->queued[PRIORITY_BACKGROUND];
}

static inline bool breaker_is_open(const struct guard *guard) {
    int64_t most = guard->origin.options.breaker_failures;
    return most && guard->failures >= most;
}

static inline void note_duration(struct guard *guard, int64_t duration) {
    guard->usual_duration += (min_i64(duration, guard->origin.timeout) - guard->usual_duration) / 8;
}

#endif
