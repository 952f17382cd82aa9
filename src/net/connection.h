/* The socket behind one link, through all of its sessions. */
#ifndef TIERCE_CONNECTION_H
#define TIERCE_CONNECTION_H

#include <pthread.h>

#include "net/net.h"
#include "net/resolver.h"

struct connection {
    struct list node;
    struct net *net;
    struct link *link;

    /* The loop's alone. */
    struct endpoint endpoint;
    struct resolution *resolution;
    struct event *resolved, *readable, *writable, *review;
    struct address address;
    size_t first_address, tried;
    const struct url *url;
    bool resolution_used;

    /* Changed by the loop under the lock, which a writer holds too. */
    pthread_mutex_t lock;
    uint32_t session;
    int fd;
    SSL *tls;
    enum { PHASE_CLOSED, PHASE_RESOLVING, PHASE_CONNECTING, PHASE_HANDSHAKE, PHASE_OPEN } phase;
    struct buffer taken; /* from the link */
    struct buffer wire;  /* not yet sent */
    struct buffer plain; /* decrypted */
    size_t sent;

    struct guest *_Atomic guest; /* reads in the loop's place; changed inside a step */
};

/* What the link looked like when the loop took it off the hub's list. */
struct change {
    struct connection *connection;
    struct connection *leader;
    struct endpoint endpoint;
    const struct url *url;
    uint32_t session;
    bool connect, lend;
};

struct connection *tierce__connection_new(struct net *net, struct link *link);
void tierce__connection_free(struct connection *connection);

/* On the loop, outside a step. */
void tierce__connection_change(const struct change *change);
void tierce__connection_flush(struct connection *connection);

#endif
