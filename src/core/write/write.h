/* Users' writes: invalidating and setting. It knows nothing of how loads are queued. */
#ifndef TIERCE_WRITE_H
#define TIERCE_WRITE_H

#include "core/log/log.h"

enum write_kind {
    WRITE_KEY,
    WRITE_SET,
    WRITE_KEYS,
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

/* What a user asked for. The first four kinds have a space. */
struct write_order {
    enum write_kind kind;
    tierce_space *space;
    struct bytes name, value;
    const tierce_set_options *options;
    int64_t timeout_ms;
    struct id_list *keys;    /* a write takes some off its front */
    struct pending_set *set; /* made by the check; the write takes it over */
};

/* Checks the arguments, and copies those of a `set`. It runs outside a step. */
int tierce__write_check(struct write_order *order);

union write_call {
    struct call call;
    struct write write;
    struct flush flush;
    struct sync sync;
};

void tierce__write(union write_call *call, struct core *core, const struct write_order *order);

/* What an invalidation does to this node, whether it is its own or comes from a log. */
void tierce__apply_here(struct core *core, const struct invalidation *invalidation);

#endif
