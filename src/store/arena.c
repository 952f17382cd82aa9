#include "store/arena.h"

#include <assert.h>

#include "base/compiler.h"
#include "base/list.h"

enum { FREE = 1, LISTED = 2, FOLLOWS_FREE = 4 };

#define STRETCH 2048    /* granules that share one entry of `first_used` */
#define CLASS_BITS 4    /* 16 classes for each power of two */
#define LEAST_LISTED 32 /* bytes; a smaller hole is unused until it merges with a neighbour */

/* The start of a free block. Its size is repeated at its end, so that the next block can find it.
 * A hole that is too small to be listed has no links. */
struct hole {
    uint8_t flags;
    uint32_t size;
    uint32_t next, prev;
};

static uint8_t *flags_at(const struct arena *arena, uint32_t ref) {
    return arena_at(arena->map, ref);
}

static struct hole *hole_at(const struct arena *arena, uint32_t ref) {
    return arena_at(arena->map, ref);
}

static uint32_t *size_before(const struct arena *arena, uint32_t ref) {
    return (uint32_t *)arena_at(arena->map, ref) - 1;
}

static unsigned shift_for(size_t arena_size) {
    unsigned shift = 3;
    while (arena_size >> shift > UINT32_MAX)
        shift++;
    return shift;
}

size_t tierce__arena_first_used_size(size_t arena_size) {
    return ((arena_size >> shift_for(arena_size)) / STRETCH + 1) * sizeof(uint16_t);
}

void tierce__arena_init(struct arena *arena, struct region region, struct region first_used) {
    *arena = (struct arena){.map = {region.start, shift_for(region.size)},
                            .region = region,
                            .first_used = (uint16_t *)first_used.start,
                            .top = 1,
                            .resident = 1};
}

void tierce__arena_destroy(struct arena *arena) {
    (void)arena;
    ASAN_UNPOISON_MEMORY_REGION(arena->region.start, arena_bytes(arena, arena->resident));
}

static unsigned class_of(uint32_t size) {
    if (size < 2U << CLASS_BITS)
        return size;
    unsigned dropped = 31 - (unsigned)__builtin_clz(size) - CLASS_BITS;
    return (dropped << CLASS_BITS) + (size >> dropped);
}

static void make_hole(struct arena *arena, uint32_t ref, uint32_t size) {
    struct hole *hole = hole_at(arena, ref);
    bool listed = arena_bytes(arena, size) >= LEAST_LISTED;
    ASAN_UNPOISON_MEMORY_REGION(hole, listed ? sizeof *hole : offsetof(struct hole, next));
    ASAN_UNPOISON_MEMORY_REGION(size_before(arena, ref + size), sizeof size);
    hole->flags = listed ? FREE | LISTED : FREE;
    hole->size = *size_before(arena, ref + size) = size;
    if (!listed)
        return;
    unsigned class = class_of(size);
    hole->prev = 0;
    hole->next = arena->free_lists[class];
    if (hole->next)
        hole_at(arena, hole->next)->prev = ref;
    arena->free_lists[class] = ref;
    arena->classes_with_blocks[class / 64] |= UINT64_C(1) << class % 64;
}

void tierce__arena_unlist(struct arena *arena, uint32_t ref) {
    struct hole *hole = hole_at(arena, ref);
    if (!(hole->flags & LISTED))
        return;
    hole->flags = FREE;
    if (hole->next)
        hole_at(arena, hole->next)->prev = hole->prev;
    if (hole->prev) {
        hole_at(arena, hole->prev)->next = hole->next;
        return;
    }
    unsigned class = class_of(hole->size);
    arena->free_lists[class] = hole->next;
    if (!hole->next)
        arena->classes_with_blocks[class / 64] &= ~(UINT64_C(1) << class % 64);
}

