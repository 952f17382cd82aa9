/* Which loads get a permit, in what order, and which are shed. */
#include "core/origin/private.h"

static struct applicant *applicant_at(struct list *node) {
    return CONTAINER_OF(node, struct applicant, place);
}

bool tierce__origin_is_busy(const tierce_origin *origin) {
    return guard_of(origin)->queued[PRIORITY_NORMAL] || guard_of(origin)->queued[PRIORITY_OPTIONAL];
}

static void on_reload_due(struct timer *timer) {
    CONTAINER_OF(timer, struct guard, reload_timer)->origin.reloads_spent = false;
}

bool tierce__origin_take_outage_reload(tierce_origin *origin) {
    struct guard *guard = guard_of(origin);
    bool allowed = rate_take(&guard->outage_rate, core_now(origin->core));
    guard->stats.outage_reloads += allowed;
    if (!allowed && !timer_armed(&guard->reload_timer)) {
        origin->reloads_spent = true;
        guard->reload_timer.fire = on_reload_due;
        tierce__timer_set(&origin->core->timers, &guard->reload_timer, guard->outage_rate.next_at);
    }
    return allowed;
}

/* ---- Refusing ---- */

static const char *refuse_for_overload(const struct applicant *applicant, const char *why) {
    if (applicant->priority != PRIORITY_BACKGROUND)
        tierce__origin_note_overload(applicant->origin);
    return why;
}

/* True if more is queued, at this priority or a higher one, than can start in time. */
static bool is_too_long(const tierce_origin *origin, enum priority priority) {
    const struct guard *guard = guard_of(origin);
    double calls = 0;
    for (size_t i = 0; i <= priority; i++)
        calls += guard->queued_calls[i];
    int64_t permits = origin->options.max_loads - (int64_t)guard->overdue;
    if (permits <= 0) /* max_loads may have been lowered */
        return true;
    if (calls + (double)guard->running < (double)origin->options.max_loads)
        return false;
    /* No permit has come back for long, and the next one is for a load that matters more. */
    if (priority > PRIORITY_NORMAL && guard->queued[PRIORITY_NORMAL] &&
        core_now(origin->core) - guard->permit_taken_at > origin->timeout / 4)
        return true;
    double each = (double)guard->usual_duration / (double)permits;
    if (each < (double)guard->load_rate.interval)
        each = (double)guard->load_rate.interval;
    return calls * each > (double)(origin->timeout - guard->usual_duration);
}

static const char *refusal_by_state(struct applicant *applicant) {
    tierce_origin *origin = applicant->origin;
    if (origin->core->mode == TIERCE_MODE_CACHE_ONLY)
        return "not loaded in cache-only mode";
    if (applicant->space->options.optional && tierce__origin_is_sparing(origin))
        return "an optional space is not loaded in degraded mode";
    if (!breaker_is_open(guard_of(origin)) || applicant->is_trial)
        return NULL;
    if (tierce__origin_is_resting(origin))
        return refuse_for_overload(applicant, "the origin's breaker is open");
    guard_of(origin)->next_trial_at =
        core_now(origin->core) + from_ms(origin->options.breaker_pause_ms);
    applicant->is_trial = true;
    return NULL;
}

static bool is_healthy(const tierce_origin *origin) {
    return !guard_of(origin)->overdue && !guard_of(origin)->failures &&
           !tierce__origin_is_sparing(origin);
}

/* True if there is no reason to refuse a load, or to make it wait. */
static bool is_calm(const tierce_origin *origin) {
    const struct guard *guard = guard_of(origin);
    return guard->running < (size_t)origin->options.max_loads && !queued_in_all(guard) &&
           list_empty(&guard->scans) && is_healthy(origin) &&
           core_now(origin->core) >= guard->load_rate.next_at;
}

bool tierce__origin_would_admit(const struct applicant *applicant) {
    return is_healthy(applicant->origin) && !is_too_long(applicant->origin, applicant->priority);
}

