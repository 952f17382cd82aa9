/* The scripts on the log, lua/poll.lua and lua/debts.lua, and the entries that they carry.
 *
 * A position in the log counts invalidations. One entry holds a batch of them:
 * a format byte, then for each its kind, two bytes of length and its name. */
#ifndef TIERCE_POLL_H
#define TIERCE_POLL_H

#include "redis/server.h"
#include "redis/tags.h"

enum { NONCE_SIZE = 32, LOG_PAGE = 128, MOST_SLOTS_READ = 1024 };

enum target {
    TARGET_KEY = 'k',    /* named space:id */
    TARGET_MODULE = 'm', /* a space and those under it; every space if the name is empty */
    TARGET_TAG = 't',    /* named as in tags.h */
};

struct invalidation {
    enum target target;
    bool again; /* a second delete, which spares what `set` wrote; its kind is a capital */
    struct bytes name;
    int64_t again_at; /* on its writer only: when its second delete is due, or 0 */
};

/* The Redis keys of a shard's log. They share a Cluster slot. */
struct log_keys {
    char entries[TIERCE_MAX_NAME + 16], state[TIERCE_MAX_NAME + 16], debts[TIERCE_MAX_NAME + 16];
    char tags[TIERCE_MAX_NAME + 16];
    char elsewhere[TIERCE_MAX_NAME + 16]; /* in another slot, and never written */
};

/* Where a node stands in a log. From {0}, it has never seen it. */
struct log_place {
    char era[NONCE_SIZE];
    uint64_t cursor;          /* everything up to here is applied */
    uint64_t last_seen_entry; /* the newest entry known to exist, and its nonce */
    char last_seen_nonce[NONCE_SIZE];
};

struct log_entry {
    uint64_t position; /* after it */
    int64_t time;      /* of the server, in microseconds */
    struct bytes batch;
    /* A poll checks these itself, and leaves them out. */
    uint64_t position_before;
    struct bytes nonce;
};

/* What a node can say of the server that it last followed. See lua/poll.lua. */
struct testimony {
    struct identity server; /* {0}: it was not following to the end, and can say nothing */
    int64_t until;          /* by the server's clock, in microseconds */
};

/* A debt is a stretch of the log whose second deletes its writer has not yet sent. */
struct debt_note {
    const struct debt_note *next;
    uint64_t name;
    struct bytes scope; /* the space or module that it is for; empty for all */
    int64_t due_in;
    bool settled; /* otherwise the stretch grows by this poll's batch */
};

/* What the whole fleet owes. The poll gives an upper bound, and a takeover the exact figures. */
struct arrears {
    int64_t age;  /* of the debt that was due first, or 0 */
    bool overdue; /* some debt is past its grace */
};

struct poll_request {
    const struct log_keys *keys;
    const struct log_place *place;
    bool same_history; /* if the last seen entry was trimmed away, it was not lost */
    uint64_t nonce;    /* for the new entry, and the id of a new era */

    struct identity server;
    struct testimony testimony;
    bool trusted_here; /* it may be a proxy, and the last poll on this connection found no doubt */
    int64_t patience_us; /* how long a doubt may last */
    /* They are on other servers too, so a lost position is never used again. */
    bool records_outlive;
    bool is_first;         /* on this connection */
    bool counts_as_reader; /* at most once a second */

    struct bytes ring;    /* the text of the ring that the node uses */
    bool ring_complete;   /* all its members are known to have it */
    struct bytes offered; /* a ring for the shard to take if it is newer; may be empty */
    struct bytes batch;   /* from tierce__batch_add; may be empty */

    uint64_t log_bytes; /* the most that the log may take; 0 if the node does not say */

    const uint16_t *slots; /* whose exact marks are wanted */
    size_t slot_count;

    uint64_t writer; /* names this node in its entries */
    const struct debt_note *debts;
    int64_t grace; /* from when a debt is due until others may take it over */
};

struct poll_reply {
    int64_t server_time; /* microseconds */
    struct log_place place;
    uint64_t appended; /* the batch's position; 0 if there was none, or the ring differs */
    bool same_ring;
    struct bytes ring; /* otherwise, the shard's */
    bool ring_complete;
    bool doubted; /* the server may have lost writes, and no node has vouched for it yet */
    bool gap;
    /* Each entry's position, time and batch; or after a gap each mark's name and position. */
    const redisReply *news;
    const redisReply *exact_marks; /* a list for each slot that was asked for */
    struct arrears arrears;
    uint32_t readers; /* those that have counted themselves in a second, if this one did; else 0 */
};

/* Asks for a page of the oldest overdue debt, which becomes a debt of this node. */
struct takeover_request {
    const struct log_keys *keys;
    uint64_t name;
    int64_t grace;
    uint64_t most_taken; /* invalidations; the last batch may pass it */
};

struct takeover_reply {
    struct arrears arrears;
    bool has_page;
    struct bytes scope;
    const redisReply *batches; /* NULL if the log no longer has them */
};

void tierce__log_keys_init(struct log_keys *keys, const char *key_namespace);
void tierce__poll_write(struct link *link, const struct poll_request *request);
bool tierce__poll_read(struct poll_reply *polled, const redisReply *reply);
bool tierce__poll_entry(struct log_entry *entry, const struct poll_reply *polled, size_t index);

/* An XREAD of up to a page of entries, and those of its reply. */
void tierce__tail_write(struct link *link, const struct log_keys *keys, uint64_t cursor,
                        int64_t blocks_for);
bool tierce__tail_entry(struct log_entry *entry, const redisReply *reply, size_t index);
/* Moves past the entry, if that is a batch and says that it follows the last one seen. */
bool tierce__place_advance(struct log_place *place, const struct log_entry *entry);

void tierce__takeover_write(struct link *link, const struct takeover_request *request);
bool tierce__takeover_read(struct takeover_reply *takeover, const redisReply *reply);

void tierce__batch_add(struct buffer *batch, const struct invalidation *invalidation);

/* Takes off the format byte. False if the batch cannot be read whole. */
bool tierce__batch_open(struct bytes *batch);
bool tierce__batch_next(struct bytes *batch, struct invalidation *invalidation);

/* One tag of a slot's list, or without a check all that the slot has folded. */
struct exact_mark_entry {
    struct tag_reach reach;
    uint64_t first, again; /* the positions of its last invalidation and second delete, or 0 */
};

bool tierce__exact_marks_next(struct bytes *list, struct exact_mark_entry *entry);

/* False for the state's other fields. */
bool tierce__mark_from_field(struct invalidation *mark, struct bytes field);

#endif
