/* What the files of log/ share. Each calls only those that are listed before it here. */
#ifndef TIERCE_LOG_PRIVATE_H
#define TIERCE_LOG_PRIVATE_H

#include "core/log/log.h"
#include "redis/deployment.h"
#include "redis/feeds.h"

/* Invalidations in the order in which they fall due. */
struct backlog {
    struct list chunks;
    size_t bytes;
};

/* What one space has waiting. One more stands for tags, modules and keys of other nodes' spaces. */
struct space_writes {
    struct list node;
    struct log *log;
    tierce_space *space;
    size_t item_bytes; /* in outboxes */
    struct backlog second_deletes;
    struct timer timer;
    int64_t bulk_paid_at; /* when bulk jobs, at an even pace, would have sent what they have */
    int64_t first_unlisted, last_unlisted; /* when those that did not fit are due; 0 if none */
};

/* Writes that hold on this node, and have not reached the shard. */
struct outbox {
    struct map items;
    struct list by_age;  /* every item */
    struct list ready;   /* items to send */
    struct list delayed; /* items to try again */
    struct list sent;    /* dispatches */
    struct timer retry;
    size_t modules, tags; /* of the items */
    size_t dispatches, sets_sent, bytes;
    int64_t stranded_at; /* when an item last found its key's server down */
};

struct debts {
    struct list list;
    size_t count;
    struct expectation takeover;
    uint64_t offered_name;
    bool is_paying; /* a page that it took over */
    int64_t first_heard_at;
    int64_t paid_until, awaited; /* the fleet has paid all debts that were due by the first */
    int64_t widest_span;         /* of the writes that one of this node's debts may serve */
};

/* The feeds script goes just before a poll. Its watermarks count once that poll has caught up. */
struct hearing {
    struct expectation reply;
    bool is_wanted;
    uint64_t asked_coverage, asked_rounds; /* the log's counts, when it was sent */
    uint64_t rounds_served;
    char era[NONCE_SIZE];     /* of the reply; empty once that is used */
    struct buffer watermarks; /* an int64_t for each followed space */
};

struct tail {
    struct link link;
    struct expectation entries;
    struct timer rest;
    /* What the last reply showed. */
    uint64_t newest; /* a position that this node had not reached, or 0 */
    bool had_news, has_more;
};

struct shard {
    struct list node;
    struct core *core;
    struct log *log;
    struct deployment deployment;
    tierce_snapshot stats;
    int64_t started_at;

    uint32_t added_in_version; /* of the ring */
    bool retired, stopped;
    bool on_trial;         /* before it is added to the ring */
    bool has_ring;         /* it stores the ring that this node uses */
    struct ring *proposal; /* a change of the ring that this shard is to decide on */

    /* The poll that is out. */
    struct expectation poll;
    struct timer poll_timer;
    struct server *asked_server;
    struct identity asked_identity;
    uint64_t asked_ring, asked_syncs, polls;
    bool needs_poll, offered_ring;
    int64_t waits_until; /* for company; 0 if the next poll has not begun to */

    /* What the last polls showed. */
    struct log_place place;
    struct trust trust;
    uint64_t era;
    const struct server *server; /* with `session`: the connection that they came on */
    uint32_t session;
    uint64_t history;
    int64_t caught_up_at, gap_at;
    uint64_t syncs_served;
    uint64_t first_head; /* of this log on its present server, as this node first saw it */
    int64_t first_head_at;
    bool doubted, has_stale_hits;
    struct testimony testimony; /* from the last poll without a doubt */
    int64_t testified_at;
    int64_t most_offset; /* of the server's clock from this node's */

    struct tag_marks tag_marks; /* empty until the first */
    /* After a gap, a bit for each slot whose exact marks are still to be read from Redis. */
    uint64_t unread_slots[(TAG_SLOTS + 63) / 64];
    size_t unread_slot_count;
    struct map module_marks;
    uint64_t void_before; /* stands in for marks that there was no memory for */

    /* When this node last counted itself among the log's readers, and its cursor then. */
    int64_t counted_at;
    uint64_t counted_cursor;

    struct tail tail;
    struct link subscriber;
    struct expectation subscription;
    int64_t listen_again_at;
    bool subscriber_failing;

    struct outbox outbox;
    struct debts debts;
    struct hearing hearing;
    struct backlog journal; /* in a Cluster, what this node lately sent */
};

