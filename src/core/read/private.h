#ifndef TIERCE_READ_PRIVATE_H
#define TIERCE_READ_PRIVATE_H

#include "base/pool.h"
#include "base/rate.h"
#include "core/filter/filter.h"
#include "core/log/log.h"
#include "core/read/read.h"

/* flight.c has the diagram. */
enum flight_state {
    FLIGHT_NEW,
    FLIGHT_PARKED,     /* until Redis first answers, or a write of this node has reached it */
    FLIGHT_READING,    /* its GET is out */
    FLIGHT_AWAITING,   /* another node has the lease */
    FLIGHT_COLLECTING, /* that lease is gone, and its holder will hand the value over */
    FLIGHT_BEHIND,     /* this node runs two loads of the key already */
    FLIGHT_LEASING,    /* it has asked for the lease */
    FLIGHT_QUEUED,     /* for a permit */
    FLIGHT_LOADING,
    FLIGHT_DONE,
};

/* The one attempt of this process to get a key. Reads of that key wait on it. */
struct flight {
    struct map_node node;
    struct list live;  /* until it is freed */
    struct list place; /* among the parked, or among its space's queued */
    struct list waiters;
    struct timer timer;
    struct applicant applicant;
    struct core *core;
    tierce_space *space;
    struct key key;
    struct bytes redis_key;
    enum flight_state state;
    size_t size; /* of its memory */
    unsigned references;
    uint64_t generation; /* when it last began to read or load */

    bool detached;  /* by an invalidation: it stores nothing in L1, and nobody joins it */
    bool overtaken; /* that came after its load began */
    bool overdue, wants_load, warms;
    bool outage;        /* Redis was away */
    bool budgeted;      /* it has its share of outage_reloads */
    bool checks_filter; /* the key filter had refused this id */
    bool has_earlier;   /* L1 had a copy as it set out to load */
    uint8_t tries;

    struct route route;
    struct request request; /* it has one at a time */
    struct buffer bytes;    /* the record that the request carries */
    char check[RECORD_PRINT_SIZE];
    int64_t redis_deadline, last_redis_deadline, backoff;
    struct timer renewal;
    uint64_t awaited_token;      /* of another's lease, whose holder knows that it is awaited */
    uint64_t awaited_generation; /* when that lease was last seen */
    int64_t awaited_until;
    uint64_t blocked_since; /* the shard's count of polls, plus one */
    uint64_t token;         /* of its lease; 0 without one */
    uint64_t lost_token; /* of a claim that got no reply: such a lease is not worth waiting for */
    uint64_t era, stamp, schema; /* as its load began */
    int64_t load_began_at;

    tierce_load load;
    char text[];
};

/* unannounced.c: changes that reloads have found, and whose invalidation may yet come. */
struct suspects {
    struct map by_key;
    struct list all;
    size_t bytes;
    struct timer timer;
};

struct flights {
    struct map open;
    struct list live, parked;
    struct block_pool pool;
    size_t bytes, done_bytes;
    struct rate absent_fills;
    bool shares;                 /* the waiters of one flight are being answered */
    struct shared_value *shared; /* by those */
    bool is_crowded;             /* reads may be waiting for room */
    size_t behind;               /* flights in that state */
    size_t warming;              /* flights */
    struct timer warm_timer;
    struct suspects suspects;
};

static inline struct flight *flight_of_load(tierce_load *load) {
    return CONTAINER_OF(load, struct flight, load);
}

/* ---- freshness.c: whether a copy may be served ---- */

enum standing {
    COPY_NONE,
    COPY_FRESH,
    COPY_UNCHECKED,   /* past l1_ttl */
    COPY_UNCONFIRMED, /* an invalidation may have been missed; it may be expired too */
    COPY_EXPIRED,
    COPY_VOID,
};

struct verdict {
    enum standing standing;
    struct entry *entry;
    struct copy copy;
    /* It has the entry's own id, since the caller's may lie in the value that it reads into. */
    struct key key;
    struct route route;
    int64_t trusted_until, stale_until; /* milliseconds; the second holds with `if_error` */
    bool expired;                       /* whatever else its standing says */
    bool if_error;                      /* may be served stale when there is nothing better */
    bool while_refresh;                 /* may be served stale at once */
    bool outage;                        /* its shard is away, or it is uncovered */
    bool uncovered;                     /* its space's feed has lapsed */
    bool before_era;                    /* Redis has lost what it held when this was copied */
};

