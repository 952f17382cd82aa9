/* Clears and tags in constant time: a mark voids what began to load before it. These are the marks
 * of L1. Each shard has a table of the same shape for its records. */
#ifndef TIERCE_MARKS_H
#define TIERCE_MARKS_H

#include "core/shared/core.h"

/* With `again`, for a second delete, these spare what `set` wrote. */
static inline void mark_raise(struct mark *mark, bool again, uint64_t to) {
    if (to > atomic_load_explicit(&mark->loaded, memory_order_relaxed))
        atomic_store_explicit(&mark->loaded, to, memory_order_release);
    if (!again && to > mark->written)
        mark->written = to;
}

void tierce__mark_space(tierce_space *space, bool again);
bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy);

/* Tells hits the oldest generation that they may serve, after a gap or a change of mode. */
void tierce__raise_floors(struct core *core);
/* Ends every copy's permission to be served stale without the lock. */
void tierce__end_stale_hits(struct core *core);

static inline bool mark_voids(const struct mark *mark, bool written, uint64_t began) {
    return began <
           (written ? mark->written : atomic_load_explicit(&mark->loaded, memory_order_relaxed));
}

/* ---- tag_marks.c ---- */

bool tierce__tag_marks_start(struct core *core, struct tag_marks *marks); /* false without memory */
void tierce__tag_marks_free(struct core *core, struct tag_marks *marks);
void tierce__mark_tag(struct core *core, struct tag_marks *marks, const struct tag_reach *reach,
                      bool again, uint64_t to);

/* True if a mark later than `began` voids a value with these tags. */
bool tierce__tags_are_marked(const struct core *core, const struct tag_marks *marks,
                             const struct tag_ref *tags, size_t count, bool written,
                             uint64_t began);

enum { MOST_TAG_MARKS = TIERCE_MAX_TAGS + TAG_FAMILIES + TIERCE_MAX_PARTS }; /* of one value */

/* Names the marks of a value's tags and families, and of its key's prefixes. Returns how many. */
size_t tierce__tag_refs(struct tag_ref refs[MOST_TAG_MARKS], const tierce_space *space,
                        struct bytes name, struct bytes tags, uint64_t families);

/* The prefix of a key's name that ends after `count` parts of its id, from 1 to the space's. */
static inline struct bytes key_prefix(const tierce_space *space, struct bytes name, int64_t count) {
    struct bytes parts =
        leading_parts(id_in_name(space, name), count < space->options.parts ? (size_t)count : 0);
    return (struct bytes){name.data, (size_t)(parts.data + parts.size - name.data)};
}

/* How many prefixes each of its keys has. */
static inline int64_t prefix_count(const tierce_space *space) {
    return space->options.parts > 1 ? space->options.parts : 0;
}

#endif
