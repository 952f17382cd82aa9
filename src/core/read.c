/* A read that was not a plain hit: what L1 can still give, else a flight to wait on. */
#include "core/call.h"
#include "core/core.h"
#include "core/filter.h"
#include "core/flight.h"
#include "core/guard.h"

enum { DEEPEST_NESTING = 32 };

static bool can_load(const struct call *call) {
    return call->role != ROLE_PEEK && (call->role != ROLE_GET || space_has_loader(call->space));
}

/* An expired copy stands in for a load. To a call that cannot load, the key has simply expired. */
APART bool tierce__answer_stale(struct call *call, const struct verdict *verdict) {
    if (!verdict->if_error || call->core->mode == TIERCE_MODE_BYPASS ||
        (verdict->expired && !verdict->while_refresh && !can_load(call)))
        return false;
    tierce__entry_touch(verdict->entry);
    tierce__call_answer(call, &verdict->copy, TIERCE_SOURCE_L1, true);
    return true;
}

static bool answer_from_l1(struct call *call) {
    struct verdict verdict = tierce__judge(call->space, &call->key);
    if (verdict.standing != COPY_FRESH || call->core->mode == TIERCE_MODE_BYPASS)
        return tierce__answer_stale(call, &verdict);
    tierce__call_answer(call, &verdict.copy, TIERCE_SOURCE_L1, false);
    return true;
}

APART void tierce__give_up(struct call *call, int result, const char *why) {
    const tierce_space *space = call->space;
    if (result != TIERCE_ECLOSED && answer_from_l1(call))
        return;
    if (result != TIERCE_ECLOSED && space->options.fallback) {
        struct copy fallback = {.terms.expires_at = core_now_ms(call->core),
                                .value = space->options.fallback,
                                .value_size = space->options.fallback_size};
        tierce__call_answer(call, &fallback, TIERCE_SOURCE_FALLBACK, false);
        return;
    }
    tierce__call_fail(call, result, "%s %s: %s", space->name,
                      tierce__quote(call->key.id, call->key.id_len).text, why);
}

APART void tierce__answer_nothing(struct call *call, bool outage) {
    struct verdict verdict = tierce__judge(call->space, &call->key);
    bool serves = verdict.while_refresh || outage;
    if (!serves || !tierce__answer_stale(call, &verdict))
        tierce__call_miss(call, call->role == ROLE_PEEK ? TIERCE_MISS : TIERCE_ABSENT);
}

static void on_timeout(struct timer *timer) {
    struct call *call = CONTAINER_OF(timer, struct call, timer);
    if (answer_from_l1(call))
        return;
    if (core_now(call->core) < call->deadline) /* the soft timeout, and the stale copy has gone */
        tierce__timer_set(&call->core->timers, timer, call->deadline);
    else if (call->role == ROLE_FETCH)
        tierce__call_miss(call, TIERCE_BUSY);
    else if (call->role == ROLE_PEEK)
        tierce__call_miss(call, TIERCE_MISS);
    else
        tierce__give_up(call, TIERCE_ETIMEDOUT, "no value before the deadline");
}

void tierce__wait(struct call *call, const struct verdict *verdict) {
    int64_t soft_timeout = from_ms(call->space->options.soft_timeout_ms);
    int64_t at = call->deadline;
    if (verdict->if_error && soft_timeout)
        at = min_i64(at, call->waiting_since + soft_timeout);
    call->timer.fire = on_timeout;
    timer_set_by(&call->core->timers, &call->timer, at);
}

static bool reload_behind(tierce_space *space, const struct key *key, bool budgeted, bool warms) {
    bool has_room = tierce__flights_have_room(space->core, PRIORITY_BACKGROUND);
    struct flight *flight = has_room ? tierce__flight_new(space, key) : NULL;
    if (!flight)
        return false;
    flight->wants_load = true;
    flight->budgeted = budgeted;
    flight->warms = warms;
    space->core->warm_flights += warms;
    space->stats.refreshes += !warms;
    tierce__flight_look(flight, NULL);
    return true;
}

bool tierce__warm_key(tierce_space *space, const struct key *key) {
    return reload_behind(space, key, false, true);
}

static void refresh(tierce_space *space, const struct key *key, bool outage) {
    if (space_has_loader(space) && !tierce__flight_find(space->core, key) &&
        (!outage || tierce__guard_take_outage_reload(space->origin)))
        reload_behind(space, key, outage, false);
}

APART static void answer_fresh(struct call *call, const struct verdict *verdict) {
    tierce_space *space = call->space;
    const struct terms *terms = &verdict->copy.terms;
    bool due = call->role != ROLE_PEEK && core_now_ms(call->core) >= terms->recheck_at;
    bool refreshes = due && tierce__wants_refresh(space, terms);
    /* It has survived every mark so far, so the next hit need not look at them. */
    tierce__entry_renew(verdict->entry,
                        due ? tierce__next_recheck(space, terms) : terms->recheck_at,
                        call->core->generation);
    tierce__entry_touch(verdict->entry);
    tierce__call_answer(call, &verdict->copy, TIERCE_SOURCE_L1, false);
    if (refreshes)
        refresh(space, &verdict->key, verdict->outage);
}

