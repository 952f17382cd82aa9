/* How the spaces of an origin share its permits. */
#include "core/origin/private.h"

enum { HELD_FOR_EACH_FREE = 3, LEAST_TO_SPARE_ONE = 4 };

/* Its loads are short, and are ending right now. A query that hangs stops being so at once. */
static bool is_quick(const struct account *account) {
    return !account->health.overdue && account->usual_duration < account->space->timeout / 4 &&
           core_now(account->space->core) - account->finished_at <= 2 * account->usual_duration;
}

/* Any other space holds at most three permits for each that is free: 12 of 16, and a second such
 * space 3. The last permit is kept for a space that has none. */
bool tierce__has_its_share(const struct account *account) {
    const struct guard *guard = account->guard;
    int64_t held = (int64_t)account->health.running, own_limit = account->space->max_loads;
    if (own_limit && held >= own_limit)
        return true;
    if (guard->open_accounts < 2 || !held)
        return false;
    int64_t all = guard->origin.options.max_loads;
    int64_t free = max_i64(all - (int64_t)guard->health.running, 1);
    if (is_quick(account))
        return all >= LEAST_TO_SPARE_ONE && held >= all - 1;
    return held >= HELD_FOR_EACH_FREE * free ||
           (free == 1 && guard->busy_accounts < guard->open_accounts);
}

static int64_t working_permits(const struct account *account) {
    return (int64_t)(account->health.running - account->health.overdue);
}

static double calls_above(const struct account *account, enum priority priority) {
    double calls = 0;
    for (size_t i = 0; i < priority; i++)
        calls += account->queues[i].calls;
    return calls;
}

/* What starts before the load, and the permits that are there for that. */
struct wait {
    double calls, work;
    int64_t permits;
    bool is_outranked; /* a reader of a space that is not optional comes first */
};

/* Spaces take turns. One that has its share waits only for itself, and nobody waits for it. */
static struct wait wait_of(const struct account *account, enum priority priority) {
    const struct guard *guard = account->guard;
    bool is_apart = tierce__has_its_share(account);
    struct wait wait = {.permits = is_apart ? working_permits(account)
                                            : guard->origin.options.max_loads -
                                                  (int64_t)guard->health.overdue};
    double own_calls = account->queues[priority].calls;
    LIST_EACH (struct account, other, &guard->accounts, node) {
        bool stands_aside = !is_apart && tierce__has_its_share(other);
        wait.is_outranked |=
            priority > PRIORITY_NORMAL && other->queues[PRIORITY_NORMAL].calls > 0 && !stands_aside;
        if (other != account && (is_apart || stands_aside)) {
            if (!is_apart && wait.permits > 0)
                wait.permits = max_i64(wait.permits - working_permits(other), 1);
            continue;
        }
        double equals = other->queues[priority].calls;
        double calls =
            calls_above(other, priority) + (equals < own_calls + 1 ? equals : own_calls + 1);
        wait.calls += calls;
        wait.work += calls * (double)other->usual_duration;
    }
    return wait;
}

bool tierce__queue_is_too_long(const struct account *account, enum priority priority) {
    const struct guard *guard = account->guard;
    int64_t timeout = account->space->timeout;
    struct wait wait = wait_of(account, priority);
    if (wait.permits <= 0)
        return true;
    if (!tierce__has_its_share(account) &&
        wait.calls + (double)guard->health.running < (double)guard->origin.options.max_loads)
        return false;
    /* No permit has come back for long, and the next one is for a load that matters more. */
    if (wait.is_outranked && core_now(guard->origin.core) - guard->permit_taken_at > timeout / 4)
        return true;
    double room = (double)(timeout - account->usual_duration);
    return wait.work / (double)wait.permits > room ||
           wait.calls * (double)guard->load_rate.interval > room;
}
