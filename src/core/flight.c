#include "core/flight.h"

#include <stdlib.h>

#include "core/call.h"
#include "core/filter.h"
#include "core/guard.h"
#include "core/lease.h"
#include "core/marks.h"

static struct flight *next_of_key(struct map_node *node, const struct key *key) {
    while (node && !keys_equal(&CONTAINER_OF(node, struct flight, node)->key, key))
        node = map_next(node);
    return node ? CONTAINER_OF(node, struct flight, node) : NULL;
}

static struct flight *first_flight(struct core *core, const struct key *key) {
    return next_of_key(map_first(&core->flights, key->hash), key);
}

static struct flight *next_flight(struct flight *flight) {
    return next_of_key(map_next(&flight->node), &flight->key);
}

static void detach(struct flight *flight) {
    /* A parked flight has seen nothing yet. */
    if (flight->state == FLIGHT_PARKED)
        return;
    flight->detached = true;
    flight->overtaken |= flight->state == FLIGHT_LOADING;
}

struct flight *tierce__flight_find(struct core *core, const struct key *key) {
    for (struct flight *flight = first_flight(core, key); flight; flight = next_flight(flight)) {
        if (flight->state == FLIGHT_LOADING &&
            tierce__copy_is_void(flight->space,
                                 &(struct copy){.terms.generation = flight->generation}))
            detach(flight);
        if (!flight->detached && !flight->overdue)
            return flight;
    }
    return NULL;
}

bool tierce__key_is_overdue(struct core *core, const struct key *key) {
    struct flight *flight = first_flight(core, key);
    while (flight && !flight->overdue)
        flight = next_flight(flight);
    return flight;
}

void tierce__forget_key(tierce_space *space, struct bytes id, bool again) {
    struct core *core = space->core;
    struct key key = space_key(space, id);
    const struct entry *entry = again ? tierce__store_find(core->store, &key) : NULL;
    if (!entry || !tierce__entry_copy(entry).terms.written)
        tierce__store_remove(core->store, &key);
    for (struct flight *flight = first_flight(core, &key); flight; flight = next_flight(flight))
        detach(flight);
    if (space->filter)
        tierce__filter_add(space->filter, id);
}

static size_t size_for(const struct core *core, size_t redis_key_size) {
    return pool_cost(&core->flight_pool, sizeof(struct flight) + redis_key_size + 1);
}

bool tierce__flights_have_room(const struct core *core, enum priority priority) {
    size_t most = flights_budget(core);
    /* Background work leaves half to the reads that callers wait for. Flights that are done go
     * in a moment, and have as much room again. */
    size_t open_bytes = core->flight_bytes - core->done_flight_bytes;
    return open_bytes <= (priority == PRIORITY_BACKGROUND ? most / 2 : most) &&
           core->flight_bytes <= 2 * most;
}

struct flight *tierce__flight_new(tierce_space *space, const struct key *key) {
    struct core *core = space->core;
    size_t size = size_for(core, space->prefix_size + key->id_len);
    struct flight *flight = pool_take(&core->flight_pool, size);
    if (!flight)
        return NULL;
    *flight = (struct flight){.core = core,
                              .space = space,
                              .origin = space->origin,
                              .key = *key,
                              .references = 1,
                              .generation = core->generation,
                              .priority = PRIORITY_BACKGROUND,
                              .redis_deadline = core_now(core) + core->hub.timeout,
                              .load.flight = flight};
    flight->redis_key = redis_key(flight->text, space, key_id(key));
    flight->text[flight->redis_key.size] = '\0';
    flight->key.id = flight->text + space->prefix_size;
    flight->detached = core->mode == TIERCE_MODE_BYPASS;
    list_init(&flight->waiters);
    list_append(&core->live_flights, &flight->live);
    tierce__map_add(&core->flights, &flight->node, key->hash);
    core->flight_bytes += size;
    tierce__store_expect(core->store, key);
    return flight;
}

static void free_flight(struct flight *flight) {
    struct core *core = flight->core;
    size_t size = size_for(core, flight->redis_key.size);
    core->flight_bytes -= size;
    core->done_flight_bytes -= size;
    list_remove(&flight->live);
    if (flight->bytes.data || flight->load.tags.data) {
        free(flight->bytes.data);
        free(flight->load.tags.data);
    }
    pool_give(&core->flight_pool, flight, size);
}

void tierce__flight_release(struct flight *flight) {
    if (!--flight->references)
        free_flight(flight);
}

