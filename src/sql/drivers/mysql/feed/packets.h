/* The packets in which a server sends its binlog. The connector would wait for each. */
#ifndef TIERCE_SQL_MYSQL_PACKETS_H
#define TIERCE_SQL_MYSQL_PACKETS_H

#include "sql/drivers/mysql/ask.h"

/* Start from {0}. */
struct packets {
    int fd;
    struct ssl_st *tls; /* or NULL */
    struct buffer input;
    size_t taken;     /* of the input */
    bool is_skipping; /* the rest of an event that was cut */
    int64_t heard_at;
    unsigned error; /* the server's number for it */
};

/* Sends the request. From then on the connection may only be closed. */
enum outcome tierce__packets_open(struct packets *packets, MYSQL *mysql, int command,
                                  struct bytes request);

/* It does not wait, and leaves `*event` without data if none has come. The event lasts until the
 * next call. Of one that needs several packets of 16 MiB, only the first is given. */
enum outcome tierce__packets_next(struct packets *packets, struct bytes *event, bool *is_cut);

/* Counts the events of a kind that have come and were not yet given. The last event stays good. */
size_t tierce__packets_count_ahead(struct packets *packets, bool (*is_of_kind)(struct bytes event));

#endif
