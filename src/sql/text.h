/* Characters, whatever the process's locale. */
#ifndef TIERCE_SQL_TEXT_H
#define TIERCE_SQL_TEXT_H

#include <stdbool.h>
#include <stddef.h>

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char ascii_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool starts_word(char c) {
    return (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || c == '_' || (c & 0x80);
}

/* -1 if it is no hexadecimal digit. */
static inline int hex_value(char c) {
    char lower = ascii_lower(c);
    return is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static inline char hex_digit(unsigned value) {
    return "0123456789abcdef"[value & 15];
}

/* The bytes in the UTF-8 character at `at`, or 0 if it is not a valid one. */
static inline size_t utf8_size(const char *at, const char *end) {
    const unsigned char *bytes = (const unsigned char *)at;
    if (bytes[0] < 0x80)
        return 1;
    size_t size = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || (size_t)(end - at) < size)
        return 0;
    /* The second byte rules out long forms, surrogates and what lies past U+10FFFF. */
    unsigned low = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
    unsigned high = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < size; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return size;
}

#endif
