/* The feed of MySQL and MariaDB. Each file calls only those that are listed before it here. */
#ifndef TIERCE_SQL_MYSQL_FEED_H
#define TIERCE_SQL_MYSQL_FEED_H

#include "sql/drivers/mysql/binlog/binlog.h"
#include "sql/drivers/mysql/feed/packets.h"
#include "sql/drivers/mysql/server.h"
#include "sql/follow/feed_driver.h"

/* The connection on which the binlog comes, with an ordinary one beside it to the same server. */
struct dump {
    struct stream stream;
    const struct brief *brief;
    struct session beside, session;
    struct target target;
    struct binlog_server server;
    struct binlog_end end; /* at the last sample */
    struct packets packets;
    struct binlog binlog;
    size_t conversions; /* since the last sample */

    /* The server that loads were last seen to go to. */
    uint64_t loads_instance;
    struct server_name loads;
    uint64_t foreign;       /* a hash of the transactions that it has and the feed's server lacks */
    size_t foreign_changes; /* samples in a row at which that has changed */
};

static inline struct dump *dump_of(const struct stream *stream) {
    return CONTAINER_OF(stream, struct dump, stream);
}

/* ---- loads.c ---- */

enum outcome tierce__mysql_trace(struct connection *loads, struct lineage *lineage);
enum outcome tierce__mysql_sees(struct connection *loads, const struct horizon *horizon,
                                bool *sees);

/* Adds the transactions that loads can see, unless they go to the feed's own server. */
enum outcome tierce__mysql_ask_loads(struct dump *dump, struct gtids *seen);

/* ---- dump.c ---- */

/* `close` follows even if these fail. */
enum outcome tierce__mysql_dump_connect(struct dump *dump);
void tierce__mysql_dump_close(struct dump *dump);

/* Asks for all after these global ids, or if they are NULL after the position. It waits for the
 * server's answer. */
enum outcome tierce__mysql_dump_begin(struct dump *dump, const char *ids, uint64_t position);

#endif
