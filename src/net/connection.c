#include "net/connection.h"

#include <assert.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "net/poller.h"
#include "net/tls.h"

enum { LOOP_READ_SIZE = 128 * 1024, CALLER_READ_SIZE = 16 * 1024, MOST_READY = 16 };
#define NEAR MILLISECOND /* beside a longer round trip, waking a thread is not worth saving */

static bool is_current(const struct connection *connection) {
    return connection->session == connection->link->session;
}

static int system_error(void) {
    return tierce__fail(TIERCE_EREDIS, "%s", strerrordesc_np(errno));
}

/* The loop closes the socket when it sees the link's change. */
static void report_failure(struct connection *connection) {
    struct net *net = connection->net;
    char why[ERROR_SIZE];
    snprintf(why, sizeof why, "%s", tierce_error());
    net->enter(net);
    if (is_current(connection))
        tierce__link_close(connection->link, why);
    net->leave(net);
}

/* ---- Sending and receiving. The caller holds the connection's lock. ---- */

/* Sends what was taken from the link. TIERCE_PENDING if the socket is full. */
static int send_taken(struct connection *connection) {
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

/* ---- On the loop ---- */

static void push(struct connection *connection) {
    int result = send_taken(connection);
    if (result == TIERCE_PENDING)
        event_add(connection->writable, NULL);
    else if (result < 0)
        report_failure(connection);
}

void tierce__connection_flush(struct connection *connection) {
    struct net *net = connection->net;
    pthread_mutex_lock(&connection->lock);
    if (connection->phase >= PHASE_HANDSHAKE && connection->wire.size)
        push(connection);
    if (connection->phase == PHASE_OPEN && !connection->wire.size) {
        net->enter(net);
        if (is_current(connection))
            tierce__link_take(connection->link, &connection->taken);
        net->leave(net);
        push(connection);
    }
    pthread_mutex_unlock(&connection->lock);
}

/* Unless that fails, it ends inside a step. The lock is held until the bytes are delivered, so that
 * no other reader can overtake them. */
static int read_into_link(struct connection *connection, char *room, size_t *size) {
    struct bytes bytes = {NULL, *size};
    int result = receive(connection, room, &bytes);
    if (result < 0) {
        report_failure(connection);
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

static void on_readable(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connection *connection = argument;
    struct net *net = connection->net;
    char room[LOOP_READ_SIZE];
    size_t size = sizeof room;
    pthread_mutex_lock(&connection->lock);
    int result = connection->has_stand_in ? TIERCE_BUSY : read_into_link(connection, room, &size);
    pthread_mutex_unlock(&connection->lock);
    if (result < 0)
        event_del(connection->readable);
    if (result < 0 || result == TIERCE_BUSY)
        return;
    net->awake = true;
    if (size && is_current(connection))
        tierce__poller_offer(connection);
    net->leave(net);
}

static int begin_talking(struct connection *connection) {
    if (event_add(connection->readable, NULL) < 0)
        return tierce__out_of_memory();
    if (!connection->url->tls) {
        connection->phase = PHASE_OPEN;
        connection->net->enter(connection->net);
        if (is_current(connection))
            tierce__link_connected(connection->link);
        connection->net->leave(connection->net);
        return TIERCE_OK;
    }
    connection->phase = PHASE_HANDSHAKE;
    if (!connection->net->tls)
        return tierce__fail(TIERCE_EREDIS, "it needs TLS, which no configured URL uses");
    if (!(connection->tls =
              tierce__tls_start(connection->net->tls, connection->endpoint.host, connection->url)))
        return TIERCE_EREDIS;
    int result =
        tierce__tls_read(connection->tls, bytes_of(""), &connection->plain, &connection->wire);
    if (result >= 0)
        push(connection);
    return result;
}

static void close_socket(struct connection *connection) {
    if (connection->readable)
        event_free(connection->readable);
    if (connection->writable)
        event_free(connection->writable);
    if (connection->fd >= 0)
        close(connection->fd);
    if (connection->gate >= 0)
        close(connection->gate);
    SSL_free(connection->tls);
    connection->readable = connection->writable = NULL;
    connection->fd = connection->gate = -1;
    connection->has_stand_in = false;
    connection->tls = NULL;
    connection->phase = PHASE_CLOSED;
    connection->sent = 0;
    tierce__buffer_free(&connection->taken);
    tierce__buffer_free(&connection->wire);
    tierce__buffer_free(&connection->plain);
}

static void on_writable(evutil_socket_t fd, short what, void *argument);

static int set_gate(const struct connection *connection, int operation, uint32_t events) {
    return epoll_ctl(connection->gate, operation, connection->fd,
                     &(struct epoll_event){.events = events});
}

static int connect_socket(struct connection *connection) {
    struct event_base *base = connection->net->base;
    const struct socket_address *address = &connection->address;
    close_socket(connection);
    int fd = connection->fd =
        socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return system_error();
    if (address->storage.ss_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, (const struct sockaddr *)&address->storage, address->size) < 0 &&
        errno != EINPROGRESS)
        return system_error();
    bool has_gate = link_merges_requests(connection->link);
    if (has_gate && ((connection->gate = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
                     set_gate(connection, EPOLL_CTL_ADD, EPOLLIN) < 0))
        return system_error();
    connection->phase = PHASE_CONNECTING;
    connection->readable = event_new(base, has_gate ? connection->gate : fd, EV_READ | EV_PERSIST,
                                     on_readable, connection);
    connection->writable = event_new(base, fd, EV_WRITE, on_writable, connection);
    return connection->readable && connection->writable &&
                   event_add(connection->writable, NULL) == 0
               ? TIERCE_OK
               : tierce__out_of_memory();
}

static void forget_resolution(struct connection *connection) {
    if (connection->resolved)
        event_free(connection->resolved);
    tierce__resolution_release(connection->resolution);
    connection->resolved = NULL;
    connection->resolution = NULL;
}

/* Tries the host's remaining addresses. If none is left, the last one's error stays set. */
static int connect_next(struct connection *connection) {
    const struct resolution *resolution = connection->resolution;
    while (resolution && connection->tried < resolution->count) {
        size_t index = (connection->first_address + connection->tried++) % resolution->count;
        connection->address = resolution->addresses[index];
        if (connect_socket(connection) == TIERCE_OK)
            return TIERCE_OK;
    }
    return TIERCE_EREDIS;
}

static void on_writable(evutil_socket_t fd, short what, void *argument) {
    (void)what;
    struct connection *connection = argument;
    if (connection->phase != PHASE_CONNECTING) {
        tierce__connection_flush(connection);
        return;
    }
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error)
        tierce__fail(TIERCE_EREDIS, "%s", strerrordesc_np(error));
    pthread_mutex_lock(&connection->lock);
    if ((error ? connect_next(connection) : begin_talking(connection)) < 0)
        report_failure(connection);
    pthread_mutex_unlock(&connection->lock);
}

static int use_resolution(struct connection *connection) {
    const struct resolution *resolution = connection->resolution;
    connection->tried = 0;
    connection->resolution_used = true;
    if (!resolution->count)
        return tierce__fail(TIERCE_EREDIS, "its name cannot be resolved: %s",
                            gai_strerror(resolution->error));
    return connect_next(connection);
}

static void on_resolved(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connection *connection = argument;
    pthread_mutex_lock(&connection->lock);
    if (atomic_load(&connection->resolution->done) && connection->phase == PHASE_RESOLVING &&
        use_resolution(connection) < 0)
        report_failure(connection);
    pthread_mutex_unlock(&connection->lock);
}

static int resolve(struct connection *connection) {
    /* A slow look-up outlasts the attempt that began it, and serves the next. */
    if (connection->resolution &&
        (connection->resolution_used ||
         !endpoint_equal(&connection->resolution->endpoint, &connection->endpoint)))
        forget_resolution(connection);
    connection->resolution_used = false;
    connection->phase = PHASE_RESOLVING;
    if (!connection->resolution &&
        !(connection->resolution = tierce__resolve(&connection->endpoint)))
        return TIERCE_ESYSTEM;
    if (atomic_load(&connection->resolution->done))
        return use_resolution(connection);
    if (!connection->resolved)
        connection->resolved = event_new(connection->net->base, connection->resolution->fd, EV_READ,
                                         on_resolved, connection);
    return connection->resolved && event_add(connection->resolved, NULL) == 0
               ? TIERCE_OK
               : tierce__out_of_memory();
}

void tierce__connection_change(const struct link_change *change) {
    struct connection *connection = change->connection;
    if (change->session == connection->session) {
        if (change->lend && connection->readable)
            event_del(connection->readable);
        return;
    }
    if (connection->fd >= 0)
        shutdown(connection->fd, SHUT_RDWR); /* wakes a borrower, who holds the lock */
    pthread_mutex_lock(&connection->lock);
    tierce__poller_recall(connection);
    connection->first_address += connection->phase == PHASE_CONNECTING && connection->tried == 1;
    close_socket(connection);
    connection->session = change->session;
    connection->endpoint = change->endpoint;
    connection->url = change->url;
    if (change->connect && change->main_link)
        connection->address = change->main_link->address;
    if (change->connect &&
        (change->main_link ? connect_socket(connection) : resolve(connection)) < 0)
        report_failure(connection);
    pthread_mutex_unlock(&connection->lock);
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
    int result = send_taken(connection);
    if (result < 0)
        report_failure(connection);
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
    bool was_read =
        connection->poller == poller && read_into_link(connection, poller->room, &size) >= 0;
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
        result = send_taken(connection);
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
    if (!link_merges_requests(link) || link->round_trip > NEAR ||
        !connection || connection->poller || !tierce__net_take_writable(net, &connection, 1))
        return false;
    bool stands_in = !connection->has_stand_in && !list_empty(&link->expected);
    net->leave(net);
    uint32_t session = connection->session;
    int fd = connection->fd;
    if (stands_in)
        stands_in = connection->has_stand_in = set_gate(connection, EPOLL_CTL_MOD, 0) == 0;
    if (!tierce__connection_send(connection))
        deadline = 0; /* the loop has the rest to send, which may take long */

    char room[CALLER_READ_SIZE];
    bool is_in_step;
    for (;;) {
        bool has_bytes = stands_in && await_bytes(fd, deadline);
        pthread_mutex_lock(&connection->lock);
        stands_in &= connection->session == session;
        is_in_step =
            stands_in && has_bytes && read_into_link(connection, room, &(size_t){sizeof room}) >= 0;
        if (!is_in_step || !*open_calls || list_empty(&link->expected) ||
            net->hub->timers->now >= deadline)
            break;
        pthread_mutex_unlock(&connection->lock);
        net->leave(net);
    }
    if (stands_in) {
        set_gate(connection, EPOLL_CTL_MOD, EPOLLIN); /* if this fails, the watchdog closes it */
        connection->has_stand_in = false;
    }
    pthread_mutex_unlock(&connection->lock);
    if (!is_in_step)
        net->enter(net);
    return true;
}

struct connection *tierce__connection_new(struct net *net, struct link *link) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){
        .net = net, .link = link, .fd = -1, .gate = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_append(&net->connections, &connection->node);
    return connection;
}

void tierce__connection_free(struct connection *connection) {
    if (connection->fd >= 0)
        shutdown(connection->fd, SHUT_RDWR); /* a forked child may hold it too */
    close_socket(connection);
    forget_resolution(connection);
    if (connection->recall_timer)
        event_free(connection->recall_timer);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}
