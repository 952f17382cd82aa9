/* What answers each path. The table of paths is in routes.c. */
#ifndef TIERCE_SERVER_ADMIN_HANDLERS_H
#define TIERCE_SERVER_ADMIN_HANDLERS_H

#include "server/admin/history.h"
#include "server/admin/http.h"
#include "server/server.h"

/* All but the atomics and the mailbox belong to the admin thread. */
struct site {
    struct server *server;
    tierce *cache;
    char host_name[256];
    char instance[17]; /* random, so that a sidecar reached by two addresses counts once */
    struct history history;
    struct worker_inbox mailbox;
    size_t inspections; /* with the main thread now */
    atomic_bool draining;
};

typedef void handler(struct site *site, struct evhttp_request *request);

handler serve_metrics, serve_status, serve_history, serve_mode, serve_hot_keys, serve_inspection;

/* False if the dashboard has no such file. */
bool serve_dashboard(struct evhttp_request *request, const char *path);

/* evhttp's callback for every request. */
void route_request(struct evhttp_request *request, void *site);

#endif
