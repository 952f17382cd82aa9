/* `tierce serve`.
 *
 *   main thread    signals, reloads, and work that blocks
 *   workers        each has an event loop, a tierce_queue and a share of the connections;
 *                  the first also accepts them
 *   admin thread   the admin port
 *   state thread   state_dir
 *   feed threads   one for each followed origin */
#ifndef TIERCE_SERVER_SERVER_H
#define TIERCE_SERVER_SERVER_H

#include <stdatomic.h>

#include "server/catalog.h"
#include "server/feeds.h"
#include "server/mailbox.h"
#include "server/refusals.h"
#include "server/state/state.h"
#include "server/stream.h"
#include "server/tokens.h"

/* What a reload replaces. */
struct generation {
    struct config *config;
    struct catalog *catalog;
    SSL_CTX *tls; /* or NULL */
};

struct server {
    struct config *config; /* as it was at the start; only its spaces are ever outdated */
    struct log *log;
    struct backend backend;
    struct feeds feeds;
    struct state *state;
    struct tokens tokens;
    struct worker_inbox mailbox; /* the main thread's */
    int64_t started_at;
    int64_t max_connections; /* the config's, or what the limit on open files allows */
    atomic_int_fast64_t connections, connections_accepted, connections_refused, connections_dropped;
    struct refusals refusals;
    struct worker *workers;
    size_t worker_count;

    /* The main thread's own. */
    struct event_base *base;
    struct generation current;
    struct admin *admin; /* or NULL */
    size_t workers_running;
    bool stopping;
};

/* Runs until SIGTERM or SIGINT. TIERCE_QUEUED: Redis lacks some invalidations. */
int server_run(const char *config_path, bool json_log);

#endif
