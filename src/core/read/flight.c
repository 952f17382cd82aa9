/* A flight's life. Every change of its state is in this file, and goes through `move`.
 *
 *   NEW -> PARKED -> READING -> LEASING -> QUEUED -> LOADING -> DONE
 *                     ^ |   |
 *                     | v   +-> BEHIND ----------------------> DONE
 *                   AWAITING -> COLLECTING ------------------> DONE
 *
 * A flight skips the states that it does not need, and can end in any. */
#include <stdio.h>

#include "core/read/private.h"

#define FIRST_BACKOFF MILLISECOND
#define LAST_BACKOFF (25 * MILLISECOND)
#define LONGEST_GATHERING (20 * MILLISECOND)

/* After this many, a flight stops waiting for the outbox and loads. */
enum { MOST_POLLS_BLOCKED = 3 };

/* Of one key on one node. With a second, a read need not wait for a load that is too old for it. */
enum { MOST_LOADS_OF_A_KEY = 2 };

#define LONGEST_QUEUEING_FOR_REFRESH (5 * MILLISECOND)

/* A space is cold while more than a fifth of its reads find nothing in L2. */
enum { COLDNESS_OF_A_MISS = 4, COLD_FROM = 16, COLDEST = 64 };

static void take_turn_or_queue(struct flight *flight);
static bool may_load(struct flight *flight);
static void examine(struct flight *flight, struct bytes seen);
static void load_without_redis(struct flight *flight, bool outage);
static void start_job(struct flight *first);
static void lend_job(struct flight *flight, struct read *lender, bool needs_permit);

static bool may_move(enum flight_state from, enum flight_state to) {
    if (to == FLIGHT_AWAITING || to == FLIGHT_LEASING)
        return from == FLIGHT_READING || (from == FLIGHT_AWAITING && to == from);
    if (to == FLIGHT_COLLECTING)
        return from >= FLIGHT_READING && from <= FLIGHT_COLLECTING;
    if (from == FLIGHT_COLLECTING || from == FLIGHT_BEHIND)
        return to == FLIGHT_DONE;
    if (to == FLIGHT_PARKED || to == FLIGHT_READING || to == FLIGHT_BEHIND)
        return from <= FLIGHT_LEASING;
    return to != FLIGHT_NEW && from != FLIGHT_DONE; /* a load that failed may be tried again */
}

/* It stays in that state until `deadline` at most. Then `on_deadline` runs. */
static void move(struct flight *flight, enum flight_state to, int64_t deadline,
                 void (*on_deadline)(struct timer *timer)) {
    assert(may_move(flight->state, to));
    if (flight->state == FLIGHT_QUEUED)
        tierce__origin_leave(&flight->applicant);
    list_remove(&flight->place);
    flight->core->flights->behind +=
        (size_t)(to == FLIGHT_BEHIND) - (flight->state == FLIGHT_BEHIND);
    flight->state = to;
    flight->timer.fire = on_deadline;
    if (on_deadline)
        tierce__timer_set(&flight->core->timers, &flight->timer, deadline);
    else
        tierce__timer_stop(&flight->timer);
}

static struct flight *flight_of_timer(struct timer *timer) {
    return CONTAINER_OF(timer, struct flight, timer);
}

static bool has_loader(const struct flight *flight) {
    return flight->wants_load &&
           (space_has_loader(flight->space) || tierce__find_lender(flight, false));
}

static void fail(struct flight *flight, int result, const char *why) {
    tierce__give_up_all(flight, result, why);
    tierce__flight_end(flight);
}

static void shed(struct flight *flight, const char *why) {
    flight->space->stats.shed++;
    fail(flight, TIERCE_ESHED, why);
}

/* ---- PARKED: Redis cannot be asked yet ---- */

static void on_late_read(struct request *request, const redisReply *reply) {
    (void)reply;
    flight_of(request)->core->needs_recheck |= flight_of(request)->core->closing;
    tierce__flight_release(flight_of(request));
}

