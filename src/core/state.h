/* What the parts of the core share. */
#ifndef TIERCE_STATE_H
#define TIERCE_STATE_H

#include <malloc.h>
#include <stdatomic.h>

#include "base/map.h"
#include "base/pool.h"
#include "base/rate.h"
#include "redis/deployment.h"
#include "redis/record.h"
#include "redis/ring.h"
#include "redis/sync.h"
#include "store/entry.h"
#include "store/region.h"

enum {
    NAME_SIZE = TIERCE_MAX_NAME + 1,
    MOST_BATCHED = 1024,                      /* the top of max_batch */
    KEY_SIZE = 2 * NAME_SIZE + TIERCE_MAX_ID, /* namespace:space:id */
};

/* The last clear or tag invalidation under some name: on this node a
 * generation, in a shard a position of its log. What is older is void. */
struct mark {
    _Atomic uint64_t loaded; /* for values that were loaded */
    uint64_t written;        /* for those from `set`, which a second delete spares */
};

/* Invalidations in the order in which they fall due. */
struct backlog {
    struct list chunks;
    size_t bytes;
};

/* The second deletes of one space, or of tags and modules. */
struct repeats {
    struct backlog backlog;
    struct timer timer;
    struct core *core;
    tierce_space *space;
    int64_t first_unlisted, last_unlisted; /* when those that did not fit are due; 0 if none */
};

struct outbox {
    struct map items;
    struct list by_age;  /* every item */
    struct list ready;   /* items to send */
    struct list delayed; /* items to try again */
    struct list sent;    /* dispatches */
    struct timer retry;
    size_t modules, tags; /* of the items */
    size_t dispatches, settings_sent, bytes;
    int64_t stranded_at; /* when an item last found its key's server down */
};

struct debts {
    struct list list;
    size_t count;
    struct expectation takeover;
    uint64_t offered_name;
    bool is_paying; /* a page that it took over */
    int64_t first_heard_at;
    int64_t paid_until, awaited; /* all debts that were due by the first are paid */
};

struct shard {
    struct list node;
    struct core *core;
    struct deployment deployment;
    uint32_t added; /* the ring version that did */
    bool retired, stopped;
    bool on_trial; /* before it is added to the ring */
    bool has_ring; /* it stores the ring that this node uses */
    int64_t started_at;

    /* Following the log. */
    struct log_place place;
    uint64_t era;
    struct expectation sync;
    struct timer poll;
    uint64_t syncs;
    struct server *asked_server; /* by the poll that is out */
    uint64_t asked_ring;
    struct identity asked_identity;
    bool wants_sync, offered_ring;
    const struct server *server; /* the connection that last showed the witness */
    uint32_t session;
    uint64_t history;
    int64_t caught_up_at; /* on that connection */
    uint64_t first_head;  /* of this log on its present server, as this node first saw it */
    int64_t first_head_at;
    int64_t confirmed_at;
    bool doubted;               /* by the last poll */
    struct testimony testimony; /* from the last poll without a doubt */
    int64_t testified_at;
    int64_t most_offset;   /* of the server's clock from this node's, at the last poll */
    struct ring *proposal; /* a change of the ring that this shard is to decide on */

    /* Copies of a generation before these were held across a gap, or into a new era. */
    uint64_t gap_generation, era_generation;
    /* Those from this one on were confirmed until then. */
    uint64_t previous_gap_generation;
    int64_t confirmed_before_gap, gap_at;

    struct link waker, subscriber;
    struct expectation wake, subscription;
    uint64_t woken_for; /* a position */
    int64_t listen_again_at;
    bool subscriber_failing;

    struct mark *tag_marks; /* NULL until the first */
    struct map module_marks;
    uint64_t void_before; /* stands in for marks that there was no memory for */

    struct outbox outbox;
    struct debts debts;
    struct backlog journal; /* in a Cluster, what this node lately sent */
    tierce_snapshot stats;
};

enum priority { PRIORITY_NORMAL, PRIORITY_OPTIONAL, PRIORITY_BACKGROUND, PRIORITIES };

struct tierce_origin {
    struct core *core;
    struct list node, restless, hungry;
    tierce_origin_options options;
    int64_t timeout;
    char name[NAME_SIZE];

    size_t running, overdue;
    struct list queue[PRIORITIES];
    size_t queued[PRIORITIES];
    double backlog[PRIORITIES]; /* the loader calls that those will take */
    struct list nested;         /* flights that run on their parent's permit */
    struct list scans;          /* jobs that wait for a permit */
    struct list ready;          /* jobs that hold one, and wait for a worker */
    int64_t usual_duration;
    struct rate load_rate, outage_rate;
    struct timer rate_timer;

