#include "net/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"
#include "tierce.h"

static void look_up(struct resolution *resolution, int flags) {
    char port[8];
    snprintf(port, sizeof port, "%u", resolution->endpoint.port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    resolution->error = getaddrinfo(resolution->endpoint.host, port, &hints, &found);
    if (resolution->error)
        return;
    for (const struct addrinfo *each = found; each && resolution->count < MOST_ADDRESSES;
         each = each->ai_next) {
        struct socket_address *address = &resolution->addresses[resolution->count++];
        memcpy(&address->storage, each->ai_addr, each->ai_addrlen);
        address->size = each->ai_addrlen;
    }
    freeaddrinfo(found);
}

static void *run(void *argument) {
    struct resolution *resolution = argument;
    look_up(resolution, 0);
    atomic_store(&resolution->done, true);
    eventfd_write(resolution->fd, 1);
    tierce__resolution_release(resolution);
    return NULL;
}

struct resolution *tierce__resolve(const struct endpoint *endpoint) {
    struct resolution *resolution = malloc(sizeof *resolution);
    if (!resolution) {
        tierce__out_of_memory();
        return NULL;
    }
    *resolution = (struct resolution){.endpoint = *endpoint, .fd = -1, .done = true, .holders = 1};
    if (!endpoint->port) {
        struct sockaddr_un *path = (struct sockaddr_un *)&resolution->addresses[0].storage;
        path->sun_family = AF_UNIX;
        snprintf(path->sun_path, sizeof path->sun_path, "%s", endpoint->host);
        resolution->addresses[resolution->count++].size = sizeof *path;
        return resolution;
    }
    look_up(resolution, AI_NUMERICHOST);
    if (resolution->count)
        return resolution;

    pthread_t thread;
    resolution->done = false;
    resolution->holders = 2;
    resolution->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (resolution->fd < 0) {
        tierce__fail(TIERCE_ESYSTEM, "%s", strerrordesc_np(errno));
    } else if (tierce__thread_start(&thread, "tierce-resolve", run, resolution) == TIERCE_OK) {
        pthread_detach(thread);
        return resolution;
    }
    resolution->holders = 1;
    tierce__resolution_release(resolution);
    return NULL;
}

void tierce__resolution_release(struct resolution *resolution) {
    if (!resolution || atomic_fetch_sub(&resolution->holders, 1) > 1)
        return;
    if (resolution->fd >= 0)
        close(resolution->fd);
    free(resolution);
}
