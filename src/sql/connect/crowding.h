/* When to ask a server for a connection, after it has refused one for having too many. It is then
 * asked for one at a time, with longer and longer pauses. The owner passes the time and locks. */
#ifndef TIERCE_SQL_CROWDING_H
#define TIERCE_SQL_CROWDING_H

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"
#include "base/error.h"

/* Start from {0}. */
struct crowding {
    int64_t until; /* when the last refusal is forgotten */
    int64_t refused_at;
    int64_t pause; /* 0 once there is reason to hope for room */
    size_t dialing;
    char why[ERROR_SIZE];
};

/* The earliest time for the next attempt, while `open` connections are held. */
int64_t tierce__sql_crowding_dial_at(const struct crowding *crowding, size_t open, int64_t now);

/* For an attempt that began at `dialed_at`. */
void tierce__sql_crowding_refused(struct crowding *crowding, int64_t dialed_at, int64_t now,
                                  const char *why);

/* A connection was granted, or one was closed. */
static inline void crowding_eased(struct crowding *crowding) {
    crowding->pause = 0;
}

/* The server failed in another way. */
static inline void crowding_forget(struct crowding *crowding) {
    crowding->until = crowding->pause = 0;
}

/* True if the refusals have lasted longer than a server takes to notice a closed connection. */
bool tierce__sql_crowding_persists(const struct crowding *crowding);

#endif
