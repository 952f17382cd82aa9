/* Clears and tags in constant time. A mark voids what began to load before it:
 * in L1 by this node's generation, in L2 by the record's stamp. */
#ifndef TIERCE_MARKS_H
#define TIERCE_MARKS_H

#include "core/state.h"

/* Voids this node's copies and flights. */
void tierce__mark_here(struct core *core, const struct invalidation *mark);

/* Voids a shard's records that are stamped before `position`. */
void tierce__mark_shard(struct shard *shard, const struct invalidation *mark, uint64_t position);
void tierce__forget_marks(struct shard *shard);

bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy);
bool tierce__record_is_void(const struct shard *shard, const tierce_space *space,
                            const struct record *record);

/* Publishes what hits compare with, after a mark, a gap or a change of mode. */
void tierce__raise_floor(tierce_space *space);
void tierce__raise_floors(struct core *core);

static inline bool module_contains(struct bytes module, struct bytes name) {
    return !module.size || (bytes_start_with(name, module) &&
                            (name.size == module.size || name.data[module.size] == ':'));
}

/* Steps through a space's name and each module above it, to the empty one. */
static inline bool module_above(struct bytes *name) {
    if (!name->size)
        return false;
    const char *colon = memrchr(name->data, ':', name->size);
    name->size = colon ? (size_t)(colon - name->data) : 0;
    return true;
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
