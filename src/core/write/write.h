/* Users' writes: invalidating, setting, and changes that depend on what is cached. It knows nothing
 * of how loads are queued. */
#ifndef TIERCE_WRITE_H
#define TIERCE_WRITE_H

#include "core/log/log.h"

enum write_kind {
    WRITE_KEY,
    WRITE_SET,
    WRITE_KEYS,
    WRITE_CHANGE,
    WRITE_LIST,
    WRITE_SPACE,
    WRITE_WHOLE_KEY,
    WRITE_PREFIX,
    WRITE_TAG,
    WRITE_MODULE,
    WRITE_FLUSH,
    WRITE_SYNC
};

struct id_list {
    const tierce_id *ids;
    size_t count;
};

/* What a user asked for. The first six kinds have a space. */
struct write_order {
    enum write_kind kind;
    tierce_space *space;
    struct bytes name, value;
    const tierce_set_options *options;
    int64_t timeout_ms;
    struct id_list *keys;    /* a write takes some off its front */
    struct pending_set *set; /* made by the check; the write takes it over */
    const tierce_change *change;
    tierce_change checked; /* the check's copy of that */
    tierce_value *result;  /* of a change or a listing; that of a change may be NULL */
    int64_t *sum;
    uint64_t *cursor;
    size_t count;
};

/* Checks the arguments, and copies those of a `set`. It runs outside a step. */
int tierce__write_check(struct write_order *order);

struct change {
    struct call call;
    tierce_space *space;
    tierce_action action;
    unsigned only_if;
    bool keeps_ttl;
    int64_t by;
    struct pending_set *set; /* its value and options */
    struct bytes id;         /* which lies behind that value */
    uint64_t writes_before;  /* this node's count of writes, as it began */
    bool is_sent;            /* a swap that stands for it may have reached Redis */
    int outcome;             /* of its last draft, like the next two */
    int64_t sum;
    tierce_value *value;
};

struct listing {
    struct call call;
    tierce_space *space;
    struct pending_set *set; /* which holds the pattern, and a NUL behind it */
    struct bytes pattern;
    uint64_t cursor, writes_before;
    size_t count;
    tierce_value *ids;
    struct page *page;
};

union write_call {
    struct call call;
    struct write write;
    struct flush flush;
    struct sync sync;
    struct change change;
    struct listing listing;
};

void tierce__write(union write_call *call, struct core *core, const struct write_order *order);

/* What an invalidation does to this node, whether it is its own or comes from a log. */
void tierce__apply_here(struct core *core, const struct invalidation *invalidation);

/* At the end of a step, for `needs_recheck`. */
void tierce__swaps_recheck(struct core *core);
void tierce__listings_recheck(struct core *core);

/* As the cache closes. */
void tierce__swaps_refuse(struct core *core);
void tierce__listings_refuse(struct core *core);

#endif
