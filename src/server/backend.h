/* The cache and its databases, opened as a config describes them. */
#ifndef TIERCE_SERVER_BACKEND_H
#define TIERCE_SERVER_BACKEND_H

#include <pthread.h>

#include "server/config/config.h"

enum { BACKEND_VISIT_MS = 3000, DATABASES = 16 };

struct backend_origin {
    struct backend_origin *next;
    tierce_origin *origin;
    tierce_sql *db; /* NULL without a url */
    uint64_t settings_hash;
    uint64_t saved_dataset; /* what state_dir has for its URL */
};

/* The further spaces like "*" that SELECT gives. Each is opened on its first use, by any thread. */
struct databases {
    pthread_mutex_t lock;
    const tierce_space_options *options; /* those of "*"; NULL if there can be none */
    tierce_space *spaces[DATABASES];
};

struct backend {
    tierce *cache;
    struct backend_origin *origins;
    const struct log *log; /* NULL unless it serves */
    bool rehearsal;
    struct databases databases;
};

/* Close the backend even if one of these fails. */
int backend_open(struct backend *backend, const struct config *config, struct log *log);

/* For a command that looks at Redis: it is silent, and waits longer than a server would. */
int backend_visit(struct backend *backend, const struct config *config);

/* One that reaches no Redis and scans no database, to find what is wrong in a config. */
int backend_rehearse(struct backend *backend, const struct config *config);

/* Opens the origins that are not open yet. One that is open keeps its settings. */
int backend_add_origins(struct backend *backend, const struct config *config);

const struct backend_origin *backend_origin(const struct backend *backend, const char *name);

/* Lets new queries meet their databases before they serve, for a second at most. */
void backend_survey(const struct backend *backend);

/* Closes the idle connections to every database. */
void backend_reconnect(const struct backend *backend);

/* Whether an origin of this name is open with other settings. */
bool backend_origin_differs(const struct backend *backend, const struct config_origin *origin);

/* Waits until each shard is in use or has a known problem. True if all are in use. */
bool backend_await_redis(const struct backend *backend, int64_t timeout_ms);

/* Returns what tierce_close does. */
int backend_close(struct backend *backend);

#endif
