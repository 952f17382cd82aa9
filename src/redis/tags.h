/* Tags as records and the log hold them. Each tag falls into one slot, by its hash, and into one
 * family, by the hash of what stands before its first colon. More bits of its hash, the check, tell
 * it from the others in its slot. A prefix of keys is a tag that those keys have without saying so.
 */
#ifndef TIERCE_TAGS_H
#define TIERCE_TAGS_H

#include "base/buffer.h"
#include "base/bytes.h"
#include "tierce.h"

enum { TAG_SLOTS = 16384, TAG_FAMILIES = 64 };
enum { MOST_EXACT_MARKS = 16 }; /* that one slot remembers */
#define ALL_FAMILIES UINT64_MAX

/* Adds a tag to a record's list of them, unless it is there. */
int tierce__tags_add(struct buffer *tags, struct bytes tag);

/* Takes the next tag off a list that is not empty. */
static inline struct bytes tags_next(struct bytes *tags) {
    struct bytes tag = {tags->data + 1, (unsigned char)tags->data[0]};
    *tags = bytes_after(*tags, tag.size + 1);
    return tag;
}

struct tag_hash {
    uint16_t slot;
    uint32_t check;
};

struct tag_hash tierce__tag_hash(struct bytes tag);
struct tag_hash tierce__key_prefix_hash(struct bytes prefix); /* <space>:<parts> */

/* A bit for each family that a tag with this prefix can be in. */
uint64_t tierce__prefix_families(struct bytes prefix);

/* In the log a tag is named "<slot>:<family>:<check>", and a prefix "<slot>::<check>:<prefix>". */
enum { TAG_NAME_EXTRA = 24 };
struct tag_name {
    char text[TAG_NAME_EXTRA + TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID];
};

struct bytes tierce__tag_name(struct tag_name *room, struct bytes tag);
struct bytes tierce__key_prefix_name(struct tag_name *room, struct bytes prefix);

/* What such a name voids. One without a check voids its whole slot, and one without a colon may be
 * of any family. The state has a mark for each half, "<slot>:" and ":<family>". */
struct tag_reach {
    bool has_slot, has_check;
    struct tag_hash hash;
    uint64_t families;
    struct bytes key_prefix;
};

struct tag_reach tierce__tag_reach(struct bytes name);

#endif
