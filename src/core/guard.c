#include "core/guard.h"

#include <stdlib.h>

#include "base/histogram.h"
#include "core/call.h"

static bool has_waiting(const tierce_origin *origin) {
    return tierce__guard_is_busy(origin) || origin->queued[PRIORITY_BACKGROUND] ||
           !list_empty(&origin->scans);
}

static struct flight *queued_at(struct list *node) {
    return CONTAINER_OF(node, struct flight, place);
}

bool tierce__guard_take_outage_reload(tierce_origin *origin) {
    bool allowed = rate_take(&origin->outage_rate, core_now(origin->core));
    origin->stats.outage_reloads += allowed;
    return allowed;
}

static void shed(struct flight *flight, const char *why) {
    flight->space->stats.shed++;
    tierce__flight_fail(flight, TIERCE_ESHED, why);
}

static void shed_for_overload(struct flight *flight, const char *why) {
    if (flight->priority != PRIORITY_BACKGROUND)
        tierce__health_note_overload(flight->origin);
    shed(flight, why);
}

/* True if more is queued, at this priority or a higher one, than can start in time. */
static bool is_too_long(const tierce_origin *origin, enum priority priority) {
    double calls = 0;
    for (size_t i = 0; i <= priority; i++)
        calls += origin->backlog[i];
    int64_t permits = origin->options.max_loads - (int64_t)origin->overdue;
    if (permits <= 0) /* max_loads may have been lowered */
        return true;
    if (calls + (double)origin->running < (double)origin->options.max_loads)
        return false;
    /* No permit has come back for long, and the next one is for a load that matters more. */
    if (priority > PRIORITY_NORMAL && origin->queued[PRIORITY_NORMAL] &&
        core_now(origin->core) - origin->permit_taken_at > origin->timeout / 4)
        return true;
    double each = (double)origin->usual_duration / (double)permits;
    if (each < (double)origin->load_rate.interval)
        each = (double)origin->load_rate.interval;
    return calls * each > (double)(origin->timeout - origin->usual_duration);
}

static bool refuse_by_state(struct flight *flight) {
    tierce_origin *origin = flight->origin;
    int64_t now = core_now(flight->core);
    if (flight->core->mode == TIERCE_MODE_CACHE_ONLY) {
        shed(flight, "not loaded in cache-only mode");
    } else if (flight->space->options.optional && tierce__health_is_sparing(origin)) {
        shed(flight, "an optional space is not loaded in degraded mode");
    } else if (!tierce__health_breaker_open(origin) || flight->probes) {
        return false;
    } else if (now < origin->probe_at) {
        shed_for_overload(flight, "the origin's breaker is open");
    } else {
        origin->probe_at = now + from_ms(origin->options.breaker_pause_ms);
        flight->probes = true;
        return false;
    }
    return true;
}

static bool is_healthy(const tierce_origin *origin) {
    return !origin->overdue && !origin->failures && !tierce__health_is_sparing(origin);
}

bool tierce__guard_would_admit(const struct flight *flight) {
    return is_healthy(flight->origin) && !is_too_long(flight->origin, flight->priority);
}

/* True if there is no reason to refuse a load, or to make it wait. */
static bool is_calm(const tierce_origin *origin) {
    return origin->running < (size_t)origin->options.max_loads && !has_waiting(origin) &&
           is_healthy(origin) && core_now(origin->core) >= origin->load_rate.next_at;
}

bool tierce__guard_admit(struct flight *flight) {
    if (is_calm(flight->origin))
        return true;
    if (flight->origin->overdue && tierce__key_is_overdue(flight->core, &flight->key))
        shed(flight, "its last load is overdue and has not returned");
    else if (is_too_long(flight->origin, flight->priority) && !tierce__flight_lender(flight, true))
        shed_for_overload(flight, "the origin is overloaded");
    else
        return !refuse_by_state(flight);
    return false;
}

static void on_queue_deadline(struct timer *timer) {
    shed_for_overload(flight_of_timer(timer), "no permit for the origin before the deadline");
}

static void enqueue(struct flight *flight) {
    tierce_origin *origin = flight->origin;
    const tierce_space_options *options = &flight->space->options;
    flight->cost = options->load_many ? 1 / (double)options->max_batch : 1;
    list_append(&origin->queue[flight->priority], &flight->place);
    list_append(&flight->space->queued, &flight->in_space);
    origin->queued[flight->priority]++;
    origin->backlog[flight->priority] += flight->cost;
    origin_stir(origin);
}

