/* ${NAME} and ${NAME:-default} in a config's texts. */
#ifndef TIERCE_SERVER_VARIABLES_H
#define TIERCE_SERVER_VARIABLES_H

#include "base/buffer.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Appends the text and a NUL. Each variable loses one final line end. */
int variables_expand(const char *text, struct buffer *out);

/* A secret that was written with echo has one. */
size_t size_without_line_end(const char *text);

#endif
