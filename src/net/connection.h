/* The socket behind one link, through all of its sessions. */
#ifndef TIERCE_CONNECTION_H
#define TIERCE_CONNECTION_H

#include <errno.h>
#include <pthread.h>

#include "base/error.h"
#include "net/net.h"
#include "net/resolver.h"

struct connection {
    struct list node;
    struct net *net;
    struct link *link;

    /* Only the loop's thread uses these. */
    struct endpoint endpoint;
    struct resolution *resolution;
    struct event *resolved, *readable, *writable;
    struct event
        *recall_timer; /* a timer that takes the socket back from a poller that has paused */
    struct socket_address address;
    size_t first_address; /* moves on when connecting hangs, so the next attempt starts elsewhere */
    size_t tried;
    const struct url *url;
    bool resolution_used;

    /* The loop changes these under `lock`, which any thread that sends or receives holds too. */
    pthread_mutex_t lock;
    uint32_t session;
    int fd;
    /* The loop watches a main link's socket through this epoll descriptor. Any thread can shut it,
     * and then stands in for the loop as the socket's reader. */
    int gate;
    bool has_stand_in;
    SSL *tls;
    enum { PHASE_CLOSED, PHASE_RESOLVING, PHASE_CONNECTING, PHASE_HANDSHAKE, PHASE_OPEN } phase;
    struct buffer taken; /* taken from the link, and not yet encrypted */
    struct buffer wire;  /* ready for the socket, and sent as far as `sent` */
    struct buffer plain; /* received and decrypted */
    size_t sent;

    struct borrowed_poller *_Atomic poller; /* reads in the loop's place; changed inside a step */
};

/* What the link looked like when the loop took it off the hub's list. */
struct link_change {
    struct connection *connection;
    struct connection *main_link;
    struct endpoint endpoint;
    const struct url *url;
    uint32_t session;
    bool connect;
    bool lend; /* it is a spare that is ready, so the loop stops reading it */
};

static inline bool is_current(const struct connection *connection) {
    return connection->session == connection->link->session;
}

static inline int system_error(void) {
    return tierce__fail(TIERCE_EREDIS, "%s", strerrordesc_np(errno));
}

/* ---- transfer.c. The caller holds the connection's lock, or is the loop. ---- */

/* Closes the link with the last error. The loop closes the socket when it sees that change. */
void tierce__connection_fail(struct connection *connection);
/* Sends what was taken from the link. TIERCE_PENDING if the socket is full. */
int tierce__send_taken(struct connection *connection);
/* Reads up to `*size` bytes, and sets that to how many the link got. Unless it fails, it ends
 * inside a step. */
int tierce__read_into_link(struct connection *connection, char *room, size_t *size);
int tierce__set_gate(const struct connection *connection, int operation, uint32_t events);

/* ---- connection.c ---- */

struct connection *tierce__connection_new(struct net *net, struct link *link);
void tierce__connection_free(struct connection *connection);

/* The loop calls these outside a step. */
void tierce__connection_change(const struct link_change *change);
void tierce__connection_flush(struct connection *connection);

#endif