void tierce__guard_leave(struct flight *flight) {
    tierce_origin *origin = flight->origin;
    list_remove(&flight->place);
    list_remove(&flight->in_space);
    list_remove(&flight->nested);
    origin->backlog[flight->priority] -= flight->cost;
    if (!--origin->queued[flight->priority])
        origin->backlog[flight->priority] = 0;
}

static struct job *new_job(struct flight *first, struct call *lender, size_t capacity) {
    tierce_space *space = first->space;
    size_t size = sizeof(struct job) + capacity * sizeof(tierce_load *);
    struct job *job = pool_take(&space->core->job_pool, size);
    if (!job) {
        tierce__flight_fail(first, TIERCE_ENOMEM, "out of memory");
        return NULL;
    }
    *job = (struct job){.origin = first->origin,
                        .space = space,
                        .user = space->options.user,
                        .parent = lender ? lender->parent : NULL,
                        .started_at = core_now(space->core),
                        .revision = space->revision,
                        .size = size,
                        .fetched = lender && lender->role == ROLE_FETCH};
    job->open = !job->fetched;
    space->core->other_bytes += pool_cost(&space->core->job_pool, size);
    job->origin->stats.origin_calls++;
    if (!lender || lender->role == ROLE_GET) {
        job->load = space->options.load;
        job->load_many = capacity > 1 || !job->load ? space->options.load_many : NULL;
        space->jobs++;
    }
    return job;
}

static void add_load(struct job *job, struct flight *flight) {
    if (flight->state == FLIGHT_QUEUED)
        tierce__guard_leave(flight);
    tierce__flight_start_loading(flight, job);
}

static void take_permit(struct job *job) {
    job->has_permit = true;
    job->origin->running++;
    job->origin->permit_taken_at = core_now(job->origin->core);
}

static void hand_to_worker(struct job *job) {
    tierce_origin *origin = job->origin;
    take_permit(job);
    job->on_worker = true;
    list_append(&origin->ready, &job->node);
    if (!list_linked(&origin->hungry))
        list_append(&origin->core->hungry, &origin->hungry);
}

static void hand_to_caller(struct flight *flight, struct call *lender, bool needs_permit) {
    struct job *job = new_job(flight, lender, 1);
    if (!job)
        return;
    if (needs_permit)
        take_permit(job);
    add_load(job, flight);
    lender->job = job;
    job->lender = job->fetched ? NULL : lender;
    flight->space->stats.misses += job->fetched;
    tierce__call_end(lender, TIERCE_LOAD);
    lender->mailbox->open += !job->fetched;
    tierce__flight_dismiss(flight, LOADER_HERE);
}

/* Outer loads may hold every permit, so an inner one runs on its parent's. */
static void note_nested(struct flight *flight) {
    if (list_linked(&flight->nested) || !tierce__flight_lender(flight, true))
        return;
    list_append(&flight->origin->nested, &flight->nested);
    origin_stir(flight->origin);
}

static void start_nested(struct flight *flight) {
    struct call *lender = tierce__flight_lender(flight, true);
    if (lender)
        hand_to_caller(flight, lender, false);
}

static void set_deadline(struct flight *flight) {
    if (!flight->load.deadline)
        flight->load.deadline = core_now(flight->core) + flight->origin->timeout;
}

bool tierce__guard_pass(struct flight *flight, struct call *lender) {
    tierce_origin *origin = flight->origin;
    if (!call_brings_loader(lender) || lender->parent || !is_calm(origin))
        return false;
    rate_take(&origin->load_rate, core_now(flight->core));
    set_deadline(flight);
    hand_to_caller(flight, lender, true);
    return true;
}

APART void tierce__guard_enter(struct flight *flight) {
    if (!list_empty(&flight->waiters) && tierce__guard_pass(flight, call_at(flight->waiters.next)))
        return;
    set_deadline(flight);
    flight->state = FLIGHT_QUEUED;
    enqueue(flight);
    note_nested(flight);
    flight_set_timer(flight, flight->load.deadline, on_queue_deadline);
}

APART void tierce__guard_promote(struct flight *flight, enum priority priority) {
    if (priority != flight->priority) {
        tierce__guard_leave(flight);
        flight->priority = priority;
        enqueue(flight);
    }
    note_nested(flight);
}

