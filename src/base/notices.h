/* Log lines that wait to be delivered outside the lock. */
#ifndef TIERCE_NOTICES_H
#define TIERCE_NOTICES_H

#include "base/buffer.h"
#include "base/compiler.h"
#include "tierce.h"

struct notices {
    struct buffer lines; /* each is a level byte, the text and a NUL */
    bool wanted;
};

COLD void tierce__notice(struct notices *notices, tierce_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
