/* The listening sockets. They run on the first worker, and deal connections out to all. */
#ifndef TIERCE_SERVER_LISTENERS_H
#define TIERCE_SERVER_LISTENERS_H

#include "server/server.h"

struct listeners {
    struct server *server;
    struct evconnlistener **sockets; /* in the order of the config's addresses */
    size_t count;
    struct event *resume;
    size_t next_worker;
};

/* Close them even if this fails. Closing twice is harmless. */
int listeners_open(struct listeners *listeners, struct server *server);
void listeners_close(struct listeners *listeners);

#endif
