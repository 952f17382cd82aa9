/* The outbox of a shard: writes that hold on this node and have not reached Redis.
 * An item stands for one name. It is sent as a dispatch, which changes the
 * record and then is appended to the log; meanwhile the item gathers what comes next.
 *
 * outbox.c keeps items, dispatch.c sends them, and write.c makes them. */
#ifndef TIERCE_OUTBOX_H
#define TIERCE_OUTBOX_H

#include "core/state.h"

/* The value of a `set`. */
struct setting {
    struct call *call; /* NULL once that has ended */
    struct item *item;
    int64_t ttl_ms, deadline;
    uint64_t version, generation;
    bool exact_life;
    struct buffer tags;
    size_t size;
    char value[];
};

struct intent {
    struct list tickets;
    struct setting *setting;
    uint64_t number; /* core->write_count at its first write */
    int64_t since;
    int64_t again_at;  /* when the second delete of its last write is due, or 0 */
    bool first, again; /* the invalidation, and its second delete */
};

struct item {
    struct map_node node;
    struct list by_age, place;
    struct shard *shard;
    tierce_space *space; /* of a key, if it is open here */
    struct intent next;
    struct dispatch *dispatch;
    uint64_t born;      /* no intent of it has a lower number */
    int64_t not_before; /* until then a `set` that was given up on may still land */
    enum target target;
    bool delayed;         /* its last try failed */
    bool stands_for_keys; /* a clear that a full outbox became */
    uint16_t name_size;
    char name[];
};

struct dispatch {
    struct list node;
    struct item *item;
    struct intent intent;
    struct request deletion, change;
    unsigned open; /* of those two */
    bool appending, failed;
    bool overtaken; /* its value must not go into L1 */
    struct buffer record;
    char deadline[DECIMAL_SIZE];
    struct bytes key;
    char text[];
};

void tierce__outbox_init(struct shard *shard);

/* Returns how many items there were. No dispatch may be waiting for Redis. */
size_t tierce__outbox_free(struct shard *shard);

/* The item whose next intent will do this, perhaps a clear. NULL without memory. */
struct item *tierce__outbox_add(struct shard *shard, tierce_space *space,
                                const struct invalidation *invalidation);

/* What to clear in place of the item: its space, or for a tag all of them. */
struct bytes tierce__item_scope(const struct item *item);

/* The same for a `set`, whose intent the caller completes. NULL if there is no room. */
struct item *tierce__outbox_open(struct shard *shard, tierce_space *space, struct bytes name);
struct item *tierce__outbox_find(const struct shard *shard, enum target target, struct bytes name);

/* Makes the call wait for the item's next intent. */
void tierce__outbox_wait(struct item *item, struct call *call);
void tierce__write_end(struct call *call, int result);

/* Makes a `set` an invalidation, whose call returns TIERCE_QUEUED. */
void tierce__intent_unset(struct item *item, struct intent *intent);
void tierce__setting_free(struct core *core, struct setting *setting);

/* This node's writes that make a key's record untrue, and have not reached Redis. */
struct unsent {
    uint64_t oldest; /* its number, or 0 if there is none; a clear counts as the oldest of all */
    bool lands_soon; /* it is a write of this key alone, and nothing has held it up */
};

struct unsent tierce__outbox_unsent(const struct shard *shard, const tierce_space *space,
                                    struct bytes name);

/* True if such a write is for one of the record's tags. */
bool tierce__outbox_blocks_tags(const struct shard *shard, const struct record *record);

/* True while a write of this number or a lower one is in it. */
bool tierce__outbox_holds(const struct shard *shard, uint64_t number);
int64_t tierce__outbox_age(const struct shard *shard);

/* Hands each item to the shards that the ring now names. */
void tierce__outbox_reroute(struct shard *shard, struct shard *const *added, size_t added_count);

/* What becomes of an item when its dispatch is over. */
void tierce__item_done(struct item *item, struct intent *sent);
void tierce__item_failed(struct item *item, struct intent *sent);
void tierce__item_delay(struct item *item);
void tierce__outbox_retry(struct shard *shard);

/* dispatch.c, around each poll: sends what is ready and lists what to append. */
void tierce__dispatch_all(struct shard *shard, struct buffer *batch);
/* Position 0: the append failed. */
void tierce__dispatches_appended(struct shard *shard, uint64_t position);
/* For an append that is known not to have run. */
void tierce__dispatches_append_again(struct shard *shard);
void tierce__dispatches_restart(struct shard *shard);

static inline struct bytes item_name(const struct item *item) {
    return (struct bytes){item->name, item->name_size};
}

static inline bool intent_is_empty(const struct intent *intent) {
    return !intent->first && !intent->again && !intent->setting;
}

static inline void shard_wants_sync(struct shard *shard) {
    shard->wants_sync = shard->core->wants_sync = true;
}

#endif
