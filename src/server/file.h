/* Whole files. These return 0 or an errno value. */
#ifndef TIERCE_SERVER_FILE_H
#define TIERCE_SERVER_FILE_H

#include "base/buffer.h"

/* Appends to `contents`. EFBIG past `limit`. `folder` is a descriptor, or AT_FDCWD. */
int file_read(int folder, const char *name, size_t limit, struct buffer *contents);
int file_read_open(int fd, size_t limit, struct buffer *contents);

/* Returns once the bytes are on the disk. */
int file_write_synced(int fd, const char *bytes, size_t size, size_t offset);

/* A crash leaves the old contents or the new. If `fd` is not NULL, it gets the open file. */
int file_replace(int folder, const char *name, const struct buffer *contents, int *fd);

#endif
