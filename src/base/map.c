#include "base/map.h"

#include <stdlib.h>

#include "base/compiler.h"

enum { FIRST_BUCKETS = 64 };

static struct map_node **bucket_of(struct map *map, uint64_t hash) {
    return map->buckets ? &map->buckets[hash & map->mask] : &map->only;
}

static void push(struct map *map, struct map_node *node) {
    struct map_node **bucket = bucket_of(map, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static struct map_node *pop(struct map *map, size_t index) {
    struct map_node **bucket = bucket_of(map, index);
    struct map_node *node = *bucket;
    if (node)
        *bucket = node->next;
    return node;
}

static void free_buckets(struct map *map) {
    if (map->tally && map->buckets)
        *map->tally -= (map->mask + 1) * sizeof(struct map_node *);
    free(map->buckets);
}

COLD static void grow(struct map *map) {
    size_t size = map->buckets ? (map->mask + 1) * 2 : FIRST_BUCKETS;
    struct map grown = {.mask = size - 1, .count = map->count, .tally = map->tally};
    grown.buckets = calloc(size, sizeof(struct map_node *));
    if (!grown.buckets)
        return;
    for (size_t i = 0; i <= map->mask; i++)
        for (struct map_node *node; (node = pop(map, i));)
            push(&grown, node);
    free_buckets(map);
    if (map->tally)
        *map->tally += size * sizeof(struct map_node *);
    *map = grown;
}

void tierce__map_add(struct map *map, struct map_node *node, uint64_t hash) {
    if (map->count++ > map->mask)
        grow(map);
    node->hash = hash;
    push(map, node);
}

void tierce__map_remove(struct map *map, struct map_node *node) {
    struct map_node **from = bucket_of(map, node->hash);
    while (*from != node)
        from = &(*from)->next;
    *from = node->next;
    map->count--;
}

void tierce__map_free(struct map *map, void (*drop)(struct map_node *node)) {
    for (size_t i = 0; drop && i <= map->mask; i++)
        for (struct map_node *node; (node = pop(map, i));)
            drop(node);
    free_buckets(map);
    *map = (struct map){.tally = map->tally};
}
