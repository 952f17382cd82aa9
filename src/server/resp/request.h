/* The request parser: RESP arrays and inline commands. It does no I/O and allocates nothing. */
#ifndef TIERCE_SERVER_REQUEST_H
#define TIERCE_SERVER_REQUEST_H

#include "server/text.h"

enum { REQUEST_MAX_WORDS = 65536, REQUEST_MAX_INLINE = 64 * 1024 };

enum request_status {
    REQUEST_READY,   /* it may have no words, as a blank line has */
    REQUEST_PARTIAL, /* call again with the same start and more bytes */
    REQUEST_REFUSED
};

struct request {
    struct bytes *words; /* the caller's, with room for REQUEST_MAX_WORDS; they point into `data` */
    size_t count;
    size_t size;       /* the bytes that it took */
    const char *error; /* with REQUEST_REFUSED */
};

/* How far a partial request has been checked, so that a trickle costs linear time. From {0}. */
struct request_progress {
    size_t offset, words;
};

/* Refuses a request of more than `limit` bytes as soon as it announces them. The quoted words of
 * an inline command are unescaped in place. */
enum request_status request_parse(struct request *request, struct request_progress *progress,
                                  char *data, size_t size, size_t limit);

#endif