static void on_redis_timeout(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    int64_t busy_until = flight->route.server ? server_busy_until(flight->route.server) : 0;
    if (core_now(flight->core) < min_i64(busy_until, flight->last_redis_deadline)) {
        flight->redis_deadline = min_i64(busy_until, flight->last_redis_deadline);
        tierce__timer_set(&flight->core->timers, timer, flight->redis_deadline);
        return;
    }
    if (flight->route.server && core_now(flight->core) >= busy_until &&
        (flight->state != FLIGHT_PARKED || !flight->route.server->verified_at))
        tierce__server_failed(flight->route.server, "it answers more slowly than redis_timeout");
    if (flight->state == FLIGHT_LEASING) {
        take_turn_or_queue(flight);
    } else {
        if (!flight->token) /* if a GET is still out, its reply means nothing now */
            flight->request.done = on_late_read;
        load_without_redis(flight, true);
    }
}

static void park(struct flight *flight) {
    move(flight, FLIGHT_PARKED, flight->redis_deadline, on_redis_timeout);
    list_append(&flight->core->flights->parked, &flight->place);
}

/* A write of this node that has not reached Redis makes the record there untrue. */
NOINLINE static void avoid_record(struct flight *flight) {
    uint64_t polls = tierce__route_polls(&flight->route) + 1;
    if (!flight->blocked_since)
        flight->blocked_since = polls;
    if (polls - flight->blocked_since < MOST_POLLS_BLOCKED)
        park(flight);
    else
        load_without_redis(flight, false);
}

void tierce__wake_parked(struct core *core) {
    struct list parked;
    list_take(&parked, &core->flights->parked);
    for (struct list *node; (node = list_pop(&parked));)
        tierce__flight_look(CONTAINER_OF(node, struct flight, place), NULL);
}

/* ---- READING: what does Redis hold? ---- */

static void note_coldness(tierce_space *space, bool found) {
    if (found)
        space->coldness -= space->coldness > 0;
    else if (space->coldness < COLDEST)
        space->coldness += COLDNESS_OF_A_MISS;
}

FLATTEN NOINLINE static void on_read(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    if (flight->state == FLIGHT_READING) {
        if (reply && reply_failed(reply))
            load_without_redis(flight, true);
        else if (!reply || !tierce__route_again(&flight->route)) /* after a failover, say */
            tierce__flight_look(flight, NULL);
        else
            examine(flight, reply_bytes(reply));
    }
    tierce__flight_release(flight);
}

/* Each claim has a reply of its own, and those of a batch may come in several reads. */
static void gather_batch(const struct flight *flight) {
    struct core *core = flight->core;
    if (!tierce__request_has_sibling(&flight->request))
        tierce__timer_stop(&core->gathering);
    else if (flight->space->options.load_many)
        timer_set_by(&core->timers, &core->gathering, core_now(core) + LONGEST_GATHERING);
}

static void on_claim(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    bool granted = reply && reply->type == REDIS_REPLY_NIL;
    gather_batch(flight);
    if (!reply)
        flight->lost_token = flight->token;
    if (granted)
        flight->route.server = request->server;
    else
        flight->token = 0;
    if (flight->state != FLIGHT_READING) {
        tierce__lease_came_late(flight);
    } else if (granted) {
        note_coldness(flight->space, false);
        if (may_load(flight))
            take_turn_or_queue(flight);
    } else if (reply && reply_failed(reply)) { /* a full Redis, say, still answers a GET */
        flight->load.deadline = flight->space->coldness = 0;
        tierce__flight_look(flight, NULL);
    } else {
        flight->load.deadline = 0;
        on_read(request, reply);
        return;
    }
    tierce__flight_release(flight);
}

/* In a cold space the lease goes with the GET, which saves a round trip and a script. */
static bool prepare_claim(struct flight *flight) {
    return flight->space->coldness >= COLD_FROM && !flight->lost_token && has_loader(flight) &&
           !flight->awaited_token && !flight->space->has_refusals && !flight->space->has_lapsed &&
           !tierce__other_loads(flight) && tierce__origin_would_admit(&flight->applicant) &&
           tierce__lease_prepare_claim(flight, on_claim);
}