const char *tierce__origin_refusal(struct applicant *applicant, bool has_permit) {
    if (is_calm(applicant->origin))
        return NULL;
    if (!has_permit && is_too_long(applicant->origin, applicant->priority))
        return refuse_for_overload(applicant, "the origin is overloaded");
    return refusal_by_state(applicant);
}

/* ---- Waiting ---- */

bool tierce__origin_take_turn(tierce_origin *origin) {
    return is_calm(origin) && rate_take(&guard_of(origin)->load_rate, core_now(origin->core));
}

void tierce__origin_enqueue(struct applicant *applicant) {
    struct guard *guard = guard_of(applicant->origin);
    const tierce_space_options *options = &applicant->space->options;
    assert(!list_linked(&applicant->place));
    applicant->cost = options->load_many ? 1 / (double)options->max_batch : 1;
    list_append(&guard->queue[applicant->priority], &applicant->place);
    guard->queued[applicant->priority]++;
    guard->queued_calls[applicant->priority] += applicant->cost;
    tierce__origin_recheck(applicant->origin);
}

void tierce__origin_leave(struct applicant *applicant) {
    struct guard *guard = guard_of(applicant->origin);
    assert(list_linked(&applicant->place));
    list_remove(&applicant->place);
    guard->queued_calls[applicant->priority] -= applicant->cost;
    if (!--guard->queued[applicant->priority]) /* rounding errors must not add up */
        guard->queued_calls[applicant->priority] = 0;
}

static bool take_queued_turn(struct guard *guard, enum priority priority) {
    struct core *core = guard->origin.core;
    size_t permits = (size_t)guard->origin.options.max_loads;
    if (priority == PRIORITY_BACKGROUND) /* some stay free for the reads that come next */
        permits -= permits / 4;
    if (guard->running >= permits)
        return false;
    if (rate_take(&guard->load_rate, core_now(core)))
        return true;
    tierce__timer_set(&core->timers, &guard->rate_timer, guard->load_rate.next_at);
    return false;
}

static void decide(struct guard *guard, struct applicant *applicant, const char *refusal) {
    size_t before = queued_in_all(guard);
    applicant->decided(applicant, refusal);
    assert(queued_in_all(guard) < before);
}

/* False if some still wait. */
static bool start_queue(struct guard *guard, enum priority priority) {
    while (!list_empty(&guard->queue[priority])) {
        struct applicant *first = applicant_at(guard->queue[priority].next);
        const char *refusal = refusal_by_state(first);
        if (!refusal && !take_queued_turn(guard, priority))
            return false;
        decide(guard, first, refusal);
    }
    return true;
}

static void dispatch(struct guard *guard) {
    enum priority priority = PRIORITY_NORMAL;
    while (priority < PRIORITIES && start_queue(guard, priority))
        priority++;
    while (priority >= PRIORITY_BACKGROUND && !list_empty(&guard->scans) &&
           guard->origin.core->mode != TIERCE_MODE_CACHE_ONLY &&
           take_queued_turn(guard, PRIORITY_BACKGROUND))
        tierce__job_give_to_worker(CONTAINER_OF(list_pop(&guard->scans), struct job, node));
    /* A load that more urgent ones have pushed past its deadline is shed now. */
    for (priority = PRIORITY_BACKGROUND; priority > PRIORITY_NORMAL; priority--)
        while (guard->queued[priority] && guard->queued[priority - 1] + guard->queued[0] &&
               is_too_long(&guard->origin, priority)) {
            struct applicant *last = applicant_at(guard->queue[priority].prev);
            decide(guard, last, refuse_for_overload(last, "the origin is overloaded"));
        }
}

void tierce__origins_dispatch(struct core *core) {
    for (struct list *node; (node = list_pop(&core->needs_dispatch));)
        dispatch(CONTAINER_OF(node, struct guard, needs_dispatch));
}
