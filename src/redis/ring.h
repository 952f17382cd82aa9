/* The ring: which shard holds a key. Keys hash to a fixed set of virtual nodes,
 * and each of those belongs to the member that draws the highest number for it
 * (one draw for each unit of weight), so a change moves only that member's keys.
 *
 * The shards keep it as text. The first line is "version floor checksum", and
 * each other line is a member: "name address weight added". */
#ifndef TIERCE_RING_H
#define TIERCE_RING_H

#include "base/buffer.h"
#include "base/bytes.h"

enum { MAX_SHARDS = 64 };

enum { VIRTUAL_NODES = 1 << 18 };

struct ring_member {
    struct bytes name, address;
    uint32_t weight;
    uint32_t added; /* the ring version that added it; older records on it are void */
};

struct ring {
    uint32_t version; /* 0: as configured, and not stored anywhere */
    uint32_t floor;   /* records of older versions are void */
    uint32_t checksum;
    size_t count;
    struct ring_member members[MAX_SHARDS];
    double shares[MAX_SHARDS]; /* each member's share of all keys */
    struct buffer text;        /* what the members point into */
    uint8_t *owners;           /* a member for each virtual node; NULL if there is only one */
};

/* Both return NULL with an error set. The draft's text and owners are not used. */
struct ring *tierce__ring_make(const struct ring *draft);
struct ring *tierce__ring_parse(struct bytes text);
void tierce__ring_free(struct ring *ring);

/* The member's index, or ring->count. */
size_t tierce__ring_find(const struct ring *ring, struct bytes name);

/* The index of the member that holds a key, named space:id. */
size_t tierce__ring_owner(const struct ring *ring, struct bytes key);

#endif
