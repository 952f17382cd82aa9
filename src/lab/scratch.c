/* Waiting, scratch folders and reserved ports. */
#include "lab/lab.h"

#include <errno.h>
#include <ftw.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

void lab_sleep_until(int64_t time) {
    struct timespec end = clock_timespec(time);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR)
        continue;
}

void lab_sleep_ms(int64_t ms) {
    lab_sleep_until(clock_now() + from_ms(ms));
}

bool lab_keep_waiting(int64_t deadline) {
    if (clock_now() >= deadline)
        return false;
    lab_sleep_ms(2);
    return true;
}

bool lab_wait(bool (*condition)(void *user), void *user, int64_t timeout_ms) {
    int64_t deadline = clock_now() + from_ms(timeout_ms);
    while (!condition(user))
        if (!lab_keep_waiting(deadline))
            return false;
    return true;
}

bool lab_folder_make(struct lab_folder *folder) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    snprintf(folder->path, sizeof folder->path, "%s/tierce-XXXXXX", parent);
    if (mkdtemp(folder->path))
        return true;
    tierce__fail(TIERCE_ESYSTEM, "cannot make a folder in %s: %m", parent);
    folder->path[0] = '\0';
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void lab_folder_remove(struct lab_folder *folder) {
    if (folder->path[0])
        nftw(folder->path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    folder->path[0] = '\0';
}

bool lab_port_reserve(struct lab_port *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int on = 1, fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, size) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        tierce__fail(TIERCE_ESYSTEM, "cannot reserve a loopback port: %m");
        if (fd >= 0)
            close(fd);
        *port = (struct lab_port){0};
        return false;
    }
    *port = (struct lab_port){.number = ntohs(address.sin_port), .socket = fd};
    return true;
}

void lab_port_release(struct lab_port *port) {
    if (port->number)
        close(port->socket);
    *port = (struct lab_port){0};
}