struct log {
    struct core *core;
    const struct log_events *events;
    struct log_keys keys;
    struct buffer batch;

    struct url *urls;
    size_t url_count;
    struct ring *ring;   /* NULL without Redis */
    uint64_t ring_count; /* that this node has used */
    bool ring_complete;  /* every member has had it */
    bool ring_settled;   /* it is complete, and no shard that is up still accepts an older one */
    bool ring_stalled;   /* it is not, only because a member is down */
    struct shard *members[MAX_SHARDS];
    struct timer lapse; /* for when a member's confirmation next runs out */
    struct list shards; /* the members, and those that were */
    /* Given to the follower: what a poll has shown of the ring. */
    void (*ring_seen)(struct shard *shard, const struct poll_reply *reply, bool had_ring);

    uint32_t fleet_size; /* about how many nodes read the logs; 0 until this one has read some */
    uint64_t write_count, writer_name;
    size_t item_bytes, backlog_bytes;
    struct list space_writes;
    struct space_writes *spaceless;
    int64_t last_due_at, last_unlisted; /* of all second deletes */
    int64_t unshared_until; /* no other node would send the second deletes that are due by then */
    struct list writes, flushes, syncs, ring_changes; /* calls */
    uint64_t sync_count;

    struct list coverages, feeds;
    uint64_t coverage_version; /* rises when those lists or their sources change */
    int64_t covered_since;     /* the oldest watermark of all */
    int64_t covered_until;     /* when the next one runs out; 0 to have both worked out again */
    uint64_t feed_rounds;      /* the times that every shard was to be told or asked at once */
    int64_t asked_under;       /* `covered_since`, when the leaders were last asked */
    bool was_told;             /* a leader has answered a sync */
};

static inline size_t member_count(const struct log *log) {
    return log->ring ? log->ring->count : 0;
}

static inline struct shard *shard_of(const struct log *log, struct bytes name) {
    return log->members[tierce__ring_owner(log->ring, name)];
}

static inline void shard_needs_poll(struct shard *shard) {
    shard->needs_poll = shard->core->needs_poll = true;
}

/* Every shard is to run the feeds script now. */
static inline void log_needs_hearing(struct log *log) {
    log->feed_rounds++;
    for (size_t i = 0; i < member_count(log); i++) {
        log->members[i]->hearing.is_wanted = true;
        shard_needs_poll(log->members[i]);
    }
}

static inline struct space_writes *writes_of(const struct log *log, const tierce_space *space) {
    return space ? space->writes : log->spaceless;
}

/* One user of shared room may take most of it, but always leaves some for the others. */
static inline bool has_fair_room(size_t own_bytes, size_t all_bytes, size_t room) {
    return all_bytes + own_bytes / 8 < room;
}

/* Steps through a space's name and each module above it, to the empty one. */
static inline bool module_above(struct bytes *name) {
    if (!name->size)
        return false;
    const char *colon = memrchr(name->data, ':', name->size);
    name->size = colon ? (size_t)(colon - name->data) : 0;
    return true;
}

/* ---- marks.c ---- */

/* Voids the shard's records that are stamped before `position`. */
void tierce__mark_shard(struct shard *shard, const struct invalidation *mark, uint64_t position);
void tierce__forget_marks(struct shard *shard);
/* The same for a field of the state. A slot's mark only says that its exact ones must be read. */
void tierce__mark_shard_from_state(struct shard *shard, const struct invalidation *mark,
                                   uint64_t position);
size_t tierce__list_unread_slots(const struct shard *shard, uint16_t slots[MOST_SLOTS_READ]);
void tierce__take_exact_marks(struct shard *shard, const redisReply *lists);

/* ---- route.c ---- */

enum reach tierce__shard_reach(const struct shard *shard, const struct server *server);
struct route tierce__route_in(struct shard *shard, struct bytes key);

/* ---- backlog.c ---- */

bool tierce__backlog_push(struct log *log, struct backlog *backlog, int64_t due_at,
                          const struct invalidation *invalidation);
/* The first one's time, or NEVER. Its name stays valid until it is popped. */
int64_t tierce__backlog_peek(const struct backlog *backlog, struct invalidation *invalidation);
void tierce__backlog_pop(struct log *log, struct backlog *backlog);
void tierce__backlog_free(struct log *log, struct backlog *backlog);

/* ---- second_deletes.c ---- */

