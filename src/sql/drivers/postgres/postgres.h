/* PostgreSQL, through libpq without blocking, so that a silent server costs a bounded wait.
 *
 * Behind a pooler, the server's connection passes to the application after each transaction. So
 * there each request is one transaction that brings its own settings and its own unnamed statement,
 * in one round trip. Only a connection that is proven to be direct keeps either. */
#ifndef TIERCE_SQL_POSTGRES_H
#define TIERCE_SQL_POSTGRES_H

#include <libpq-fe.h>

#include "sql/driver.h"

/* Fixed in every release, but declared only in the server's headers. */
enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_OID = 26,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_BPCHAR = 1042,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
    OID_JSONB = 3802
};

struct postgres {
    PGconn *connection;
    struct buffer settings; /* a statement that sets them; empty on a direct connection */
    int64_t ready_by;       /* the deadline while it connects, and then 0 */
};

static inline PGconn *connection_of(const struct session *session) {
    return ((const struct postgres *)session->handle)->connection;
}

/* ---- url.c and session.c ---- */

int tierce__postgres_locate(struct address *address, const char *folder);
enum outcome tierce__postgres_connect(struct session *session, const struct endpoint *endpoint);
/* With these options of libpq, to a server that is known. It learns nothing of it. */
enum outcome tierce__postgres_connect_directly(struct session *session,
                                               const struct pairs *options);
void tierce__postgres_disconnect(struct session *session);
enum outcome tierce__postgres_apply_limit(struct session *session);

/* ---- request.c ---- */

/* Takes each result of a request that is not an error. */
struct result_reader {
    enum outcome (*read)(const PGresult *result, void *user);
    void *user;
    bool streams; /* each row comes as a result of its own */
};

/* Both come around libpq's calls that send a request. `reader` may be NULL. */
bool tierce__postgres_begin(const struct session *session);
enum outcome tierce__postgres_finish(const struct session *session, bool sent,
                                     const struct result_reader *reader);
/* The same for SQL that may well be wrong. SQL_BAD_DATA: it is, and will fail again unless the
 * catalog changes. SQL_FAILED: the cause may pass, as a timeout does. */
enum outcome tierce__postgres_finish_trial(const struct session *session, bool sent,
                                           const struct result_reader *reader);

/* Sends what is queued, and waits until PQgetResult would not block. */
enum outcome tierce__postgres_await_result(PGconn *connection, int64_t deadline);
enum outcome tierce__postgres_wait(PGconn *connection, short events, int64_t deadline);
enum outcome tierce__postgres_broken(PGconn *connection);

#endif
