/* A history in memory, as the oracle reads it. */
#ifndef TIERCE_SIM_HISTORY_H
#define TIERCE_SIM_HISTORY_H

#include <stdlib.h>

#include "base/map.h"
#include "oracle.h"

/* A growing array, from {0}. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                         \
        size_t count;                                                                              \
    }
/* Returns the new last element, uninitialised. */
#define PUSH(array)                                                                                \
    ((array).at = array_grow((array).at, (array).count, sizeof(__typeof__(*(array).at))),          \
     &(array).at[(array).count++])

static inline void *must(void *memory) {
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

static inline void *array_grow(void *items, size_t count, size_t size) {
    bool full = !count || (count >= 8 && !(count & (count - 1)));
    return full ? must(realloc(items, (count ? 2 * count : 8) * size)) : items;
}

/* Each string is kept once, so that equal names are equal pointers. */
struct name {
    struct map_node node;
    size_t number;
    char text[];
};

struct history {
    struct limits limits;
    ARRAY(struct space_rules) spaces;
    ARRAY(struct event) events;
    struct map names;
};

#endif
