/* Option structs begin with their size, and may come from an older or a newer header. */
#ifndef TIERCE_SIZED_H
#define TIERCE_SIZED_H

#include <stdio.h>
#include <string.h>

#include "base/error.h"

enum { LARGEST_SIZED = 65536 };

static inline int sized_refuse(const char *type, const char *why) {
    char message[ERROR_SIZE];
    snprintf(message, sizeof message, "%s%s", type, why);
    tierce_error_set(TIERCE_EINVAL, message);
    return TIERCE_EINVAL;
}

/* What `from` lacks, or all if it is NULL, becomes zero. */
static inline int sized_copy(void *to, size_t size, const void *from, const char *type) {
    memset(to, 0, size);
    if (from) {
        size_t given = *(const size_t *)from;
        if (given < sizeof given || given > LARGEST_SIZED)
            return sized_refuse(type, ".size is not set: start from TIERCE_INIT");
        for (size_t i = size; i < given; i++)
            if (((const char *)from)[i])
                return sized_refuse(type, " sets an option newer than this library");
        memcpy(to, from, given < size ? given : size);
    }
    *(size_t *)to = size;
    return TIERCE_OK;
}

#endif
