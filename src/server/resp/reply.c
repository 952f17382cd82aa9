#include "server/resp/reply.h"

#include <stdarg.h>
#include <stdio.h>

static void reply_line(struct buffer *out, char type, const char *text) {
    buffer_byte(out, type);
    buffer_text(out, text);
    buffer_text(out, "\r\n");
}

void reply_status(struct buffer *out, const char *status) {
    reply_line(out, '+', status);
}

void reply_integer(struct buffer *out, int64_t number) {
    if (number < 0)
        tierce__buffer_format(out, ":%lld\r\n", (long long)number);
    else
        resp_header(out, ':', (uint64_t)number);
}

void reply_nil(struct buffer *out, bool resp3) {
    buffer_text(out, resp3 ? "_\r\n" : "$-1\r\n");
}

void reply_map(struct buffer *out, bool resp3, size_t pairs) {
    resp_header(out, resp3 ? '%' : '*', resp3 ? pairs : 2 * pairs);
}

void reply_words(struct buffer *out, const struct bytes *words, size_t count) {
    resp_array(out, count);
    for (size_t i = 0; i < count; i++)
        resp_bytes(out, words[i]);
}

void reply_error(struct buffer *out, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    text_format_line(text, sizeof text, format, arguments);
    va_end(arguments);
    reply_line(out, '-', text);
}
