/* A read that was not a plain hit: what L1 can still give, or else a flight to wait on. */
#include "core/read/private.h"

enum { DEEPEST_NESTING = 32 };

bool tierce__read_behind(tierce_space *space, const struct key *key, bool budgeted, bool warms) {
    bool has_room = tierce__flights_have_room(space, PRIORITY_BACKGROUND);
    struct flight *flight = has_room ? tierce__flight_new(space, key) : NULL;
    if (!flight)
        return false;
    flight->wants_load = true;
    flight->budgeted = budgeted;
    flight->warms = warms;
    space->core->flights->warming += warms;
    space->stats.refreshes += !warms;
    tierce__flight_look(flight, NULL);
    return true;
}

static void refresh(tierce_space *space, const struct key *key, bool outage) {
    if (space_has_loader(space) && !tierce__flight_find(space->core, key) &&
        (!outage || tierce__origin_take_outage_reload(space->origin)))
        tierce__read_behind(space, key, outage, false);
}

/* Where the space has no loader, a fetch that has asked for it takes the refresh along with its
 * copy. */
static bool fetch_refresh(struct read *read, const struct verdict *verdict) {
    tierce_space *space = read->space;
    if (!read->refreshes || space_has_loader(space) ||
        tierce__flight_find(space->core, &read->key) ||
        !tierce__flights_have_room(space, PRIORITY_BACKGROUND) ||
        (verdict->outage && !tierce__origin_take_outage_reload(space->origin)))
        return false;
    struct flight *flight = tierce__flight_new(space, &read->key);
    if (!flight)
        return false;
    read->has_copy = flight->wants_load = true;
    flight->budgeted = verdict->outage;
    space->stats.refreshes++;
    tierce__add_waiter(flight, read);
    tierce__limit_wait(read, verdict);
    tierce__flight_look(flight, read);
    return true;
}

NOINLINE static void answer_fresh(struct read *read, const struct verdict *verdict) {
    tierce_space *space = read->space;
    const struct terms *terms = &verdict->copy.terms;
    bool wants_refresh = tierce__wants_refresh(space, terms);
    /* A read that can start no refresh leaves one that is wanted to the next read. */
    bool can_refresh = read->refreshes || (read->role != ROLE_PEEK && space_has_loader(space));
    bool due = core_now_ms(space->core) >= terms->recheck_at && (can_refresh || !wants_refresh);
    tierce__allow_fresh_hits(space, verdict, due);
    entry_touch(verdict->entry);
    if (due && wants_refresh && fetch_refresh(read, verdict))
        return;
    tierce__answer(read, &verdict->copy, TIERCE_SOURCE_L1, false);
    if (due && wants_refresh)
        refresh(space, &verdict->key, verdict->outage);
}

/* Serves a stale copy if the rules say not to wait. Otherwise `*budgeted` tells
 * whether the reload has been given its share of outage_reloads. */
NOINLINE static bool answer_without_waiting(struct read *read, const struct verdict *verdict,
                                            const struct flight *flight, bool *budgeted) {
    tierce_space *space = read->space;
    if (verdict->while_refresh && fetch_refresh(read, verdict))
        return true;
    bool reloads_behind = (flight && flight->wants_load) || space_has_loader(space);
    bool sparing = verdict->standing == COPY_EXPIRED && tierce__origin_is_sparing(space->account);
    if (read->role != ROLE_PEEK && reloads_behind &&
        (verdict->while_refresh || (sparing && can_load(read)))) {
        tierce__answer_stale(read, verdict);
        refresh(space, &verdict->key, verdict->outage);
        return true;
    }
    if (!can_load(read) || !(verdict->outage || (flight && flight->budgeted)))
        return false;
    *budgeted = !flight && tierce__origin_take_outage_reload(space->origin);
    return !*budgeted && tierce__answer_stale(read, verdict);
}

/* Why a loader's read could never end, or NULL. */
NOINLINE static const char *find_cycle(const struct read *read) {
    size_t depth = 0;
    for (const struct job *job = read->parent; job; job = job->parent, depth++)
        for (size_t i = 0; i < job->count; i++)
            if (job->loads[i]->job == job &&
                keys_equal(&flight_of_load(job->loads[i])->key, &read->key))
                return "a loader read its own key";
    return depth < DEEPEST_NESTING ? NULL : "loaders are nested more than 32 deep";
}

NOINLINE static void join(struct flight *flight, struct read *read, const struct verdict *verdict) {
    tierce__add_waiter(flight, read);
    tierce__limit_wait(read, verdict);
    tierce__flight_join(flight, read);
}

