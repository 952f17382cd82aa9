/* Finds the addresses of a host. A name is looked up by the system's resolver on
 * a thread of its own, which nobody ever has to wait for. */
#ifndef TIERCE_RESOLVER_H
#define TIERCE_RESOLVER_H

#include <stdatomic.h>
#include <sys/socket.h>

#include "redis/url.h"

enum { MOST_ADDRESSES = 8 };

struct socket_address {
    struct sockaddr_storage storage;
    socklen_t size;
};

struct resolution {
    struct endpoint endpoint;
    int fd; /* becomes readable once `done` is set; -1 if no look-up was needed */
    atomic_bool done;
    atomic_int holders;
    int error; /* getaddrinfo's */
    size_t count;
    struct socket_address addresses[MOST_ADDRESSES];
};

/* Returns at once, perhaps before `done` is set. NULL with an error set if it cannot start. */
struct resolution *tierce__resolve(const struct endpoint *endpoint);
void tierce__resolution_release(struct resolution *resolution);

#endif
