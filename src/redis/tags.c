#include "redis/tags.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/resp.h"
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

static struct tag_hash split_hash(uint64_t hash) {
    return (struct tag_hash){hash % TAG_SLOTS, (uint32_t)(hash >> 32)};
}

struct tag_hash tierce__tag_hash(struct bytes tag) {
    return split_hash(hash_bytes(tag.data, tag.size, 0));
}

struct tag_hash tierce__key_prefix_hash(struct bytes prefix) {
    return split_hash(hash_bytes(prefix.data, prefix.size, 1));
}

static unsigned family_of(struct bytes tag) {
    const char *colon = memchr(tag.data, ':', tag.size);
    return hash_bytes(tag.data, colon ? (size_t)(colon - tag.data) : 0, 0) % TAG_FAMILIES;
}

uint64_t tierce__prefix_families(struct bytes prefix) {
    return prefix.size && memchr(prefix.data, ':', prefix.size) ? UINT64_C(1) << family_of(prefix)
                                                                : ALL_FAMILIES;
}

static char *write_number(char *to, uint64_t number, char after) {
    char digits[DECIMAL_SIZE];
    const char *first = decimal_before(digits + sizeof digits, number);
    to = mempcpy(to, first, (size_t)(digits + sizeof digits - first));
    *to = after;
    return to + 1;
}

struct bytes tierce__tag_name(struct tag_name *room, struct bytes tag) {
    struct tag_hash hash = tierce__tag_hash(tag);
    char *end = write_number(write_number(room->text, hash.slot, ':'), family_of(tag), ':');
    return (struct bytes){room->text,
                          (size_t)(write_number(end, hash.check, '\0') - 1 - room->text)};
}

struct bytes tierce__key_prefix_name(struct tag_name *room, struct bytes prefix) {
    struct tag_hash hash = tierce__key_prefix_hash(prefix);
    char *end = write_number(room->text, hash.slot, ':');
    *end = ':';
    end = mempcpy(write_number(end + 1, hash.check, ':'), prefix.data, prefix.size);
    return (struct bytes){room->text, (size_t)(end - room->text)};
}

struct tag_reach tierce__tag_reach(struct bytes name) {
    struct bytes rest = name;
    struct bytes slot = bytes_split(&rest, ':');
    uint64_t number = 0;
    struct tag_reach reach = {.has_slot = bytes_to_number(slot, &number)};
    reach.hash.slot = number % TAG_SLOTS;
    if (slot.size == name.size)
        reach.families = ALL_FAMILIES;
    else if (bytes_to_number(bytes_split(&rest, ':'), &number))
        reach.families = UINT64_C(1) << number % TAG_FAMILIES;
    reach.has_check = bytes_to_number(bytes_split(&rest, ':'), &number);
    reach.hash.check = (uint32_t)number;
    reach.key_prefix = rest;
    return reach;
}
