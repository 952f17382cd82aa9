/* The freshness rule: whether a copy or a record may be served, and for how long. */
#ifndef TIERCE_FRESHNESS_H
#define TIERCE_FRESHNESS_H

#include "core/marks.h"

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
    struct key
        key; /* with the entry's own id: the caller's may lie in the value that it reads into */
    bool expired;       /* whatever else its standing says */
    bool if_error;      /* may be served stale when there is nothing better */
    bool while_refresh; /* may be served stale at once */
    bool outage;        /* its shard is away */
    bool before_era;    /* Redis has lost what it held when this was copied */
};

/* Looks at the key's copy in L1, which stays valid until the store next changes. */
struct verdict tierce__judge(tierce_space *space, const struct key *key);

/* The store's question. */
bool tierce__entry_is_dead(const struct entry *entry, void *core);

/* Completes terms that have their lifetime. */
void tierce__set_checks(const tierce_space *space, struct terms *terms);
int64_t tierce__next_recheck(const tierce_space *space, const struct terms *terms);
bool tierce__wants_refresh(const tierce_space *space, const struct terms *terms);

/* A new value's lifetime, with jitter. */
int64_t tierce__draw_life_ms(tierce_space *space, bool absent);

/* How long Redis keeps a record. */
int64_t tierce__keep_ms(const tierce_space *space, const struct record *record);

/* Where one key lives in L2. */
struct route {
    struct shard *shard;
    struct server *server; /* NULL while unknown */
    uint16_t slot;
    enum reach reach;
};

struct route tierce__route(const struct core *core, struct bytes key);
enum reach tierce__shard_reach(const struct shard *shard, const struct server *server);

/* A record with the era, stamp and so on that it would get now. */
struct record tierce__record_now(const struct route *route, uint64_t schema);

/* True if the record is one of this era, ring and schema. */
bool tierce__record_is_ours(const struct route *route, uint64_t schema,
                            const struct record *record);

/* The time that a record's lease has left, or 0. */
int64_t tierce__lease_left_ms(const struct route *route, const struct record *record);

/* The time that a record has left; 0 or less once it has expired. */
int64_t tierce__life_left_ms(const struct route *route, const struct record *record);

/* A record as a copy for L1, whose tags are in `slots`. */
struct copy tierce__record_copy(const struct route *route, const tierce_space *space,
                                const struct record *record, uint16_t slots[MOST_TAG_MARKS]);

static inline bool shard_confirmed(const struct shard *shard) {
    return shard->confirmed_at &&
           core_now(shard->core) < shard->confirmed_at + shard->core->max_lag;
}

#endif