/* Looks at the key's copy in L1, which stays valid until the store next changes. */
struct verdict tierce__judge(tierce_space *space, const struct key *key);
/* These let hits serve a copy that has just been judged fresh, or stale, without the lock. */
void tierce__allow_fresh_hits(tierce_space *space, const struct verdict *verdict, bool is_due);
void tierce__allow_stale_hits(tierce_space *space, const struct verdict *verdict);

/* ---- answers.c: the ways in which a read ends. Each is counted. ---- */

void tierce__answer(struct read *read, const struct copy *copy, tierce_source source, bool stale);
bool tierce__answer_from_l1(struct read *read); /* fresh or stale; false if there is neither */
bool tierce__answer_stale(struct read *read,
                          const struct verdict *verdict); /* false if it may not */
/* For a fetch that does not wait, or no longer. */
void tierce__answer_busy(struct read *read);
void tierce__answer_filtered(struct read *read);
/* For a read that L2 could not answer, and that has no loader. */
void tierce__answer_nothing(struct read *read, bool outage);
COLD void tierce__answer_error(struct read *read, int result, const char *why);
/* Gives the best there is without a load: a stale copy, the fallback, or that error. */
void tierce__give_up(struct read *read, int result, const char *why);
/* Between these two, reads that get the same large value share one copy of it. */
void tierce__begin_sharing(const struct flight *flight);
void tierce__end_sharing(const struct flight *flight);
/* Sets the time at which a read stops waiting. */
void tierce__limit_wait(struct read *read, const struct verdict *verdict);

static inline bool can_load(const struct read *read) {
    return role_can_load(read->role, read->space);
}

static inline bool brings_loader(const struct read *read) {
    return read->role == ROLE_LEND || read->role == ROLE_FETCH;
}

/* ---- waiters.c: the reads of one flight ---- */

void tierce__add_waiter(struct flight *flight, struct read *read);
/* Answers those that may have this result. The others stay. */
void tierce__deliver(struct flight *flight, const struct copy *copy, tierce_source source);
/* The same for a record that another node handed over, which marks may have voided since. */
void tierce__deliver_handed_over(struct flight *flight, const struct record *record);
/* Notes for each how far the log was known when it first waited for another node. */
void tierce__note_heads(struct flight *flight);
void tierce__give_up_all(struct flight *flight, int result, const char *why);
/* Lets them take, or plan to take, a stale copy that has come into L1. */
void tierce__offer_stale(struct flight *flight);
/* Ends those that will not wait for such a load. */
enum loader { LOADER_NOT_YET, LOADER_HERE, LOADER_ELSEWHERE };
void tierce__dismiss(struct flight *flight, enum loader loader);
/* The first that can run the load, or NULL. With `nested`, it must also have its parent's permit.
 */
struct read *tierce__find_lender(const struct flight *flight, bool nested);

/* ---- table.c: finding flights, and their memory ---- */

struct flight *tierce__flight_new(tierce_space *space, const struct key *key); /* or NULL */
bool tierce__flights_have_room(const tierce_space *space, enum priority priority);
/* The key's flight that a read may join, or NULL. */
struct flight *tierce__flight_find(struct core *core, const struct key *key);
bool tierce__key_is_overdue(struct core *core, const struct key *key);
/* How many of the key's other flights load, or have set out to. */
size_t tierce__other_loads(const struct flight *flight);
struct flight *tierce__flight_behind(const struct flight *flight); /* another of its key, or NULL */

/* Where L1 remembers that the key's value was too large. */
static inline struct key refusal_key(const tierce_space *space, const struct key *key) {
    return key_make(space->core->store_seed, space->index + TIERCE_MAX_SPACES, key->id,
                    key->id_len);
}
void tierce__flight_unlist(struct flight *flight);
void tierce__flight_release(struct flight *flight); /* gives up one reference */

