#include "server/address.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "server/text.h"
#include "tierce.h"

enum { KEEPALIVE_SECONDS = 300 };

static const char *socket_path(const struct address *address) {
    return ((const struct sockaddr_un *)&address->socket)->sun_path;
}

static int parse_path(struct address *address, const char *path, const char *folder) {
    struct sockaddr_un *local = (struct sockaddr_un *)&address->socket;
    if (strncmp(path, "///", 3) == 0)
        path += 2;
    bool relative = path[0] != '/';
    int size = snprintf(local->sun_path, sizeof local->sun_path, "%s%s%s", relative ? folder : "",
                        relative ? "/" : "", path);
    if (!*path || (size_t)size >= sizeof local->sun_path)
        return tierce__fail(TIERCE_EINVAL, "a socket's path takes 1 to %zu bytes",
                            sizeof local->sun_path - 1);
    local->sun_family = AF_UNIX;
    address->socket_size = sizeof *local;
    snprintf(address->text, sizeof address->text, "unix:%s", local->sun_path);
    return TIERCE_OK;
}

int address_parse(struct address *address, const char *text, const char *folder) {
    *address = (struct address){0};
    if (strncmp(text, "unix:", 5) == 0)
        return parse_path(address, text + 5, folder);
    const char *colon = strrchr(text, ':');
    struct bytes host =
        colon ? (struct bytes){text, (size_t)(colon - text)} : bytes_of("127.0.0.1");
    bool bracketed = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    if (bracketed)
        host = (struct bytes){host.data + 1, host.size - 2};
    int64_t port;
    /* The text stays out of the message: it may be a URL with a password. */
    if (!bytes_to_range(bytes_of(colon ? colon + 1 : text), 1, UINT16_MAX, &port) || !host.size ||
        !word_to_text(host, address->host, sizeof address->host) ||
        strpbrk(address->host, bracketed ? " \t\r\n/@[]" : " \t\r\n/@[]:"))
        return tierce__fail(TIERCE_EINVAL, "expected host:port, [::1]:port or unix:path, with a "
                                           "port from 1 to 65535");
    address->port = (uint16_t)port;
    snprintf(address->text, sizeof address->text, bracketed ? "[%s]:%u" : "%s:%u", address->host,
             address->port);
    return TIERCE_OK;
}

int address_resolve(struct address *address) {
    if (address->socket_size)
        return TIERCE_OK;
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo *found;
    int error =
        getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return tierce__fail(TIERCE_ESYSTEM, "cannot look up %s: %s", address->host,
                            gai_strerror(error));
    /* Clients of "localhost" all try IPv4, and only some try IPv6. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
        if (chosen->ai_family != AF_INET && each->ai_family == AF_INET)
            chosen = each;
    memcpy(&address->socket, chosen->ai_addr, chosen->ai_addrlen);
    address->socket_size = chosen->ai_addrlen;
    freeaddrinfo(found);
    return TIERCE_OK;
}

bool address_is_unix(const struct address *address) {
    return address->socket.ss_family == AF_UNIX;
}

bool address_is_local(const struct address *address) {
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)&address->socket;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)&address->socket;
    if (address->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address_is_unix(address) || IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static int give_up(int fd, const char *action, const struct address *address) {
    int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    if (fd >= 0)
        close(fd);
    tierce__fail(TIERCE_ESYSTEM, "cannot %s %s: %s", action, address->text, strerror(error));
    errno = error;
    return TIERCE_ESYSTEM;
}

static void set_option(int fd, int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof value);
}

int address_connect(const struct address *address, int timeout_seconds) {
    struct timeval timeout = {.tv_sec = timeout_seconds};
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) ||
        connect(fd, (const struct sockaddr *)&address->socket, address->socket_size))
        return give_up(fd, "connect to", address);
    if (!address_is_unix(address))
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

/* A killed process leaves its socket's file behind. */
static void remove_if_abandoned(const struct address *address) {
    struct stat status;
    if (lstat(socket_path(address), &status) || !S_ISSOCK(status.st_mode))
        return;
    int fd = address_connect(address, 1);
    if (fd >= 0)
        close(fd);
    else if (errno == ECONNREFUSED)
        address_release(address);
}

int address_listen(const struct address *address) {
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return give_up(fd, "listen on", address);
    if (address_is_unix(address)) {
        remove_if_abandoned(address);
    } else {
        /* Accepted sockets inherit these. */
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
    if (address->socket.ss_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (bind(fd, (const struct sockaddr *)&address->socket, address->socket_size) ||
        listen(fd, SOMAXCONN))
        return give_up(fd, "listen on", address);
    return fd;
}

void address_release(const struct address *address) {
    if (address_is_unix(address))
        unlink(socket_path(address));
}