static bool may_borrow(const struct flight *flight, const struct read *read) {
    /* With many keys under way, their requests had better share the main link's writes. */
    return read->may_borrow && !flight->request.patience &&
           read->call.timer.at >= flight->redis_deadline &&
           (tierce__flight_count(flight->core) <= SPARE_LINKS ||
            list_empty(&flight->route.server->link.expected));
}

static void send_read(struct flight *flight, struct read *read) {
    if (!prepare_claim(flight))
        flight_prepare(flight, REQUEST_GET, on_read);
    move(flight, FLIGHT_READING, flight->redis_deadline, on_redis_timeout);
    if (read && may_borrow(flight, read) &&
        (read->call.mailbox->borrowed =
             tierce__server_borrow(flight->route.server, &flight->request))) {
        read->call.mailbox->borrowed_until =
            min_i64(flight->last_redis_deadline, read->call.timer.at);
        flight->references++;
    } else if (!flight_submit(flight)) {
        flight->token = 0;
        load_without_redis(flight, true);
    }
}

/* A read owes nothing to writes that began after it. So that a key which is written without a
 * pause can be read at all, the flight goes ahead for such reads, and the others start anew. */
NOINLINE static void read_despite_writes(struct flight *flight, struct unsent unsent) {
    struct list *waiters = &flight->waiters;
    if (list_empty(waiters) || read_at(waiters->next)->writes_before >= unsent.oldest) {
        if (unsent.lands_soon && !has_loader(flight))
            park(flight);
        else
            avoid_record(flight);
        return;
    }
    flight->detached = true;
    LIST_EACH (struct read, read, waiters, call.node)
        if (read->writes_before >= unsent.oldest) {
            list_remove(&read->call.node);
            read->flight = NULL;
            list_append(&flight->core->needs_restart, &read->call.node);
        }
    send_read(flight, NULL);
}

FLATTEN NOINLINE void tierce__flight_look(struct flight *flight, struct read *read) {
    struct core *core = flight->core;
    struct unsent unsent;
    flight->generation = core->generation;
    if (core->has_redis)
        flight->route = tierce__route(core, flight->redis_key);
    if (!core->has_redis || core->mode == TIERCE_MODE_BYPASS)
        load_without_redis(flight, !core->has_redis && is_uncovered(flight->space, 0));
    else if (flight->route.reach == REACH_DOWN)
        load_without_redis(flight, true);
    else if (flight->route.reach == REACH_SOON ||
             tierce__coverage_is_unknown(flight->space, flight->route.index))
        park(flight);
    else if ((unsent = tierce__unsent(&flight->route, flight->space, flight->redis_key)).oldest)
        read_despite_writes(flight, unsent);
    else
        send_read(flight, read);
}

/* False if the flight has ended. It goes on to load if the value has expired, or soon will. */
static bool use_value(struct flight *flight, struct copy *copy) {
    tierce__keep_from_l2(flight, copy);
    if (copy->terms.expires_at <= core_now_ms(flight->core))
        return true;
    tierce__deliver(flight, copy, TIERCE_SOURCE_L2);
    if ((list_empty(&flight->waiters) || read_at(flight->waiters.next)->has_copy) &&
        flight->wants_load && !flight->detached &&
        tierce__wants_refresh(flight->space, &copy->terms)) {
        flight->applicant.priority = PRIORITY_BACKGROUND;
        return true;
    }
    tierce__flight_end(flight);
    return false;
}

/* ---- BEHIND this node's own loads. When one of them ends, the waiters start anew, together. ----
 */

NOINLINE static void fall_behind(struct flight *flight) {
    struct flight *other = tierce__flight_behind(flight);
    if (other) {
        LIST_EACH (struct read, read, &other->waiters, call.node)
            read->flight = flight;
        list_splice(&other->waiters, &flight->waiters);
        list_splice(&flight->waiters, &other->waiters);
        tierce__flight_end(other);
    }
    move(flight, FLIGHT_BEHIND, 0, NULL);
    tierce__dismiss(flight, LOADER_HERE);
    if (list_empty(&flight->waiters))
        tierce__flight_end(flight);
}

static void wake_behind(const struct flight *flight) {
    struct flight *behind = tierce__flight_behind(flight);
    if (behind)
        tierce__flight_end(behind);
}

