/* What every part of the core may use: the clock, the options, L1 and the spaces. Each part keeps
 * the rest of its state to itself, behind a pointer here. */
#ifndef TIERCE_CORE_H
#define TIERCE_CORE_H

#include <assert.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/map.h"
#include "redis/link.h"
#include "redis/tags.h"
#include "store/entry.h"
#include "store/region.h"

enum {
    NAME_SIZE = TIERCE_MAX_NAME + 1,
    KEY_SIZE = 2 * NAME_SIZE + TIERCE_MAX_ID + TAG_NAME_EXTRA, /* the namespace and any name */
};

/* The last clear of a space or invalidation of a tag. Whatever began to load before it is void.
 * For L1 it is a generation of this node, and for a shard a position in its log. */
struct mark {
    _Atomic uint64_t loaded; /* for values that were loaded */
    uint64_t written;        /* for those from `set`, which a second delete spares */
};

/* The marks of tags. `newest` has one for each slot, then one for each family, then one for all
 * tags. Most copies are newer than those. Only for the others does `exact` say which tags were
 * named. */
struct tag_marks {
    struct mark *newest;
    struct slot_marks **exact; /* for each slot; it and its entries are NULL until needed */
};

struct tierce_space {
    /* All that a hit reads. */
    _Alignas(CACHE_LINE) struct core *core;
    _Atomic uint64_t floor; /* a copy of an older generation is judged under the lock */
    uint64_t seed;          /* of its keys' hashes */
    _Atomic(struct thread_states *) threads; /* belongs to runtime/ */
    uint16_t index;
    atomic_bool has_no_ids; /* it holds one value */
    atomic_bool has_loader;
    atomic_bool
        has_lapsed; /* log/: it is followed, and some shard has no recent watermark for it */
    tierce_origin *_Atomic origin;
    const struct bloom *_Atomic refusing; /* filter/: set while hits may refuse ids by it */
    atomic_uint
        filter_depths; /* filter/: bit n says that it has the first n parts of ids; 0 is all */

    _Alignas(CACHE_LINE) struct map_node node;
    char name[NAME_SIZE];
    char prefix[2 * NAME_SIZE + 1]; /* namespace:space: */
    size_t name_size, prefix_size;
    bool closed;
    tierce_space_options options;
    uint32_t revision;            /* rises when the options are replaced */
    uint64_t own_schema, dataset; /* the hash of the option, and 0 or what the loaders read */
    uint64_t schema;              /* of its records, made of those two */
    tierce_origin *own_origin;
    int64_t timeout, max_loads; /* its own, or else its origin's timeout and 0 */
    struct mark cleared;
    tierce_snapshot stats;

    struct account *account;     /* origin/ */
    size_t jobs, old_jobs;       /* origin/: those that use its callbacks, and its former ones */
    struct space_writes *writes; /* log/ */
    struct coverage *coverage;   /* log/; NULL unless it is followed */
    struct filter *filter;       /* filter/; NULL if it has none */
    struct list queued, warming; /* read/ */
    struct list crowded;         /* read/: its reads that wait for room for a flight */
    size_t flight_bytes;         /* read/ */
    bool has_fetchers, has_refusals; /* read/: callers refresh ahead; values were too large */
    int64_t reported_at;             /* read/: its last failed load that was logged */
    unsigned coldness;               /* read/: rises as reads find nothing in L2 */
};

/* write/: the keys whose changes wait for Redis. */
struct swaps {
    struct map by_key;
    struct list live;
    struct list crowded; /* changes that wait for room among those */
};

struct core {
    /* All that a hit reads. */
    _Alignas(CACHE_LINE) struct store *store;
    struct tag_marks tag_marks;
    size_t tag_mask;
    /* Until when every shard stays confirmed, and every shard that is not set aside. */
    _Alignas(CACHE_LINE) _Atomic int64_t confirmed_until_ms, hits_until_ms;
    _Atomic uint64_t stale_floor; /* permissions to serve stale copies from before it have ended */

    _Alignas(CACHE_LINE) struct timers timers;
    int64_t now_ms;
    tierce_options options;
    char key_namespace[NAME_SIZE];
    size_t namespace_size; /* with its colon */
    int64_t max_lag, longest_second_delete_ms;
    uint64_t random, store_seed;
    bool has_redis, closing;
    tierce_mode mode;
    struct timer mode_timer;

    /* The generation rises with each mark, and with each gap in a log. Copies carry it. */
    uint64_t generation;
    uint64_t recheck_generation; /* every copy from before it must be judged under the lock once */
    size_t shards_set_aside;
    size_t share;                     /* a tenth of `memory` */
    size_t exact_bytes;               /* of the exact marks of tags, in all tables */
    size_t held_bytes, charged_bytes; /* outside the store, and what it has made room for */

