/* The flights of a cache: finding a key's, and their memory. */
#include "core/read/private.h"

enum { ABSENT_FILLS_PER_SECOND = 1000, USUAL_KEY_SIZE = 64, MOST_POOLED = 4096 };

bool tierce__flights_start(struct core *core) {
    struct flights *flights = core->flights = core_allocate(core, sizeof *flights);
    if (!flights)
        return false;
    size_t size = sizeof(struct flight) + USUAL_KEY_SIZE;
    size_t most_bytes = (size_t)min_i64((int64_t)(MOST_POOLED * size), (int64_t)core->share / 8);
    flights->pool = pool_of(size, most_bytes, &core->held_bytes);
    flights->open.tally = &core->held_bytes;
    rate_set(&flights->absent_fills, ABSENT_FILLS_PER_SECOND);
    list_init(&flights->live);
    list_init(&flights->parked);
    tierce__suspects_start(core);
    return true;
}

void tierce__flights_free(struct core *core) {
    struct flights *flights = core->flights;
    if (!flights)
        return;
    LIST_EACH (struct flight, flight, &flights->live, live) {
        flight->references = 1; /* no request is left to give its own back */
        tierce__flight_release(flight);
    }
    tierce__suspects_free(core);
    pool_free(&flights->pool);
    tierce__map_free(&flights->open, NULL);
    free(flights);
}

size_t tierce__flight_count(const struct core *core) {
    return core->flights->open.count;
}

bool tierce__flights_await_redis(const struct core *core) {
    LIST_EACH (struct flight, flight, &core->flights->live, live)
        if (expectation_open(&flight->request.expectation))
            return true;
    return false;
}

/* ---- The flights of one key ---- */

/* The key's first flight if `after` is NULL, and otherwise its next. */
static struct flight *next_flight(struct core *core, const struct key *key, struct flight *after) {
    struct map_node *node =
        after ? map_next(&after->node) : map_first(&core->flights->open, key->hash);
    while (node && !keys_equal(&CONTAINER_OF(node, struct flight, node)->key, key))
        node = map_next(node);
    return node ? CONTAINER_OF(node, struct flight, node) : NULL;
}

static void detach(struct flight *flight) {
    /* A parked flight has seen nothing yet. */
    if (flight->state == FLIGHT_PARKED)
        return;
    flight->detached = true;
    flight->overtaken |= flight->state == FLIGHT_LOADING;
}

struct flight *tierce__flight_find(struct core *core, const struct key *key) {
    for (struct flight *flight = NULL; (flight = next_flight(core, key, flight));) {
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
    struct flight *flight = next_flight(core, key, NULL);
    while (flight && !flight->overdue)
        flight = next_flight(core, key, flight);
    return flight;
}

size_t tierce__other_loads(const struct flight *flight) {
    size_t count = 0;
    for (struct flight *other = NULL; (other = next_flight(flight->core, &flight->key, other));)
        count += other != flight && (other->state >= FLIGHT_LEASING || other->token);
    return count;
}

struct flight *tierce__flight_behind(const struct flight *flight) {
    struct flight *other = next_flight(flight->core, &flight->key, NULL);
    while (other && (other == flight || other->state != FLIGHT_BEHIND))
        other = next_flight(flight->core, &flight->key, other);
    return other;
}

void tierce__forget_key(tierce_space *space, struct bytes id, bool again) {
    struct core *core = space->core;
    struct key key = space_key(space, id);
    const struct entry *entry = again ? tierce__store_find(core->store, &key) : NULL;
    if (!entry || !tierce__entry_copy(entry).terms.written)
        tierce__store_remove(core->store, &key);
    for (struct flight *flight = NULL; (flight = next_flight(core, &key, flight));)
        detach(flight);
    if (core->flights->suspects.bytes)
        tierce__acquit_key(core, &key);
    if (space->has_refusals) {
        struct key refusal = refusal_key(space, &key);
        tierce__store_remove(core->store, &refusal);
    }
    if (space->filter)
        tierce__filter_add(space->filter, id);
}

/* ---- Memory ---- */

bool tierce__flights_have_room(const tierce_space *space, enum priority priority) {
    const struct flights *flights = space->core->flights;
    size_t most = flights_budget(space->core), open_bytes = flights->bytes - flights->done_bytes;
    /* Background work leaves half to the reads that callers wait for, and a space whose loads hang
     * leaves a quarter to the others. Flights that are done go in a moment, and have as much again.
     */
    size_t room = priority == PRIORITY_BACKGROUND                                  ? most / 2
                  : space->flight_bytes > most / 8 && space->core->space_count > 1 ? most - most / 4
                                                                                   : most;
    return open_bytes <= room && flights->bytes <= 2 * most;
}

struct flight *tierce__flight_new(tierce_space *space, const struct key *key) {
    struct core *core = space->core;
    size_t size = pool_cost(&core->flights->pool,
                            sizeof(struct flight) + space->prefix_size + key->id_len + 1);
    struct flight *flight = pool_take(&core->flights->pool, size);
    if (!flight)
        return NULL;
    *flight = (struct flight){.core = core,
                              .space = space,
                              .applicant = {.origin = space->origin,
                                            .account = space->account,
                                            .priority = PRIORITY_BACKGROUND},
                              .key = *key,
                              .size = size,
                              .references = 1,
                              .generation = core->generation,
                              .redis_deadline = core_now(core) + core->hub.timeout,
                              .last_redis_deadline = core_now(core) + space->timeout / 2};
    flight->redis_key = redis_key(flight->text, space, key_id(key));
    flight->text[space->prefix_size + key->id_len] = '\0';
    flight->key.id = flight->text + space->prefix_size;
    flight->detached = core->mode == TIERCE_MODE_BYPASS;
    list_init(&flight->waiters);
    list_append(&core->flights->live, &flight->live);
    tierce__map_add(&core->flights->open, &flight->node, key->hash);
    core->flights->bytes += size;
    space->flight_bytes += size;
    tierce__store_expect(core->store, key);
    return flight;
}

void tierce__flight_unlist(struct flight *flight) {
    struct flights *flights = flight->core->flights;
    tierce__map_remove(&flights->open, &flight->node);
    flights->done_bytes += flight->size;
    flight->space->flight_bytes -= flight->size;
    if (UNLIKELY(flights->is_crowded))
        flight->core->needs_room_check = true;
    flights->warming -= flight->warms;
    flight->space->stats.warm_pending -= flight->warms;
}

void tierce__flight_release(struct flight *flight) {
    assert(flight->references);
    if (--flight->references)
        return;
    assert(flight->state == FLIGHT_DONE);
    struct flights *flights = flight->core->flights;
    size_t size = flight->size;
    flights->bytes -= size;
    flights->done_bytes -= size;
    if (UNLIKELY(flights->is_crowded))
        flight->core->needs_room_check = true;
    list_remove(&flight->live);
    if (flight->bytes.data || flight->load.tags.data) {
        free(flight->bytes.data);
        free(flight->load.tags.data);
    }
    pool_give(&flights->pool, flight, size);
}
