/* Bytes from users, and the places where they must stay text. */
#ifndef TIERCE_SERVER_TEXT_H
#define TIERCE_SERVER_TEXT_H

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"

/* Ignores the word's case; `name` is in upper case. */
static inline bool word_is(struct bytes word, const char *name) {
    for (size_t i = 0; i < word.size; i++) {
        char byte = word.data[i];
        if (!name[i] || name[i] != (byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte))
            return false;
    }
    return !name[word.size];
}

/* False if it does not fit, or holds a NUL. */
bool word_to_text(struct bytes word, char *text, size_t capacity);

/* Turns control characters into spaces. */
void text_format_line(char *line, size_t capacity, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

#endif
