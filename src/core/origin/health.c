/* What an origin's loads say of it: the breaker, and the degraded mode. */
#include "core/origin/private.h"

#define OVERLOAD_SUSTAINED SECOND
#define RECOVERY (3 * SECOND)

bool tierce__origin_is_sparing(const tierce_origin *origin) {
    tierce_mode mode = origin->core->mode;
    return guard_of(origin)->degraded || mode == TIERCE_MODE_DEGRADED ||
           mode == TIERCE_MODE_CACHE_ONLY;
}

bool tierce__origin_is_resting(const tierce_origin *origin) {
    const struct guard *guard = guard_of(origin);
    return breaker_is_open(guard) && core_now(origin->core) < guard->next_trial_at;
}

int64_t tierce__origin_usual_duration(const tierce_origin *origin) {
    return guard_of(origin)->usual_duration;
}

size_t tierce__origin_running(const tierce_origin *origin) {
    return guard_of(origin)->running;
}

bool tierce__origin_may_retry(const struct job *job, unsigned tries) {
    const struct guard *guard = guard_of(job->origin);
    return job->on_worker && tries < job->origin->options.retries &&
           queued_in_all(guard) <= job->retried && !breaker_is_open(guard);
}

static void on_recovery(struct timer *timer) {
    struct guard *guard = CONTAINER_OF(timer, struct guard, recovery);
    struct core *core = guard->origin.core;
    int64_t calm_at = guard->overloaded_at + RECOVERY;
    if (core_now(core) < calm_at || guard->overdue * 2 > (size_t)guard->origin.options.max_loads) {
        tierce__timer_set(&core->timers, timer, max_i64(calm_at, core_now(core) + SECOND / 4));
        return;
    }
    guard->degraded = false;
    tierce__notice(&core->notices, TIERCE_LOG_INFO, "the origin %s is back to normal",
                   guard->origin.name);
}

void tierce__origin_note_overload(tierce_origin *origin) {
    struct guard *guard = guard_of(origin);
    int64_t now = core_now(origin->core);
    if (now - guard->overloaded_at > OVERLOAD_SUSTAINED / 2)
        guard->overloaded_since = now;
    guard->overloaded_at = now;
    if (guard->degraded || now - guard->overloaded_since < OVERLOAD_SUSTAINED)
        return;
    guard->degraded = true;
    guard->recovery.fire = on_recovery;
    tierce__timer_set(&origin->core->timers, &guard->recovery, now + RECOVERY);
    tierce__notice(&origin->core->notices, TIERCE_LOG_WARNING,
                   "the origin %s is overloaded: optional spaces stop loading, and stale copies "
                   "are served at once",
                   origin->name);
}

void tierce__origin_note_success(tierce_origin *origin) {
    struct guard *guard = guard_of(origin);
    if (breaker_is_open(guard))
        tierce__notice(&origin->core->notices, TIERCE_LOG_INFO,
                       "the breaker of the origin %s is closed", origin->name);
    guard->failures = 0;
    guard->last_failed = 0;
}

void tierce__origin_note_failure(tierce_origin *origin, uint64_t key_hash, const char *why) {
    struct guard *guard = guard_of(origin);
    /* One bad key that is read all the time says nothing of the others. */
    if (breaker_is_open(guard) || guard->last_failed == key_hash)
        return;
    guard->last_failed = key_hash;
    guard->failures++;
    if (!breaker_is_open(guard))
        return;
    guard->next_trial_at = core_now(origin->core) + from_ms(origin->options.breaker_pause_ms);
    tierce__notice(&origin->core->notices, TIERCE_LOG_ERROR,
                   "the breaker of the origin %s is open: %s", origin->name, why);
    tierce__origin_recheck(origin);
}

void tierce__origin_note_overdue(struct job *job) {
    if (job->overdue || !job->has_permit)
        return;
    job->overdue = true;
    guard_of(job->origin)->overdue++;
    note_duration(guard_of(job->origin), core_now(job->origin->core) - job->started_at);
    tierce__origin_note_overload(job->origin);
}