static bool is_behind(const struct flight *flight) {
    return flight->core->mode != TIERCE_MODE_BYPASS &&
           tierce__other_loads(flight) >= MOST_LOADS_OF_A_KEY;
}

/* ---- COLLECTING what the holder of a lease that has gone hands over ---- */

static void collect(struct flight *flight);

static int64_t next_look_at(struct flight *flight) {
    flight->backoff = min_i64(flight->backoff * 3 / 2 + FIRST_BACKOFF, LAST_BACKOFF);
    return core_now(flight->core) + flight->backoff;
}

static void on_collection_due(struct timer *timer) {
    collect(flight_of_timer(timer));
}

static void on_collection_lost(struct timer *timer) {
    tierce__flight_end(flight_of_timer(timer));
}

static void on_collected(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    if (flight->state == FLIGHT_COLLECTING) {
        if (reply_failed(reply) || !tierce__route_again(&flight->route) ||
            tierce__take_handed_over(flight, reply_bytes(reply)))
            tierce__flight_end(flight);
        else
            move(flight, FLIGHT_COLLECTING, next_look_at(flight), on_collection_due);
    }
    tierce__flight_release(flight);
}

/* The holder may have died, so this ends when its lease would have. */
NOINLINE static void collect(struct flight *flight) {
    flight->detached = true;
    if (list_empty(&flight->waiters) || core_now(flight->core) >= flight->awaited_until ||
        !tierce__lease_collect(flight, on_collected))
        tierce__flight_end(flight);
    else
        move(flight, FLIGHT_COLLECTING,
             max_i64(core_now(flight->core) + flight->core->hub.timeout,
                     server_busy_until(flight->request.server)),
             on_collection_lost);
}

/* ---- AWAITING another node's load ---- */

static void on_backoff(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    flight->redis_deadline = core_now(flight->core) + flight->core->hub.timeout;
    flight->last_redis_deadline = max_i64(flight->last_redis_deadline, flight->redis_deadline);
    if (flight->detached && flight->awaited_token)
        collect(flight);
    else if (list_empty(&flight->waiters) || flight->detached)
        tierce__flight_end(flight);
    else
        tierce__flight_look(flight, NULL);
}

static void on_awaited(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    if (flight->state == FLIGHT_AWAITING) {
        flight->awaited_token =
            reply_number(reply) == 1 ? load_le(flight->check, sizeof(uint64_t)) : 0;
        move(flight, FLIGHT_AWAITING, next_look_at(flight), on_backoff);
    }
    tierce__flight_release(flight);
}

NOINLINE static void await_lease(struct flight *flight, uint64_t token, int64_t left_ms) {
    tierce__dismiss(flight, LOADER_ELSEWHERE);
    tierce__offer_stale(flight);
    if (list_empty(&flight->waiters)) {
        tierce__flight_end(flight);
        return;
    }
    if (!is_behind(flight)) /* this flight may have counted as a load until now */
        wake_behind(flight);
    tierce__note_heads(flight);
    flight->awaited_generation = flight->generation;
    flight->awaited_until = core_now(flight->core) + from_ms(left_ms);
    if (!flight->awaited_token && holder_hands_over(token) &&
        tierce__lease_await(flight, token, on_awaited))
        move(flight, FLIGHT_AWAITING, flight->redis_deadline, on_redis_timeout);
    else
        move(flight, FLIGHT_AWAITING, next_look_at(flight), on_backoff);
}

/* ---- LEASING the right to load ---- */

static void on_lease(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    int64_t outcome = reply_number(reply);
    flight->route.server = request->server;
    if (outcome != 1)
        flight->token = 0;
    if (flight->state != FLIGHT_LEASING)
        tierce__lease_came_late(flight);
    else if (outcome == 0)
        tierce__flight_look(flight, NULL);
    else
        take_turn_or_queue(flight);
    tierce__flight_release(flight);
}

static void ask_for_lease(struct flight *flight, struct bytes seen, bool keeps_value) {
    if (tierce__lease_ask(flight, seen, keeps_value, on_lease))
        move(flight, FLIGHT_LEASING, flight->redis_deadline, on_redis_timeout);
    else
        take_turn_or_queue(flight);
}

