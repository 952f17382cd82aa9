#ifndef TIERCE_WRITE_PRIVATE_H
#define TIERCE_WRITE_PRIVATE_H

#include "core/write/write.h"

/* ---- rules.c: what a change does to a value ---- */

enum { LONGEST_FLOAT = 5 * 1024 };

/* A key's value, as one change after another leaves it. */
struct draft {
    bool present;
    bool changed, deleted; /* by any of the changes so far */
    bool renewed;          /* its life begins now */
    bool written, exact_life;
    int64_t life_ms, left_ms;
    uint64_t version;
    struct bytes value;
    const struct buffer *tags; /* NULL: those that it had */
    char *number;              /* LONGEST_FLOAT bytes, in which `value` may lie */
};

/* Sets the change's outcome, and fills its `value`. */
void tierce__draft_change(struct draft *draft, struct change *change);

/* Ends the call with that outcome. */
void tierce__change_conclude(struct change *change);

bool tierce__float_read(struct bytes text, long double *number);

static inline struct change *change_at(const struct list *node) {
    return CONTAINER_OF(node, struct change, call.node);
}

static inline bool always_deletes(const struct change *change) {
    return change->action == TIERCE_ACTION_DELETE && !change->only_if;
}

/* ---- local.c: changes without Redis ---- */

void tierce__change_locally(struct change *change);

/* ---- swaps.c: changes through Redis ---- */

void tierce__swaps_add(struct change *change);

/* ---- listing.c ---- */

void tierce__listing_start(struct listing *listing, const struct write_order *order);

#endif
