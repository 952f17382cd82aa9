/* Looking at hiredis's replies. */
#ifndef TIERCE_REPLIES_H
#define TIERCE_REPLIES_H

#include <hiredis/hiredis.h>

#include "base/resp.h"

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