/* Nobody vouches for Redis's records. But a stale one is a help when the database is down too. */
NOINLINE static void load_uncovered(struct flight *flight, const struct record *record) {
    struct verdict held = tierce__judge(flight->space, &flight->key);
    if (record && held.standing != COPY_FRESH && !held.if_error &&
        !tierce__has_unsent_tag(&flight->route, flight->space, record)) {
        struct tag_ref refs[MOST_TAG_MARKS];
        struct copy copy = tierce__record_copy(&flight->route, flight->space, record, refs);
        tierce__keep_from_l2(flight, &copy);
    }
    load_without_redis(flight, true);
}

/* `seen` is what Redis holds under the key. */
static void examine(struct flight *flight, struct bytes seen) {
    const struct route *route = &flight->route;
    tierce_space *space = flight->space;
    struct record record;
    bool readable = tierce__record_read(&record, flight->redis_key, seen);
    bool has_value = readable && tierce__record_is_ours(route, space->schema, &record) &&
                     record.kind != RECORD_LEASE &&
                     record.value.size <= (size_t)flight->core->options.max_value_bytes &&
                     !tierce__record_is_void(route, space, &record);
    note_coldness(space, seen.size);
    if (is_uncovered(space, route->index)) {
        load_uncovered(flight, has_value ? &record : NULL);
        return;
    }
    if (has_value) {
        struct tag_ref refs[MOST_TAG_MARKS];
        struct copy copy = tierce__record_copy(route, space, &record, refs);
        if (tierce__has_unsent_tag(route, space, &record)) {
            avoid_record(flight);
            return;
        }
        if (!use_value(flight, &copy))
            return;
    }
    /* A lease of another era counts too: its holder is still at the origin. */
    bool is_leased =
        readable && record.schema == space->schema && record.lease_token != flight->lost_token;
    int64_t left_ms = is_leased ? tierce__lease_left_ms(route, &record) : 0;
    if (flight->awaited_token && flight->awaited_token != (readable ? record.lease_token : 0))
        collect(flight);
    else if (left_ms)
        await_lease(flight, record.lease_token, left_ms);
    else if (readable && space->options.dataset && !space->dataset)
        load_without_redis(flight, false); /* a lease would replace what others may still need */
    else if (may_load(flight))
        ask_for_lease(flight, seen, has_value);
}

/* ---- QUEUED: for one of the origin's permits ---- */

/* Deals with every reason not to load. False if it has found one. */
NOINLINE static bool may_load(struct flight *flight) {
    struct verdict verdict = tierce__judge(flight->space, &flight->key);
    flight->has_earlier = verdict.entry;
    /* A copy that was only to be compared with Redis is fresh while Redis is away. */
    bool is_fresh = flight->outage && verdict.standing == COPY_FRESH;
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (is_fresh && !read->has_copy)
            tierce__answer_from_l1(read);
    tierce__dismiss(flight, LOADER_NOT_YET);
    if (!has_loader(flight)) {
        while (!list_empty(&flight->waiters))
            tierce__answer_nothing(read_at(flight->waiters.next), flight->outage);
        tierce__flight_end(flight);
        return false;
    }
    const char *refusal = tierce__recall_refusal(flight);
    if (refusal) {
        fail(flight, TIERCE_ETOOBIG, refusal);
        return false;
    }
    if (!flight->token && is_behind(flight) &&
        !tierce__key_is_overdue(flight->core, &flight->key)) {
        fall_behind(flight);
        return false;
    }
    bool has_copy = verdict.if_error || (is_fresh && !verdict.copy.terms.absent);
    if (has_copy && flight->core->mode != TIERCE_MODE_BYPASS) {
        bool limited = !flight->budgeted && (flight->outage || verdict.before_era);
        flight->budgeted |= limited;
        if (limited && !tierce__origin_take_outage_reload(flight->applicant.origin)) {
            fail(flight, TIERCE_ESHED, "over outage_reloads");
            return false;
        }
        tierce__offer_stale(flight);
    }
    refusal = tierce__key_is_overdue(flight->core, &flight->key)
                  ? "its last load is overdue and has not returned"
                  : tierce__origin_refusal(&flight->applicant, tierce__find_lender(flight, true));
    if (refusal)
        shed(flight, refusal);
    return !refusal;
}

