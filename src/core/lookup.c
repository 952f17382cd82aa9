/* A flight's way through L2: to a value there, or to the lease and the guard. */
#include "core/call.h"
#include "core/flight.h"
#include "core/guard.h"
#include "core/lease.h"
#include "core/marks.h"
#include "core/outbox.h"

#define FIRST_BACKOFF MILLISECOND
#define LAST_BACKOFF (25 * MILLISECOND)
#define LONGEST_GATHERING (20 * MILLISECOND)

/* After this many, a flight stops waiting for the outbox and loads. */
enum { MOST_POLLS_BLOCKED = 3 };

/* A space is cold while more than a fifth of its reads find nothing in L2. */
enum { COLDNESS_OF_A_MISS = 4, COLD_FROM = 16, COLDEST = 64 };

/* ---- The way to the origin ---- */

static bool has_loader(const struct flight *flight) {
    return flight->wants_load &&
           (space_has_loader(flight->space) || tierce__flight_lender(flight, false));
}

/* Deals with every reason not to load. False if the flight has ended. */
APART static bool may_load(struct flight *flight) {
    tierce__flight_dismiss(flight, LOADER_NOT_YET);
    if (!has_loader(flight)) {
        while (!list_empty(&flight->waiters))
            tierce__answer_nothing(call_at(flight->waiters.next), flight->outage);
        tierce__flight_end(flight);
        return false;
    }
    struct verdict verdict = tierce__judge(flight->space, &flight->key);
    if (verdict.if_error && flight->core->mode != TIERCE_MODE_BYPASS) {
        bool limited = !flight->budgeted && (flight->outage || verdict.before_era);
        flight->budgeted |= limited;
        if (limited && !tierce__guard_take_outage_reload(flight->origin)) {
            tierce__flight_fail(flight, TIERCE_ESHED, "over outage_reloads");
            return false;
        }
        if (space_has_loader(flight->space))
            tierce__flight_offer_stale(flight);
    }
    return tierce__guard_admit(flight);
}

APART static void load_without_redis(struct flight *flight, bool outage) {
    flight->outage = outage;
    flight->state = FLIGHT_LEASING;
    list_remove(&flight->place);
    if (may_load(flight))
        tierce__guard_enter(flight);
}

static void on_late_read(struct request *request, const redisReply *reply) {
    (void)reply;
    flight_of(request)->core->stirred |= flight_of(request)->core->closing;
    tierce__flight_release(flight_of(request));
}

static void on_redis_timeout(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    if (flight->route.server &&
        (flight->state != FLIGHT_PARKED || !flight->route.server->verified_at))
        tierce__server_failed(flight->route.server, "it answers more slowly than redis_timeout");
    if (flight->state == FLIGHT_LEASING) {
        tierce__guard_enter(flight);
    } else {
        if (!flight->token) /* if a GET is still out, its reply means nothing now */
            flight->request.done = on_late_read;
        load_without_redis(flight, true);
    }
}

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
        tierce__guard_enter(flight);
    tierce__flight_release(flight);
}

/* ---- Reading ---- */

static void on_backoff(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    flight->redis_deadline = core_now(flight->core) + flight->core->hub.timeout;
    if (list_empty(&flight->waiters) || flight->detached)
        tierce__flight_end(flight);
    else
        tierce__flight_look(flight, NULL);
}

APART static void await_lease(struct flight *flight) {
    tierce__flight_dismiss(flight, LOADER_ELSEWHERE);
    if (space_has_loader(flight->space))
        tierce__flight_offer_stale(flight);
    if (list_empty(&flight->waiters)) {
        tierce__flight_end(flight);
        return;
    }
    flight->state = FLIGHT_AWAITING;
    flight->backoff = min_i64(flight->backoff * 3 / 2 + FIRST_BACKOFF, LAST_BACKOFF);
    flight_set_timer(flight, core_now(flight->core) + flight->backoff, on_backoff);
}

static void park(struct flight *flight) {
    flight->state = FLIGHT_PARKED;
    list_append(&flight->core->parked, &flight->place);
    flight_set_timer(flight, flight->redis_deadline, on_redis_timeout);
}

/* A write of this node that has not reached Redis makes the record there untrue. */
APART static void avoid_record(struct flight *flight) {
    uint64_t polls = flight->route.shard->syncs + 1;
    if (!flight->blocked_since)
        flight->blocked_since = polls;
    if (polls - flight->blocked_since < MOST_POLLS_BLOCKED)
        park(flight);
    else
        load_without_redis(flight, false);
}

/* Back-fills L1. False if the flight has ended, as it has no need to load. */
static bool use_value(struct flight *flight, struct copy *copy) {
    struct core *core = flight->core;
    copy->terms.generation = flight->generation;
    bool alive = copy->terms.expires_at > core_now_ms(core);
    if (!flight->detached && (alive || !copy->terms.absent) &&
        !tierce__copy_is_void(flight->space, copy))
        tierce__store_put(core->store, &flight->key, copy);
    if (!alive)
        return true;
    tierce__flight_deliver(flight, copy, TIERCE_SOURCE_L2);
    if (list_empty(&flight->waiters) && flight->wants_load && !flight->detached &&
        tierce__wants_refresh(flight->space, &copy->terms)) {
        flight->priority = PRIORITY_BACKGROUND;
        return true;
    }
    tierce__flight_end(flight);
    return false;
}

