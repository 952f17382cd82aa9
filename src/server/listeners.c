#include "server/listeners.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "server/connection.h"

enum { PAUSE_MICROSECONDS = 100000 };

static void on_accept(struct evconnlistener *socket, int fd, struct sockaddr *peer, int peer_size,
                      void *argument) {
    (void)socket, (void)peer_size;
    static const char refusal[] = "-ERR max number of clients reached\r\n";
    struct listeners *listeners = argument;
    struct server *server = listeners->server;
    struct worker *worker = &server->workers[listeners->next_worker++ % server->worker_count];
    bool full = server->connections >= server->max_connections;
    if (!full && connection_hand_over(worker, fd, peer->sa_family != AF_UNIX))
        return;
    server->connections_refused++;
    log_complaint(&server->workers[0].complaints,
                  full ? "refused a connection: limits.connections is reached"
                       : "refused a connection: out of memory");
    send(fd, refusal, sizeof refusal - 1, MSG_NOSIGNAL);
    close(fd);
}

/* Out of descriptors, the socket would stay readable and the loop would spin. */
static void on_error(struct evconnlistener *socket, void *argument) {
    struct listeners *listeners = argument;
    log_complaint(&listeners->server->workers[0].complaints, "cannot accept connections: %s",
                  strerror(errno));
    evconnlistener_disable(socket);
    evtimer_add(listeners->resume, &(struct timeval){.tv_usec = PAUSE_MICROSECONDS});
}

static void on_resume(int fd, short what, void *argument) {
    (void)fd, (void)what;
    struct listeners *listeners = argument;
    for (size_t i = 0; i < listeners->count; i++)
        evconnlistener_enable(listeners->sockets[i]);
}

int listeners_open(struct listeners *listeners, struct server *server) {
    const struct address_list *addresses = &server->config->listen;
    struct event_base *base = server->workers[0].base;
    listeners->server = server;
    listeners->sockets = calloc(addresses->count, sizeof(struct evconnlistener *));
    listeners->resume = evtimer_new(base, on_resume, listeners);
    if (!listeners->sockets || !listeners->resume)
        return tierce__out_of_memory();
    for (size_t i = 0; i < addresses->count; i++) {
        int fd = address_listen(&addresses->items[i]);
        if (fd < 0)
            return document_fail(&server->config->document, addresses->items[i].line, "%s",
                                 tierce_error());
        listeners->sockets[i] = evconnlistener_new(
            base, on_accept, listeners, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
        if (!listeners->sockets[i]) {
            close(fd);
            return tierce__out_of_memory();
        }
        evconnlistener_set_error_cb(listeners->sockets[listeners->count++], on_error);
    }
    return TIERCE_OK;
}

void listeners_close(struct listeners *listeners) {
    for (size_t i = 0; i < listeners->count; i++) {
        address_release(&listeners->server->config->listen.items[i]);
        evconnlistener_free(listeners->sockets[i]);
    }
    if (listeners->resume)
        event_free(listeners->resume);
    free(listeners->sockets);
    *listeners = (struct listeners){0};
}
