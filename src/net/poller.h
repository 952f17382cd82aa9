/* A poller is a thread with an event loop of its own that reads sockets in the loop's place.
 * A reply that it waits for then wakes one thread, not two, and stays in one processor's cache.
 *
 * Others wait on those sockets too, so they are lent only to a poller that is polling without a
 * pause, and the loop takes them back a few milliseconds after that stops. */
#ifndef TIERCE_POLLER_H
#define TIERCE_POLLER_H

#include <stdatomic.h>

#include "net/net.h"

enum { POLLER_ROOM_SIZE = 64 * 1024 };

struct borrowed_poller {
    int fd;                /* an epoll instance over `signal_fd` and the borrowed sockets */
    int signal_fd;         /* an eventfd, for the owner's use */
    atomic_size_t sockets; /* borrowed now */
    char *room;            /* POLLER_ROOM_SIZE bytes to read into */
    struct connection *last_read;
    int64_t polled_at, counting_since;
    size_t reads;
    size_t busy_reads; /* so many in a period, without a longer pause, make it busy */
};

int tierce__poller_open(struct borrowed_poller *poller);

/* Inside a step: gives back its sockets, and closes its own descriptors. */
void tierce__poller_close(struct net *net, struct borrowed_poller *poller);

/* Call this inside a step at each poll, with the number of reads that the poll has started. */
void tierce__poller_note_poll(struct net *net, struct borrowed_poller *poller, size_t reads);

/* Outside a step: delivers what the borrowed sockets have, and in time resets `signal_fd`. */
void tierce__poller_read(struct borrowed_poller *poller);

/* On the loop, inside a step and after a read: lends the socket if some poller is busy. */
void tierce__poller_offer(struct connection *connection);

/* On the loop, with the connection's lock: takes the socket back, if it is lent. */
void tierce__poller_recall(struct connection *connection);

#endif
