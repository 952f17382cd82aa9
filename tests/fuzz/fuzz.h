/* What every fuzz target shares. A broken invariant aborts, which libFuzzer reports. */
#ifndef TIERCE_FUZZ_H
#define TIERCE_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/list.h"
#include "tierce.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: not true: %s\nlast error: %s\n", __FILE__, __LINE__,   \
                            #condition, tierce_error()),                                           \
                    abort()))

static inline struct bytes contents(const struct buffer *buffer) {
    return (struct bytes){buffer->size ? buffer->data : "", buffer->size};
}

/* Takes one byte off the input, to choose among the ways of using the rest. */
static inline unsigned take_choice(struct bytes *input) {
    unsigned choice = input->size ? (unsigned char)input->data[0] : 0;
    *input = bytes_after(*input, input->size > 0);
    return choice;
}

/* With no room to spare, so that the sanitizer sees a read past its end. */
static inline char *exact_copy(struct bytes bytes) {
    char *copy = malloc(bytes.size + !bytes.size);
    REQUIRE(copy);
    return memcpy(copy, bytes.data, bytes.size);
}

/* Users' bytes must not be able to forge a log line. */
static inline bool is_one_line(const char *message) {
    return *message && !strpbrk(message, "\r\n\x1b");
}

/* A file that is never on a disk. Close `fd`. */
struct memory_file {
    int fd;
    char path[32];
};

static inline struct memory_file memory_file(struct bytes bytes) {
    struct memory_file file = {.fd = memfd_create("input", MFD_CLOEXEC)};
    REQUIRE(write(file.fd, bytes.data, bytes.size) == (ssize_t)bytes.size);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

#endif
