/* A connection on the loop's thread: connecting, the events of its socket, and closing. */
#include "net/connection.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "net/poller.h"
#include "net/tls.h"

enum { LOOP_READ_SIZE = 128 * 1024 };

static void push(struct connection *connection) {
    int result = tierce__send_taken(connection);
    if (result == TIERCE_PENDING)
        event_add(connection->writable, NULL);
    else if (result < 0)
        tierce__connection_fail(connection);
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

static void on_readable(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connection *connection = argument;
    struct net *net = connection->net;
    char room[LOOP_READ_SIZE];
    size_t size = sizeof room;
    pthread_mutex_lock(&connection->lock);
    int result =
        connection->has_stand_in ? TIERCE_BUSY : tierce__read_into_link(connection, room, &size);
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
                     tierce__set_gate(connection, EPOLL_CTL_ADD, EPOLLIN) < 0))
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
        tierce__connection_fail(connection);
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
        tierce__connection_fail(connection);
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
        tierce__connection_fail(connection);
    pthread_mutex_unlock(&connection->lock);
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