void tierce__guard_enter_scan(struct job *job) {
    list_append(&job->origin->scans, &job->node);
    origin_stir(job->origin);
}

static void start(struct flight *first) {
    tierce_space *space = first->space;
    struct call *lender = tierce__flight_lender(first, false);
    if (lender) {
        hand_to_caller(first, lender, true);
        return;
    }
    if (!space_has_loader(space)) { /* the caller who brought one has left */
        tierce__flight_end(first);
        return;
    }
    size_t capacity = 1;
    for (struct list *node = space->queued.next->next;
         space->options.load_many && !first->probes && node != &space->queued &&
         capacity < (size_t)space->options.max_batch;
         node = node->next)
        capacity++;
    struct job *job = new_job(first, NULL, capacity);
    if (!job)
        return;
    add_load(job, first);
    for (struct list *node = space->queued.next, *next;
         job->count < capacity && node != &space->queued; node = next) {
        next = node->next;
        struct flight *flight = CONTAINER_OF(node, struct flight, in_space);
        if (flight->origin == job->origin && !tierce__flight_lender(flight, false))
            add_load(job, flight);
    }
    hand_to_worker(job);
}

static void on_rate(struct timer *timer) {
    origin_stir(CONTAINER_OF(timer, tierce_origin, rate_timer));
}

static bool take_turn(tierce_origin *origin, enum priority priority) {
    size_t permits = (size_t)origin->options.max_loads;
    if (priority == PRIORITY_BACKGROUND) /* some stay free for the reads that come next */
        permits -= permits / 4;
    if (origin->running >= permits)
        return false;
    if (rate_take(&origin->load_rate, core_now(origin->core)))
        return true;
    tierce__timer_set(&origin->core->timers, &origin->rate_timer, origin->load_rate.next_at);
    return false;
}

static bool start_queue(tierce_origin *origin, enum priority priority) {
    while (!list_empty(&origin->queue[priority])) {
        struct flight *flight = queued_at(origin->queue[priority].next);
        if (refuse_by_state(flight))
            continue;
        if (!take_turn(origin, priority))
            return false;
        start(flight);
    }
    return true;
}

static void dispatch(tierce_origin *origin) {
    for (struct list *node; (node = list_pop(&origin->nested));)
        start_nested(CONTAINER_OF(node, struct flight, nested));
    enum priority priority = PRIORITY_NORMAL;
    while (priority < PRIORITIES && start_queue(origin, priority))
        priority++;
    while (priority >= PRIORITY_BACKGROUND && !list_empty(&origin->scans) &&
           origin->core->mode != TIERCE_MODE_CACHE_ONLY && take_turn(origin, PRIORITY_BACKGROUND))
        hand_to_worker(CONTAINER_OF(list_pop(&origin->scans), struct job, node));
    /* What more urgent loads have pushed past its deadline goes now. */
    for (priority = PRIORITY_BACKGROUND; priority > PRIORITY_NORMAL; priority--)
        while (origin->queued[priority] && origin->queued[priority - 1] + origin->queued[0] &&
               is_too_long(origin, priority))
            shed_for_overload(queued_at(origin->queue[priority].prev), "the origin is overloaded");
}

void tierce__guard_dispatch(struct core *core) {
    for (struct list *node; (node = list_pop(&core->restless));)
        dispatch(CONTAINER_OF(node, tierce_origin, restless));
}

bool tierce__guard_is_busy(const tierce_origin *origin) {
    return origin->queued[PRIORITY_NORMAL] || origin->queued[PRIORITY_OPTIONAL];
}

void tierce__guard_release(struct job *job) {
    tierce_origin *origin = job->origin;
    if (!job->has_permit)
        return;
    job->has_permit = false;
    origin->running--;
    origin->overdue -= job->overdue;
    int64_t duration = core_now(origin->core) - job->started_at;
    if (job->count)
        histogram_add(&origin->stats.origin_latency, duration);
    if (job->count && !job->overdue)
        tierce__health_note_duration(origin, duration);
    if (has_waiting(origin))
        origin_stir(origin);
}

void tierce__guard_init(tierce_origin *origin) {
    for (size_t i = 0; i < PRIORITIES; i++)
        list_init(&origin->queue[i]);
    list_init(&origin->nested);
    list_init(&origin->scans);
    list_init(&origin->ready);
    origin->rate_timer.fire = on_rate;
}