    int64_t failures;     /* in a row */
    uint64_t last_failed; /* the key's hash */
    int64_t probe_at;

    bool degraded;
    int64_t overloaded_since, overloaded_at;
    int64_t permit_taken_at;
    struct timer recovery;

    void *workers; /* the driver's */
    tierce_snapshot stats;
};

struct tierce_space {
    /* All that a hit reads. */
    _Alignas(CACHE_LINE) struct core *core;
    _Atomic uint64_t floor;        /* copies of an older generation need a closer look */
    uint64_t seed;                 /* of its keys' hashes */
    _Atomic(struct lanes *) lanes; /* the driver's */
    uint16_t index;

    _Alignas(CACHE_LINE) struct map_node node;
    char name[NAME_SIZE];
    char prefix[2 * NAME_SIZE + 1]; /* namespace:space: */
    size_t name_size, prefix_size;
    bool closed;
    tierce_space_options options;
    uint64_t own_schema, dataset; /* the hash of the option, and 0 or what the loaders read */
    uint64_t schema;              /* of its records, made of those two */
    tierce_origin *origin, *own_origin;
    struct mark cleared;
    struct repeats repeats;
    size_t item_bytes;  /* of its keys in outboxes */
    struct list queued; /* its flights in the guard's queue */
    struct list warming;
    struct filter *filter;
    unsigned coldness; /* rises as reads find nothing in L2 */
    uint32_t revision; /* of the options */
    size_t jobs, old_jobs;
    tierce_snapshot stats;
};

struct core {
    /* All that a hit reads. */
    _Alignas(CACHE_LINE) struct store *store;
    struct mark *tag_marks;
    size_t tag_mask;
    _Alignas(CACHE_LINE) _Atomic int64_t confirmed_until_ms; /* of every shard */

    _Alignas(CACHE_LINE) struct timers timers;
    int64_t now_ms;
    struct hub hub;
    struct notices notices;
    struct mailbox *woken;
    struct list hungry;

    tierce_options options;
    char key_namespace[NAME_SIZE];
    size_t namespace_size; /* with its colon */
    int64_t max_lag;
    uint64_t random, store_seed;
    bool closing;

    tierce_space **spaces;
    size_t space_count;
    struct map spaces_by_name;
    struct list origins, restless;
    struct timer gathering; /* while it is armed, queued loads wait for the rest of their batch */
    uint64_t generation;
    tierce_mode mode;
    struct timer mode_timer;

    struct map flights;
    struct list live_flights, parked;
    bool stirred; /* something that parked flights or waiting calls look at has changed */
    size_t warm_flights, warm_bytes;
    struct timer warm_timer;
    struct rate absent_fills;

    struct ring *ring;   /* NULL without Redis */
    uint64_t ring_count; /* that this node has used */
    bool ring_complete;  /* every member has had it */
    bool ring_settled;   /* it is complete, and no shard that is up still accepts an older one */
    bool ring_stalled;   /* it is not, only because a member is down */
    struct shard *members[MAX_SHARDS];
    struct list shards; /* the members, and those that were */
    struct url *urls;
    size_t url_count;
    struct log_keys log_keys;
    struct buffer batch;
    bool wants_sync;

    struct repeats repeats;
    int64_t last_repeat_at, longest_second_delete_ms;
    int64_t unshared_until; /* no other node would send the second deletes that are due by then */
    int64_t last_unlisted;
    uint64_t write_count, writer_name;
    struct list writes, flushes, ring_changes; /* waiting calls */

    /* Memory outside the store. */
    size_t share; /* a tenth of the budget */
    struct block_pool flight_pool, job_pool;
    size_t done_flight_bytes; /* of `flight_bytes`: those that a fill or a job still holds */
    size_t spaceless_item_bytes;
    size_t flight_bytes, item_bytes, backlog_bytes, other_bytes, charged;
};

/* Where calls end: one for a blocking function, or for an async queue. */
struct mailbox {
    struct list ended;
    size_t open;
    bool asleep; /* set by the owner; cleared as the mailbox joins `woken` */
    bool eager;  /* wake for each call, not only for the last or for a load */
    bool woken;  /* it is in that list */
    struct mailbox *next_woken;
    struct spare *borrowed; /* the owner must carry this connection's request */
};

/* A write's claim on an item of an outbox. */
struct ticket {
    struct list node;
    struct call *call;
    struct ticket *next;
};

