#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64, KEPT_CAPACITY = 128 * 1024 };

bool tierce__buffer_grow(struct buffer *buffer, size_t extra) {
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity - buffer->size < extra)
        capacity = buffer->size + extra;
    char *data = extra < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void tierce__buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void tierce__buffer_format(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0 || !buffer_reserve(buffer, (size_t)size + 1))
        return;
    va_start(arguments, format);
    vsnprintf(buffer->data + buffer->size, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)size;
}

void tierce__buffer_consume(struct buffer *buffer, size_t size) {
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void tierce__buffer_reset(struct buffer *buffer) {
    if (buffer->capacity > KEPT_CAPACITY)
        tierce__buffer_free(buffer);
    buffer->size = 0;
    buffer->failed = false;
}