/* Returns when it is due, or 0. */
int64_t tierce__plan_second_delete(struct log *log, tierce_space *space,
                                   const struct invalidation *invalidation);
void tierce__await_second_delete(struct space_writes *writes);
bool tierce__second_deletes_go_soon(const struct space_writes *writes);
bool tierce__has_second_deletes(const struct log *log, int64_t due_by);

/* ---- outbox.c ---- */

/* What is to be done to one name. */
struct intent {
    struct list tickets;
    struct pending_set *set;
    uint64_t number; /* of its first write */
    int64_t since;
    int64_t again_at;  /* when the second delete of its last write is due, or 0 */
    bool first, again; /* the invalidation, and a second delete */
    uint64_t
        swapped_on; /* the lineage of the server on which a swap has changed the record, or 0 */
};

/* One name in an outbox. While one intent is being sent, the next gathers further writes. */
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
    bool stands_for_keys; /* it is a clear that a full outbox became */
    uint16_t name_size;
    char name[];
};

/* An intent on its way: the record is changed first, and then the log is told. */
struct dispatch {
    struct list node;
    struct item *item;
    struct intent intent;
    struct request request;
    bool changing, appending, failed;
    bool overtaken; /* its value must not go into L1 */
    struct buffer record;
    char deadline[DECIMAL_SIZE];
    struct bytes key;
    char text[];
};

static inline struct bytes item_name(const struct item *item) {
    return (struct bytes){item->name, item->name_size};
}

static inline bool intent_is_empty(const struct intent *intent) {
    return !intent->first && !intent->again && !intent->set && !intent->swapped_on;
}

void tierce__outbox_init(struct shard *shard);
size_t tierce__outbox_free(struct shard *shard); /* returns how many items there were */

/* Queues it, perhaps as a clear. `write` may be NULL. False without memory. */
bool tierce__outbox_add(struct shard *shard, struct write *write, tierce_space *space,
                        const struct invalidation *invalidation);
/* Queues it for the log alone, even if the outbox is full. False without memory. */
bool tierce__outbox_announce(struct shard *shard, tierce_space *space,
                             const struct invalidation *invalidation, const struct swap *swap);
struct item *tierce__outbox_find(const struct shard *shard, enum target target, struct bytes name);

/* What to clear in place of that name: its space, or for a tag all spaces. */
struct bytes tierce__scope_of(const tierce_space *space, enum target target, struct bytes name);

/* Makes a `set` an invalidation, whose call returns TIERCE_QUEUED. */
void tierce__intent_unset(struct item *item, struct intent *intent);

/* What becomes of an item when its dispatch is over. */
void tierce__item_done(struct item *item, struct intent *sent);
void tierce__item_failed(struct item *item, struct intent *sent);
void tierce__item_delay(struct item *item);
void tierce__outbox_retry(struct shard *shard);

/* Hands each item to the shards that the ring now names. */
void tierce__outbox_reroute(struct shard *shard, struct shard *const *added, size_t added_count);

/* True while a write of this number or a lower one is in it. */
bool tierce__outbox_holds(const struct shard *shard, uint64_t number);
int64_t tierce__outbox_age(const struct shard *shard);

/* ---- publish.c ---- */

/* Applies it here and queues it for its shards. */
bool tierce__publish(struct log *log, struct write *write, const struct invalidation *invalidation);
struct space_writes *tierce__space_writes_new(struct log *log, tierce_space *space);

/* ---- debts.c ---- */

void tierce__debts_init(struct shard *shard);
void tierce__debts_free(struct shard *shard);
void tierce__debts_incur(const struct item *item, int64_t due_at);
/* Before a poll: lists what it is to note and to settle. */
void tierce__debts_list(struct shard *shard, struct poll_request *request);
void tierce__debts_polled(struct shard *shard, const struct arrears *arrears);
/* True while a node that has just started must not trust the shard's records. */
bool tierce__debts_hold_back(const struct shard *shard);
/* The latest that the debt for one of this node's second deletes can be due. */
int64_t tierce__debts_due_by(const struct shard *shard, int64_t second_delete_at);
/* True once no node owes the shard a second delete that was due by then. Asks if need be. */
bool tierce__debts_are_paid(struct shard *shard, int64_t due_by);

/* ---- flush.c ---- */

void tierce__check_flushes(struct log *log);

/* ---- confirmation.c ---- */

