/* Writing RESP2 and RESP3. */
#ifndef TIERCE_SERVER_REPLY_H
#define TIERCE_SERVER_REPLY_H

#include "base/buffer.h"
#include "server/text.h"

enum { REPLY_HEADER_SIZE = DECIMAL_SIZE + 3 };

/* Writes "<type><number>\r\n", and returns its end. */
static inline char *reply_put_header(char *at, char type, uint64_t number) {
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

static inline void reply_bulk(struct buffer *out, const char *bytes, size_t size) {
    if (!buffer_reserve(out, REPLY_HEADER_SIZE + size + 2))
        return;
    char *at = reply_put_header(out->data + out->size, '$', size);
    if (size)
        memcpy(at, bytes, size);
    at[size] = '\r';
    at[size + 1] = '\n';
    out->size = (size_t)(at - out->data) + size + 2;
}

void reply_header(struct buffer *out, char type, uint64_t number);
void reply_text(struct buffer *out, const char *text);
void reply_status(struct buffer *out, const char *status);
void reply_integer(struct buffer *out, int64_t number);
void reply_nil(struct buffer *out, bool resp3);
void reply_array(struct buffer *out, size_t count);
void reply_map(struct buffer *out, bool resp3, size_t pairs);

/* An array of bulk strings, which is also the form of a request. */
void reply_words(struct buffer *out, const struct bytes *words, size_t count);

/* The text begins with the error's code. Whatever it holds, the reply is one line. */
void reply_error(struct buffer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
