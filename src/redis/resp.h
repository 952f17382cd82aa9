/* Writing commands, and looking at hiredis's replies. */
#ifndef TIERCE_RESP_H
#define TIERCE_RESP_H

#include <hiredis/hiredis.h>

#include "base/buffer.h"
#include "base/bytes.h"

static inline void resp_header(struct buffer *out, char type, size_t count) {
    char text[DECIMAL_SIZE + 3];
    char *end = text + sizeof text - 2;
    end[0] = '\r';
    end[1] = '\n';
    char *start = decimal_before(end, count) - 1;
    *start = type;
    buffer_append(out, start, (size_t)(end + 2 - start));
}

static inline void resp_array(struct buffer *out, size_t count) {
    resp_header(out, '*', count);
}

static inline void resp_bytes(struct buffer *out, struct bytes bytes) {
    resp_header(out, '$', bytes.size);
    buffer_append(out, bytes.data, bytes.size);
    buffer_append(out, "\r\n", 2);
}

static inline void resp_text(struct buffer *out, const char *text) {
    resp_bytes(out, bytes_of(text));
}

static inline void resp_number(struct buffer *out, uint64_t number) {
    char digits[DECIMAL_SIZE];
    const char *start = decimal_before(digits + sizeof digits, number);
    resp_bytes(out, (struct bytes){start, (size_t)(digits + sizeof digits - start)});
}

/* Empty unless the reply is a string. */
static inline struct bytes reply_bytes(const redisReply *reply) {
    bool is_text =
        reply && (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS);
    return is_text ? (struct bytes){reply->str, reply->len} : bytes_of("");
}

/* True also for NULL, which stands for a lost connection. */
static inline bool reply_failed(const redisReply *reply) {
    return !reply || reply->type == REDIS_REPLY_ERROR;
}

static inline bool reply_is_error(const redisReply *reply, const char *prefix) {
    return reply && reply->type == REDIS_REPLY_ERROR &&
           !strncmp(reply->str, prefix, strlen(prefix));
}

static inline size_t reply_count(const redisReply *reply) {
    return reply && reply->type == REDIS_REPLY_ARRAY ? reply->elements : 0;
}

/* An integer, or a string of digits; -1 for anything else. */
static inline int64_t reply_number(const redisReply *reply) {
    uint64_t number;
    if (reply && reply->type == REDIS_REPLY_INTEGER)
        return reply->integer;
    return bytes_to_number(reply_bytes(reply), &number) ? (int64_t)number : -1;
}

/* The value of a "name:value" line in INFO's text. */
static inline struct bytes reply_info(const redisReply *reply, const char *name) {
    for (struct bytes rest = reply_bytes(reply); rest.size;) {
        struct bytes line = bytes_split(&rest, '\n');
        if (bytes_equal(bytes_split(&line, ':'), bytes_of(name)))
            return bytes_split(&line, '\r');
    }
    return bytes_of("");
}

#endif
