/* What a server says of itself, and whether it can give a feed. */
#ifndef TIERCE_SQL_MYSQL_SERVER_H
#define TIERCE_SQL_MYSQL_SERVER_H

#include "sql/drivers/mysql/ask.h"
#include "sql/drivers/mysql/binlog/gtids.h"
#include "sql/fail.h"

struct server_name {
    uint64_t hash; /* the same after a restart, and after a change of role */
    uint32_t id;   /* its server_id */
    bool is_read_only;
};

enum outcome tierce__mysql_identify(const struct session *session, struct server_name *name);

enum { MOST_SERVER_FAULTS = 6 };

struct binlog_server {
    struct server_name name;
    bool is_mariadb, has_gtids;
    bool logs_replicated; /* what it applies as a replica is in its own binlog */
    bool logs_cascades, orders_commits;
    bool has_minimal_rows, compresses;
    size_t fault_count;
    struct cause faults[MOST_SERVER_FAULTS]; /* each with its cure */
};

enum outcome tierce__mysql_examine(const struct session *session, struct binlog_server *server);

/* Fails with the GRANT that the session's user needs. */
enum outcome tierce__mysql_ask_for_rights(const struct session *session);

/* The end of the binlog at one moment. Start from {0}, and free it in any case. */
struct binlog_end {
    uint64_t position;
    char file[512];
    uint32_t time;
    uint64_t unlogged;     /* changes when it replicates what its own binlog leaves out */
    struct buffer restart; /* with a NUL: global ids, none of which is past the position */
    struct gtids held;     /* those, and all else that the server has applied */
};

/* It fails, with the cure, once a setting no longer allows a feed. */
enum outcome tierce__mysql_find_end(const struct session *session,
                                    const struct binlog_server *server, struct binlog_end *end);
void tierce__mysql_end_free(struct binlog_end *end);

#endif
