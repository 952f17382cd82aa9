#include "base/table.h"

#include <stdlib.h>

enum { FIRST_BUCKETS = 64 };

static struct table_node **bucket_of(struct table *table, uint64_t hash) {
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only;
}

static void push(struct table *table, struct table_node *node) {
    struct table_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static struct table_node *pop(struct table *table, size_t index) {
    struct table_node **bucket = bucket_of(table, index);
    struct table_node *node = *bucket;
    if (node)
        *bucket = node->next;
    return node;
}

static void grow(struct table *table) {
    size_t size = table->buckets ? (table->mask + 1) * 2 : FIRST_BUCKETS;
    struct table grown = {.mask = size - 1, .count = table->count};
    grown.buckets = calloc(size, sizeof(struct table_node *));
    if (!grown.buckets)
        return;
    for (size_t i = 0; i <= table->mask; i++)
        for (struct table_node *node; (node = pop(table, i));)
            push(&grown, node);
    free(table->buckets);
    *table = grown;
}

void tierce__table_add(struct table *table, struct table_node *node, uint64_t hash) {
    if (table->count++ > table->mask)
        grow(table);
    node->hash = hash;
    push(table, node);
}

void tierce__table_remove(struct table *table, struct table_node *node) {
    struct table_node **from = bucket_of(table, node->hash);
    while (*from != node)
        from = &(*from)->next;
    *from = node->next;
    table->count--;
}

void tierce__table_free(struct table *table, void (*drop)(struct table_node *node)) {
    for (size_t i = 0; drop && i <= table->mask; i++)
        for (struct table_node *node; (node = pop(table, i));)
            drop(node);
    free(table->buckets);
    *table = (struct table){0};
}