void tierce__flight_join(struct flight *flight, struct call *call) {
    struct core *core = flight->core;
    call->waiting_since = core_now(core);
    call->generation = core->generation;
    call->joined_unconfirmed = flight->state != FLIGHT_PARKED && flight->route.shard &&
                               !shard_confirmed(flight->route.shard);
    list_append(&flight->waiters, &call->node);
    if (call->role == ROLE_PEEK)
        return;
    flight->wants_load = true;
    enum priority priority = flight->space->options.optional ? PRIORITY_OPTIONAL : PRIORITY_NORMAL;
    if (flight->state == FLIGHT_QUEUED)
        tierce__guard_promote(flight, priority);
    else
        flight->priority = priority;
}

void tierce__flight_end(struct flight *flight) {
    if (flight->state == FLIGHT_DONE)
        return;
    struct core *core = flight->core;
    if (flight->state == FLIGHT_QUEUED)
        tierce__guard_leave(flight);
    flight->state = FLIGHT_DONE;
    core->done_flight_bytes += size_for(core, flight->redis_key.size);
    list_remove(&flight->place);
    tierce__timer_stop(&flight->timer);
    tierce__map_remove(&core->flights, &flight->node);
    tierce__lease_release(flight);
    core->warm_flights -= flight->warms;
    flight->space->stats.warm_pending -= flight->warms;
    for (struct list *node; (node = list_pop(&flight->waiters));)
        tierce__read_again(call_at(node));
    tierce__flight_release(flight);
}

/* False if, when the call joined, the result was already void or unconfirmed. */
static bool may_have(const struct flight *flight, const struct call *call, bool superseded) {
    if (superseded && call->generation > flight->generation)
        return false;
    return !call->joined_unconfirmed ||
           (flight->load_began_at &&
            call->waiting_since < flight->load_began_at + flight->core->max_lag);
}

void tierce__flight_deliver(struct flight *flight, const struct copy *copy, tierce_source source) {
    const struct shard *shard = flight->route.shard;
    bool superseded = tierce__copy_is_void(flight->space, copy) ||
                      (shard && flight->generation < shard->gap_generation);
    for (struct list *node = flight->waiters.next, *next; node != &flight->waiters; node = next) {
        next = node->next;
        if (may_have(flight, call_at(node), superseded))
            tierce__call_answer(call_at(node), copy, source, false);
    }
}

APART void tierce__flight_fail(struct flight *flight, int result, const char *why) {
    while (!list_empty(&flight->waiters))
        tierce__give_up(call_at(flight->waiters.next), result, why);
    tierce__flight_end(flight);
}

APART void tierce__flight_offer_stale(struct flight *flight) {
    struct verdict verdict = tierce__judge(flight->space, &flight->key);
    bool at_once = (verdict.while_refresh && space_has_loader(flight->space)) ||
                   tierce__health_is_sparing(flight->origin);
    for (struct list *node = flight->waiters.next, *next; node != &flight->waiters; node = next) {
        next = node->next;
        struct call *call = call_at(node);
        if (!at_once || !tierce__answer_stale(call, &verdict))
            tierce__wait(call, &verdict);
    }
    if (verdict.if_error && list_empty(&flight->waiters))
        flight->priority = PRIORITY_BACKGROUND;
}

void tierce__flight_dismiss(struct flight *flight, enum loader loader) {
    for (struct list *node = flight->waiters.next, *next; node != &flight->waiters; node = next) {
        next = node->next;
        struct call *call = call_at(node);
        if (call->role == ROLE_PEEK || (loader == LOADER_ELSEWHERE && call->role == ROLE_GET &&
                                        !space_has_loader(flight->space)))
            tierce__answer_nothing(call, flight->outage);
        else if (call->impatient && loader != LOADER_NOT_YET)
            tierce__call_miss(call, TIERCE_BUSY);
    }
}

struct call *tierce__flight_lender(const struct flight *flight, bool nested) {
    for (struct list *node = flight->waiters.next; node != &flight->waiters; node = node->next) {
        struct call *call = call_at(node);
        bool brings_loader = call_brings_loader(call);
        bool has_permit =
            call->role != ROLE_FETCH && call->parent && call->parent->origin == flight->origin;
        if (nested ? has_permit && (brings_loader || space_has_loader(flight->space))
                   : brings_loader)
            return call;
    }
    return NULL;
}
