/* Clears and tags in constant time: a mark voids what began to load before it. These are the marks
 * of L1. Each shard has a table of the same shape for its records. */
#ifndef TIERCE_MARKS_H
#define TIERCE_MARKS_H

#include "core/shared/core.h"
#include "redis/tags.h"

/* With `again`, for a second delete, these spare what `set` wrote. */
void tierce__mark_raise(struct mark *mark, bool again, uint64_t to);
void tierce__mark_space(tierce_space *space, bool again);
/* `name` is the tag's name in the log. */
void tierce__mark_tag(const struct core *core, struct mark *table, struct bytes name, bool again,
                      uint64_t to);

bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy);

/* Tells hits the oldest generation that they may serve, after a gap or a change of mode. */
void tierce__raise_floors(struct core *core);
/* Ends every copy's permission to be served stale without the lock. */
void tierce__end_stale_hits(struct core *core);

static inline bool mark_voids(const struct mark *mark, bool written, uint64_t began) {
    return began <
           (written ? mark->written : atomic_load_explicit(&mark->loaded, memory_order_relaxed));
}

/* A table of tag marks has one for each slot, then one for each family, then one for all tags. */
static inline size_t tag_mark_count(const struct core *core) {
    return core->tag_mask + 1 + TAG_FAMILIES + 1;
}

enum { MOST_TAG_MARKS = TIERCE_MAX_TAGS + TAG_FAMILIES }; /* that can void one value */

/* Fills `slots` with the places of those marks in such a table, and returns how many there are. */
size_t tierce__tag_slots(const struct core *core, uint16_t slots[MOST_TAG_MARKS], struct bytes tags,
                         uint64_t families);

#endif
