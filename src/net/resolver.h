/* Finds the addresses of a host. A name is looked up by the system's resolver on
 * a thread of its own, which nobody ever has to wait for. */
#ifndef TIERCE_RESOLVER_H
#define TIERCE_RESOLVER_H

#include <stdatomic.h>
#include <sys/socket.h>

#include "redis/url.h"

enum { MOST_ADDRESSES = 8 };

struct address {
    struct sockaddr_storage storage;
    socklen_t size;
};

struct resolution {
    struct endpoint endpoint;
    int fd; /* readable once `done`; -1 if that was at once */
    atomic_bool done;
    atomic_int holders;
    int error; /* getaddrinfo's */
    size_t count;
    struct address addresses[MOST_ADDRESSES];
};

/* NULL with an error set. */
struct resolution *tierce__resolve(const struct endpoint *endpoint);
void tierce__resolution_release(struct resolution *resolution);

#endif