/* What this node knows of the feed of one followed space. */
struct coverage {
    struct list node;
    tierce_space *space;
    char origin[NAME_SIZE];
    uint64_t name;          /* the hash of that and of the space's */
    uint64_t schema;        /* the space's own, for which the watermarks hold */
    uint64_t source;        /* of the feed that must vouch for it, or 0 for any */
    uint64_t lapsed, heard; /* a bit for each shard */
    int64_t began_at;
    bool is_reported; /* as lapsed */
    int64_t at[MAX_SHARDS];
};

/* Without Redis, a node keeps its own feed's watermarks as if for one shard. */
static inline size_t watermark_count(const struct log *log) {
    return log->ring ? log->ring->count : 1;
}

/* Tells hits how long the shards and the followed spaces stay confirmed. */
void tierce__publish_confirmation(struct log *log);
/* Confirms the shard as far as it has been read and its server is vouched for. */
void tierce__confirm(struct shard *shard);

/* ---- coverage.c ---- */

/* Forgets its watermarks, if the source is another. */
void tierce__coverage_bind(struct coverage *coverage, uint64_t source);
/* After a change of watermarks. */
void tierce__coverage_changed(struct log *log);
void tierce__coverage_reshard(struct log *log);
void tierce__coverage_free(struct log *log);
/* Why its copies are unconfirmed. */
void tierce__explain_lapse(const struct coverage *coverage, char why[ERROR_SIZE]);

/* ---- feed.c ---- */

/* Has every leader vouch for the present. */
void tierce__feeds_ask(struct log *log);
/* For each key in the log, in case it is a message between a sync and a leader. */
void tierce__feeds_hear_bell(struct log *log, struct bytes name);
void tierce__feeds_recheck(struct log *log);
/* With `may_vouch` if the connection is one on which a poll has found nothing lost. */
void tierce__feeds_claim(struct shard *shard, struct server *server, struct bytes followed,
                         bool may_vouch);
void tierce__feeds_take_standings(struct shard *shard, const struct feeds_reply *told);
void tierce__feeds_wake(struct log *log);

/* ---- sync.c ---- */

void tierce__check_syncs(struct log *log);

/* ---- hearing.c ---- */

/* Before a poll: sends the feeds script, if that is due. */
void tierce__hearing_send(struct shard *shard, struct server *server, bool may_vouch);
/* After a poll that has caught up. */
void tierce__hearing_conclude(struct shard *shard);

/* ---- dispatch.c ---- */

/* Before a poll: changes the records of what is ready, and lists what to append. */
void tierce__dispatch_all(struct shard *shard, struct buffer *batch);
void tierce__dispatches_appended(struct shard *shard, uint64_t position); /* 0: it failed */
void tierce__dispatches_append_again(struct shard *shard); /* it is known not to have run */
void tierce__dispatches_restart(struct shard *shard);

/* ---- entries.c ---- */

/* False if it cannot be read. The time is in microseconds. */
bool tierce__apply_entry(struct shard *shard, const struct log_entry *entry, int64_t server_time);

/* ---- tail.c ---- */

void tierce__tail_init(struct shard *shard);
/* Asks for the next entries, now or after a rest. Call it after each poll. */
void tierce__tail_go_on(struct shard *shard);

/* ---- listeners.c ---- */

void tierce__listeners_init(struct shard *shard);
void tierce__listeners_tend(struct shard *shard);
void tierce__listeners_stop(struct shard *shard);

/* ---- follower.c ---- */

#define DOUBT                                                                                      \
    "it was restarted or replaced, and its records are not used unless a node vouches for them "   \
    "within max_lag"

struct shard *tierce__shard_start(struct log *log, const struct url *url); /* NULL with an error */
void tierce__shard_stop(struct shard *shard);

/* What this node holds from the shard is unconfirmed for good. */
void tierce__shard_lose_track(struct shard *shard, bool new_era);

/* ---- members.c ---- */

int tierce__members_start(struct log *log, const char *urls);
void tierce__members_settle(struct log *log);
/* A URL replaces one of the same name. */
int tierce__members_add_url(struct log *log, struct bytes text, struct ring_member *member);
int tierce__members_check_room(const struct log *log, size_t shards);
struct shard *tierce__member_named(const struct log *log, struct bytes name); /* or NULL */
struct shard *tierce__member_start(struct log *log, const struct ring_member *member);
void tierce__withdraw_proposals(struct log *log);

/* ---- ring_change.c ---- */

void tierce__advance_ring_change(struct log *log);

#endif
