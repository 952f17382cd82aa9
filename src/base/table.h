/* An intrusive hash table, from {0}. Adding never fails: without memory the
 * chains get longer. The caller compares keys, and one key may have many nodes. */
#ifndef TIERCE_TABLE_H
#define TIERCE_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table_node {
    struct table_node *next;
    uint64_t hash;
};

struct table {
    struct table_node **buckets; /* NULL while `only` serves */
    struct table_node *only;
    size_t mask, count;
};

void tierce__table_add(struct table *table, struct table_node *node, uint64_t hash);
void tierce__table_remove(struct table *table, struct table_node *node);

/* Empties the table, passing each node to `drop` unless that is NULL. */
void tierce__table_free(struct table *table, void (*drop)(struct table_node *node));

static inline struct table_node *table_match(struct table_node *node, uint64_t hash) {
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

static inline struct table_node *table_first(const struct table *table, uint64_t hash) {
    return table_match(table->buckets ? table->buckets[hash & table->mask] : table->only, hash);
}

static inline struct table_node *table_next(const struct table_node *node) {
    return table_match(node->next, node->hash);
}

#endif