NOINLINE static void load_without_redis(struct flight *flight, bool outage) {
    flight->outage = outage;
    if (may_load(flight))
        take_turn_or_queue(flight);
}

static void on_decided(struct applicant *applicant, const char *refusal) {
    struct flight *flight = CONTAINER_OF(applicant, struct flight, applicant);
    if (refusal)
        shed(flight, refusal);
    else
        start_job(flight);
}

static void on_queue_deadline(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    if (flight->applicant.priority != PRIORITY_BACKGROUND)
        tierce__origin_note_overload(flight->applicant.account);
    shed(flight, "no permit for the origin before the deadline");
}

static int64_t load_deadline(struct flight *flight) {
    if (!flight->load.deadline)
        flight->load.deadline = core_now(flight->core) + flight->space->timeout;
    return flight->load.deadline;
}

static void enqueue(struct flight *flight, enum priority priority) {
    move(flight, FLIGHT_QUEUED, load_deadline(flight), on_queue_deadline);
    flight->applicant.priority = priority;
    flight->applicant.decided = on_decided;
    tierce__origin_enqueue(&flight->applicant);
    list_append(&flight->space->queued, &flight->place);
    tierce__lease_keep(flight);
    if (!list_empty(&flight->waiters) && read_at(flight->waiters.next)->has_copy)
        timer_set_by(&flight->core->timers, &call_at(flight->waiters.next)->timer,
                     core_now(flight->core) + LONGEST_QUEUEING_FOR_REFRESH);
}

static bool load_at_once(struct flight *flight, struct read *read) {
    if (!brings_loader(read) || read->parent || read->is_nested ||
        !tierce__origin_take_turn(flight->applicant.account))
        return false;
    lend_job(flight, read, true);
    return true;
}

bool tierce__flight_load_at_once(struct flight *flight, struct read *read) {
    return !is_behind(flight) && load_at_once(flight, read);
}

/* Outer loads may hold every permit, so an inner one runs on its parent's. */
static bool load_nested(struct flight *flight) {
    struct read *lender = tierce__find_lender(flight, true);
    if (lender)
        lend_job(flight, lender, false);
    return lender;
}

NOINLINE static void take_turn_or_queue(struct flight *flight) {
    if (list_empty(&flight->waiters) ||
        !(load_at_once(flight, read_at(flight->waiters.next)) || load_nested(flight)))
        enqueue(flight, flight->applicant.priority);
}

void tierce__flight_join(struct flight *flight, struct read *read) {
    enum priority priority = flight->space->options.optional ? PRIORITY_OPTIONAL : PRIORITY_NORMAL;
    flight->wants_load |= read->role != ROLE_PEEK;
    if (read->role == ROLE_PEEK) {
        if (flight->state > FLIGHT_READING)
            tierce__answer_nothing(read, flight->outage);
        return;
    }
    if (flight->state != FLIGHT_QUEUED)
        flight->applicant.priority = priority;
    else if (load_nested(flight))
        return;
    else if (priority != flight->applicant.priority)
        enqueue(flight, priority);
    if (flight->state == FLIGHT_AWAITING)
        tierce__dismiss(flight, LOADER_ELSEWHERE);
    else if (flight->state > FLIGHT_AWAITING && read->impatient)
        tierce__answer_busy(read);
}

/* ---- LOADING: on a worker, or on the thread of a waiter ---- */

static void on_fetch_abandoned(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    tierce__count_failure(flight->load.job, LOAD_TIMED_OUT, key_id(&flight->key),
                          "the caller did not complete its load within load_timeout");
    tierce__job_return_permit(flight->load.job);
    tierce__flight_end(flight);
}

