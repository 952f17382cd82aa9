/* The ring's text. What is read shares out every key, and survives being written again. */
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "fuzz.h"
#include "redis/ring.h"
#include "redis/url.h"

static void check(const struct ring *ring) {
    double total = 0;
    REQUIRE(ring->count >= 1 && ring->count <= MAX_SHARDS);
    for (size_t i = 0; i < ring->count; i++) {
        const struct ring_member *member = &ring->members[i];
        REQUIRE(member->weight >= 1 && member->weight <= MAX_WEIGHT);
        REQUIRE(tierce__ring_find(ring, member->name) == i);
        REQUIRE(tierce__ring_owner(ring, member->address) < ring->count);
        total += ring->shares[i];
    }
    REQUIRE(fabs(total - 1) < 1e-9);
}

static void check_rewritten(const struct ring *ring) {
    struct ring *again = tierce__ring_make(ring);
    REQUIRE(again && again->count == ring->count);
    REQUIRE(again->version == ring->version && again->floor == ring->floor);
    for (const struct ring_member *old = ring->members; old < ring->members + ring->count; old++) {
        size_t index = tierce__ring_find(again, old->name);
        REQUIRE(index < again->count);
        const struct ring_member *member = &again->members[index];
        REQUIRE(bytes_equal(member->address, old->address));
        REQUIRE(member->weight == old->weight && member->added == old->added);
    }
    tierce__ring_free(again);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct bytes members = {data, size};
    struct bytes first = bytes_split(&members, '\n');
    struct buffer text = {0};
    buffer_append(&text, first.data, first.size);
    if (first.size && first.data[first.size - 1] == ' ') /* asks for the right checksum */
        buffer_decimal(&text, hash_bytes(members.data, members.size, 0) >> 33);
    buffer_byte(&text, '\n');
    buffer_append(&text, members.data, members.size);
    struct ring *ring = tierce__ring_parse(contents(&text));
    if (ring) {
        check(ring);
        check_rewritten(ring);
    } else {
        REQUIRE(is_one_line(tierce_error()));
    }
    tierce__ring_free(ring);
    tierce__buffer_free(&text);
    return 0;
}
