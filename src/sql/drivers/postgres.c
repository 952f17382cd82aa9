/* PostgreSQL, through libpq without blocking, so that a silent server costs a bounded wait. */
#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "sql/driver.h"
#include "sql/fail.h"
#include "sql/text.h"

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
    OID_JSONB = 3802
};

/* How long after its own timeout the server may take to say so. */
#define GRACE SECOND

struct statement_name {
    char text[32];
};

static const char *setting(const PQconninfoOption *options, const char *keyword) {
    for (; options->keyword; options++)
        if (options->val && strcmp(options->keyword, keyword) == 0)
            return options->val;
    return "";
}

static int anchor_files(struct buffer *url, const PQconninfoOption *options, const char *folder) {
    static const char *const files[] = {"sslrootcert", "sslcert",   "sslkey",
                                        "sslcrl",      "sslcrldir", "passfile"};
    int result = TIERCE_OK;
    for (size_t i = 0; i < COUNT_OF(files) && result == TIERCE_OK; i++) {
        const char *path = setting(options, files[i]);
        /* To libpq, sslrootcert=system and sslkey=ENGINE:KEY name no file. */
        if (strcmp(path, "system") != 0 && !strchr(path, ':'))
            result = tierce__sql_anchor_parameter(url, files[i], folder, path);
    }
    return result;
}

static int locate(struct address *address, const char *url, const char *folder) {
    /* libpq's own message would quote the URL. */
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "the postgres:// URL is malformed or has an unknown parameter; "
                                "special characters must be percent-encoded");
    const char *port = setting(options, "port");
    tierce__buffer_format(&address->target, "%s", url);
    int result = anchor_files(&address->target, options, folder);
    if (port[strspn(port, "0123456789,")])
        result = tierce__sql_fail(TIERCE_EINVAL, "the postgres:// URL's port is not a number");
    tierce__buffer_format(&address->name, "postgres://%s%s%s/%s", setting(options, "host"),
                          *port ? ":" : "", port, setting(options, "dbname"));
    PQconninfoFree(options);
    return result;
}

static enum outcome broken(PGconn *connection) {
    tierce__sql_fail(TIERCE_ELOAD, "%s", PQerrorMessage(connection));
    return SQL_STALE;
}

static enum outcome wait_for(PGconn *connection, short events, int64_t deadline) {
    struct pollfd watched = {.fd = PQsocket(connection), .events = events};
    int ready;
    do {
        struct timespec left = clock_timespec(max_i64(deadline - clock_now(), 0));
        ready = ppoll(&watched, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    if (ready > 0)
        return SQL_DONE;
    tierce__sql_fail(TIERCE_ELOAD, "the server did not answer before the timeout");
    return SQL_ABANDONED;
}

/* Sends what is queued, and waits until PQgetResult would not block. */
static enum outcome wait_for_result(PGconn *connection, int64_t deadline) {
    while (PQisBusy(connection)) {
        int unsent = PQflush(connection);
        if (unsent < 0)
            return broken(connection);
        enum outcome outcome = wait_for(connection, unsent ? POLLIN | POLLOUT : POLLIN, deadline);
        if (outcome != SQL_DONE)
            return outcome;
        if (!PQconsumeInput(connection))
            return broken(connection);
    }
    return SQL_DONE;
}

static enum outcome failure(const PGresult *result) {
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    tierce__sql_fail(TIERCE_ELOAD, "%s", message ? message : PQresultErrorMessage(result));
    /* In turn: a lost connection, a shutdown, changed columns, a statement that is gone. */
    if (!state || strncmp(state, "08", 2) == 0 || strncmp(state, "57P", 3) == 0 ||
        strcmp(state, "0A000") == 0 || strcmp(state, "26000") == 0)
        return SQL_STALE;
    return strncmp(state, "21", 2) == 0 || strncmp(state, "22", 2) == 0 ? SQL_BAD_DATA : SQL_FAILED;
}

/* Decodes "\x00ff" over itself. */
static size_t decode_bytea(char *text, size_t size) {
    size_t count = 0;
    for (size_t i = 2; i + 1 < size; i += 2)
        text[count++] = (char)(hex_value(text[i]) * 16 + hex_value(text[i + 1]));
    return count;
}

static void read_cell(struct cell *cell, char *text, size_t size, int type) {
    switch (type) {
    case OID_BOOL:
        cell_boolean(cell, *text == 't');
        break;
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID:
        cell_set(cell, CELL_LITERAL, text, size);
        break;
    case OID_FLOAT4:
    case OID_FLOAT8:
        tierce__sql_cell_real_text(cell, text);
        break;
    case OID_BYTEA:
        cell_set(cell, CELL_BLOB, text, decode_bytea(text, size));
        break;
    case OID_JSON:
    case OID_JSONB:
        cell_set(cell, CELL_JSON, text, size);
        break;
    case OID_TIMESTAMP:
    case OID_TIMESTAMPTZ:
        tierce__sql_cell_timestamp(cell, text, size);
        break;
    default:
        while (type == OID_BPCHAR && size && text[size - 1] == ' ')
            size--;
        cell_set(cell, CELL_TEXT, text, size);
    }
}

static enum outcome visit_row(const PGresult *result, struct statement *statement,
                              const struct execution *execution) {
    if ((size_t)PQnfields(result) != statement->column_count)
        return tierce__sql_columns_changed();
    for (int i = 0; i < PQnfields(result); i++) {
        if (PQgetisnull(result, 0, i))
            cell_set(&statement->cells[i], CELL_NULL, NULL, 0);
        else
            read_cell(&statement->cells[i], PQgetvalue(result, 0, i),
                      (size_t)PQgetlength(result, 0, i), statement->columns[i].type);
    }
    return execution->visit(statement->cells, execution->user) ? SQL_DONE : SQL_ABANDONED;
}

static enum outcome add_columns(const PGresult *result, struct statement *statement) {
    for (int i = 0; i < PQnfields(result); i++)
        if (!tierce__sql_add_column(statement, PQfname(result, i), (int)PQftype(result, i)))
            return tierce__sql_no_memory();
    return SQL_DONE;
}

/* Reads all that answers a request: rows for an execution, else columns for a statement. */
static enum outcome finish(struct session *session, bool sent, struct statement *statement,
                           const struct execution *execution) {
    PGconn *connection = session->handle;
    if (!sent || (execution && !PQsetSingleRowMode(connection)))
        return broken(connection);
    int64_t deadline = clock_now() + from_ms(session->limit_ms) + GRACE;
    enum outcome outcome = SQL_DONE;
    while (outcome != SQL_STALE && outcome != SQL_ABANDONED) {
        enum outcome waited = wait_for_result(connection, deadline);
        if (waited != SQL_DONE)
            return waited;
        PGresult *result = PQgetResult(connection);
        if (!result)
            break;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_SINGLE_TUPLE && execution)
            outcome = visit_row(result, statement, execution);
        else if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
            outcome = failure(result);
        else if (statement && !execution)
            outcome = add_columns(result, statement);
        PQclear(result);
    }
    return outcome;
}

static void ignore_notice(void *user, const char *message) {
    (void)user;
    (void)message;
}

static enum outcome connect_server(struct session *session, const char *url) {
    const char *keywords[] = {"fallback_application_name", "dbname", "client_encoding", NULL};
    const char *values[] = {"tierce", url, "UTF8", NULL};
    PGconn *connection = PQconnectStartParams(keywords, values, true);
    session->handle = connection;
    if (!connection)
        return tierce__sql_no_memory();
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    int64_t deadline = clock_now() + from_ms(session->limit_ms) + GRACE;
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
         step = PQconnectPoll(connection)) {
        if (step == PGRES_POLLING_FAILED || PQstatus(connection) == CONNECTION_BAD)
            return broken(connection);
        if (wait_for(connection, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline))
            return SQL_ABANDONED;
    }
    if (PQsetnonblocking(connection, true))
        return broken(connection);

