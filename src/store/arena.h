/* The allocator of entries: segregated free lists with immediate coalescing, in
 * one region. A block is named by a 32-bit `ref`, its offset in granules; 0 is
 * none. The arena keeps only the first byte of a used block, so the owner
 * remembers sizes. Only the writer may use it, but readers may call arena_at.
 *
 *   | used | free | used | used | free | used |             |
 *   1                                        top          limit */
#ifndef TIERCE_ARENA_H
#define TIERCE_ARENA_H

#include <stdint.h>

#include "store/region.h"

#define ARENA_CLASSES 512

/* All that it takes to turn a ref into an address. */
struct arena_map {
    char *start;
    unsigned shift; /* log2 of the granule: 8 bytes up to 32 GiB */
};

struct arena {
    struct arena_map map;
    struct region region;
    /* Lets compaction find a block near any position without a walk from the start. */
    uint16_t *first_used; /* for each stretch, 1 + the offset of its first used block, or 0 */
    uint32_t top;         /* nothing from here on is used */
    uint32_t resident;    /* nothing from here on is resident */
    uint64_t classes_with_blocks[ARENA_CLASSES / 64];
    uint32_t free_lists[ARENA_CLASSES];
};

static inline void *arena_at(struct arena_map map, uint32_t ref) {
    return map.start + ((size_t)ref << map.shift);
}

static inline uint32_t arena_ref(struct arena_map map, const void *block) {
    return (uint32_t)((size_t)((const char *)block - map.start) >> map.shift);
}

static inline size_t arena_bytes(const struct arena *arena, uint32_t granules) {
    return (size_t)granules << arena->map.shift;
}

static inline uint32_t arena_granules(const struct arena *arena, size_t bytes) {
    return (uint32_t)((bytes + arena_bytes(arena, 1) - 1) >> arena->map.shift);
}

size_t tierce__arena_first_used_size(size_t arena_size);
void tierce__arena_init(struct arena *arena, struct region region, struct region first_used);
void tierce__arena_destroy(struct arena *arena);

/* Takes a free block, or else raises the top, but not past `limit`. */
uint32_t tierce__arena_alloc(struct arena *arena, uint32_t size, uint32_t limit);
void tierce__arena_free(struct arena *arena, uint32_t ref, uint32_t size);

/* Returns the memory above the top to the system. */
void tierce__arena_trim(struct arena *arena);

/* ---- For compaction ---- */

/* The size of the free block at `ref`, or 0 if that block is used. */
uint32_t tierce__arena_free_size(const struct arena *arena, uint32_t ref);

/* One of the largest free blocks, or 0. */
uint32_t tierce__arena_large_hole(const struct arena *arena);

/* The start of a block at or shortly before `position`. */
uint32_t tierce__arena_block_before(const struct arena *arena, uint32_t position);

/* Takes a free block off its list, so that it is not allocated until a neighbour is freed. */
void tierce__arena_unlist(struct arena *arena, uint32_t ref);

#endif
