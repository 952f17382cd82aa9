/* Sockets for links. One thread runs the loop: it connects, reads and closes.
 * Any thread may write, carry a request on a spare link, and read as a poller (poller.h). */
#ifndef TIERCE_NET_H
#define TIERCE_NET_H

#include <event2/event.h>
#include <openssl/types.h>

#include "redis/link.h"

struct connection;
struct borrowed_poller;

struct net {
    struct hub *hub;
    /* These begin and end a step: a time under the owner's lock, in which links may be used. A
     * thread that needs a connection's lock as well takes that first. */
    void (*enter)(struct net *net);
    void (*leave)(struct net *net);

    struct event_base *base;
    struct event *wake, *alarm;
    int wake_fd, alarm_fd;
    int64_t alarm_at;
    bool awake; /* the loop will look at the hub again without being told */
    SSL_CTX *tls;
    struct list connections;
    struct borrowed_poller *poller; /* the one that may borrow sockets, until `poller_until` */
    int64_t poller_until;
};

/* Free the net even if this fails. */
int tierce__net_init(struct net *net, struct hub *hub);
void tierce__net_free(struct net *net);

/* One turn of the loop: the hub's work, then a wait for the next event. */
void tierce__net_turn(struct net *net, void (*step)(struct net *net));

/* Inside a step: true if there is output, a changed link or an earlier timer for the loop. */
static inline bool net_has_news(const struct net *net) {
    const struct hub *hub = net->hub;
    return !list_empty(&hub->writable) || !list_empty(&hub->changed) ||
           timers_next(hub->timers) < net->alarm_at;
}

/* Inside a step: true if all that waits to be written will go with the next replies. */
bool tierce__net_writes_soon(const struct net *net);

/* At the end of a step: sets the loop's alarm. If true, call tierce__net_wake after the step. */
bool tierce__net_plan(struct net *net);
void tierce__net_wake(struct net *net);

/* Inside a step: makes the loop take a step of its own no later than `time`. */
void tierce__net_look_by(struct net *net, int64_t time);

/* Inside a step: takes the output of up to `most` links that nobody else is
 * writing. Pass each to tierce__connection_send after the step. */
size_t tierce__net_take_writable(struct net *net, struct connection **writable, size_t most);
bool tierce__connection_send(struct connection *connection); /* true if it has sent all */

/* Inside a step, which it leaves while it waits. If only the main link to a near server has output,
 * sends that and reads in the loop's place, which saves waking two threads. It stops at the last
 * reply, or when no call is open. False if it has done nothing. */
bool tierce__net_stand_in(struct net *net, const size_t *open_calls, int64_t deadline);

/* Inside a step, which it leaves while it waits: sends a spare link's request
 * and reads the reply, until the deadline. */
void tierce__net_carry(struct net *net, struct link *link, int64_t deadline);

#endif