    char settings[320];
    snprintf(settings, sizeof settings,
             "SET default_transaction_read_only = on; SET TimeZone = 'UTC'; SET DateStyle = ISO;"
             "SET IntervalStyle = iso_8601; SET bytea_output = hex; SET extra_float_digits = 3;"
             "SET standard_conforming_strings = on; SET statement_timeout = %" PRId64,
             min_i64(session->limit_ms, INT32_MAX));
    return finish(session, PQsendQuery(connection, settings), NULL, NULL);
}

static void disconnect(struct session *session) {
    PQfinish(session->handle);
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql,
                            size_t width) {
    struct statement_name *name = malloc(sizeof *name);
    if (!name)
        return tierce__sql_no_memory();
    snprintf(name->text, sizeof name->text, "tierce_%" PRId64, clock_now());
    /* As a bigint, an id too large for its column finds no row and raises no error.
     * The server infers the type of other ids. */
    Oid types[WIDEST_BATCH];
    for (size_t i = 0; i < width; i++)
        types[i] = statement->integer_ids ? OID_INT8 : 0;
    PGconn *connection = session->handle;
    enum outcome outcome =
        finish(session, PQsendPrepare(connection, name->text, sql, (int)width, types), NULL, NULL);
    if (outcome != SQL_DONE) {
        free(name);
        return outcome;
    }
    statement->handle = name;
    return finish(session, PQsendDescribePrepared(connection, name->text), statement, NULL);
}

static void release(struct session *session, struct statement *statement) {
    struct statement_name *name = statement->handle;
    if (session && name) {
        char sql[64];
        snprintf(sql, sizeof sql, "DEALLOCATE %s", name->text);
        finish(session, PQsendQuery(session->handle, sql), NULL, NULL);
    }
    free(name);
}

static enum outcome execute(struct session *session, struct statement *statement,
                            const struct execution *execution) {
    const struct statement_name *name = statement->handle;
    const char *values[WIDEST_BATCH];
    for (size_t i = 0; i < execution->id_count; i++)
        values[i] = execution->ids[i].data;
    bool sent = PQsendQueryPrepared(session->handle, name->text, (int)execution->id_count, values,
                                    NULL, NULL, 0);
    return finish(session, sent, statement, execution);
}

const struct driver tierce__sql_postgres = {DIALECT_POSTGRES, locate,  connect_server, disconnect,
                                            prepare,          release, execute};
