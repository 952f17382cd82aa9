/* What differs between databases: connecting, preparing, and reading rows as cells.
 * Whatever fails leaves its cause in tierce_error. */
#ifndef TIERCE_SQL_DRIVER_H
#define TIERCE_SQL_DRIVER_H

#include "base/clock.h"
#include "sql/cell.h"
#include "sql/connect/address.h"
#include "sql/syntax/signature.h"

/* The most ids in one statement. */
#define WIDEST_BATCH 256

/* How long after its own timeout a server may take to say so. */
#define GRACE SECOND

enum outcome {
    SQL_DONE,
    SQL_FAILED,   /* the connection is still good */
    SQL_BAD_DATA, /* the same, and an id or its row was the cause */
    SQL_STALE,    /* a table or a file changed: a new connection may work */
    SQL_LOST,     /* there is no connection, or it broke or went silent, as the others may have */
    SQL_ABANDONED /* the connection is of no more use, and another would do no better */
};

static inline bool spoils_connection(enum outcome outcome) {
    return outcome >= SQL_STALE;
}

/* What a column's type says of the ids that it can hold. */
enum holding {
    HOLDS_ANYTHING,
    HOLDS_INT64,
    HOLDS_UINT64,
    HOLDS_NUMBERS,
    HOLDS_UUIDS,
    HOLDS_TEXT,
    HOLDS_BYTES
};

struct column {
    char *name;
    int type; /* the driver's */
    enum holding holds;
};

/* The most values in one. */
#define MOST_VALUES (WIDEST_BATCH * TIERCE_MAX_PARTS)

/* How a value is given to a statement. */
enum binding { BIND_TEXT, BIND_BYTES, BIND_INT64, BIND_WIDE_INTEGER };

struct statement {
    void *handle; /* the driver's */
    size_t value_count, arity;
    enum binding bindings[MOST_PARAMETERS]; /* for the `arity` values of each id */
    struct buffer order;                    /* of its placeholders; see rewrite.h */
    size_t column_count;
    struct column *columns;
    struct cell *cells; /* the current row */
};

static inline enum binding binding_at(const struct statement *statement, size_t value) {
    return statement->bindings[value % statement->arity];
}

struct execution {
    const tierce_id *values; /* each followed by a NUL; integers are in decimal */
    bool (*visit)(const struct cell *cells, void *user); /* false abandons the rest */
    void *user;
};

/* One attempt to connect. */
struct endpoint {
    const struct host *host;
    const char *ip; /* NULL if the host is a path, or the driver connects by name */
    int64_t deadline;
    bool second_choice; /* no host was of the kind that the URL prefers */
};

struct session {
    void *handle; /* the driver's */
    const struct address *address;
    int64_t limit_ms; /* on each statement */
    int64_t deadline; /* of the present work */

    /* What `connect` learns. */
    struct buffer identity; /* in words, and equal only for the same data */
    uint64_t instance;      /* changes with the server behind the name, and with its role */
    bool proxied, encrypted;
    int flavour;  /* the driver's, where it serves several kinds of server */
    bool crowded; /* a server refused it for having too many connections */
};

struct driver {
    enum dialect dialect;
    /* Fills in the second part of the address. `folder` is absolute. */
    int (*locate)(struct address *address, const char *folder);
    /* `disconnect` follows even a failed `connect`, and `release` a failed `prepare`. */
    enum outcome (*connect)(struct session *session, const struct endpoint *endpoint);
    void (*disconnect)(struct session *session);
    /* After `limit_ms` has changed. */
    enum outcome (*apply_limit)(struct session *session);
    enum outcome (*prepare)(struct session *session, struct statement *statement, const char *sql);
    /* `session` is NULL once it has been disconnected. */
    void (*release)(struct session *session, struct statement *statement);
    enum outcome (*execute)(struct session *session, struct statement *statement,
                            const struct execution *execution);
};

extern const struct driver tierce__sql_sqlite, tierce__sql_postgres, tierce__sql_mysql;

/* For `prepare`; false if memory ran out. */
bool tierce__sql_add_column(struct statement *statement, const char *name, int type,
                            enum holding holds);

/* These set the message too. */
enum outcome tierce__sql_no_memory(void);
enum outcome tierce__sql_columns_changed(void);

#endif
