/* An intrusive hash table, from {0}. Adding never fails: without memory the
 * chains get longer. The caller compares keys, and one key may have many nodes. */
#ifndef TIERCE_MAP_H
#define TIERCE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct map_node {
    struct map_node *next;
    uint64_t hash;
};

struct map {
    struct map_node **buckets; /* NULL while `only` serves */
    struct map_node *only;
    size_t mask, count;
    size_t *tally; /* if set, the bytes of the buckets are counted there */
};

void tierce__map_add(struct map *map, struct map_node *node, uint64_t hash);
void tierce__map_remove(struct map *map, struct map_node *node);

/* Empties the table, passing each node to `drop` unless that is NULL. */
void tierce__map_free(struct map *map, void (*drop)(struct map_node *node));

static inline struct map_node *map_match(struct map_node *node, uint64_t hash) {
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

static inline struct map_node *map_first(const struct map *map, uint64_t hash) {
    return map_match(map->buckets ? map->buckets[hash & map->mask] : map->only, hash);
}

static inline struct map_node *map_next(const struct map_node *node) {
    return map_match(node->next, node->hash);
}

#endif
