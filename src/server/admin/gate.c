#include "server/admin/gate.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"

enum {
    MOST_CONNECTIONS = 64,
    MOST_HEADER_BYTES = 16384, /* a browser sends the cookies of every port on the host */
    MOST_BODY_BYTES = 8192,
    IDLE_SECONDS = 30,
    PAUSE_MICROSECONDS = 100000
};

/* evhttp does not say when a connection ends, so a socket is known by its inode. */
struct visitor {
    int fd;
    ino_t inode;
};

struct gate {
    struct evhttp *http;
    const struct address_list *addresses;
    size_t bound; /* of the addresses */
    struct bufferevent *newcomer;
    struct event *admit;
    struct visitor visitors[MOST_CONNECTIONS]; /* oldest first */
    size_t count;
};

static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static void make_room(struct gate *gate) {
    size_t open = 0;
    for (size_t i = 0; i < gate->count; i++)
        if (inode_of(gate->visitors[i].fd) == gate->visitors[i].inode)
            gate->visitors[open++] = gate->visitors[i];
    gate->count = open;
    if (open < MOST_CONNECTIONS)
        return;
    shutdown(gate->visitors[0].fd, SHUT_RDWR); /* evhttp sees the end, and closes it */
    memmove(gate->visitors, gate->visitors + 1, --gate->count * sizeof *gate->visitors);
}

static void stop_accepting(struct evhttp_bound_socket *socket, void *unused) {
    (void)unused;
    evconnlistener_disable(evhttp_bound_socket_get_listener(socket));
}

static void start_accepting(struct evhttp_bound_socket *socket, void *unused) {
    (void)unused;
    evconnlistener_enable(evhttp_bound_socket_get_listener(socket));
}

static void on_admit(int unused, short what, void *argument) {
    (void)unused, (void)what;
    struct gate *gate = argument;
    int fd = bufferevent_getfd(gate->newcomer);
    struct visitor visitor = {fd, inode_of(fd)};
    bufferevent_decref(gate->newcomer);
    gate->newcomer = NULL;
    if (gate->count == MOST_CONNECTIONS)
        make_room(gate);
    if (visitor.inode)
        gate->visitors[gate->count++] = visitor;
    evhttp_foreach_bound_socket(gate->http, start_accepting, NULL);
}

/* The stream gets its socket only after this returns, so the next one waits until then. */
static struct bufferevent *on_connection(struct event_base *base, void *argument) {
    struct gate *gate = argument;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream)
        return NULL;
    /* Bounds what a client sends ahead while it does not read its reply. */
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * (size_t)MOST_HEADER_BYTES);
    bufferevent_incref(gate->newcomer = stream);
    evhttp_foreach_bound_socket(gate->http, stop_accepting, NULL);
    event_active(gate->admit, 0, 0);
    return stream;
}

static void on_pause_over(int unused, short what, void *listener) {
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

/* Out of descriptors, the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *unused) {
    (void)unused;
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_pause_over, listener,
                        &(struct timeval){.tv_usec = PAUSE_MICROSECONDS}) == 0)
        evconnlistener_disable(listener);
}

int gate_open(struct gate **opened, struct event_base *base, struct evhttp *http,
              const struct config *config) {
    struct gate *gate = *opened = calloc(1, sizeof *gate);
    if (!gate || !(gate->admit = event_new(base, -1, 0, on_admit, gate)))
        return tierce__out_of_memory();
    gate->http = http;
    gate->addresses = &config->admin.listen;
    evhttp_set_max_headers_size(http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(http, MOST_BODY_BYTES);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_bevcb(http, on_connection, gate);
    while (gate->bound < gate->addresses->count) {
        const struct address *address = &gate->addresses->items[gate->bound];
        int fd = address_listen(address);
        if (fd < 0)
            return document_fail(&config->document, address->line, "%s", tierce_error());
        gate->bound++;
        struct evhttp_bound_socket *socket = evhttp_accept_socket_with_handle(http, fd);
        if (!socket)
            return tierce__out_of_memory();
        evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(socket), on_accept_error);
    }
    return TIERCE_OK;
}

void gate_close(struct gate *gate) {
    if (!gate)
        return;
    for (size_t i = 0; i < gate->bound; i++)
        address_release(&gate->addresses->items[i]);
    if (gate->newcomer)
        bufferevent_decref(gate->newcomer);
    if (gate->admit)
        event_free(gate->admit);
    free(gate);
}
