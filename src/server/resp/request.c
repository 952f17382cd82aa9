#include "server/resp/request.h"

#include <ctype.h>

enum { MAX_DIGITS = 18 };

static const char too_large[] = "the request is too large";

static enum request_status refuse(struct request *request, const char *why) {
    request->error = why;
    return REQUEST_REFUSED;
}

/* Reads the "123\r\n" after the type byte at `*at`, and moves past it. */
static inline enum request_status read_length(const char *data, size_t size, size_t *at,
                                              size_t *length) {
    size_t first = *at + 1;
    size_t i = first;
    uint64_t number = 0;
    for (; i < size && data[i] >= '0' && data[i] <= '9'; i++) {
        if (i - first == MAX_DIGITS)
            return REQUEST_REFUSED;
        number = number * 10 + (uint64_t)(data[i] - '0');
    }
    if (i == size)
        return REQUEST_PARTIAL;
    if (i == first || data[i] != '\r')
        return REQUEST_REFUSED;
    if (i + 1 == size)
        return REQUEST_PARTIAL;
    if (data[i + 1] != '\n')
        return REQUEST_REFUSED;
    *at = i + 2;
    *length = number < SIZE_MAX / 2 ? (size_t)number : SIZE_MAX / 2;
    return REQUEST_READY;
}

static inline enum request_status parse_array(struct request *request,
                                              struct request_progress *progress, const char *data,
                                              size_t size, size_t limit) {
    size_t at = 0;
    size_t count = 0;
    enum request_status status = read_length(data, size, &at, &count);
    if (status == REQUEST_REFUSED)
        return refuse(request, "invalid multibulk length");
    if (status == REQUEST_PARTIAL)
        return status;
    if (count > REQUEST_MAX_WORDS)
        return refuse(request, "the request has too many arguments");
    if (progress->offset)
        at = progress->offset;
    for (size_t i = progress->words; i < count; i++) {
        size_t start = at;
        size_t length = 0;
        if (at < size && data[at] != '$')
            return refuse(request, "expected '$'");
        status = at < size ? read_length(data, size, &at, &length) : REQUEST_PARTIAL;
        if (status == REQUEST_REFUSED)
            return refuse(request, "invalid bulk length");
        if (status == REQUEST_READY && at + length + 2 > limit)
            return refuse(request, too_large);
        if (status == REQUEST_PARTIAL || at + length + 2 > size) {
            *progress = (struct request_progress){start, i};
            return REQUEST_PARTIAL;
        }
        if (memcmp(data + at + length, "\r\n", 2) != 0)
            return refuse(request, "a bulk string is longer than it says");
        request->words[i] = (struct bytes){data + at, length};
        at += length + 2;
    }
    request->count = count;
    request->size = at;
    return REQUEST_READY;
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static int hex_value(char digit) {
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

/* Reads what follows a backslash between double quotes. */
static char unescape(char **at, const char *end) {
    static const char letters[] = "nrtba";
    static const char meanings[] = "\n\r\t\b\a";
    char *next = *at;
    if (*next == 'x' && end - next > 2 && isxdigit((unsigned char)next[1]) &&
        isxdigit((unsigned char)next[2])) {
        *at += 3;
        return (char)(hex_value(next[1]) << 4 | hex_value(next[2]));
    }
    *at += 1;
    const char *letter = memchr(letters, *next, sizeof letters - 1);
    return (char)(letter ? meanings[letter - letters] : *next);
}

/* Quotes work as in redis-cli. Returns the word's end, or NULL if they are unbalanced. */
static char *read_word(char *at, const char *end, struct bytes *word) {
    char *out = at;
    char quote = 0;
    word->data = out;
    while (at < end && (quote || !is_blank(*at))) {
        char byte = *at++;
        if (!quote && (byte == '"' || byte == '\'')) {
            quote = byte;
        } else if (quote && byte == quote) {
            if (at < end && !is_blank(*at))
                return NULL;
            quote = 0;
        } else if (byte == '\\' && at < end && (quote == '"' || (quote && *at == quote))) {
            *out++ = unescape(&at, end);
        } else {
            *out++ = byte;
        }
    }
    word->size = (size_t)(out - word->data);
    return quote ? NULL : at;
}

/* A web page can make a browser send a request here, with commands in its body. */
static bool is_http(const char *line, const char *end) {
    while (end > line && is_blank(end[-1]))
        end--;
    size_t size = (size_t)(end - line);
    size_t version = strlen(" HTTP/1.1");
    return (size > version && memcmp(end - version, " HTTP/", 6) == 0) ||
           (size >= 5 && (word_is((struct bytes){line, 5}, "POST ") ||
                          word_is((struct bytes){line, 5}, "HOST:")));
}

static enum request_status parse_inline(struct request *request, struct request_progress *progress,
                                        char *data, size_t size, size_t limit) {
    /* Not text: most often a TLS handshake, which would otherwise wait for a reply. */
    if ((unsigned char)data[0] < ' ' && !isspace((unsigned char)data[0]))
        return refuse(request, "expected a command; this port does not speak TLS");
    limit = limit < REQUEST_MAX_INLINE ? limit : REQUEST_MAX_INLINE;
    size_t visible = size < limit ? size : limit;
    const char *end = memchr(data + progress->offset, '\n', visible - progress->offset);
    if (!end) {
        progress->offset = visible;
        return size < limit ? REQUEST_PARTIAL : refuse(request, too_large);
    }
    *progress = (struct request_progress){0};
    if (is_http(data, end))
        return refuse(request, "this port speaks the Redis protocol, not HTTP");
    request->count = 0;
    request->size = (size_t)(end - data) + 1;
    for (char *at = data; at < end;) {
        if (is_blank(*at))
            at++;
        else if (!(at = read_word(at, end, &request->words[request->count++])))
            return refuse(request, "unbalanced quotes in request");
    }
    return REQUEST_READY;
}

enum request_status request_parse(struct request *request, struct request_progress *progress,
                                  char *data, size_t size, size_t limit) {
    if (!size)
        return REQUEST_PARTIAL;
    if (data[0] != '*')
        return parse_inline(request, progress, data, size, limit);
    for (;;) {
        bool resumed = progress->offset != 0;
        enum request_status status = parse_array(request, progress, data, size, limit);
        if (status != REQUEST_READY || !resumed)
            return status;
        /* It is whole now. The bytes may have moved, so the earlier words are found again. */
        *progress = (struct request_progress){0};
    }
}
