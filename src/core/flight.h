/* A flight is the one attempt of this process to get a key; calls wait on it.
 *
 *   PARKED -> READING -> LEASING -> QUEUED -> LOADING -> DONE
 *               ^  |
 *             AWAITING
 *
 * flight.c keeps flights and their waiters, lookup.c and lease.c take them through L2,
 * guard.c through the queue, and load.c through the loader and back. */
#ifndef TIERCE_FLIGHT_H
#define TIERCE_FLIGHT_H

#include "core/freshness.h"

enum flight_state {
    FLIGHT_PARKED,   /* until Redis first answers, or a write of this node has reached it */
    FLIGHT_READING,  /* GET */
    FLIGHT_AWAITING, /* another node has the lease */
    FLIGHT_LEASING,
    FLIGHT_QUEUED, /* for a permit */
    FLIGHT_LOADING,
    FLIGHT_DONE,
};

/* What a loader sees. It belongs to the loader from its start to its completion. */
struct tierce_load {
    struct flight *flight;
    struct job *job;
    int64_t deadline;
    int64_t ttl_ms;
    uint64_t version, dataset;
    uint64_t families; /* of tags */
    struct buffer tags;
    int spoiled; /* the result of a refused TTL or tag */
};

struct flight {
    struct map_node node;
    struct list live;     /* in core->live_flights, until it is freed */
    struct list place;    /* among the parked, or in the guard's queue */
    struct list in_space; /* among its space's queued */
    struct list nested;   /* among the queued that need no permit */
    struct list waiters;
    struct timer timer;
    struct core *core;
    tierce_space *space;
    tierce_origin *origin;
    struct key key;
    struct bytes redis_key;
    enum flight_state state;
    unsigned references;
    uint64_t generation; /* when it last began to read or load */

    bool detached;  /* by an invalidation: it stores nothing in L1, and nobody joins it */
    bool overtaken; /* that came after its load began */
    bool overdue, wants_load, warms;
    bool outage;        /* Redis was away */
    bool budgeted;      /* it has its share of outage_reloads */
    bool probes;        /* the origin's open breaker */
    bool checks_filter; /* the key filter had refused this id */
    uint8_t tries;
    enum priority priority;
    double cost; /* in loader calls */

    struct route route;
    struct request request;
    struct buffer bytes; /* the record that the request carries */
    char check[RECORD_PRINT_SIZE];
    int64_t redis_deadline, backoff;
    uint64_t blocked_since; /* the shard's count of polls, plus one */
    uint64_t token;         /* of its lease; 0 without one */
    uint64_t lost_token; /* of a claim that got no reply: such a lease is not worth waiting for */
    uint64_t era, stamp, schema;
    uint32_t ring_version;
    int64_t load_began_at;

    tierce_load load;
    char text[];
};

/* The key's flight that a call may join, or NULL. */
struct flight *tierce__flight_find(struct core *core, const struct key *key);
bool tierce__key_is_overdue(struct core *core, const struct key *key);

bool tierce__flights_have_room(const struct core *core, enum priority priority);

/* NULL without memory. Join it, then call tierce__flight_look. */
struct flight *tierce__flight_new(tierce_space *space, const struct key *key);
void tierce__flight_join(struct flight *flight, struct call *call);

/* Frees its lease and its place, and starts any waiter that is left anew. */
void tierce__flight_end(struct flight *flight);
void tierce__flight_release(struct flight *flight);

/* Answers the waiters that may have this result; the others stay. */
void tierce__flight_deliver(struct flight *flight, const struct copy *copy, tierce_source source);

/* Gives each waiter the best there is without a load, and ends the flight. */
void tierce__flight_fail(struct flight *flight, int result, const char *why);

/* Lets waiters take, or plan to take, a stale copy that has come into L1. */
void tierce__flight_offer_stale(struct flight *flight);

/* Ends the waiters that will not wait for such a load. */
enum loader { LOADER_NOT_YET, LOADER_HERE, LOADER_ELSEWHERE };
void tierce__flight_dismiss(struct flight *flight, enum loader loader);

/* The first waiter that can run the load, or NULL. `nested`: and needs no permit. */
struct call *tierce__flight_lender(const struct flight *flight, bool nested);

/* Evicts the key and detaches its flights. `again` spares what `set` wrote. */
void tierce__forget_key(tierce_space *space, struct bytes id, bool again);

/* lookup.c. `call` may carry the GET itself. */
void tierce__flight_look(struct flight *flight, struct call *call);
void tierce__wake_parked(struct core *core);

/* load.c */
void tierce__flight_start_loading(struct flight *flight, struct job *job);

/* read.c */
void tierce__read_again(struct call *call);
void tierce__wait(struct call *call, const struct verdict *verdict);
bool tierce__answer_stale(struct call *call, const struct verdict *verdict);
void tierce__give_up(struct call *call, int result, const char *why);
void tierce__answer_nothing(struct call *call, bool outage);
/* Starts a flight that nobody waits for. False if there is no room for one. */
bool tierce__warm_key(tierce_space *space, const struct key *key);

/* What flights may take. A small cache gives them more than its usual tenth. */
static inline size_t flights_budget(const struct core *core) {
    return (size_t)max_i64((int64_t)core->share,
                           min_i64(core->options.memory_bytes / 4, 256 << 10));
}

static inline struct flight *flight_of_timer(struct timer *timer) {
    return CONTAINER_OF(timer, struct flight, timer);
}

static inline void flight_set_timer(struct flight *flight, int64_t at,
                                    void (*fire)(struct timer *)) {
    flight->timer.fire = fire;
    tierce__timer_set(&flight->core->timers, &flight->timer, at);
}

static inline bool keys_equal(const struct key *a, const struct key *b) {
    return a->space == b->space && bytes_equal(key_id(a), key_id(b));
}

#endif
