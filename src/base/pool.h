/* A few freed blocks of one size, kept for reuse: malloc and free would be a tenth of a read.
 * Larger blocks pass straight through. From {0} it keeps nothing. */
#ifndef TIERCE_POOL_H
#define TIERCE_POOL_H

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

struct spare_block {
    struct spare_block *next;
};

struct block_pool {
    struct spare_block *first;
    size_t block_size;
    size_t bytes, most_bytes; /* that it keeps */
};

/* What a block for `size` bytes really takes. */
static inline size_t pool_cost(const struct block_pool *pool, size_t size) {
    return size < pool->block_size ? pool->block_size : size;
}

/* NULL without memory. */
static inline void *pool_take(struct block_pool *pool, size_t size) {
    struct spare_block *block = pool->first;
    if (!block || size > pool->block_size)
        return malloc(pool_cost(pool, size));
    ASAN_UNPOISON_MEMORY_REGION(block, pool->block_size);
    pool->first = block->next;
    pool->bytes -= pool->block_size;
    return block;
}

static inline void pool_give(struct block_pool *pool, void *taken, size_t size) {
    if (size > pool->block_size || pool->bytes >= pool->most_bytes) {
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
