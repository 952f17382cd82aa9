/* Counts what the allocator hands to each node. The build renames the library's calls to these. */
#include "base/hash.h"
#include "world.h"

struct block {
    struct map_node node;
    struct node *owner;
    const void *address;
    size_t size;
};

static struct map blocks;
static struct node *charged_node;

struct node *allocator_charge(struct node *node) {
    struct node *before = charged_node;
    charged_node = node;
    return before;
}

static uint64_t hash_of(const void *address) {
    return hash_bytes((const void *)&address, sizeof address, 0);
}

static void *note(void *address, size_t size) {
    struct node *owner = charged_node;
    if (!address || !owner)
        return address;
    charged_node = NULL; /* the table's own buckets are nobody's */
    struct block *block = must(malloc(sizeof *block));
    *block = (struct block){.owner = owner, .address = address, .size = size};
    tierce__map_add(&blocks, &block->node, hash_of(address));
    owner->allocated += (int64_t)size;
    charged_node = owner;
    return address;
}

static void forget(const void *address) {
    struct map_node *node = address ? map_first(&blocks, hash_of(address)) : NULL;
    while (node && CONTAINER_OF(node, struct block, node)->address != address)
        node = map_next(node);
    if (!node)
        return;
    struct block *block = CONTAINER_OF(node, struct block, node);
    struct node *before = allocator_charge(NULL);
    block->owner->allocated -= (int64_t)block->size;
    tierce__map_remove(&blocks, node);
    allocator_charge(before);
    free(block);
}

void *counted_malloc(size_t size) {
    return note(malloc(size), size);
}

void *counted_calloc(size_t count, size_t size) {
    return note(calloc(count, size), count * size);
}

void counted_free(void *address) {
    forget(address);
    free(address);
}
