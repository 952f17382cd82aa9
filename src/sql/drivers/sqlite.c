/* SQLite. Values carry few types, so a column's declared type says the rest. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "sql/driver.h"
#include "sql/fail.h"

/* A decimal's type is TYPE_DECIMAL plus its scale. */
enum { TYPE_PLAIN, TYPE_BOOLEAN, TYPE_TIMESTAMP, TYPE_TIME, TYPE_JSON, TYPE_DECIMAL };

enum { STEPS_BETWEEN_CLOCK_READS = 2000 };

static int locate(struct address *address, const char *url, const char *folder) {
    const char *path = strchr(url, ':') + 1;
    if (strncmp(path, "//", 2) == 0)
        path += 2;
    if (!*path || strcmp(path, ":memory:") == 0)
        return tierce__sql_fail(TIERCE_EINVAL, "a sqlite: URL needs a file, as in sqlite:shop.db");
    int result = tierce__sql_absolute_path(&address->target, folder, path);
    if (result == TIERCE_OK)
        tierce__buffer_format(&address->name, "sqlite:%s", address->target.data);
    return result;
}

static enum outcome failure(const struct session *session, enum outcome outcome) {
    sqlite3 *db = session->handle;
    if (sqlite3_errcode(db) == SQLITE_INTERRUPT)
        tierce__sql_fail(TIERCE_ELOAD, "the query was stopped at its timeout");
    else
        tierce__sql_fail(TIERCE_ELOAD, "%s", sqlite3_errmsg(db));
    return outcome;
}

static int is_late(void *user) {
    const struct session *session = user;
    return clock_now() >= session->deadline;
}

static int wait_for_lock(void *user, int attempts) {
    usleep(attempts < 10 ? 100U * (unsigned)(attempts + 1) : 2000);
    return !is_late(user);
}

static enum outcome connect_file(struct session *session, const char *path) {
    sqlite3 *db = NULL;
    int status = sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    session->handle = db;
    if (status != SQLITE_OK)
        return failure(session, SQL_ABANDONED);
    sqlite3_progress_handler(db, STEPS_BETWEEN_CLOCK_READS, is_late, session);
    sqlite3_busy_handler(db, wait_for_lock, session);
    /* Else a misspelt "column" is taken for a string. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    return SQL_DONE;
}

static void disconnect(struct session *session) {
    sqlite3_close_v2(session->handle);
}

static int column_type(sqlite3_stmt *handle, int column) {
    static const struct {
        const char *start;
        int type;
    } types[] = {{"BOOL", TYPE_BOOLEAN},       {"TIMESTAMP", TYPE_TIMESTAMP},
                 {"DATETIME", TYPE_TIMESTAMP}, {"TIME", TYPE_TIME},
                 {"JSON", TYPE_JSON},          {"DEC", TYPE_DECIMAL},
                 {"NUMERIC", TYPE_DECIMAL}};
    const char *declared = sqlite3_column_decltype(handle, column);
    for (size_t i = 0; declared && i < sizeof types / sizeof *types; i++) {
        if (sqlite3_strnicmp(declared, types[i].start, (int)strlen(types[i].start)) != 0)
            continue;
        const char *comma = types[i].type == TYPE_DECIMAL ? strchr(declared, ',') : NULL;
        long scale = comma ? strtol(comma + 1, NULL, 10) : 0;
        return types[i].type + (int)min_i64(max_i64(scale, 0), 1000);
    }
    return TYPE_PLAIN;
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql,
                            size_t width) {
    (void)width;
    sqlite3_stmt *handle = NULL;
    /* A connection may not have seen a table's newest columns. */
    if (sqlite3_prepare_v3(session->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &handle, NULL))
        return failure(session, SQL_STALE);
    statement->handle = handle;
    for (int i = 0; i < sqlite3_column_count(handle); i++)
        if (!tierce__sql_add_column(statement, sqlite3_column_name(handle, i),
                                    column_type(handle, i)))
            return tierce__sql_no_memory();
    return SQL_DONE;
}

static void release(struct session *session, struct statement *statement) {
    (void)session;
    sqlite3_finalize(statement->handle);
}

/* SQLite prepares a statement again by itself after a table has changed. */
static bool same_columns(const struct statement *statement) {
    sqlite3_stmt *handle = statement->handle;
    if (!sqlite3_stmt_status(handle, SQLITE_STMTSTATUS_REPREPARE, true))
        return true;
    if ((size_t)sqlite3_column_count(handle) != statement->column_count)
        return false;
    for (int i = 0; (size_t)i < statement->column_count; i++) {
        const char *name = sqlite3_column_name(handle, i);
        if (!name || strcmp(name, statement->columns[i].name) != 0 ||
            column_type(handle, i) != statement->columns[i].type)
            return false;
    }
    return true;
}

