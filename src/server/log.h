/* The sidecar's log: one line on standard error for each change of state. Any thread may write. */
#ifndef TIERCE_SERVER_LOG_H
#define TIERCE_SERVER_LOG_H

#include "tierce.h"

struct log {
    bool json;
};

void log_line(const struct log *log, tierce_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For tierce_options.log. */
void log_from_cache(tierce_log_level level, const char *line, void *log);

#endif
