/* Which loads get a permit, in what order, and which are shed. */
#include "core/origin/private.h"

static struct applicant *applicant_at(struct list *node) {
    return CONTAINER_OF(node, struct applicant, place);
}

/* True if loads of this priority or a higher one wait, and would start before one of this space. */
static bool has_queue_ahead(const struct account *account, enum priority lowest) {
    for (size_t priority = 0; priority <= lowest; priority++)
        LIST_EACH (struct account_queue, queue, &account->guard->turns[priority], turn)
            if (queue->account == account || !tierce__has_its_share(queue->account))
                return true;
    return false;
}

bool tierce__origin_is_busy(const struct account *account) {
    return has_queue_ahead(account, PRIORITY_OPTIONAL);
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
        tierce__origin_note_overload(applicant->account);
    return why;
}

static const char *refusal_by_state(struct applicant *applicant) {
    struct account *account = applicant->account;
    const struct core *core = applicant->origin->core;
    struct health *const healths[] = {&account->guard->health, &account->health};
    if (core->mode == TIERCE_MODE_CACHE_ONLY)
        return "not loaded in cache-only mode";
    if (account->space->options.optional && tierce__origin_is_sparing(account))
        return "an optional space is not loaded in degraded mode";
    if (applicant->is_trial)
        return NULL;
    if (tierce__origin_is_resting(account))
        return refuse_for_overload(applicant, breaker_is_open(healths[0])
                                                  ? "the origin's breaker is open"
                                                  : "the space's breaker is open");
    for (size_t i = 0; i < COUNT_OF(healths); i++)
        if (breaker_is_open(healths[i])) {
            healths[i]->next_trial_at =
                core_now(core) + from_ms(applicant->origin->options.breaker_pause_ms);
            applicant->is_trial = true;
        }
    return NULL;
}

static bool is_healthy(const struct account *account) {
    return !is_troubled(account) && !account->guard->health.failures &&
           !tierce__origin_is_sparing(account);
}

/* True if there is no reason to refuse a load, or to make it wait. */
static bool is_calm(const struct account *account) {
    const struct guard *guard = account->guard;
    return guard->health.running < (size_t)guard->origin.options.max_loads &&
           !queued_in_all(guard) && list_empty(&guard->scans) && is_healthy(account) &&
           !tierce__has_its_share(account) &&
           core_now(guard->origin.core) >= guard->load_rate.next_at;
}

bool tierce__origin_would_admit(const struct applicant *applicant) {
    return is_calm(applicant->account) ||
           (is_healthy(applicant->account) &&
            !tierce__queue_is_too_long(applicant->account, applicant->priority));
}

const char *tierce__origin_refusal(struct applicant *applicant, bool has_permit) {
    if (is_calm(applicant->account))
        return NULL;
    if (!has_permit && tierce__queue_is_too_long(applicant->account, applicant->priority))
        return refuse_for_overload(
            applicant, tierce__has_its_share(applicant->account)
                           ? "the space has its share of the origin, which is overloaded"
                           : "the origin is overloaded");
    return refusal_by_state(applicant);
}

/* ---- Waiting ---- */

bool tierce__origin_take_turn(struct account *account) {
    return is_calm(account) &&
           rate_take(&account->guard->load_rate, core_now(account->space->core));
}

void tierce__origin_enqueue(struct applicant *applicant) {
    struct guard *guard = guard_of(applicant->origin);
    struct account_queue *queue = &applicant->account->queues[applicant->priority];
    const tierce_space_options *options = &applicant->account->space->options;
    assert(!list_linked(&applicant->place));
    applicant->cost = options->load_many ? 1 / (double)options->max_batch : 1;
    if (list_empty(&queue->applicants))
        list_append(&guard->turns[applicant->priority], &queue->turn);
    list_append(&queue->applicants, &applicant->place);
    queue->calls += applicant->cost;
    guard->queued[applicant->priority]++;
    tierce__origin_recheck(applicant->origin);
}

void tierce__origin_leave(struct applicant *applicant) {
    struct account_queue *queue = &applicant->account->queues[applicant->priority];
    assert(list_linked(&applicant->place));
    list_remove(&applicant->place);
    guard_of(applicant->origin)->queued[applicant->priority]--;
    queue->calls -= applicant->cost;
    if (list_empty(&queue->applicants)) {
        queue->calls = 0; /* rounding errors must not add up */
        list_remove(&queue->turn);
    }
}

static bool take_queued_turn(struct guard *guard, enum priority priority) {
    struct core *core = guard->origin.core;
    size_t permits = (size_t)guard->origin.options.max_loads;
    if (priority == PRIORITY_BACKGROUND) /* some stay free for the reads that come next */
        permits -= permits / 4;
    if (guard->health.running >= permits)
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

enum progress { MOVED, NONE_MAY_START, OUT_OF_TURNS };

/* Starts or sheds the first load of the first space that may go on, which then goes to the back. */
static enum progress move_queue(struct guard *guard, enum priority priority) {
    enum progress progress = NONE_MAY_START;
    LIST_EACH (struct account_queue, queue, &guard->turns[priority], turn) {
        struct applicant *first = applicant_at(queue->applicants.next);
        const char *refusal = refusal_by_state(first);
        if (!refusal && (progress == OUT_OF_TURNS || tierce__has_its_share(queue->account)))
            continue;
        if (!refusal && !take_queued_turn(guard, priority)) {
            progress = OUT_OF_TURNS;
            continue;
        }
        list_remove(&queue->turn);
        list_append(&guard->turns[priority], &queue->turn);
        decide(guard, first, refusal);
        return MOVED;
    }
    return progress;
}

/* Sheds one load that more urgent ones have pushed past its deadline, if there is any. */
static bool shed_outranked(struct guard *guard, enum priority priority) {
    LIST_EACH (struct account_queue, queue, &guard->turns[priority], turn)
        if (guard->queued[priority - 1] + guard->queued[0] &&
            tierce__queue_is_too_long(queue->account, priority)) {
            struct applicant *last = applicant_at(queue->applicants.prev);
            decide(guard, last, refuse_for_overload(last, "the origin is overloaded"));
            return true;
        }
    return false;
}

static void dispatch(struct guard *guard) {
    enum priority priority = PRIORITY_NORMAL;
    for (enum progress progress;
         priority < PRIORITIES && (progress = move_queue(guard, priority)) != OUT_OF_TURNS;)
        priority += progress == NONE_MAY_START;
    LIST_EACH (struct job, scan, &guard->scans, node)
        if (priority >= PRIORITY_BACKGROUND && guard->origin.core->mode != TIERCE_MODE_CACHE_ONLY &&
            !tierce__has_its_share(scan->account) && take_queued_turn(guard, PRIORITY_BACKGROUND)) {
            list_remove(&scan->node);
            tierce__job_give_to_worker(scan);
        }
    for (priority = PRIORITY_BACKGROUND; priority > PRIORITY_NORMAL;)
        priority -= !shed_outranked(guard, priority);
}

void tierce__origins_dispatch(struct core *core) {
    for (struct list *node; (node = list_pop(&core->needs_dispatch));)
        dispatch(CONTAINER_OF(node, struct guard, needs_dispatch));
}