static void note_coldness(tierce_space *space, bool found) {
    if (found)
        space->coldness -= space->coldness > 0;
    else if (space->coldness < COLDEST)
        space->coldness += COLDNESS_OF_A_MISS;
}

static void examine(struct flight *flight, struct bytes seen) {
    const struct route *route = &flight->route;
    tierce_space *space = flight->space;
    struct record record;
    bool readable = tierce__record_read(&record, flight->redis_key, seen);
    bool has_value = readable && tierce__record_is_ours(route, space->schema, &record) &&
                     record.kind != RECORD_LEASE &&
                     record.value.size <= (size_t)flight->core->options.max_value_bytes &&
                     !tierce__record_is_void(route->shard, space, &record);
    note_coldness(space, seen.size);
    if (has_value) {
        uint16_t slots[MOST_TAG_MARKS];
        struct copy copy = tierce__record_copy(route, space, &record, slots);
        if (tierce__outbox_blocks_tags(route->shard, &record)) {
            avoid_record(flight);
            return;
        }
        if (!use_value(flight, &copy))
            return;
    }
    flight->state = FLIGHT_LEASING;
    /* A lease of another era counts too: its holder is still at the origin. */
    if (readable && record.schema == space->schema && record.lease_token != flight->lost_token &&
        tierce__lease_left_ms(route, &record))
        await_lease(flight);
    else if (readable && space->options.dataset && !space->dataset)
        load_without_redis(flight, false); /* a lease would replace what others may still need */
    else if (may_load(flight) && !tierce__lease_ask(flight, seen, has_value, on_lease))
        tierce__guard_enter(flight);
}

FLATTEN APART static void on_read(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    if (flight->state == FLIGHT_READING) {
        struct core *core = flight->core;
        /* A redirect, a failover or a new ring may have come in between. */
        struct route route = flight->route;
        route.server = deployment_server(&route.shard->deployment, route.slot);
        route.reach = tierce__shard_reach(route.shard, route.server);
        if (reply && reply_failed(reply)) {
            load_without_redis(flight, true);
        } else if (!reply || route.reach != REACH_UP ||
                   flight->ring_version != core->ring->version) {
            tierce__flight_look(flight, NULL);
        } else {
            flight->route = route;
            examine(flight, reply_bytes(reply));
        }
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
        flight->state = FLIGHT_LEASING;
        if (may_load(flight))
            tierce__guard_enter(flight);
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
           tierce__guard_would_admit(flight) && tierce__lease_prepare_claim(flight, on_claim);
}

static bool may_borrow(const struct flight *flight, const struct call *call) {
    /* With many keys under way, their requests had better share the main link's writes. */
    return call->may_borrow && !flight->request.patience &&
           call->timer.at >= flight->redis_deadline &&
           (flight->core->flights.count <= SPARE_LINKS ||
            list_empty(&flight->route.server->link.expected));
}

static void send_read(struct flight *flight, struct call *call) {
    if (!prepare_claim(flight))
        flight_prepare(flight, REQUEST_GET, on_read);
    flight->state = FLIGHT_READING;
    flight->ring_version = flight->core->ring->version;
    flight_set_timer(flight, flight->redis_deadline, on_redis_timeout);
    if (call && may_borrow(flight, call) &&
        (call->mailbox->borrowed = tierce__server_borrow(flight->route.server, &flight->request))) {
        flight->references++;
    } else if (!flight_submit(flight)) {
        flight->token = 0;
        load_without_redis(flight, true);
    }
}

/* A read owes nothing to writes that began after it. So that a key which is written without a
 * pause can be read at all, the flight goes ahead for such reads, and the others start anew. */
APART static void read_despite_writes(struct flight *flight, struct unsent unsent) {
    struct list *waiters = &flight->waiters;
    if (list_empty(waiters) || call_at(waiters->next)->writes_before >= unsent.oldest) {
        if (unsent.lands_soon && !has_loader(flight))
            park(flight);
        else
            avoid_record(flight);
        return;
    }
    flight->detached = true;
    struct list later;
    list_init(&later);
    for (struct list *node = waiters->next, *next; node != waiters; node = next) {
        next = node->next;
        if (call_at(node)->writes_before >= unsent.oldest) {
            list_remove(node);
            list_append(&later, node);
        }
    }
    send_read(flight, NULL);
    for (struct list *node; (node = list_pop(&later));)
        tierce__read_again(call_at(node));
}

static void read_unless_written(struct flight *flight, struct call *call) {
    struct unsent unsent = tierce__outbox_unsent(flight->route.shard, flight->space,
                                                 key_name(flight->core, flight->redis_key));
    if (unsent.oldest)
        read_despite_writes(flight, unsent);
    else
        send_read(flight, call);
}

FLATTEN APART void tierce__flight_look(struct flight *flight, struct call *call) {
    struct core *core = flight->core;
    flight->generation = core->generation;
    if (core->ring)
        flight->route = tierce__route(core, flight->redis_key);
    if (!core->ring || core->mode == TIERCE_MODE_BYPASS)
        load_without_redis(flight, false);
    else if (flight->route.reach == REACH_DOWN)
        load_without_redis(flight, true);
    else if (flight->route.reach == REACH_SOON)
        park(flight);
    else
        read_unless_written(flight, call);
}

void tierce__wake_parked(struct core *core) {
    struct list parked;
    list_take(&parked, &core->parked);
    for (struct list *node; (node = list_pop(&parked));)
        tierce__flight_look(CONTAINER_OF(node, struct flight, place), NULL);
}
