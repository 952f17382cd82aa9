/* Growing bytes, from {0}. A failed allocation sets `failed` and makes later
 * appends do nothing, so a writer checks once, at its end. */
#ifndef TIERCE_BUFFER_H
#define TIERCE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/bytes.h"
#include "base/compiler.h"

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

NOINLINE bool tierce__buffer_grow(struct buffer *buffer, size_t extra);
void tierce__buffer_free(struct buffer *buffer);

/* Leaves a NUL after the text, outside `size`. */
void tierce__buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Removes bytes from the front. */
void tierce__buffer_consume(struct buffer *buffer, size_t size);

/* Empties it, and gives back its memory if one burst made it large. */
void tierce__buffer_reset(struct buffer *buffer);

static inline bool buffer_reserve(struct buffer *buffer, size_t extra) {
    return !buffer->failed && ((buffer->data && buffer->capacity - buffer->size >= extra) ||
                               tierce__buffer_grow(buffer, extra));
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    if (size && buffer_reserve(buffer, size)) {
        memcpy(buffer->data + buffer->size, bytes, size);
        buffer->size += size;
    }
}

static inline void buffer_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_byte(struct buffer *buffer, char byte) {
    buffer_append(buffer, &byte, 1);
}

/* Its lowest `size` bytes, the lowest first. */
static inline void buffer_le(struct buffer *buffer, size_t size, uint64_t number) {
    char bytes[sizeof number];
    store_le(bytes, size, number);
    buffer_append(buffer, bytes, size);
}

#define DECIMAL_SIZE 20

/* Writes the digits so that they end at `end`, and returns their start. */
static inline char *decimal_before(char *end, uint64_t number) {
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static inline void buffer_decimal(struct buffer *buffer, uint64_t number) {
    char digits[DECIMAL_SIZE];
    const char *start = decimal_before(digits + sizeof digits, number);
    buffer_append(buffer, start, (size_t)(digits + sizeof digits - start));
}

#endif