    tierce_space **spaces;
    size_t space_count;
    struct map spaces_by_name;
    struct list origins;
    struct log *log;
    struct flights *flights;
    struct swaps swaps;
    struct list listings;

    /* Work for the end of this step. */
    bool needs_recheck; /* something has changed that waiting flights or calls look at */
    bool needs_poll;
    bool needs_room_check;      /* flights have made room for reads that wait for it */
    size_t warm_bytes;          /* of the ids that wait to be warmed */
    struct list needs_restart;  /* reads that their flight has left unanswered */
    struct list needs_dispatch; /* origins whose queue may move */
    struct timer gathering;     /* while it is armed, those wait for the rest of a batch */

    /* Work for the driver. */
    struct hub hub;
    struct notices notices;
    struct mailbox *woken;
    struct list needs_worker; /* origins with jobs that are ready */
};

static inline int64_t core_now(const struct core *core) {
    return core->timers.now;
}

static inline int64_t core_now_ms(const struct core *core) {
    return core->now_ms;
}

/* Zeroed memory that counts against the budget. NULL if there is none. */
static inline void *core_allocate(struct core *core, size_t size) {
    void *block = calloc(1, size);
    core->held_bytes += malloc_usable_size(block);
    return block;
}

static inline void core_release(struct core *core, void *block) {
    core->held_bytes -= malloc_usable_size(block);
    free(block);
}

static inline struct bytes space_name(const tierce_space *space) {
    return (struct bytes){space->name, space->name_size};
}

static inline bool space_has_loader(const tierce_space *space) {
    return atomic_load_explicit(&space->has_loader, memory_order_relaxed);
}

static inline struct key space_key(const tierce_space *space, struct bytes id) {
    return key_make(space->core->store_seed, space->index, id.data, id.size);
}

static inline struct bytes key_id(const struct key *key) {
    return (struct bytes){key->id, key->id_len};
}

/* Writes namespace:space:id. With the empty id, the last colon is no part of it. */
static inline struct bytes redis_key(char *to, const tierce_space *space, struct bytes id) {
    memcpy(mempcpy(to, space->prefix, space->prefix_size), id.data, id.size);
    return (struct bytes){to, space->prefix_size + id.size - !id.size};
}

/* The id in a key's name, which begins with the space's. */
static inline struct bytes id_in_name(const tierce_space *space, struct bytes name) {
    return bytes_after(name, space->name_size + (name.size > space->name_size));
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

/* The first `count` parts of an id that has more. All of it if there are fewer, or `count` is 0. */
static inline struct bytes leading_parts(struct bytes id, size_t count) {
    for (size_t at = 0; count && at < id.size; at++)
        if (id.data[at] == ':' && !--count)
            return (struct bytes){id.data, at};
    return id;
}

/* True if the name is that of the module, or of a space or key under it. */
static inline bool module_contains(struct bytes module, struct bytes name) {
    return !module.size || (bytes_start_with(name, module) &&
                            (name.size == module.size || name.data[module.size] == ':'));
}

/* ---- space.c ---- */

/* The open or closed space that a key's name begins with, or NULL. */
tierce_space *tierce__space_of(const struct core *core, struct bytes name);

/* TIERCE_OK, or why the space has no such id. It may be called outside a step. */
int tierce__check_id_of(const tierce_space *space, struct bytes id);

/* Takes the dataset that the space's loaders read, or 0. True if that changes its schema. */
bool tierce__space_set_dataset(tierce_space *space, uint64_t dataset);

/* ---- lifetimes.c ---- */

/* A value that does not expire is one that was set for the longest time, though not exactly. So
 * Redis can evict it, and older nodes can read it. */
static inline bool life_is_endless(bool written, bool exact_life, int64_t life_ms) {
    return life_ms >= TIERCE_MAX_TTL_MS && written && !exact_life;
}

/* A new value's lifetime, with jitter. */
int64_t tierce__draw_life_ms(tierce_space *space, bool absent);

/* How long after its end a value may still be served stale. */
int64_t tierce__stale_window_ms(const tierce_space *space);

/* Completes terms that have their lifetime: when the copy must next be looked at. */
void tierce__set_checks(const tierce_space *space, struct terms *terms);
int64_t tierce__next_recheck(const tierce_space *space, const struct terms *terms);
bool tierce__wants_refresh(const tierce_space *space, const struct terms *terms);

#endif
