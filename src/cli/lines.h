/* Keys or ids from a file, one a line. */
#ifndef TIERCE_CLI_LINES_H
#define TIERCE_CLI_LINES_H

#include "base/buffer.h"
#include "server/text.h"

struct lines {
    struct buffer text, list;
    const struct bytes *items;
    size_t count;
};

/* "-" is standard input. Skips a byte-order mark, blank lines and the blanks around a line. Free
 * the lines even if this fails. */
int lines_read(struct lines *lines, const char *path);
void lines_free(struct lines *lines);

/* Counts from 1. */
size_t lines_number(const struct lines *lines, size_t index);

#endif
