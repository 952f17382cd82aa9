/* Bytes from users, and the places where they must stay text. */
#ifndef TIERCE_SERVER_TEXT_H
#define TIERCE_SERVER_TEXT_H

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes, with no NUL after them. */
struct word {
    const char *data;
    size_t size;
};

static inline struct word word_of(const char *text) {
    return (struct word){text, strlen(text)};
}

static inline bool word_equal(struct word a, struct word b) {
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

/* Ignores the word's case; `name` is in upper case. */
static inline bool word_is(struct word word, const char *name) {
    for (size_t i = 0; i < word.size; i++) {
        char byte = word.data[i];
        if (!name[i] || name[i] != (byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte))
            return false;
    }
    return !name[word.size];
}

/* Up to 18 digits, with no sign. */
bool word_to_number(struct word word, int64_t *number);

/* False if it does not fit, or holds a NUL. */
bool word_to_text(struct word word, char *text, size_t capacity);

/* Both turn control characters into spaces. */
void text_make_line(char *text, size_t size);
void text_format_line(char *line, size_t capacity, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* If the bytes are not UTF-8, those outside ASCII become question marks. NULL without memory. */
json_t *text_to_json(const char *bytes, size_t size);

#endif
