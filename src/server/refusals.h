/* The commands that clients sent and the sidecar does not have. Many cache layers swallow the error
 * and go on with a wrong result, so it must show elsewhere. Any thread may use these. */
#ifndef TIERCE_SERVER_REFUSALS_H
#define TIERCE_SERVER_REFUSALS_H

#include <pthread.h>

#include "base/bytes.h"
#include "server/log.h"

enum { MOST_REFUSED_NAMES = 64, REFUSED_NAME_SIZE = 32 };

struct refused_names {
    size_t count;
    struct refused_name {
        char name[REFUSED_NAME_SIZE]; /* in upper case, and safe as a label */
        int64_t times;
    } items[MOST_REFUSED_NAMES];
};

struct refusals {
    pthread_mutex_t lock;
    struct refused_names names;
};

/* Logs the first of each name. Odd names, and those that no longer fit, count as "other". */
void refusals_note(struct refusals *refusals, const struct log *log, struct bytes name,
                   const char *reason);

struct refused_names refusals_read(struct refusals *refusals);

#endif
