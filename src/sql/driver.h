/* What differs between databases: connecting, preparing, and reading rows as cells.
 * Whatever fails leaves its cause in tierce_error. */
#ifndef TIERCE_SQL_DRIVER_H
#define TIERCE_SQL_DRIVER_H

#include "sql/address.h"
#include "sql/cell.h"
#include "sql/rewrite.h"
#include "tierce.h"

/* The most ids in one statement. */
#define WIDEST_BATCH 256

enum outcome {
    SQL_DONE,
    SQL_FAILED,   /* the connection is still good */
    SQL_BAD_DATA, /* the same, and an id or its row was the cause */
    SQL_STALE,    /* the connection broke or a table changed: a new connection may work */
    SQL_ABANDONED /* the connection is of no more use, and another would do no better */
};

struct column {
    char *name;
    int type; /* the driver's */
};

struct statement {
    void *handle; /* the driver's */
    bool integer_ids;
    size_t column_count;
    struct column *columns;
    struct cell *cells; /* the current row */
};

struct execution {
    const tierce_id *ids; /* each followed by a NUL */
    size_t id_count;
    bool (*visit)(const struct cell *cells, void *user); /* false abandons the rest */
    void *user;
};

struct session {
    void *handle;     /* the driver's */
    int64_t limit_ms; /* on each statement, for the life of the session */
    int64_t deadline; /* of the present work */
};

struct driver {
    enum dialect dialect;
    int (*locate)(struct address *address, const char *url, const char *folder);
    /* `disconnect` follows even a failed `connect`, and `release` a failed `prepare`. */
    enum outcome (*connect)(struct session *session, const char *target);
    void (*disconnect)(struct session *session);
    enum outcome (*prepare)(struct session *session, struct statement *statement, const char *sql,
                            size_t width);
    /* `session` is NULL once it has been disconnected. */
    void (*release)(struct session *session, struct statement *statement);
    enum outcome (*execute)(struct session *session, struct statement *statement,
                            const struct execution *execution);
};

extern const struct driver tierce__sql_sqlite, tierce__sql_postgres, tierce__sql_mysql;

/* For `prepare`; false if memory ran out. */
bool tierce__sql_add_column(struct statement *statement, const char *name, int type);

/* These set the message too. */
enum outcome tierce__sql_no_memory(void);
enum outcome tierce__sql_columns_changed(void);

#endif