/* False if memory ran out. */
static bool read_cell(struct cell *cell, sqlite3_value *value, int type) {
    switch (sqlite3_value_type(value)) {
    case SQLITE_INTEGER: {
        int64_t number = sqlite3_value_int64(value);
        if (type == TYPE_BOOLEAN && (number == 0 || number == 1))
            cell_boolean(cell, number);
        else
            tierce__sql_cell_integer(cell, number);
        break;
    }
    case SQLITE_FLOAT:
        tierce__sql_cell_real(cell, sqlite3_value_double(value), false);
        break;
    case SQLITE_TEXT: {
        const char *text = (const char *)sqlite3_value_text(value);
        size_t size = (size_t)sqlite3_value_bytes(value);
        if (!text)
            return false;
        if (type == TYPE_TIMESTAMP)
            tierce__sql_cell_timestamp(cell, text, size);
        else if (type == TYPE_TIME)
            tierce__sql_cell_time(cell, text, size);
        else
            cell_set(cell, type == TYPE_JSON ? CELL_JSON : CELL_TEXT, text, size);
        return true;
    }
    case SQLITE_BLOB: {
        const char *bytes = sqlite3_value_blob(value);
        cell_set(cell, CELL_BLOB, bytes, (size_t)sqlite3_value_bytes(value));
        return bytes || !cell->size;
    }
    default:
        cell_set(cell, CELL_NULL, NULL, 0);
        return true;
    }
    if (type >= TYPE_DECIMAL)
        tierce__sql_cell_decimal(cell, type - TYPE_DECIMAL);
    return true;
}

/* One code stands for both a missing table and a function that refused a value.
 * In the second case the statement can still be prepared. */
static enum outcome step_failure(struct session *session, sqlite3_stmt *handle, int status) {
    failure(session, SQL_FAILED);
    if (status == SQLITE_TOOBIG || status == SQLITE_MISMATCH)
        return SQL_BAD_DATA;
    if (status != SQLITE_ERROR)
        return status == SQLITE_INTERRUPT || status == SQLITE_BUSY ? SQL_FAILED : SQL_ABANDONED;
    sqlite3_stmt *again = NULL;
    status = sqlite3_prepare_v2(session->handle, sqlite3_sql(handle), -1, &again, NULL);
    sqlite3_finalize(again);
    return status == SQLITE_OK ? SQL_BAD_DATA : SQL_FAILED;
}

static enum outcome read_rows(struct session *session, struct statement *statement,
                              const struct execution *execution) {
    sqlite3_stmt *handle = statement->handle;
    int status = sqlite3_step(handle);
    if (!same_columns(statement))
        return tierce__sql_columns_changed();
    for (; status == SQLITE_ROW; status = sqlite3_step(handle)) {
        for (size_t i = 0; i < statement->column_count; i++)
            if (!read_cell(&statement->cells[i], sqlite3_column_value(handle, (int)i),
                           statement->columns[i].type))
                return tierce__sql_no_memory();
        if (!execution->visit(statement->cells, execution->user))
            return SQL_ABANDONED;
    }
    return status == SQLITE_DONE ? SQL_DONE : step_failure(session, handle, status);
}

static enum outcome execute(struct session *session, struct statement *statement,
                            const struct execution *execution) {
    int moved = 0;
    sqlite3_file_control(session->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) {
        tierce__sql_fail(TIERCE_ELOAD, "the file was replaced");
        return SQL_STALE;
    }
    sqlite3_stmt *handle = statement->handle;
    for (int i = 0; (size_t)i < execution->id_count; i++) {
        tierce_id id = execution->ids[i];
        if (statement->integer_ids
                ? sqlite3_bind_int64(handle, i + 1, strtoll(id.data, NULL, 10))
                : sqlite3_bind_text(handle, i + 1, id.data, (int)id.size, SQLITE_STATIC))
            return failure(session, SQL_ABANDONED);
    }
    enum outcome outcome = read_rows(session, statement, execution);
    sqlite3_reset(handle);
    sqlite3_clear_bindings(handle);
    return outcome;
}

const struct driver tierce__sql_sqlite = {DIALECT_SQLITE, locate,  connect_file, disconnect,
                                          prepare,        release, execute};
