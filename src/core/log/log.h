/* This node's dealings with the logs of invalidations, one in each shard: it follows them, sends
 * its own writes to them through an outbox, and knows from them which records are void. It knows
 * nothing of flights. Without Redis it only keeps the second deletes. */
#ifndef TIERCE_LOG_H
#define TIERCE_LOG_H

#include "core/shared/call.h"
#include "core/shared/marks.h"
#include "redis/poll.h"
#include "redis/record.h"
#include "redis/ring.h"
#include "tierce-feed.h"

struct log_events {
    void (*invalidated)(struct core *core, const struct invalidation *invalidation);
    void (*lost_track)(struct core *core); /* this node may have missed some */
};

/* After a failed start, still stop and free it. */
int tierce__log_start(struct core *core, const struct log_events *events);
bool tierce__log_open_space(tierce_space *space); /* false without memory */
bool tierce__log_uses_tls(const struct core *core);

/* At the end of a step: for `needs_recheck`, and for `needs_poll`. */
void tierce__log_recheck(struct core *core);
void tierce__log_poll(struct core *core);

/* Closing: ends the calls that wait; then the outbox works on. */
void tierce__log_refuse(struct core *core);
struct unfinished {
    size_t bytes;        /* in the outbox */
    bool any;            /* also second deletes that no other node would send */
    int64_t last_due_at; /* of those */
};
struct unfinished tierce__log_unfinished(const struct core *core);
size_t tierce__log_stop(struct core *core); /* returns how many writes never reached Redis */
void tierce__log_free(struct core *core);

/* Both add to the snapshot. */
void tierce__log_stats(const struct core *core, tierce_snapshot *snapshot);
void tierce__describe_shard(const struct core *core, size_t index, tierce_snapshot *snapshot,
                            tierce_shard_info *info);

/* ---- Where a key lives, and what its record is worth ---- */

/* A shard is confirmed whenever this node has read its log to the end. */
struct trust {
    int64_t confirmed_at;
    /* Its confirmation has run out. Hits then no longer wait for it, so that those of other shards
     * go on, and each of its copies carries the time until which it may be served. */
    bool set_aside;
    /* Copies of a generation before these were held across a gap in the log, or into a new era. */
    uint64_t gap_generation, era_generation;
    /* Those from the gap before that were confirmed until then. */
    uint64_t previous_gap_generation;
    int64_t confirmed_before_gap;
};

static inline bool is_confirmed(const struct core *core, const struct trust *trust) {
    return trust->confirmed_at && core_now(core) < trust->confirmed_at + core->max_lag;
}

struct route {
    struct shard *shard;
    const struct trust *trust;
    struct server *server; /* NULL while unknown */
    uint32_t ring_version;
    uint16_t slot;
    uint8_t index; /* of the shard in the ring */
    enum reach reach;
};

struct route tierce__route(const struct core *core, struct bytes key);
/* Another key on the same shard. */
struct route tierce__route_beside(const struct route *route, struct bytes key);
/* After a reply. False if the ring has changed since, or the key's server is not in use. */
bool tierce__route_again(struct route *route);
/* Hits serve copies of this shard stale, and must stop when it is next confirmed. */
void tierce__route_note_stale_hits(const struct route *route);
/* No invalidation that holds on this node is later in the log than this. */
uint64_t tierce__route_head(const struct route *route);
uint64_t tierce__route_polls(const struct route *route); /* that its shard has made */

/* A record with the era, stamp and so on that it would get now. */
struct record tierce__record_now(const struct route *route, uint64_t schema);
/* The same for a lease that lasts this long. */
struct record tierce__lease_now(const struct route *route, uint64_t schema, uint64_t token,
                                int64_t lease_ms);

/* True if the record is one of this era, ring and schema. */
bool tierce__record_is_ours(const struct route *route, uint64_t schema,
                            const struct record *record);
/* True if a clear or a tag has voided it. */
bool tierce__record_is_void(const struct route *route, const tierce_space *space,
                            const struct record *record);

int64_t tierce__lease_left_ms(const struct route *route, const struct record *record); /* or 0 */
int64_t tierce__life_left_ms(const struct route *route, const struct record *record);

/* How long Redis keeps a record. */
int64_t tierce__keep_ms(const tierce_space *space, const struct record *record);

/* A record as a copy for L1, whose tags are in `refs`. */
struct copy tierce__record_copy(const struct route *route, const tierce_space *space,
                                const struct record *record, struct tag_ref refs[MOST_TAG_MARKS]);

/* ---- Reading a log again ---- */

struct log_position {
    uint64_t era, cursor;
};

size_t tierce__shard_count(const struct core *core);
struct log_position tierce__shard_position(const struct core *core, size_t index);
/* Asks for entries after the cursor, which come as a poll's reply. False if the shard is not up. */
bool tierce__shard_replay(struct core *core, size_t index, uint64_t cursor,
                          struct expectation *expectation);

/* ---- Writing ---- */

/* Says that a write waits for one item of an outbox. */
struct ticket {
    struct list node;
    struct write *write;
    struct ticket *next;
};

/* A call that waits until Redis has an invalidation or a value. */
struct write {
    struct call call;
    struct ticket ticket;
    size_t tickets_open;
    struct pending_set *set;
};

/* The value of a `set`, until it has reached Redis. */
struct pending_set {
    struct write *write; /* NULL once that has ended */
    struct item *item;
    int64_t ttl_ms, deadline;
    uint64_t version, generation;
    bool exact_life;
    struct buffer tags;
    size_t size;
    char value[];
};

void tierce__pending_set_free(struct pending_set *set);

