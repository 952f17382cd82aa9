#include "net/guest.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "net/connection.h"

/* A guest is busy after a period with this many reads and no longer pause. */
#define PERIOD (2 * MILLISECOND)
#define LONGEST_PAUSE MILLISECOND
enum { BUSY_READS = 32 };

/* Below this redis_timeout nothing is lent: a guest's pause could pass for a slow server. */
#define LEAST_TIMEOUT (50 * MILLISECOND)

static void close_descriptors(const struct guest *guest) {
    if (guest->fd >= 0)
        close(guest->fd);
    if (guest->signal_fd >= 0)
        close(guest->signal_fd);
}

static bool watch(const struct guest *guest, int fd, struct connection *connection) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    return epoll_ctl(guest->fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

int tierce__guest_open(struct guest *guest) {
    guest->fd = epoll_create1(EPOLL_CLOEXEC);
    guest->signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (guest->fd >= 0 && guest->signal_fd >= 0 && watch(guest, guest->signal_fd, NULL))
        return TIERCE_OK;
    tierce__fail(TIERCE_ESYSTEM, "cannot get a file descriptor: %s", strerrordesc_np(errno));
    close_descriptors(guest);
    return TIERCE_ESYSTEM;
}

static void take_from_guest(struct connection *connection) {
    struct guest *guest = atomic_exchange(&connection->guest, NULL);
    if (!guest)
        return;
    assert(guest->sockets);
    epoll_ctl(guest->fd, EPOLL_CTL_DEL, connection->fd, NULL);
    guest->sockets--;
}

void tierce__guest_close(struct net *net, struct guest *guest) {
    if (net->guest == guest)
        net->guest = NULL;
    LIST_EACH (struct connection, connection, &net->connections, node)
        if (connection->guest == guest)
            take_from_guest(connection);
    close_descriptors(guest);
    free(guest->room);
}

static struct guest *busy_guest(const struct net *net) {
    return net->hub->timers->now < net->guest_until ? net->guest : NULL;
}

void tierce__guest_note_poll(struct net *net, struct guest *guest, size_t reads) {
    int64_t now = net->hub->timers->now;
    bool paused = now - guest->polled_at > LONGEST_PAUSE;
    guest->polled_at = now;
    guest->reads += reads;
    if (!paused && now - guest->counting_since < PERIOD)
        return;
    bool busy = !paused && guest->reads >= BUSY_READS && net->hub->timeout >= LEAST_TIMEOUT;
    guest->counting_since = now;
    guest->reads = 0;
    if (!busy || (busy_guest(net) && net->guest != guest))
        return;
    if (!guest->room)
        guest->room = malloc(GUEST_ROOM_SIZE);
    net->guest = guest->room ? guest : NULL;
    net->guest_until = now + PERIOD + LONGEST_PAUSE;
}

void tierce__guest_recall(struct connection *connection) {
    struct net *net = connection->net;
    if (!connection->recall_timer || !event_pending(connection->recall_timer, EV_TIMEOUT, NULL))
        return;
    event_del(connection->recall_timer);
    net->enter(net);
    take_from_guest(connection);
    net->leave(net);
}

static void on_recall_timer(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connection *connection = argument;
    struct net *net = connection->net;
    net->enter(net);
    bool stays = connection->guest && connection->guest == busy_guest(net);
    net->leave(net);
    if (stays)
        return;
    pthread_mutex_lock(&connection->lock);
    tierce__guest_recall(connection);
    event_add(connection->readable, NULL); /* if this fails, the link's watchdog closes it */
    pthread_mutex_unlock(&connection->lock);
}

void tierce__guest_offer(struct connection *connection) {
    struct net *net = connection->net;
    struct guest *guest = busy_guest(net);
    if (!guest || !link_merges_requests(connection->link))
        return;
    assert(!connection->guest);
    if (!connection->recall_timer)
        connection->recall_timer =
            event_new(net->base, -1, EV_PERSIST, on_recall_timer, connection);
    struct timeval period = {.tv_usec = PERIOD / MICROSECOND};
    if (!connection->recall_timer || event_add(connection->recall_timer, &period) < 0)
        return;
    if (!watch(guest, connection->fd, connection)) {
        event_del(connection->recall_timer);
        return;
    }
    event_del(connection->readable);
    connection->guest = guest;
    guest->sockets++;
}
