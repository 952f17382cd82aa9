#include "core/health.h"

#define OVERLOAD_SUSTAINED SECOND
#define RECOVERY (3 * SECOND)

bool tierce__health_breaker_open(const tierce_origin *origin) {
    return origin->options.breaker_failures && origin->failures >= origin->options.breaker_failures;
}

bool tierce__health_is_sparing(const tierce_origin *origin) {
    tierce_mode mode = origin->core->mode;
    return origin->degraded || mode == TIERCE_MODE_DEGRADED || mode == TIERCE_MODE_CACHE_ONLY;
}

static void on_recovery(struct timer *timer) {
    tierce_origin *origin = CONTAINER_OF(timer, tierce_origin, recovery);
    struct core *core = origin->core;
    int64_t calm_at = origin->overloaded_at + RECOVERY;
    if (core_now(core) < calm_at || origin->overdue * 2 > (size_t)origin->options.max_loads) {
        tierce__timer_set(&core->timers, timer, max_i64(calm_at, core_now(core) + SECOND / 4));
        return;
    }
    origin->degraded = false;
    tierce__notice(&core->notices, TIERCE_LOG_INFO, "the origin %s is back to normal",
                   origin->name);
}

void tierce__health_note_overload(tierce_origin *origin) {
    struct core *core = origin->core;
    int64_t now = core_now(core);
    if (now - origin->overloaded_at > OVERLOAD_SUSTAINED / 2)
        origin->overloaded_since = now;
    origin->overloaded_at = now;
    if (origin->degraded || now - origin->overloaded_since < OVERLOAD_SUSTAINED)
        return;
    origin->degraded = true;
    origin->recovery.fire = on_recovery;
    tierce__timer_set(&core->timers, &origin->recovery, now + RECOVERY);
    tierce__notice(&core->notices, TIERCE_LOG_WARNING,
                   "the origin %s is overloaded: optional spaces stop loading, and stale copies "
                   "are served at once",
                   origin->name);
}

void tierce__health_note_success(tierce_origin *origin) {
    if (tierce__health_breaker_open(origin))
        tierce__notice(&origin->core->notices, TIERCE_LOG_INFO,
                       "the breaker of the origin %s is closed", origin->name);
    origin->failures = 0;
    origin->last_failed = 0;
}

void tierce__health_note_failure(const struct flight *flight, const char *why) {
    tierce_origin *origin = flight->origin;
    /* One bad key that is read all the time says nothing of the others. */
    if (tierce__health_breaker_open(origin) || origin->last_failed == flight->key.hash)
        return;
    origin->last_failed = flight->key.hash;
    origin->failures++;
    if (!tierce__health_breaker_open(origin))
        return;
    origin->probe_at = core_now(origin->core) + from_ms(origin->options.breaker_pause_ms);
    tierce__notice(&origin->core->notices, TIERCE_LOG_ERROR,
                   "the breaker of the origin %s is open: %s", origin->name, why);
    origin_stir(origin);
}

void tierce__health_note_duration(tierce_origin *origin, int64_t duration) {
    origin->usual_duration += (min_i64(duration, origin->timeout) - origin->usual_duration) / 8;
}

void tierce__health_note_overdue(struct job *job) {
    if (job->overdue || !job->has_permit)
        return;
    job->overdue = true;
    job->origin->overdue++;
    tierce__health_note_duration(job->origin, core_now(job->origin->core) - job->started_at);
    tierce__health_note_overload(job->origin);
}
