/* Where the sidecar listens, and where its commands find it. */
#ifndef TIERCE_SERVER_ADDRESS_H
#define TIERCE_SERVER_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct address {
    char text[272]; /* "host:port", "[::1]:port" or "unix:path" */
    char host[256]; /* without brackets; "" for a Unix socket */
    uint16_t port;
    struct sockaddr_storage socket; /* once resolved */
    socklen_t socket_size;
    int line; /* in the config */
};

/* A port alone is on 127.0.0.1, and a relative path starts at `folder`. */
int address_parse(struct address *address, const char *text, const char *folder);

/* May block on a name lookup. */
int address_resolve(struct address *address);

/* These take a resolved address. */
bool address_is_unix(const struct address *address);
bool address_is_local(const struct address *address); /* loopback, or a Unix socket */

/* Both return a descriptor, or a negative result. The listener does not block. */
int address_listen(const struct address *address);
int address_connect(const struct address *address, int timeout_seconds);

/* Removes the file of a Unix socket. */
void address_release(const struct address *address);

#endif
