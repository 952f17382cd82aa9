/* Moving a connection's bytes, on the loop's thread or on a caller's. */
#include <assert.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "net/connection.h"
#include "net/poller.h"
#include "net/tls.h"

enum { CALLER_READ_SIZE = 16 * 1024, MOST_READY = 16 };
#define NEAR MILLISECOND /* beside a longer round trip, waking a thread is not worth saving */

void tierce__connection_fail(struct connection *connection) {
    struct net *net = connection->net;
    char why[ERROR_SIZE];
    snprintf(why, sizeof why, "%s", tierce_error());
    net->enter(net);
    if (is_current(connection))
        tierce__link_close(connection->link, why);
    net->leave(net);
}

/* ---- Sending and receiving. The caller holds the connection's lock. ---- */

int tierce__send_taken(struct connection *connection) {
    struct buffer *wire = &connection->wire;
    struct buffer *taken = &connection->taken;
    if (taken->size && connection->tls) {
        int result =
            tierce__tls_write(connection->tls, (struct bytes){taken->data, taken->size}, wire);
        tierce__buffer_reset(taken);
        if (result < 0)
            return result;
    } else if (taken->size) {
        assert(!wire->size);
        struct buffer empty = *wire;
        *wire = *taken;
        *taken = empty;
    }
    while (connection->sent < wire->size) {
        ssize_t size = send(connection->fd, wire->data + connection->sent,
                            wire->size - connection->sent, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN ? TIERCE_PENDING : system_error();
        connection->sent += (size_t)size;
    }
    connection->sent = 0;
    tierce__buffer_reset(wire);
    return TIERCE_OK;
}

/* Reads up to `bytes->size` bytes into `room`, and points `bytes` at them, or at what they decrypt
 * to. TIERCE_PENDING during the TLS handshake. */
static int receive(struct connection *connection, char *room, struct bytes *bytes) {
    ssize_t size = recv(connection->fd, room, bytes->size, 0);
    if (size == 0)
        return tierce__fail(TIERCE_EREDIS, "the server closed the connection%s",
                            connection->phase == PHASE_HANDSHAKE ? " during the TLS handshake"
                                                                 : "");
    if (size < 0 && errno != EAGAIN)
        return system_error();
    *bytes = (struct bytes){room, size < 0 ? 0 : (size_t)size};
    if (!connection->tls)
        return TIERCE_OK;
    connection->plain.size = 0;
    int result = tierce__tls_read(connection->tls, *bytes, &connection->plain, &connection->wire);
    *bytes = (struct bytes){connection->plain.data, connection->plain.size};
    return result;
}

/* The lock is held until the bytes are delivered, so that no other reader can overtake them. */
int tierce__read_into_link(struct connection *connection, char *room, size_t *size) {
    struct bytes bytes = {NULL, *size};
    int result = receive(connection, room, &bytes);
    if (result < 0) {
        tierce__connection_fail(connection);
        return result;
    }
    *size = bytes.size;
    connection->net->enter(connection->net);
    if (!is_current(connection))
        return result;
    if (connection->tls && connection->wire.size) /* it may have something to answer */
        tierce__link_wants_write(connection->link);
    if (result == TIERCE_OK && connection->phase == PHASE_HANDSHAKE) {
        connection->phase = PHASE_OPEN;
        tierce__link_connected(connection->link);
    }
    if (bytes.size && is_current(connection))
        tierce__link_received(connection->link, bytes.data, bytes.size);
    return result;
}

int tierce__set_gate(const struct connection *connection, int operation, uint32_t events) {
    return epoll_ctl(connection->gate, operation, connection->fd,
                     &(struct epoll_event){.events = events});
}

/* ---- On any thread ---- */

size_t tierce__net_take_writable(struct net *net, struct connection **writable, size_t most) {
    size_t count = 0;
    struct list all;
    list_take(&all, &net->hub->writable);
    while (!list_empty(&all)) {
        struct link *link = CONTAINER_OF(all.next, struct link, writable);
        struct connection *connection = link->transport;
        list_remove(&link->writable);
        list_append(&net->hub->writable, &link->writable);
        /* A connection's lock comes before the step's, so waiting for it here could deadlock. */
        if (count == most || !connection || pthread_mutex_trylock(&connection->lock))
            continue;
        if (is_current(connection) && connection->phase == PHASE_OPEN && !connection->wire.size) {
            tierce__link_take(link, &connection->taken);
            writable[count++] = connection;
        } else {
            pthread_mutex_unlock(&connection->lock);
        }
    }
    return count;
}

bool tierce__connection_send(struct connection *connection) {
    struct net *net = connection->net;
    int result = tierce__send_taken(connection);
    if (result < 0)
        tierce__connection_fail(connection);
    if (result == TIERCE_PENDING) {
        net->enter(net);
        if (is_current(connection))
            tierce__link_wants_write(connection->link);
        net->leave(net);
    }
    pthread_mutex_unlock(&connection->lock);
    return result == TIERCE_OK;
}

/* False if the socket has nothing, or is no longer this poller's. */
static bool read_socket(struct borrowed_poller *poller, struct connection *connection) {
    size_t size = POLLER_ROOM_SIZE;
    pthread_mutex_lock(&connection->lock);
    bool was_read = connection->poller == poller &&
                    tierce__read_into_link(connection, poller->room, &size) >= 0;
    pthread_mutex_unlock(&connection->lock);
    if (was_read)
        connection->net->leave(connection->net);
    return was_read && size;
}

void tierce__poller_read(struct borrowed_poller *poller) {
    /* A signal can wait: the descriptor stays readable, and a later poll finds it. */
    if (poller->sockets == 1 && poller->last_read && read_socket(poller, poller->last_read))
        return;
    struct epoll_event ready[MOST_READY];
    int count = epoll_wait(poller->fd, ready, MOST_READY, 0);
    for (int i = 0; i < count; i++) {
        if (ready[i].data.ptr)
            read_socket(poller, poller->last_read = ready[i].data.ptr);
        else
            eventfd_read(poller->signal_fd, &(eventfd_t){0});
    }
}

static bool await_bytes(int fd, int64_t deadline) {
    struct timespec left = clock_timespec(max_i64(deadline - clock_now(), 0));
    return ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &left, NULL) != 0;
}

