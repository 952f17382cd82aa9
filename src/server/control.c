#include "server/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

/* The answer is one packet: one of these, and then text. */
enum { SUCCEEDED = '+', FAILED = '-', MOST_ANSWER_BYTES = 16384, BACKLOG = 16 };

/* An abstract name needs no folder, and goes with its process. Containers may share such names
 * while their process ids are their own, so the name has the namespace of those too. */
static struct sockaddr_un address_of(pid_t sidecar) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tierce-reload-%llu-%d",
             (unsigned long long)pid_namespace.st_ino, (int)sidecar);
    return address;
}

static struct ucred peer_of(int fd) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

int control_listen(void) {
    struct sockaddr_un address = address_of(getpid());
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof address) && !listen(fd, BACKLOG))
        return fd;
    tierce__explain("tierce reload will not work, though SIGHUP does: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static void answer(int caller, char outcome, const char *text, size_t size) {
    struct iovec parts[] = {
        {&outcome, 1}, {(char *)text, size < MOST_ANSWER_BYTES ? size : MOST_ANSWER_BYTES - 1}};
    sendmsg(caller, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    close(caller);
}

int control_accept(int listener) {
    static const char refusal[] = "only root and the sidecar's own user may reload it";
    int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0 || peer_of(caller).uid == 0 || peer_of(caller).uid == geteuid())
        return caller;
    answer(caller, FAILED, refusal, sizeof refusal - 1);
    return -1;
}

void control_answer(int caller, bool succeeded, const struct buffer *report) {
    answer(caller, succeeded ? SUCCEEDED : FAILED, report->data, report->size);
}

static int ask(int fd, pid_t sidecar, struct buffer *report) {
    struct sockaddr_un address = address_of(sidecar);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) || peer_of(fd).pid != sidecar)
        return tierce__fail(TIERCE_EINVAL, "process %d is not a running tierce serve",
                            (int)sidecar);
    char packet[MOST_ANSWER_BYTES];
    ssize_t size = recv(fd, packet, sizeof packet, 0);
    if (size <= 0)
        return tierce__fail(TIERCE_ESYSTEM, "the sidecar stopped before it answered");
    if (*packet != SUCCEEDED)
        return tierce__fail(TIERCE_EINVAL, "%.*s", (int)(size - 1 - (packet[size - 1] == '\n')),
                            packet + 1);
    buffer_append(report, packet + 1, (size_t)size - 1);
    return TIERCE_OK;
}

int control_reload(pid_t sidecar, struct buffer *report) {
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return tierce__fail(TIERCE_ESYSTEM, "cannot make a socket: %s", strerror(errno));
    int result = ask(fd, sidecar, report);
    close(fd);
    return result;
}
