/* A few freed blocks of one size, kept for reuse: malloc and free would be a tenth of a read.
 * Larger blocks pass straight through. */
#ifndef TIERCE_POOL_H
#define TIERCE_POOL_H

#include <stdlib.h>

#include "base/compiler.h"

struct spare_block {
    struct spare_block *next;
};

struct block_pool {
    struct spare_block *first;
    size_t block_size;
    size_t bytes, most_bytes; /* that it keeps */
    size_t *tally;            /* counts those, and the blocks that are in use */
};

static inline struct block_pool pool_of(size_t block_size, size_t most_bytes, size_t *tally) {
    return (struct block_pool){.block_size = block_size, .most_bytes = most_bytes, .tally = tally};
}

/* What a block for `size` bytes really takes. */
static inline size_t pool_cost(const struct block_pool *pool, size_t size) {
    return size < pool->block_size ? pool->block_size : size;
}

/* NULL without memory. */
static inline void *pool_take(struct block_pool *pool, size_t size) {
    struct spare_block *block = pool->first;
    if (!block || size > pool->block_size) {
        block = malloc(pool_cost(pool, size));
        *pool->tally += block ? pool_cost(pool, size) : 0;
        return block;
    }
    ASAN_UNPOISON_MEMORY_REGION(block, pool->block_size);
    pool->first = block->next;
    pool->bytes -= pool->block_size;
    return block;
}

static inline void pool_give(struct block_pool *pool, void *taken, size_t size) {
    if (size > pool->block_size || pool->bytes >= pool->most_bytes) {
        *pool->tally -= pool_cost(pool, size);
        free(taken);
        return;
    }
    struct spare_block *block = taken;
    block->next = pool->first;
    pool->first = block;
    pool->bytes += pool->block_size;
    ASAN_POISON_MEMORY_REGION(block + 1, pool->block_size - sizeof *block);
}

static inline void pool_free(struct block_pool *pool) {
    while (pool->first)
        free(pool_take(pool, 0));
}

#endif