/* The flight stays until its loader returns, and its key is not loaded again before. */
static void on_overdue(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    struct job *job = flight->load.job;
    const char *why = "the load took longer than load_timeout";
    flight->overdue = true;
    tierce__count_failure(job, LOAD_TIMED_OUT, key_id(&flight->key), why);
    tierce__origin_note_overdue(job);
    tierce__report_failure(flight, why);
    /* One that spent its time in the queue says nothing of the origin. */
    if (core_now(flight->core) - job->started_at >= job->space->timeout / 2)
        tierce__origin_note_failure(job->account, false, flight->key.hash, why);
    tierce__give_up_all(flight, TIERCE_ETIMEDOUT, why);
    wake_behind(flight);
}

static void start_loading(struct flight *flight, struct job *job) {
    struct core *core = flight->core;
    int64_t deadline = load_deadline(flight);
    if (job->fetched)
        move(flight, FLIGHT_LOADING, deadline + (core->has_redis ? core->hub.timeout : 0),
             on_fetch_abandoned);
    else
        move(flight, FLIGHT_LOADING, deadline, on_overdue);
    tierce__lease_keep(flight);
    flight->references++;
    flight->generation = core->generation;
    flight->load_began_at = core_now(core);
    flight->schema = flight->space->schema;
    if (flight->token) {
        struct record now = tierce__record_now(&flight->route, flight->schema);
        flight->era = now.era;
        flight->stamp = now.stamp;
    }
    tierce_load *load = &flight->load;
    *load = (tierce_load){.core = core,
                          .id = {flight->key.id, flight->key.id_len},
                          .job = job,
                          .deadline = deadline,
                          .tags = {.data = load->tags.data, .capacity = load->tags.capacity}};
    assert(job->count < job->capacity);
    job->loads[job->count++] = load;
    job->open++;
    tierce__count_load(job);
}

/* With that flight as its first load. NULL if the flight has failed for lack of memory. */
static struct job *new_job(struct flight *first, struct read *lender, size_t capacity) {
    tierce_space *space = first->space;
    bool uses_callbacks = !lender || lender->role == ROLE_GET;
    struct job *job = tierce__job_new(first->applicant.account, capacity, uses_callbacks);
    if (!job) {
        fail(first, TIERCE_ENOMEM, "out of memory");
        return NULL;
    }
    job->parent = lender ? lender->parent : NULL;
    job->fetched = lender && lender->role == ROLE_FETCH;
    job->open = !job->fetched;
    if (uses_callbacks) {
        job->load = space->options.load;
        job->load_many = capacity > 1 || !job->load ? space->options.load_many : NULL;
    }
    start_loading(first, job);
    return job;
}

static void lend_job(struct flight *flight, struct read *lender, bool needs_permit) {
    struct job *job = new_job(flight, lender, 1);
    if (!job)
        return;
    if (needs_permit)
        tierce__job_take_permit(job);
    lender->job = job;
    job->lender = job->fetched ? NULL : lender;
    if (!lender->has_copy || !tierce__answer_from_l1(lender)) {
        flight->space->stats.misses += job->fetched;
        tierce__call_end(&lender->call, TIERCE_LOAD);
    }
    lender->call.mailbox->open += !job->fetched; /* it will end again, with the answer */
    tierce__dismiss(flight, LOADER_HERE);
}

/* With a batch loader, the job also takes the other queued flights of the space. */
static void start_job(struct flight *first) {
    tierce_space *space = first->space;
    struct read *lender = tierce__find_lender(first, false);
    if (lender) {
        lend_job(first, lender, true);
        return;
    }
    if (!space_has_loader(space)) { /* the caller who brought one has left */
        tierce__flight_end(first);
        return;
    }
    size_t most = space->options.load_many && !first->applicant.is_trial
                      ? (size_t)space->options.max_batch
                      : 1;
    size_t capacity = 0;
    LIST_EACH (struct flight, flight, &space->queued, place)
        if (++capacity == most)
            break;
    struct job *job = new_job(first, NULL, capacity);
    if (!job)
        return;
    LIST_EACH (struct flight, flight, &space->queued, place) {
        if (job->count == capacity)
            break;
        if (flight->applicant.account == job->account && !tierce__find_lender(flight, false))
            start_loading(flight, job);
    }
    tierce__job_give_to_worker(job);
}