void tierce__net_carry(struct net *net, struct link *link, int64_t deadline) {
    struct connection *connection = link->transport;
    if (link->state != LINK_READY || pthread_mutex_trylock(&connection->lock))
        return;
    tierce__link_take(link, &connection->taken);
    int result = TIERCE_OK;
    while (result == TIERCE_OK && is_current(connection) && !list_empty(&link->expected)) {
        char room[CALLER_READ_SIZE];
        struct bytes bytes = {NULL, sizeof room};
        net->leave(net);
        result = tierce__send_taken(connection);
        if (result == TIERCE_OK)
            result = await_bytes(connection->fd, deadline) ? receive(connection, room, &bytes)
                                                           : TIERCE_ETIMEDOUT;
        net->enter(net);
        if (result == TIERCE_OK && is_current(connection))
            tierce__link_received(link, bytes.data, bytes.size);
    }
    pthread_mutex_unlock(&connection->lock);
}

bool tierce__net_stand_in(struct net *net, const size_t *open_calls, int64_t deadline) {
    struct list *writable = &net->hub->writable;
    if (list_empty(writable) || writable->next != writable->prev)
        return false;
    const struct link *link = CONTAINER_OF(writable->next, struct link, writable);
    struct connection *connection = link->transport;
    if (!link_merges_requests(link) || link->round_trip > NEAR || !connection ||
        connection->poller || !tierce__net_take_writable(net, &connection, 1))
        return false;
    bool stands_in = !connection->has_stand_in && !list_empty(&link->expected);
    net->leave(net);
    uint32_t session = connection->session;
    int fd = connection->fd;
    if (stands_in)
        stands_in = connection->has_stand_in = tierce__set_gate(connection, EPOLL_CTL_MOD, 0) == 0;
    if (!tierce__connection_send(connection))
        deadline = 0; /* the loop has the rest to send, which may take long */

    char room[CALLER_READ_SIZE];
    bool is_in_step;
    for (;;) {
        bool has_bytes = stands_in && await_bytes(fd, deadline);
        pthread_mutex_lock(&connection->lock);
        stands_in &= connection->session == session;
        is_in_step = stands_in && has_bytes &&
                     tierce__read_into_link(connection, room, &(size_t){sizeof room}) >= 0;
        if (!is_in_step || !*open_calls || list_empty(&link->expected) ||
            net->hub->timers->now >= deadline)
            break;
        pthread_mutex_unlock(&connection->lock);
        net->leave(net);
    }
    if (stands_in) {
        tierce__set_gate(connection, EPOLL_CTL_MOD,
                         EPOLLIN); /* if this fails, the watchdog closes it */
        connection->has_stand_in = false;
    }
    pthread_mutex_unlock(&connection->lock);
    if (!is_in_step)
        net->enter(net);
    return true;
}
