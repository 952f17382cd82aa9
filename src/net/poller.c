#include "net/poller.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "net/connection.h"

#define PERIOD (2 * MILLISECOND)
#define LONGEST_PAUSE MILLISECOND
enum { BUSY_READS = 8 };

/* Below this redis_timeout nothing is lent: a poller's pause could pass for a slow server. */
#define LEAST_TIMEOUT (50 * MILLISECOND)

static void close_descriptors(const struct borrowed_poller *poller) {
    if (poller->fd >= 0)
        close(poller->fd);
    if (poller->signal_fd >= 0)
        close(poller->signal_fd);
}

static bool watch(const struct borrowed_poller *poller, int fd, struct connection *connection) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    return epoll_ctl(poller->fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int tierce__poller_open(struct borrowed_poller *poller) {
    poller->busy_reads = BUSY_READS;
    poller->fd = epoll_create1(EPOLL_CLOEXEC);
    poller->signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (poller->fd >= 0 && poller->signal_fd >= 0 && watch(poller, poller->signal_fd, NULL))
        return TIERCE_OK;
    tierce__fail(TIERCE_ESYSTEM, "cannot get a file descriptor: %s", strerrordesc_np(errno));
    close_descriptors(poller);
    return TIERCE_ESYSTEM;
}

static void take_from_poller(struct connection *connection) {
    struct borrowed_poller *poller = atomic_exchange(&connection->poller, NULL);
    if (!poller)
        return;
    assert(poller->sockets);
    epoll_ctl(poller->fd, EPOLL_CTL_DEL, connection->fd, NULL);
    poller->sockets--;
}

void tierce__poller_close(struct net *net, struct borrowed_poller *poller) {
    if (net->poller == poller)
        net->poller = NULL;
    LIST_EACH (struct connection, connection, &net->connections, node)
        if (connection->poller == poller)
            take_from_poller(connection);
    close_descriptors(poller);
    free(poller->room);
}

static struct borrowed_poller *busy_poller(const struct net *net) {
    return net->hub->timers->now < net->poller_until ? net->poller : NULL;
}

void tierce__poller_note_poll(struct net *net, struct borrowed_poller *poller, size_t reads) {
    int64_t now = net->hub->timers->now;
    bool paused = now - poller->polled_at > LONGEST_PAUSE;
    poller->polled_at = now;
    poller->reads += reads;
    if (!paused && now - poller->counting_since < PERIOD)
        return;
    bool busy =
        !paused && poller->reads >= poller->busy_reads && net->hub->timeout >= LEAST_TIMEOUT;
    poller->counting_since = now;
    poller->reads = 0;
    if (!busy || (busy_poller(net) && net->poller != poller))
        return;
    if (!poller->room)
        poller->room = malloc(POLLER_ROOM_SIZE);
    net->poller = poller->room ? poller : NULL;
    net->poller_until = now + PERIOD + LONGEST_PAUSE;
}

void tierce__poller_recall(struct connection *connection) {
    struct net *net = connection->net;
    if (!connection->recall_timer || !event_pending(connection->recall_timer, EV_TIMEOUT, NULL))
        return;
    event_del(connection->recall_timer);
    net->enter(net);
    take_from_poller(connection);
    net->leave(net);
}

static void on_recall_timer(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connection *connection = argument;
    struct net *net = connection->net;
    net->enter(net);
    bool stays = connection->poller && connection->poller == busy_poller(net);
    net->leave(net);
    if (stays)
        return;
    pthread_mutex_lock(&connection->lock);
    tierce__poller_recall(connection);
    event_add(connection->readable, NULL); /* if this fails, the link's watchdog closes it */
    pthread_mutex_unlock(&connection->lock);
}

void tierce__poller_offer(struct connection *connection) {
    struct net *net = connection->net;
    struct borrowed_poller *poller = busy_poller(net);
    if (!poller || !link_merges_requests(connection->link))
        return;
    assert(!connection->poller);
    if (!connection->recall_timer)
        connection->recall_timer =
            event_new(net->base, -1, EV_PERSIST, on_recall_timer, connection);
    struct timeval period = {.tv_usec = PERIOD / MICROSECOND};
    if (!connection->recall_timer || event_add(connection->recall_timer, &period) < 0)
        return;
    if (!watch(poller, connection->fd, connection)) {
        event_del(connection->recall_timer);
        return;
    }
    event_del(connection->readable);
    connection->poller = poller;
    poller->sockets++;
}
