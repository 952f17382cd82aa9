/* Runs of bytes, and little-endian numbers in stored formats. */
#ifndef TIERCE_BYTES_H
#define TIERCE_BYTES_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const char *data;
    size_t size;
};

static inline struct bytes bytes_of(const char *text) {
    return (struct bytes){text, strlen(text)};
}

static inline bool bytes_start_with(struct bytes all, struct bytes start) {
    return all.size >= start.size && (!start.size || !memcmp(all.data, start.data, start.size));
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && bytes_start_with(a, b);
}

/* An order for sorting and searching: the shorter first. */
static inline int bytes_compare(struct bytes a, struct bytes b) {
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.data, b.data, a.size);
}

static inline struct bytes bytes_after(struct bytes all, size_t skipped) {
    return (struct bytes){all.data + skipped, all.size - skipped};
}

/* Takes what stands before the first `separator`, or all, off `rest`. */
static inline struct bytes bytes_split(struct bytes *rest, char separator) {
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    struct bytes part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    if (rest->size)
        *rest = bytes_after(*rest, part.size + (found != NULL));
    return part;
}

/* Digits only, and few enough not to overflow. */
static inline bool bytes_to_number(struct bytes text, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return text.size > 0 && text.size <= 18;
}

/* Sets `number` only if the text is one in that range. */
static inline bool bytes_to_range(struct bytes text, int64_t least, int64_t most, int64_t *number) {
    uint64_t found;
    if (!bytes_to_number(text, &found) || (int64_t)found < least || (int64_t)found > most)
        return false;
    *number = (int64_t)found;
    return true;
}

/* For text from elsewhere that goes into a log or a reply. */
static inline void make_one_line(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7F)
            *text = ' ';
}

static inline uint64_t load_le(const char *from, size_t size) {
    uint64_t number = 0;
    memcpy(&number, from, size);
    return le64toh(number);
}

static inline void store_le(char *to, size_t size, uint64_t number) {
    number = htole64(number);
    memcpy(to, &number, size);
}

#endif
