/* Moves entries out of a range of the arena, when free memory is in the wrong place.
 * To a reader, a move is a replacement by an equal copy. An entry that fits nowhere
 * else is evicted, and one that is pinned keeps its block until it is let go. */
#include <assert.h>

#include "store/parts.h"

#define RANGES_COMPARED 6
#define EVICTION_COST 16 /* evicting a granule counts as much as moving this many */

struct block {
    uint32_t ref, size;
    struct entry *entry; /* NULL if it is free */
};

static struct block block_at(const struct arena *arena, uint32_t ref) {
    if (ref >= arena->top)
        return (struct block){.ref = UINT32_MAX};
    uint32_t free_size = tierce__arena_free_size(arena, ref);
    if (free_size)
        return (struct block){ref, free_size, NULL};
    struct entry *entry = arena_at(arena->map, ref);
    return (struct block){ref, arena_granules(arena, entry_size(entry)), entry};
}

static struct block next_block(const struct arena *arena, struct block block) {
    assert(block.size <= arena->top - block.ref);
    return block_at(arena, block.ref + block.size);
}

static uint32_t block_around(const struct arena *arena, uint32_t position) {
    if (position >= arena->top)
        return arena->top;
    struct block block = block_at(arena, tierce__arena_block_before(arena, position));
    while (block.ref + block.size <= position)
        block = next_block(arena, block);
    return block.ref;
}

static void move_away(struct store *store, struct block block, uint32_t limit) {
    struct entry *entry = block.entry;
    struct key key = key_make(store->table.index.seed, entry->space, entry->bytes, entry->id_len);
    uint32_t ref = tierce__arena_alloc(&store->arena, block.size, limit);
    if (ref) {
        struct copy copy = tierce__entry_copy(entry);
        tierce__store_fill(store, ref, entry, &key, &copy);
    } else {
        tierce__store_drop(store, entry, key.hash);
        store->evictions++;
    }
}

/* Frees a range. Its holes are unlisted first, so that no entry moves back into it. They are listed
 * again when they merge with the used blocks beside them. */
static void vacate(struct store *store, uint32_t start, uint32_t end, uint32_t limit) {
    struct arena *arena = &store->arena;
    if (end > arena->top) {
        end = arena->top;
        limit = 0;
    }
    for (struct block at = block_at(arena, start); at.ref < end; at = next_block(arena, at))
        if (!at.entry && at.size < end - start)
            tierce__arena_unlist(arena, at.ref);
    for (struct block at = block_at(arena, start); at.ref < end; at = next_block(arena, at))
        if (at.entry && at.entry->place != PLACE_RETIRED)
            move_away(store, at, limit);
    tierce__store_reclaim(store);
}

static uint64_t cost_to_vacate(const struct arena *arena, uint32_t start, uint32_t end,
                               uint32_t hole_size) {
    uint64_t cost = 0;
    for (struct block at = block_at(arena, start); at.ref < end; at = next_block(arena, at)) {
        if (!at.entry)
            continue;
        if (at.entry->place == PLACE_RETIRED)
            return UINT64_MAX; /* a reader has pinned it, so the range cannot be freed */
        cost += (uint64_t)at.size * (at.size < hole_size ? 1 : EVICTION_COST) *
                (at.size < hole_size ? 1 : 1 + entry_hits(at.entry));
    }
    return cost;
}

NOINLINE void tierce__compact_for(struct store *store, uint32_t size, uint32_t limit) {
    const struct arena *arena = &store->arena;
    uint32_t hole = tierce__arena_large_hole(arena);
    uint32_t hole_size = hole ? tierce__arena_free_size(arena, hole) : 0;
    uint32_t last_start = limit - size, best = 0;
    uint64_t least_cost = UINT64_MAX;
    for (int i = 0; i < RANGES_COMPARED; i++) {
        uint32_t start = hole;
        if (i > 0 || !hole || hole > last_start)
            start = block_around(arena, 1 + (uint32_t)(random_next(&store->random) % last_start));
        uint64_t cost = cost_to_vacate(arena, start, start + size, hole_size);
        if (cost < least_cost) {
            least_cost = cost;
            best = start;
        }
    }
    if (best)
        vacate(store, best, best + size, limit);
}

NOINLINE void tierce__compact_below(struct store *store, uint32_t limit) {
    const struct arena *arena = &store->arena;
    /* A hole that lies across the limit has room below it, which is filled first. */
    struct block across = block_at(arena, block_around(arena, limit));
    if (!across.entry && across.ref < limit)
        vacate(store, across.ref + across.size, UINT32_MAX, 0);
    vacate(store, block_around(arena, limit), UINT32_MAX, 0);
}