static void retry_or_fail(struct flight *flight, struct job *job, int result, const char *why,
                          enum outcome outcome) {
    bool blames_origin = outcome == OUTCOME_FAILED || outcome == OUTCOME_UNREACHABLE;
    tierce__count_failure(job, outcome == OUTCOME_UNREACHABLE ? LOAD_UNREACHABLE : LOAD_FAILED,
                          key_id(&flight->key), why);
    if (blames_origin && !flight->overdue && !flight->detached && !flight->core->closing &&
        !flight->space->closed && tierce__origin_may_retry(job, flight->tries)) {
        flight->tries++;
        job->retried++;
        take_turn_or_queue(flight);
        return;
    }
    if (blames_origin && !flight->overdue)
        tierce__origin_note_failure(job->account, outcome == OUTCOME_UNREACHABLE, flight->key.hash,
                                    why);
    if (outcome != OUTCOME_REJECTED)
        tierce__report_failure(flight, why);
    fail(flight, result, why);
}

COLD static int conclude_badly(struct flight *flight, struct job *job, enum outcome outcome,
                               struct bytes data) {
    char why[ERROR_SIZE];
    int result = flight->load.spoiled;
    if (outcome != OUTCOME_VALUE && outcome != OUTCOME_ABSENT) {
        snprintf(why, sizeof why, "%.*s", (int)data.size, data.data);
        make_one_line(why);
        result = TIERCE_ELOAD;
    } else if (result < 0) {
        snprintf(why, sizeof why, "the loader's ttl or tag was refused: %s",
                 tierce_result_text(result));
    } else {
        snprintf(why, sizeof why, "the value has %zu bytes, and max_value is %zu", data.size,
                 (size_t)flight->core->options.max_value_bytes);
        result = TIERCE_ETOOBIG;
        if (job->uses_callbacks)
            tierce__remember_refusal(flight, why);
    }
    retry_or_fail(flight, job, result, why, outcome);
    return tierce__fail(result, "%s", why);
}

int tierce__flight_loaded(struct flight *flight, struct job *job, enum outcome outcome,
                          struct bytes data) {
    assert(flight->state == FLIGHT_LOADING);
    if ((outcome != OUTCOME_VALUE && outcome != OUTCOME_ABSENT) || flight->load.spoiled ||
        data.size > (size_t)flight->core->options.max_value_bytes)
        return conclude_badly(flight, job, outcome, data);
    if (job->revision != flight->space->revision) /* its options may have named another database */
        flight->load.dataset = 0;
    if (!flight->overdue)
        tierce__origin_note_success(job->account);
    bool kept = tierce__keep_loaded(flight, outcome == OUTCOME_ABSENT, data);
    tierce__flight_end(flight);
    return kept ? TIERCE_OK
                : tierce__fail(TIERCE_OVERTAKEN,
                               "not stored, because it was invalidated as it loaded");
}

/* ---- DONE ---- */

/* Frees its lease and its place. Any waiter that is left starts anew. */
void tierce__flight_end(struct flight *flight) {
    if (flight->state == FLIGHT_DONE)
        return;
    bool was_behind = flight->state == FLIGHT_BEHIND;
    move(flight, FLIGHT_DONE, 0, NULL);
    tierce__timer_stop(&flight->renewal);
    tierce__flight_unlist(flight);
    if (!was_behind && flight->core->flights->behind && !is_behind(flight))
        wake_behind(flight);
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        read->flight = NULL;
    tierce__lease_release(flight);
    list_splice(&flight->core->needs_restart, &flight->waiters);
    tierce__flight_release(flight);
}

void tierce__end_flights(tierce_space *space) {
    list_splice(&space->core->needs_restart, &space->crowded);
    for (int pass = 0; pass < 2; pass++) /* the end of a load would also end the flight behind it */
        LIST_EACH (struct flight, flight, &space->core->flights->live, live) {
            if (flight->space != space || (!pass && flight->state != FLIGHT_BEHIND))
                continue;
            tierce__give_up_all(flight, TIERCE_ECLOSED, "closed while the read waited");
            if (flight->state != FLIGHT_LOADING) /* a running load may still fill Redis */
                tierce__flight_end(flight);
        }
}
