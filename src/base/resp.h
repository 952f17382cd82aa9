/* Writing RESP, which has the same form in requests to Redis and in the sidecar's replies. */
#ifndef TIERCE_BASE_RESP_H
#define TIERCE_BASE_RESP_H

#include "base/buffer.h"
#include "base/bytes.h"

enum { RESP_HEADER_SIZE = DECIMAL_SIZE + 3 };

/* Writes "<type><number>\r\n", and returns its end. */
static inline char *resp_put_header(char *at, char type, uint64_t number) {
    size_t digits = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        digits++;
    *at = type;
    at += 1 + digits;
    decimal_before(at, number);
    at[0] = '\r';
    at[1] = '\n';
    return at + 2;
}

static inline void resp_header(struct buffer *out, char type, uint64_t number) {
    if (buffer_reserve(out, RESP_HEADER_SIZE))
        out->size = (size_t)(resp_put_header(out->data + out->size, type, number) - out->data);
}

static inline void resp_array(struct buffer *out, size_t count) {
    resp_header(out, '*', count);
}

static inline void resp_bytes(struct buffer *out, struct bytes bytes) {
    if (!buffer_reserve(out, RESP_HEADER_SIZE + bytes.size + 2))
        return;
    char *at = resp_put_header(out->data + out->size, '$', bytes.size);
    if (bytes.size)
        memcpy(at, bytes.data, bytes.size);
    at[bytes.size] = '\r';
    at[bytes.size + 1] = '\n';
    out->size = (size_t)(at - out->data) + bytes.size + 2;
}

static inline void resp_text(struct buffer *out, const char *text) {
    resp_bytes(out, bytes_of(text));
}

/* As a string, which is how a request carries it. */
static inline void resp_number(struct buffer *out, uint64_t number) {
    char digits[DECIMAL_SIZE];
    const char *start = decimal_before(digits + sizeof digits, number);
    resp_bytes(out, (struct bytes){start, (size_t)(digits + sizeof digits - start)});
}

#endif
