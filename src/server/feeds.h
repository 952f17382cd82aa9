/* The feeds of a config's followed origins: one for each that has spaces to follow. */
#ifndef TIERCE_SERVER_FEEDS_H
#define TIERCE_SERVER_FEEDS_H

#include <pthread.h>

#include "base/list.h"
#include "server/catalog.h"

/* What the library is asked to follow for one origin. */
struct feed_request {
    tierce_sql *db;
    tierce_sql_follow_options options; /* without spaces if there is nothing to follow */
};

/* It points into the config. Free it even if this fails. */
int feed_request_make(struct feed_request *request, const struct backend *backend,
                      const struct config *config, const struct config_origin *origin);
void feed_request_free(struct feed_request *request);

/* Finds what is wrong in the rules without a database, and starts nothing. */
int feeds_vet(const struct backend *backend, const struct config *config);

struct feed {
    struct list link;
    tierce_sql_feed *running;
    uint64_t settings_hash;
    char origin[TIERCE_MAX_NAME + 1];
    size_t space_count;
    tierce_space *spaces[];
};

/* Only the main thread starts and stops them. */
struct feeds {
    pthread_mutex_t lock;
    struct list running;
};

void feeds_init(struct feeds *feeds);

/* Starts those that are not running, once the catalog's spaces are open. */
int feeds_start(struct feeds *feeds, const struct backend *backend, const struct catalog *catalog);

/* Stops those that `next` does not ask for as they are, before its spaces open. NULL stops all. */
void feeds_stop(struct feeds *feeds, const struct backend *backend, const struct config *next);

/* From any thread. No feed stops meanwhile. */
void feeds_visit(struct feeds *feeds, void (*visit)(const struct feed *feed, void *user),
                 void *user);

#endif
