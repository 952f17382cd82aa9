/* One connection, with the statements that have been prepared on it. */
#ifndef TIERCE_SQL_CONNECTION_H
#define TIERCE_SQL_CONNECTION_H

#include "base/list.h"
#include "sql/driver.h"
#include "sql/syntax/rewrite.h"

struct connection {
    const struct driver *driver;
    struct session session;
    struct list statements; /* most recently used last */
    size_t statement_count;

    /* The pool's. */
    struct list link;
    uint64_t server;       /* the hash of its identity */
    uint64_t dataset;      /* for the present job */
    int64_t trusted_until; /* 0: it is to be closed */
};

/* The key of a statement that is run once. It lasts until the next such one. */
enum { ONE_OFF = 0 };

/* What to prepare. */
struct source {
    uint64_t key; /* never the same for two texts in one pool */
    const char *sql;
    struct parameters parameters;
    enum binding bindings[MOST_PARAMETERS];
};

/* One that takes a value for each of these names. */
static inline struct source source_of(uint64_t key, const char *sql, struct names names) {
    return (struct source){key, sql, .parameters = {names, 1, names.count, NULL}};
}

/* The statement lasts for the job. */
enum outcome tierce__sql_prepare(struct connection *connection, const struct source *source,
                                 struct statement **statement);

static inline enum outcome sql_execute(struct connection *connection, struct statement *statement,
                                       const struct execution *execution) {
    return connection->driver->execute(&connection->session, statement, execution);
}

/* For a job that gives each of its statements the whole limit. */
static inline void sql_renew_deadline(struct connection *connection) {
    connection->session.deadline = clock_now() + from_ms(connection->session.limit_ms);
}

/* Disconnects and frees it. */
void tierce__sql_connection_close(struct connection *connection);

#endif
