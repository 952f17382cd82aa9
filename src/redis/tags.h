/* Tags as records and the log hold them. Each tag falls into one slot, by its hash, and into one
 * family, by the hash of what stands before its first colon. */
#ifndef TIERCE_TAGS_H
#define TIERCE_TAGS_H

#include "base/buffer.h"
#include "base/bytes.h"

enum { TAG_SLOTS = 16384, TAG_FAMILIES = 64 };
#define ALL_FAMILIES UINT64_MAX

/* Adds a tag to a record's list of them, unless it is there. */
int tierce__tags_add(struct buffer *tags, struct bytes tag);

/* Takes the next tag off a list that is not empty. */
static inline struct bytes tags_next(struct bytes *tags) {
    struct bytes tag = {tags->data + 1, (unsigned char)tags->data[0]};
    *tags = bytes_after(*tags, tag.size + 1);
    return tag;
}

uint16_t tierce__tag_slot(struct bytes tag);

/* A bit for each family that a tag with this prefix can be in. */
uint64_t tierce__prefix_families(struct bytes prefix);

/* In the log a tag is named "<slot>:<family>". */
struct tag_name {
    char text[16];
};

struct bytes tierce__tag_name(struct tag_name *room, struct bytes tag);

/* The slot and the families that such a name voids. A name without a colon voids every family. The
 * log's state keeps a mark for each half of a name, as "<slot>:" and ":<family>". */
struct tag_reach {
    bool has_slot;
    uint16_t slot;
    uint64_t families;
};

struct tag_reach tierce__tag_reach(struct bytes name);

#endif
