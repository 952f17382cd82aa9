#include "redis/ring.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/hash.h"
#include "redis/url.h"
#include "tierce.h"

enum { BLOCK = 1024 };

/* This is part of the stored format, since every node must draw the same numbers. */
static inline uint32_t draw(uint64_t seed, uint32_t node) {
    uint32_t x = (node ^ (uint32_t)seed) * 0x9E3779B1U;
    x = (x ^ x >> 15 ^ (uint32_t)(seed >> 32)) * 0x85EBCA77U;
    x = (x ^ x >> 13) * 0xC2B2AE3DU;
    return x ^ x >> 16;
}

static void assign_block(struct ring *ring, uint32_t first, uint32_t *owned) {
    uint32_t best[BLOCK] = {0};
    uint32_t owner[BLOCK] = {0};
    for (uint32_t index = 0; index < ring->count; index++) {
        const struct ring_member *member = &ring->members[index];
        for (uint32_t unit = 0; unit < member->weight; unit++) {
            uint64_t seed = hash_bytes(member->name.data, member->name.size, unit);
            for (uint32_t i = 0; i < BLOCK; i++) {
                uint32_t number = draw(seed, first + i);
                owner[i] = number > best[i] ? index : owner[i];
                best[i] = number > best[i] ? number : best[i];
            }
        }
    }
    for (uint32_t i = 0; i < BLOCK; i++) {
        ring->owners[first + i] = (uint8_t)owner[i];
        owned[owner[i]]++;
    }
}

static bool take_number(struct bytes *line, uint32_t *number) {
    uint64_t wide;
    bool valid = bytes_to_number(bytes_split(line, ' '), &wide) && wide <= INT32_MAX;
    *number = (uint32_t)wide;
    return valid;
}

static bool read_text(struct ring *ring) {
    struct bytes rest = {ring->text.data, ring->text.size};
    struct bytes line = bytes_split(&rest, '\n');
    if (!take_number(&line, &ring->version) || !take_number(&line, &ring->floor) ||
        !take_number(&line, &ring->checksum) ||
        ring->checksum != hash_bytes(rest.data, rest.size, 0) >> 33 ||
        memchr(rest.data, 0, rest.size))
        return false;
    while (rest.size) {
        line = bytes_split(&rest, '\n');
        struct ring_member member = {.name = bytes_split(&line, ' ')};
        member.address = bytes_split(&line, ' ');
        if (ring->count == MAX_SHARDS || !member.name.size || !take_number(&line, &member.weight) ||
            !take_number(&line, &member.added) || !member.weight || member.weight > MAX_WEIGHT ||
            tierce__ring_find(ring, member.name) < ring->count)
            return false;
        ring->members[ring->count++] = member;
    }
    return ring->count;
}

struct ring *tierce__ring_parse(struct bytes text) {
    struct ring *ring = calloc(1, sizeof *ring);
    if (ring)
        buffer_append(&ring->text, text.data, text.size);
    int result = !ring || ring->text.failed ? tierce__out_of_memory()
                 : read_text(ring)          ? TIERCE_OK
                                   : tierce__fail(TIERCE_EINVAL, "the ring cannot be read");
    if (result == TIERCE_OK && ring->count > 1 && !(ring->owners = malloc(VIRTUAL_NODES)))
        result = tierce__out_of_memory();
    if (result < 0) {
        tierce__ring_free(ring);
        return NULL;
    }
    uint32_t owned[MAX_SHARDS] = {ring->owners ? 0 : VIRTUAL_NODES};
    for (uint32_t first = 0; ring->owners && first < VIRTUAL_NODES; first += BLOCK)
        assign_block(ring, first, owned);
    for (size_t i = 0; i < ring->count; i++)
        ring->shares[i] = (double)owned[i] / VIRTUAL_NODES;
    return ring;
}

static int compare_names(const void *a, const void *b) {
    return bytes_compare(((const struct ring_member *)a)->name,
                         ((const struct ring_member *)b)->name);
}

struct ring *tierce__ring_make(const struct ring *draft) {
    assert(draft->count <= MAX_SHARDS);
    /* Sorted, so that nodes which list the same members in any order agree. */
    struct ring_member members[MAX_SHARDS];
    memcpy(members, draft->members, draft->count * sizeof *members);
    qsort(members, draft->count, sizeof *members, compare_names);
    struct buffer lines = {0};
    struct buffer text = {0};
    for (const struct ring_member *each = members; each < members + draft->count; each++)
        tierce__buffer_format(&lines, "%.*s %.*s %u %u\n", (int)each->name.size, each->name.data,
                              (int)each->address.size, each->address.data, each->weight,
                              each->added);
    tierce__buffer_format(&text, "%u %u %" PRIu64 "\n", draft->version, draft->floor,
                          hash_bytes(lines.data, lines.size, 0) >> 33);
    buffer_append(&text, lines.data, lines.size);
    struct ring *ring = NULL;
    if (lines.failed || text.failed)
        tierce__out_of_memory();
    else
        ring = tierce__ring_parse((struct bytes){text.data, text.size});
    tierce__buffer_free(&lines);
    tierce__buffer_free(&text);
    return ring;
}

void tierce__ring_free(struct ring *ring) {
    if (!ring)
        return;
    tierce__buffer_free(&ring->text);
    free(ring->owners);
    free(ring);
}

size_t tierce__ring_find(const struct ring *ring, struct bytes name) {
    size_t index = 0;
    while (index < ring->count && !bytes_equal(ring->members[index].name, name))
        index++;
    return index;
}

size_t tierce__ring_owner(const struct ring *ring, struct bytes key) {
    return ring->owners ? ring->owners[hash_bytes(key.data, key.size, 0) % VIRTUAL_NODES] : 0;
}
