/* Reads that are not plain hits: what L1 can still give, and the flights that take a key through L2
 * and the origin. It knows nothing of how writes are sent. */
#ifndef TIERCE_READ_H
#define TIERCE_READ_H

#include "core/origin/origin.h"
#include "core/shared/call.h"

enum role {
    ROLE_GET,
    ROLE_PEEK,  /* never loads */
    ROLE_LEND,  /* runs the loader on its own thread */
    ROLE_FETCH, /* takes the load away, and completes it later */
};

static inline bool role_can_load(enum role role, const tierce_space *space) {
    return role != ROLE_PEEK && (role != ROLE_GET || space_has_loader(space));
}

struct read {
    struct call call;
    enum role role;
    tierce_space *space;
    struct key key;
    tierce_value *value;
    struct job *parent; /* whose loader is reading */
    bool may_borrow;    /* a spare connection to Redis, for its own thread to use */
    bool impatient;     /* it gets TIERCE_BUSY in place of waiting for another's load */
    bool refreshes;     /* a fetch that also takes a load together with a value */
    bool is_nested;     /* a fetch that loads on a permit which its caller holds already */
    struct job *job;    /* set when it ends with a load */

    struct shared_value *shared; /* what tierce__read_finish will copy */
    int64_t deadline, joined_at;
    uint64_t writes_before; /* this node's count of writes, as it began */
    uint64_t generation;    /* as it joined its flight */
    bool joined_unconfirmed;
    bool has_copy;                  /* it waits only to take a refresh along */
    struct flight *flight;          /* that it waits on, or NULL */
    uint64_t head, head_generation; /* the end of the log as it first awaited a lease, and when */
};

static inline struct read *read_at(const struct list *node) {
    return CONTAINER_OF(node, struct read, call.node);
}

/* Set `role`, `space`, `key` and `value` first. */
void tierce__read(struct read *read, int64_t timeout);

/* Call this outside a step, once the read has ended for good. A large value that many reads waited
 * for is copied only here, so that they do not hold the lock for it. */
void tierce__read_finish(struct read *read);

int tierce__warm(tierce_space *space, const tierce_id *ids, size_t count);

/* Where a key is cached, and in what state. Set `space`, `key` and `info` first. */
struct inspection {
    struct call call;
    tierce_space *space;
    struct key key;
    tierce_key_info *info;
    struct inspection_request *request;
};

void tierce__inspect(struct inspection *inspection);

/* ---- Loads ----
 * A job comes from an origin's `ready` list, or with a read that ended in TIERCE_LOAD. Run its
 * loader and report the return, except for a fetch. A read that lent its thread then ends a second
 * time, with the answer. */

/* What a loader sees. It belongs to the loader from its start to its completion. */
struct tierce_load {
    struct core *core;
    tierce_id id;
    struct job *job; /* NULL once it is completed */
    int64_t deadline, ttl_ms;
    uint64_t version, dataset;
    uint64_t families; /* of tags */
    struct buffer tags;
    int spoiled; /* the result of a refused TTL or tag */
    bool has_no_rows;
};

enum outcome {
    OUTCOME_VALUE,
    OUTCOME_ABSENT,
    OUTCOME_FAILED,
    OUTCOME_UNREACHABLE,
    OUTCOME_REJECTED,
    OUTCOME_ABANDONED
};

/* `data` is the value or the cause. An abandoned load passes to the next waiter. */
int tierce__load_complete(tierce_load *load, enum outcome outcome, struct bytes data);
/* Fails the load, and ends the read with the best there is without one. Set only its `value`. */
void tierce__load_fall_back(tierce_load *load, struct bytes why, struct read *read);
/* Fails the loads that are not completed. Still report the return. */
void tierce__job_fail(struct job *job, const char *why);
void tierce__job_returned(struct job *job, int result);

/* Once no loader is running: gives up the loads that were fetched or put off, and are not
 * completed. Returns how many there are. Their owners may look at them until flights_free. */
size_t tierce__abandon_loads(struct core *core);

/* ---- For the rest of the core ---- */

bool tierce__flights_start(struct core *core); /* false without memory */
void tierce__flights_free(struct core *core);
size_t tierce__flight_count(const struct core *core);
bool tierce__flights_await_redis(const struct core *core);

/* What flights may take. A small cache gives them more than its usual tenth. */
static inline size_t flights_budget(const struct core *core) {
    return (size_t)max_i64((int64_t)core->share,
                           min_i64(core->options.memory_bytes / 4, 256 << 10));
}

/* At the end of a step: for `needs_recheck`, for `needs_restart` or `needs_room_check`, and for
 * `warm_bytes`. */
void tierce__wake_parked(struct core *core);
void tierce__restart_reads(struct core *core);
void tierce__warm_more(struct core *core);

/* Fails the reads of a space that closes, and stops warming it. */
void tierce__end_flights(tierce_space *space);
void tierce__warm_stop(tierce_space *space);

/* Evicts the key and detaches its flights. `again` spares what `set` wrote. */
void tierce__forget_key(tierce_space *space, struct bytes id, bool again);

/* The version of the key's copy in L1, or 0. */
uint64_t tierce__version_held(tierce_space *space, const struct key *key);

/* Tells the store that an entry can never be served again. */
bool tierce__entry_is_dead(const struct entry *entry, void *core);

#endif