static inline bool keys_equal(const struct key *a, const struct key *b) {
    return a->space == b->space && bytes_equal(key_id(a), key_id(b));
}

/* ---- lease.c: asking for a flight's lease in Redis, and spending it ---- */

typedef void request_done(struct request *request, const redisReply *reply);

/* `seen` is what the GET gave, and `keep` whether its value is still of use. False if not sent. */
bool tierce__lease_ask(struct flight *flight, struct bytes seen, bool keep, request_done *done);

/* Makes the request a claim, which reads and takes the lease in one command. False without memory.
 */
bool tierce__lease_prepare_claim(struct flight *flight, request_done *done);

/* For a grant that the flight has stopped waiting for. */
void tierce__lease_came_late(struct flight *flight);

/* Tells the holder of another lease that it is awaited. False if not sent. */
bool tierce__lease_await(struct flight *flight, uint64_t token, request_done *done);

/* Nodes that hand nothing over make odd tokens. */
static inline bool holder_hands_over(uint64_t token) {
    return token % 2 == 0;
}

/* Keeps the lease while the flight has it, up to the load's deadline. */
void tierce__lease_keep(struct flight *flight);

/* These end it, and nobody waits for them. Whatever becomes of the record in Redis, it is handed
 * over to the nodes that await the lease. */
enum spending { SPEND_FILL, SPEND_DROP, SPEND_RELEASE };
void tierce__lease_spend(struct flight *flight, enum spending how, struct record *record);
void tierce__lease_release(struct flight *flight);

/* Makes the request a read of what the holder of `awaited_token` hands over, and sends it. */
bool tierce__lease_collect(struct flight *flight, request_done *done);

static inline struct flight *flight_of(struct request *request) {
    return CONTAINER_OF(request, struct flight, request);
}

static inline struct request *flight_prepare(struct flight *flight, enum request_class class,
                                             request_done *done) {
    flight->request = (struct request){
        .done = done, .class = class, .key = flight->redis_key, .slot = flight->route.slot};
    return &flight->request;
}

static inline bool flight_submit(struct flight *flight) {
    bool sent = tierce__server_submit(flight->route.server, &flight->request);
    flight->references += sent;
    return sent;
}

/* ---- results.c: what is kept of a value ---- */

/* The value of a record that may be used, as a copy for L1. */
void tierce__keep_from_l2(struct flight *flight, struct copy *copy);
/* True if the holder of an awaited lease has finished. Its value then goes to those that may have
 * it. */
bool tierce__take_handed_over(struct flight *flight, struct bytes seen);
/* Spares the origin further loads of a value that is too large, until the key is invalidated. */
void tierce__remember_refusal(struct flight *flight, const char *why);
const char *tierce__recall_refusal(const struct flight *flight); /* why, or NULL */
/* Fills both levels and answers the waiters. False if a write has overtaken the load. */
bool tierce__keep_loaded(struct flight *flight, bool absent, struct bytes value);
COLD void tierce__report_failure(const struct flight *flight, const char *why);

/* ---- unannounced.c: finding the invalidations that an application forgets ---- */

/* Compares a loaded value with the copy that it is about to replace. */
void tierce__compare_reload(const struct flight *flight, const struct copy *loaded);
void tierce__acquit_key(struct core *core, const struct key *key); /* as it is invalidated */
void tierce__suspects_start(struct core *core);
void tierce__suspects_free(struct core *core);

/* ---- flight.c: a flight's life ---- */

void tierce__flight_join(struct flight *flight, struct read *read);
/* Sets a new flight on its way. `read` is its first waiter, or NULL. */
void tierce__flight_look(struct flight *flight, struct read *read);
/* A shorter way, if there is no Redis: false unless the load has started on that waiter's thread.
 */
bool tierce__flight_load_at_once(struct flight *flight, struct read *read);
int tierce__flight_loaded(struct flight *flight, struct job *job, enum outcome outcome,
                          struct bytes data);
void tierce__flight_end(struct flight *flight);

/* read.c: starts a flight that nobody waits for. False if there is no room for one. */
bool tierce__read_behind(tierce_space *space, const struct key *key, bool budgeted, bool warms);

#endif
