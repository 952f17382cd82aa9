/* The sidecar's log: one line on standard error for each change of state. Any thread may write. */
#ifndef TIERCE_SERVER_LOG_H
#define TIERCE_SERVER_LOG_H

#include "tierce.h"

struct log {
    bool json;
};

void log_line(const struct log *log, tierce_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* One thread's warnings about clients. */
struct complaints {
    const struct log *log;
    int64_t quiet_until;
};

/* Logs at most one warning in ten seconds, so that clients cannot flood the log. */
void log_complaint(struct complaints *complaints, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For tierce_options.log. */
void log_from_cache(tierce_log_level level, const char *line, void *log);

#endif