/* Applies it here, queues it for Redis and plans its second delete. `write` and `space` may be
 * NULL. False without memory. */
bool tierce__log_invalidate(struct core *core, struct write *write, tierce_space *space,
                            struct invalidation *invalidation);

/* Takes the value over, unless it returns TIERCE_OVERTAKEN or, for lack of room, TIERCE_QUEUED. */
int tierce__log_set(struct write *write, tierce_space *space, struct bytes name,
                    struct pending_set *set);

/* False if Redis is known to be away: for this key, or with an empty one for any shard. */
bool tierce__log_can_reach(const struct core *core, struct bytes key);

/* Ends the write once Redis has all that it queued. It waits only if `reachable`. */
void tierce__log_await(struct write *write, bool reachable);

struct flush {
    struct call call;
    uint64_t last_write; /* that it waits for; 0 while it waits for second deletes to fall due */
    int64_t last_due_at; /* of those; NEVER until the writes before the call have gone */
};

void tierce__flush(struct flush *flush, int64_t timeout); /* whose call has begun */

struct sync {
    struct call call;
    uint64_t number;
    int64_t began_at;
};

void tierce__sync(struct sync *sync, int64_t timeout); /* whose call has begun; 0 is the default */

/* True if a bulk job should wait before it invalidates another key of this size in the space. */
bool tierce__log_holds_back(tierce_space *space, size_t name_size);

/* Writes are numbered. This is the last number. */
uint64_t tierce__log_write_count(const struct core *core);
/* True while a write of this number, or of a lower one, has not reached Redis. */
bool tierce__outboxes_hold(const struct core *core, uint64_t number);

/* This node's writes that make a key's record untrue, and have not reached Redis. */
struct unsent {
    uint64_t oldest; /* its number, or 0 if there is none; a clear counts as the oldest of all */
    bool lands_soon; /* it is a write of this key alone, and nothing has held it up */
};

struct unsent tierce__unsent(const struct route *route, const tierce_space *space,
                             struct bytes key);
bool tierce__has_unsent_tag(const struct route *route, const tierce_space *space,
                            const struct record *record);

/* ---- Followed spaces ---- */

/* Room for the space to be followed. False without memory. */
bool tierce__coverage_reserve(tierce_space *space);
/* Then this, with the name of the origin that feeds it. With NULL it is no longer followed. */
void tierce__coverage_set(tierce_space *space, const char *origin);

/* The watermark of a followed space in one shard, which without Redis is 0: every commit up to that
 * time has been invalidated there, and this node has applied that. 0 if there is none. */
int64_t tierce__covered_at(const tierce_space *space, size_t shard);

/* True if the space is followed, and that watermark is older than max_lag. */
static inline bool is_uncovered(const tierce_space *space, size_t shard) {
    if (LIKELY(!space->coverage))
        return false;
    int64_t at = tierce__covered_at(space, shard);
    return !at || core_now(space->core) >= at + space->core->max_lag;
}

/* True until the shard has first been asked for a followed space's watermark. */
bool tierce__coverage_is_unknown(const tierce_space *space, size_t shard);

void tierce__coverage_stats(const tierce_space *space, tierce_snapshot *snapshot); /* adds */

/* ---- Leading a feed: tierce-feed.h has the meanings. Its mailbox is woken for any news. ---- */

struct feed;
int tierce__feed_open(struct core *core, struct feed **feed, struct mailbox *mailbox,
                      const char *const *spaces, size_t space_count, const char *node);
void tierce__feed_free(struct feed *feed);
void tierce__feed_join(struct feed *feed, uint64_t source, bool stands);
bool tierce__feed_resign(struct feed *feed); /* true once Redis knows, or cannot be told */
void tierce__feed_look(struct feed *feed, tierce_feed_state *state);
int tierce__feed_send(struct feed *feed, const tierce_feed_change *changes, size_t count);
int tierce__feed_vouch(struct feed *feed, int64_t as_of, const char *position,
                       const bool *left_out);

/* ---- Writes that change the record themselves ---- */

/* Asks for a poll of the route's shard. The second says whether that has read the log to its end.
 */
uint64_t tierce__route_sync(const struct route *route);
bool tierce__route_is_synced(const struct route *route, uint64_t number);
/* True if a poll reaches Redis after any request that was submitted before it. */
bool tierce__route_keeps_order(const struct route *route);

/* True if the record holds a value that is neither void nor expired. It may be zeroed. */
bool tierce__record_has_value(const struct route *route, const tierce_space *space,
                              const struct record *record);

struct swap {
    uint64_t lineage;       /* of its server: one of another may have the old record back */
    int64_t may_land_until; /* if its reply is lost; otherwise 0 */
    bool deletes;           /* so it is owed a second delete */
};

/* Evicts the key here and queues it for the log, but leaves its record alone. Returns a number for
 * tierce__unsent. */
uint64_t tierce__log_announce(tierce_space *space, struct bytes name, const struct swap *swap);

/* Counts the primaries of all shards, and leads to the one with this index if there is one. */
size_t tierce__route_to_primary(const struct core *core, size_t index, struct route *route);

/* ---- Changing the ring ---- */

/* Set one of the two URLs. The call ends once every shard has the new ring. */
struct ring_change {
    struct call call;
    const char *added, *removed;
    struct shard *candidate, *decider; /* the added one, on trial; the one that it is offered to */
    int64_t began_at;
    uint64_t offered_under; /* the count of rings when it was offered to a shard, or 0 */
};

void tierce__change_ring(struct ring_change *change, struct core *core);

#endif