/* Serves a stale copy if the rules say not to wait. Otherwise `*budgeted` tells
 * whether the reload has been given its share of outage_reloads. */
APART static bool answer_without_waiting(struct call *call, const struct verdict *verdict,
                                         const struct flight *flight, bool *budgeted) {
    tierce_space *space = call->space;
    bool reloads_behind = (flight && flight->wants_load) || space_has_loader(space);
    bool sparing = verdict->standing == COPY_EXPIRED && tierce__health_is_sparing(space->origin);
    if (can_load(call) && reloads_behind && (verdict->while_refresh || sparing)) {
        tierce__answer_stale(call, verdict);
        refresh(space, &verdict->key, verdict->outage);
        return true;
    }
    if (!can_load(call) || !(verdict->outage || (flight && flight->budgeted)))
        return false;
    *budgeted = !flight && tierce__guard_take_outage_reload(space->origin);
    return !*budgeted && tierce__answer_stale(call, verdict);
}

APART static bool refuse_cycle(struct call *call) {
    size_t depth = 0;
    for (const struct job *job = call->parent; job; job = job->parent, depth++)
        for (size_t i = 0; i < job->count; i++)
            if (job->loads[i]->job == job && keys_equal(&job->loads[i]->flight->key, &call->key)) {
                tierce__call_fail(call, TIERCE_ECYCLE, "%s %s: a loader read its own key",
                                  call->space->name,
                                  tierce__quote(call->key.id, call->key.id_len).text);
                return true;
            }
    if (depth >= DEEPEST_NESTING)
        tierce__call_fail(call, TIERCE_ECYCLE, "loaders are nested more than %d deep",
                          DEEPEST_NESTING);
    return call->ended;
}

APART static void join(struct flight *flight, struct call *call, const struct verdict *verdict) {
    tierce__flight_join(flight, call);
    tierce__wait(call, verdict);
    if (flight->state <= FLIGHT_READING)
        return;
    if (call->role == ROLE_PEEK)
        tierce__answer_nothing(call, flight->outage);
    else if (flight->state == FLIGHT_AWAITING)
        tierce__flight_dismiss(flight, LOADER_ELSEWHERE);
    else if (call->impatient)
        tierce__call_miss(call, TIERCE_BUSY);
}

static void start(struct call *call, const struct verdict *verdict, bool budgeted) {
    tierce_space *space = call->space;
    bool asks_filter =
        space->filter && call->role != ROLE_PEEK && call->core->mode != TIERCE_MODE_BYPASS;
    enum filter_answer filtered =
        asks_filter ? tierce__filter_ask(space->filter, key_id(&call->key)) : FILTER_PASSES;
    if (filtered == FILTER_REFUSES && (!verdict->entry || verdict->copy.terms.absent)) {
        tierce__call_refuse(call);
        return;
    }
    bool full = !tierce__flights_have_room(call->core, PRIORITY_NORMAL);
    struct flight *flight = full ? NULL : tierce__flight_new(space, &call->key);
    if (!flight) {
        call->space->stats.shed += full;
        tierce__give_up(call, full ? TIERCE_ESHED : TIERCE_ENOMEM,
                        full ? "more keys are being read at once than `memory` allows"
                             : "out of memory");
        return;
    }
    flight->budgeted = budgeted;
    flight->checks_filter = filtered != FILTER_PASSES;
    tierce__flight_join(flight, call);
    /* With no Redis and no copy, there is nothing to look at. */
    if (!call->core->ring && !verdict->entry && tierce__guard_pass(flight, call))
        return;
    tierce__wait(call, verdict);
    tierce__flight_look(flight, call);
}

FLATTEN APART void tierce__read_again(struct call *call) {
    struct core *core = call->core;
    tierce_space *space = call->space;
    if (core->closing || space->closed) {
        tierce__give_up(call, TIERCE_ECLOSED, "closed while the read waited");
        return;
    }
    bool bypass = core->mode == TIERCE_MODE_BYPASS;
    struct verdict verdict = bypass ? (struct verdict){0} : tierce__judge(space, &call->key);
    if (verdict.standing == COPY_FRESH) {
        answer_fresh(call, &verdict);
        return;
    }
    struct flight *flight = bypass ? NULL : tierce__flight_find(core, &call->key);
    bool budgeted = false;
    if (verdict.if_error && answer_without_waiting(call, &verdict, flight, &budgeted))
        return;
    if (call->parent && call->role != ROLE_PEEK && refuse_cycle(call))
        return;
    if (flight)
        join(flight, call, &verdict);
    else
        start(call, &verdict, budgeted);
}

void tierce__read(struct call *call, int64_t timeout) {
    struct core *core = call->space->core;
    if (!tierce__call_begin(call, core, call->space))
        return;
    call->writes_before = core->write_count;
    int64_t longest = call->space->origin->timeout;
    call->deadline = core_now(core) + (timeout > 0 ? min_i64(timeout, longest) : longest);
    if (call->parent && call->parent->count)
        call->deadline = min_i64(call->deadline, call->parent->loads[0]->deadline);
    tierce__read_again(call);
    call->may_borrow = false; /* from here on, its thread may be asleep */
}