/* So a large batch proceeds in parts. */
NOINLINE static void wait_for_room(struct read *read, const struct verdict *verdict) {
    read->joined_at = core_now(read->call.core);
    read->call.core->flights->is_crowded = true;
    list_append(&read->space->crowded, &read->call.node);
    tierce__limit_wait(read, verdict);
}

static void start(struct read *read, const struct verdict *verdict, bool budgeted) {
    tierce_space *space = read->space;
    bool asks_filter =
        space->filter && read->role != ROLE_PEEK && read->space->core->mode != TIERCE_MODE_BYPASS;
    enum filter_answer filtered =
        asks_filter ? tierce__filter_ask(space->filter, key_id(&read->key)) : FILTER_PASSES;
    if (filtered == FILTER_REFUSES && (!verdict->entry || verdict->copy.terms.absent)) {
        tierce__answer_filtered(read);
        return;
    }
    bool full = !tierce__flights_have_room(space, PRIORITY_NORMAL);
    if (full && !read->parent && !read->impatient) {
        wait_for_room(read, verdict);
        return;
    }
    struct flight *flight = full ? NULL : tierce__flight_new(space, &read->key);
    if (!flight) {
        space->stats.shed += full;
        tierce__give_up(read, full ? TIERCE_ESHED : TIERCE_ENOMEM,
                        full ? "more keys are being read at once than `memory` allows"
                             : "out of memory");
        return;
    }
    flight->budgeted = budgeted;
    flight->checks_filter = filtered != FILTER_PASSES;
    tierce__add_waiter(flight, read);
    tierce__flight_join(flight, read);
    /* With no Redis and no copy, there is nothing to look at. */
    if (!read->space->core->has_redis && !verdict->entry &&
        tierce__flight_load_at_once(flight, read))
        return;
    tierce__limit_wait(read, verdict);
    tierce__flight_look(flight, read);
}

FLATTEN NOINLINE static void answer_or_wait(struct read *read) {
    struct core *core = read->call.core;
    if (core->closing || read->space->closed) {
        tierce__answer_error(read, TIERCE_ECLOSED,
                             core->closing ? "the cache is closing" : "the space is closed");
        return;
    }
    bool bypass = core->mode == TIERCE_MODE_BYPASS;
    struct verdict verdict = bypass ? (struct verdict){0} : tierce__judge(read->space, &read->key);
    if (verdict.standing == COPY_FRESH) {
        answer_fresh(read, &verdict);
        return;
    }
    struct flight *flight = bypass ? NULL : tierce__flight_find(core, &read->key);
    bool budgeted = false;
    if (verdict.if_error && answer_without_waiting(read, &verdict, flight, &budgeted))
        return;
    const char *cycle = read->parent && read->role != ROLE_PEEK ? find_cycle(read) : NULL;
    if (cycle)
        tierce__answer_error(read, TIERCE_ECYCLE, cycle);
    else if (flight)
        join(flight, read, &verdict);
    else
        start(read, &verdict, budgeted);
}

void tierce__read(struct read *read, int64_t timeout) {
    struct core *core = read->space->core;
    if (!tierce__call_begin(&read->call, core, read->space)) {
        read->space->stats.errors++;
        return;
    }
    read->space->has_fetchers |= read->refreshes;
    read->writes_before = tierce__log_write_count(core);
    int64_t longest = read->space->timeout;
    read->deadline = core_now(core) + (timeout > 0 ? min_i64(timeout, longest) : longest);
    if (read->parent && read->parent->count)
        read->deadline = min_i64(read->deadline, read->parent->loads[0]->deadline);
    answer_or_wait(read);
    read->may_borrow = false; /* from here on, its thread may be asleep */
}

static void restart(struct read *read) {
    read->has_copy = false;
    answer_or_wait(read);
}

void tierce__restart_reads(struct core *core) {
    for (struct list *node; (node = list_pop(&core->needs_restart));)
        restart(read_at(node));
    if (!core->needs_room_check)
        return;
    core->needs_room_check = core->flights->is_crowded = false;
    for (size_t i = 0; i < core->space_count; i++) {
        tierce_space *space = core->spaces[i];
        while (!list_empty(&space->crowded) && tierce__flights_have_room(space, PRIORITY_NORMAL))
            restart(read_at(list_pop(&space->crowded)));
        core->flights->is_crowded |= !list_empty(&space->crowded);
    }
}
