/* What loads say of an origin and of each space on it: the breakers, and the degraded mode. */
#include "core/origin/private.h"

#define OVERLOAD_SUSTAINED SECOND
#define RECOVERY (3 * SECOND)

bool tierce__origin_is_sparing(const struct account *account) {
    tierce_mode mode = account->space->core->mode;
    return account->health.degraded || account->guard->health.degraded ||
           mode == TIERCE_MODE_DEGRADED || mode == TIERCE_MODE_CACHE_ONLY;
}

bool tierce__breaker_is_open(const struct account *account) {
    return breaker_is_open(&account->health);
}

static bool is_resting(const struct health *health) {
    return breaker_is_open(health) && core_now(health->origin->core) < health->next_trial_at;
}

bool tierce__origin_is_resting(const struct account *account) {
    return is_resting(&account->health) || is_resting(&account->guard->health);
}

int64_t tierce__origin_usual_duration(const struct account *account) {
    return account->usual_duration;
}

size_t tierce__origin_running(const tierce_origin *origin) {
    return guard_of(origin)->health.running;
}

bool tierce__origin_may_retry(const struct job *job, unsigned tries) {
    const struct guard *guard = guard_of(job->origin);
    return job->on_worker && tries < job->origin->options.retries &&
           queued_in_all(guard) <= job->retried && !breaker_is_open(&guard->health) &&
           !breaker_is_open(&job->account->health);
}

/* ---- The degraded mode ---- */

static void on_recovery(struct timer *timer) {
    struct health *health = CONTAINER_OF(timer, struct health, recovery);
    struct core *core = health->origin->core;
    int64_t calm_at = health->overloaded_at + RECOVERY;
    if (core_now(core) < calm_at ||
        health->overdue * 2 > (size_t)health->origin->options.max_loads) {
        tierce__timer_set(&core->timers, timer, max_i64(calm_at, core_now(core) + SECOND / 4));
        return;
    }
    health->degraded = false;
    tierce__notice(&core->notices, TIERCE_LOG_INFO, "the %s %s is back to normal", health->kind,
                   health->name);
}

static void note_overload(struct health *health) {
    struct core *core = health->origin->core;
    int64_t now = core_now(core);
    if (now - health->overloaded_at > OVERLOAD_SUSTAINED / 2)
        health->overloaded_since = now;
    health->overloaded_at = now;
    if (health->degraded || now - health->overloaded_since < OVERLOAD_SUSTAINED)
        return;
    health->degraded = true;
    health->recovery.fire = on_recovery;
    tierce__timer_set(&core->timers, &health->recovery, now + RECOVERY);
    tierce__notice(&core->notices, TIERCE_LOG_WARNING,
                   "the %s %s %s: optional loads stop, and stale copies are served at once",
                   health->kind, health->name,
                   breaker_is_open(health) ? "keeps failing" : "is overloaded");
}

/* The origin is overloaded if the space's loads go well and are still too many. */
static void blame_overload(struct account *account) {
    struct guard *guard = account->guard;
    bool is_own =
        guard->open_accounts > 1 && !breaker_is_open(&guard->health) &&
        (account->health.failures || account->space->max_loads ||
         account->usual_duration > account->space->timeout / 4 ||
         core_now(guard->origin.core) - account->finished_at > account->space->timeout / 4);
    note_overload(is_own ? &account->health : &guard->health);
}

void tierce__origin_note_overload(struct account *account) {
    if (!breaker_is_open(&account->guard->health) && !breaker_is_open(&account->health))
        account->symptoms.limited_at = core_now(account->space->core);
    blame_overload(account);
}

void tierce__origin_note_overdue(struct job *job) {
    if (job->overdue || !job->has_permit)
        return;
    job->overdue = true;
    job->account->health.overdue++;
    guard_of(job->origin)->health.overdue++;
    note_duration(job->account, core_now(job->origin->core) - job->started_at);
    blame_overload(job->account);
}

/* ---- The breakers ---- */

static void close_breaker(struct health *health) {
    if (breaker_is_open(health))
        tierce__notice(&health->origin->core->notices, TIERCE_LOG_INFO,
                       "the breaker of the %s %s is closed", health->kind, health->name);
    health->failures = 0;
    health->last_failed = 0;
}

void tierce__origin_note_success(struct account *account) {
    close_breaker(&account->guard->health);
    close_breaker(&account->health);
}

void tierce__origin_note_failure(struct account *account, bool unreachable, uint64_t key_hash,
                                 const char *why) {
    struct health *health = unreachable ? &account->guard->health : &account->health;
    tierce_origin *origin = health->origin;
    /* One bad key that is read all the time says nothing of the others. */
    if (breaker_is_open(health) || health->last_failed == key_hash)
        return;
    health->last_failed = key_hash;
    health->failures++;
    if (!breaker_is_open(health))
        return;
    health->next_trial_at = core_now(origin->core) + from_ms(origin->options.breaker_pause_ms);
    tierce__notice(&origin->core->notices, TIERCE_LOG_ERROR, "the breaker of the %s %s is open: %s",
                   health->kind, health->name, why);
    tierce__origin_recheck(origin);
}
