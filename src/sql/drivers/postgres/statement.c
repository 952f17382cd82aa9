/* Preparing statements, and reading their rows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/postgres/postgres.h"
#include "sql/text.h"

struct prepared {
    char name[32];                       /* "" while the server holds no such statement */
    Oid inferred_types[MOST_PARAMETERS]; /* of its first id */
    char sql[];
};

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

static enum holding holding_of(Oid type) {
    switch (type) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
        return HOLDS_INT64;
    case OID_NUMERIC:
    case OID_FLOAT4:
    case OID_FLOAT8:
        return HOLDS_NUMBERS;
    case OID_UUID:
        return HOLDS_UUIDS;
    case OID_BYTEA:
        return HOLDS_BYTES;
    default:
        return HOLDS_TEXT;
    }
}

/* As a bigint, an id too large for its column finds no row and raises no error.
 * The server infers the type of other ids. */
static void fill_types(Oid types[MOST_VALUES], const struct statement *statement) {
    for (size_t i = 0; i < statement->value_count; i++)
        types[i] = binding_at(statement, i) == BIND_INT64 ? OID_INT8 : 0;
}

static enum outcome read_description(const PGresult *result, void *user) {
    struct statement *statement = user;
    struct prepared *prepared = statement->handle;
    for (int i = 0; i < PQnparams(result) && (size_t)i < statement->arity; i++)
        prepared->inferred_types[i] = PQparamtype(result, i);
    for (int i = 0; i < PQnfields(result); i++)
        if (!tierce__sql_add_column(statement, PQfname(result, i), (int)PQftype(result, i),
                                    holding_of(PQftype(result, i))))
            return tierce__sql_no_memory();
    return SQL_DONE;
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql) {
    struct prepared *prepared = calloc(1, sizeof *prepared + strlen(sql) + 1);
    statement->handle = prepared;
    if (!prepared)
        return tierce__sql_no_memory();
    memcpy(prepared->sql, sql, strlen(sql));
    Oid types[MOST_VALUES];
    fill_types(types, statement);
    PGconn *connection = ((struct postgres *)session->handle)->connection;
    if (!session->proxied)
        snprintf(prepared->name, sizeof prepared->name, "tierce_%" PRId64, clock_now());
    bool sent = tierce__postgres_begin(session) &&
                PQsendPrepare(connection, prepared->name, sql, (int)statement->value_count, types);
    /* Only a pipeline takes a second request before the first is answered. */
    enum outcome outcome =
        session->proxied ? SQL_DONE : tierce__postgres_finish(session, sent, NULL);
    if (outcome != SQL_DONE)
        return outcome;
    return tierce__postgres_finish(session,
                                   sent && PQsendDescribePrepared(connection, prepared->name),
                                   &(struct result_reader){read_description, statement, false});
}

static void release(struct session *session, struct statement *statement) {
    struct prepared *prepared = statement->handle;
    if (session && prepared && *prepared->name) {
        char sql[64];
        snprintf(sql, sizeof sql, "DEALLOCATE %s", prepared->name);
        PGconn *connection = ((struct postgres *)session->handle)->connection;
        tierce__postgres_finish(session, PQsendQuery(connection, sql), NULL);
    }
    free(prepared);
}

struct reading {
    struct statement *statement;
    const struct execution *execution;
    bool columns_checked;
};

static bool same_columns(const PGresult *result, const struct statement *statement) {
    bool same = (size_t)PQnfields(result) == statement->column_count;
    for (int i = 0; same && i < PQnfields(result); i++)
        same = (int)PQftype(result, i) == statement->columns[i].type &&
               strcmp(PQfname(result, i), statement->columns[i].name) == 0;
    return same;
}

static enum outcome read_rows(const PGresult *result, void *user) {
    struct reading *reading = user;
    struct statement *statement = reading->statement;
    if (!reading->columns_checked && !same_columns(result, statement))
        return tierce__sql_columns_changed();
    reading->columns_checked = true;
    for (int row = 0; row < PQntuples(result); row++) {
        for (int i = 0; (size_t)i < statement->column_count; i++) {
            if (PQgetisnull(result, row, i))
                cell_set(&statement->cells[i], CELL_NULL, NULL, 0);
            else
                read_cell(&statement->cells[i], PQgetvalue(result, row, i),
                          (size_t)PQgetlength(result, row, i), statement->columns[i].type);
        }
        if (!reading->execution->visit(statement->cells, reading->execution->user))
            return SQL_ABANDONED;
    }
    return SQL_DONE;
}

/* Whether ids that are bound so can be values of the type that the server expects. */
static bool may_match(const struct statement *statement) {
    const struct prepared *prepared = statement->handle;
    for (size_t i = 0; i < statement->arity; i++) {
        enum holding holds = holding_of(prepared->inferred_types[i]);
        if ((statement->bindings[i] == BIND_WIDE_INTEGER && holds == HOLDS_INT64) ||
            (statement->bindings[i] == BIND_BYTES && holds != HOLDS_BYTES))
            return false;
    }
    return true;
}

static enum outcome execute(struct session *session, struct statement *statement,
                            const struct execution *execution) {
    if (!may_match(statement))
        return SQL_DONE;
    const struct prepared *prepared = statement->handle;
    const char *values[MOST_VALUES];
    int sizes[MOST_VALUES];
    int is_binary[MOST_VALUES];
    int count = (int)statement->value_count;
    for (size_t i = 0; i < statement->value_count; i++) {
        values[i] = execution->values[i].data;
        sizes[i] = (int)execution->values[i].size;
        is_binary[i] = binding_at(statement, i) == BIND_BYTES;
    }
    PGconn *connection = ((struct postgres *)session->handle)->connection;
    bool sent;
    if (session->proxied) {
        Oid types[MOST_VALUES];
        fill_types(types, statement);
        sent =
            tierce__postgres_begin(session) &&
            PQsendQueryParams(connection, prepared->sql, count, types, values, sizes, is_binary, 0);
    } else {
        sent = PQsendQueryPrepared(connection, prepared->name, count, values, sizes, is_binary, 0);
    }
    struct reading reading = {statement, execution, false};
    return tierce__postgres_finish(session, sent,
                                   &(struct result_reader){read_rows, &reading, true});
}

const struct driver tierce__sql_postgres = {DIALECT_POSTGRES,
                                            tierce__postgres_locate,
                                            tierce__postgres_connect,
                                            tierce__postgres_disconnect,
                                            tierce__postgres_apply_limit,
                                            prepare,
                                            release,
                                            execute};