static uint32_t find_hole(const struct arena *arena, uint32_t size) {
    unsigned class = class_of(size);
    uint32_t ref = arena->free_lists[class];
    for (int tries = 0; ref && tries < 4; tries++, ref = hole_at(arena, ref)->next)
        if (hole_at(arena, ref)->size >= size)
            return ref;
    for (class += 1; class < ARENA_CLASSES; class = (class | 63) + 1) {
        uint64_t larger = arena->classes_with_blocks[class / 64] >> class % 64;
        if (larger)
            return arena->free_lists[class + (unsigned)__builtin_ctzll(larger)];
    }
    return 0;
}

static uint16_t offset_in_stretch(uint32_t ref) {
    return ref % STRETCH + 1;
}

uint32_t tierce__arena_alloc(struct arena *arena, uint32_t size, uint32_t limit) {
    uint32_t ref = find_hole(arena, size);
    if (ref) {
        uint32_t spare = hole_at(arena, ref)->size - size;
        tierce__arena_unlist(arena, ref);
        if (spare)
            make_hole(arena, ref + size, spare);
        else
            *flags_at(arena, ref + size) = 0;
    } else {
        if ((uint64_t)arena->top + size > limit)
            return 0;
        ref = arena->top;
        arena->top += size;
        if (arena->resident < arena->top)
            arena->resident = arena->top;
    }
    ASAN_UNPOISON_MEMORY_REGION(flags_at(arena, ref), arena_bytes(arena, size));
    *flags_at(arena, ref) = 0;
    uint16_t *first = &arena->first_used[ref / STRETCH];
    if (!*first || *first > offset_in_stretch(ref))
        *first = offset_in_stretch(ref);
    return ref;
}

void tierce__arena_free(struct arena *arena, uint32_t ref, uint32_t size) {
    uint32_t start = ref, end = ref + size;
    assert(end <= arena->top && !(*flags_at(arena, ref) & FREE));
    if (*flags_at(arena, ref) & FOLLOWS_FREE) {
        start -= *size_before(arena, ref);
        tierce__arena_unlist(arena, start);
    }
    if (end < arena->top && *flags_at(arena, end) & FREE) {
        tierce__arena_unlist(arena, end);
        end += hole_at(arena, end)->size;
    }
    uint16_t *first = &arena->first_used[ref / STRETCH];
    if (*first == offset_in_stretch(ref))
        *first = end < arena->top && end / STRETCH == ref / STRETCH ? offset_in_stretch(end) : 0;

    ASAN_POISON_MEMORY_REGION(flags_at(arena, ref), arena_bytes(arena, size));
    if (end == arena->top) {
        arena->top = start;
        return;
    }
    make_hole(arena, start, end - start);
    *flags_at(arena, end) = FOLLOWS_FREE;
}

COLD void tierce__arena_trim(struct arena *arena) {
    size_t top = arena_bytes(arena, arena->top);
    ASAN_UNPOISON_MEMORY_REGION(arena->region.start + top,
                                arena_bytes(arena, arena->resident) - top);
    tierce__region_release(arena->region, top, arena->region.size);
    arena->resident = arena->top;
}

uint32_t tierce__arena_free_size(const struct arena *arena, uint32_t ref) {
    return *flags_at(arena, ref) & FREE ? hole_at(arena, ref)->size : 0;
}

uint32_t tierce__arena_large_hole(const struct arena *arena) {
    for (size_t word = COUNT_OF(arena->classes_with_blocks); word--;) {
        uint64_t classes = arena->classes_with_blocks[word];
        if (classes)
            return arena->free_lists[word * 64 + 63 - (size_t)__builtin_clzll(classes)];
    }
    return 0;
}

uint32_t tierce__arena_block_before(const struct arena *arena, uint32_t position) {
    for (uint32_t stretch = position / STRETCH + 1; stretch--;) {
        uint32_t ref = stretch * STRETCH + arena->first_used[stretch] - 1;
        if (arena->first_used[stretch] && ref <= position)
            return ref;
    }
    return 1;
}
