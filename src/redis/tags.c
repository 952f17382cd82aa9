#include "redis/tags.h"

#include <stdio.h>

#include "base/error.h"
#include "base/hash.h"
#include "options/options.h"

int tierce__tags_add(struct buffer *tags, struct bytes tag) {
    int result = tierce__check_tag(tag);
    if (result < 0)
        return result;
    size_t count = 0;
    for (struct bytes rest = {tags->data, tags->size}; rest.size; count++)
        if (bytes_equal(tags_next(&rest), tag))
            return TIERCE_OK;
    if (count == TIERCE_MAX_TAGS)
        return tierce__fail(TIERCE_ETOOBIG, "a value may have at most %d tags", TIERCE_MAX_TAGS);
    if (!buffer_reserve(tags, tag.size + 1))
        return tierce__out_of_memory();
    buffer_byte(tags, (char)tag.size);
    buffer_append(tags, tag.data, tag.size);
    return TIERCE_OK;
}

uint16_t tierce__tag_slot(struct bytes tag) {
    return hash_bytes(tag.data, tag.size, 0) % TAG_SLOTS;
}

static unsigned family_of(struct bytes tag) {
    const char *colon = memchr(tag.data, ':', tag.size);
    return hash_bytes(tag.data, colon ? (size_t)(colon - tag.data) : 0, 0) % TAG_FAMILIES;
}

uint64_t tierce__prefix_families(struct bytes prefix) {
    return prefix.size && memchr(prefix.data, ':', prefix.size) ? UINT64_C(1) << family_of(prefix)
                                                                : ALL_FAMILIES;
}

struct bytes tierce__tag_name(struct tag_name *room, struct bytes tag) {
    snprintf(room->text, sizeof room->text, "%u:%u", tierce__tag_slot(tag), family_of(tag));
    return bytes_of(room->text);
}

struct tag_reach tierce__tag_reach(struct bytes name) {
    struct bytes family = name;
    struct bytes slot = bytes_split(&family, ':');
    uint64_t number;
    struct tag_reach reach = {.has_slot = bytes_to_number(slot, &number)};
    reach.slot = number % TAG_SLOTS;
    if (slot.size == name.size)
        reach.families = ALL_FAMILIES;
    else if (bytes_to_number(bytes_split(&family, ':'), &number))
        reach.families = UINT64_C(1) << number % TAG_FAMILIES;
    return reach;
}