enum role {
    ROLE_GET,
    ROLE_PEEK,
    ROLE_LEND,  /* runs the loader itself */
    ROLE_FETCH, /* takes the load away */
    ROLE_WRITE, /* or anything else that is not a read */
};

/* One read or write of a user. Start it with call_init. */
struct call {
    struct list node;
    struct timer timer;
    struct mailbox *mailbox;
    struct core *core;
    enum role role;
    bool ended;
    int result;
    int64_t waiting_since; /* for its flight, or for the ring */

    /* A read. */
    tierce_space *space;
    struct key key;
    tierce_value *value;
    struct job *parent; /* whose loader is reading */
    bool may_borrow;    /* a spare connection */
    bool impatient;     /* TIERCE_BUSY in place of waiting for another's load */
    struct job *job;    /* with TIERCE_LOAD */
    int64_t deadline;
    uint64_t generation;
    uint64_t writes_before; /* core->write_count as it began */
    bool joined_unconfirmed;

    /* A write. */
    struct ticket ticket;
    size_t tickets_open;
    struct setting *setting;
    uint64_t barrier;

    /* An inspection, or a change of the ring. */
    struct inspection *inspection;
    const char *added, *removed;
    struct shard *candidate;

    char error[ERROR_SIZE]; /* last; why it failed, or why a `set` was not stored */
};

static inline void call_init(struct call *call, struct mailbox *mailbox, enum role role) {
    memset(call, 0, offsetof(struct call, error));
    call->mailbox = mailbox;
    call->role = role;
    call->error[0] = '\0';
}

/* One permit of an origin: one call of a loader or scanner. */
struct job {
    struct list node;
    tierce_origin *origin;
    tierce_space *space;
    tierce_loader load;
    tierce_batch_loader load_many; /* used in place of `load` if set */
    tierce_scan *scan;             /* or this is run */
    void *user;
    void *thread_data; /* the driver's */
    struct call *lender;
    struct job *parent;
    int64_t started_at;
    uint32_t revision;
    size_t open; /* loads not completed, plus one until the loader returns */
    bool on_worker, fetched, overdue, has_permit;
    size_t retried; /* its own loads that are back in the queue */
    size_t size;    /* of this block */
    size_t count;
    tierce_load *loads[];
};

/* Zeroed memory that counts against the budget. NULL if there is none. */
static inline void *core_allocate(struct core *core, size_t size) {
    void *block = calloc(1, size);
    core->other_bytes += malloc_usable_size(block);
    return block;
}

static inline void core_release(struct core *core, void *block) {
    core->other_bytes -= malloc_usable_size(block);
    free(block);
}

/* One user of shared room may take most of it, but always leaves some for the others. */
static inline bool has_fair_room(size_t own_bytes, size_t all_bytes, size_t room) {
    return all_bytes + own_bytes / 8 < room;
}

static inline int64_t core_now(const struct core *core) {
    return core->timers.now;
}

static inline int64_t core_now_ms(const struct core *core) {
    return core->now_ms;
}

/* Has the guard look at the origin again, at the end of this step. */
static inline void origin_stir(tierce_origin *origin) {
    if (!list_linked(&origin->restless))
        list_append(&origin->core->restless, &origin->restless);
}

static inline struct bytes space_name(const tierce_space *space) {
    return (struct bytes){space->name, space->name_size};
}

static inline bool space_has_loader(const tierce_space *space) {
    return space->options.load || space->options.load_many;
}

static inline struct key space_key(const tierce_space *space, struct bytes id) {
    return tierce__store_key(space->core->store, space->index, id.data, id.size);
}

static inline struct bytes key_id(const struct key *key) {
    return (struct bytes){key->id, key->id_len};
}

/* Writes namespace:space:id. */
static inline struct bytes redis_key(char *to, const tierce_space *space, struct bytes id) {
    memcpy(to, space->prefix, space->prefix_size);
    memcpy(to + space->prefix_size, id.data, id.size);
    return (struct bytes){to, space->prefix_size + id.size};
}

/* Writes namespace:name. */
static inline struct bytes key_of_name(char *to, const struct core *core, struct bytes name) {
    memcpy(to, core->key_namespace, core->namespace_size - 1);
    to[core->namespace_size - 1] = ':';
    memcpy(to + core->namespace_size, name.data, name.size);
    return (struct bytes){to, core->namespace_size + name.size};
}

/* A Redis key without its namespace, as the log and the ring know it. */
static inline struct bytes key_name(const struct core *core, struct bytes key) {
    return bytes_after(key, core->namespace_size);
}

static inline struct shard *shard_of(const struct core *core, struct bytes name) {
    return core->members[tierce__ring_owner(core->ring, name)];
}

#endif
