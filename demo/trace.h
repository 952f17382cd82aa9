/* The keys to read, in order. A function that fails sets tierce_error. */
#ifndef TIERCE_DEMO_TRACE_H
#define TIERCE_DEMO_TRACE_H

#include "base/buffer.h"

struct product {
    const char *key;
    size_t key_size;
    char *row; /* as the database gives it */
    size_t row_size;
};

struct trace {
    struct buffer products; /* pointers to each one, in order of first read */
    struct buffer reads;    /* pointers too */
    void *by_key;
};

/* One key a line, in UTF-8; "-" is standard input. Blank lines, a byte-order mark and
 * white space around a key do not count. */
bool trace_read(struct trace *trace, const char *path);

/* A shop's traffic: a few products get most of it. */
bool trace_invent(struct trace *trace);

void trace_free(struct trace *trace);

static inline size_t product_count(const struct buffer *list) {
    return list->size / sizeof(struct product *);
}

static inline struct product *product_at(const struct buffer *list, size_t index) {
    return ((struct product **)(void *)list->data)[index];
}

#endif
