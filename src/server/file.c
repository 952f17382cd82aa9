#include "server/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024 };

int file_read_open(int fd, size_t limit, struct buffer *contents) {
    while (contents->size <= limit) {
        if (!buffer_reserve(contents, CHUNK))
            return ENOMEM;
        ssize_t got = read(fd, contents->data + contents->size, CHUNK);
        if (got <= 0)
            return got ? errno : 0;
        contents->size += (size_t)got;
    }
    return EFBIG;
}

int file_read(int folder, const char *name, size_t limit, struct buffer *contents) {
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = file_read_open(fd, limit, contents);
    close(fd);
    return error;
}

int file_write_synced(int fd, const char *bytes, size_t size, size_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (written < 0)
            return errno;
        done += (size_t)written;
    }
    return fdatasync(fd) ? errno : 0;
}

int file_replace(int folder, const char *name, const struct buffer *contents, int *fd) {
    if (contents->failed)
        return ENOMEM;
    char draft[NAME_MAX + 1];
    snprintf(draft, sizeof draft, "%s.new", name);
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    int error = file_write_synced(file, contents->data, contents->size, 0);
    if (!error && (renameat(folder, draft, folder, name) || fsync(folder)))
        error = errno;
    if (error)
        unlinkat(folder, draft, 0);
    if (fd && !error)
        *fd = file;
    else
        close(file);
    return error;
}
