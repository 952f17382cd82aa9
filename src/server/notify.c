#include "server/notify.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

int notify_ready(void) {
    static const char message[] = "READY=1";
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !*path)
        return TIERCE_OK;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(path);
    if (size > sizeof address.sun_path)
        return tierce__fail(TIERCE_EINVAL, "NOTIFY_SOCKET is too long for a socket's path");
    memcpy(address.sun_path, path, size);
    if (path[0] == '@') /* the abstract namespace */
        address.sun_path[0] = 0;
    int result = TIERCE_OK;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, message, sizeof message - 1, 0, (const struct sockaddr *)&address,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) < 0)
        result = tierce__fail(TIERCE_ESYSTEM, "cannot write to NOTIFY_SOCKET: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return result;
}
