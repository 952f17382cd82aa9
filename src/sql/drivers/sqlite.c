/* SQLite. Values carry few types, so a column's declared type says the rest. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "sql/connect/place.h"
#include "sql/connect/url.h"
#include "sql/driver.h"
#include "sql/fail.h"

/* A decimal's type is TYPE_DECIMAL plus its scale. */
enum { TYPE_PLAIN, TYPE_BOOLEAN, TYPE_TIMESTAMP, TYPE_TIME, TYPE_JSON, TYPE_DECIMAL };

enum { STEPS_BETWEEN_CLOCK_READS = 2000 };

struct sqlite {
    sqlite3 *db;
    const char *path;
    struct statx file; /* that the path led to when it was opened */
};

static sqlite3 *db_of(const struct session *session) {
    return ((struct sqlite *)session->handle)->db;
}

static void add_file(struct address *address, const char *folder, const char *path) {
    char *decoded = tierce__sql_keep(address, "%s", path);
    bool differs = tierce__sql_url_decode(decoded) && strcmp(decoded, path) != 0;
    address->hosts[address->host_count++] =
        (struct host){tierce__sql_anchor(address, folder, path), "", NULL};
    if (differs)
        address->hosts[address->host_count++] =
            (struct host){tierce__sql_anchor(address, folder, decoded), "", NULL};
}

/* Frameworks disagree on where a path starts. Each meaning is a host, and the first that exists is
 * opened. */
static void add_files(struct address *address, const char *folder, const char *path) {
    /* To SQLAlchemy and Django, sqlite:///shop.db is relative, and a fourth slash is the root. */
    bool has_three_slashes = strncmp(path, "///", 3) == 0 && path[3] != '/';
    bool from_sqlalchemy = strchr(address->scheme, '+') || strncmp(path, "///.", 4) == 0;
    if (strncmp(path, "//", 2) == 0)
        path += strncmp(path, "////", 4) == 0 ? 3 : 2;
    if (!has_three_slashes || !from_sqlalchemy)
        add_file(address, folder, path);
    if (has_three_slashes)
        add_file(address, folder, path + 1);
    else if (*path != '/' && strcmp(address->scheme, "file") == 0)
        add_file(address, tierce__sql_keep(address, "%s/prisma", folder), path);
}

static int locate(struct address *address, const char *folder) {
    const char *path = address->database;
    const char *mode = tierce__sql_pairs_get(&address->parameters, "mode");
    if (!path[strspn(path, "/")] || strcmp(path + strspn(path, "/"), ":memory:") == 0 ||
        (mode && strcmp(mode, "memory") == 0))
        return tierce__sql_fail(TIERCE_EINVAL, "a sqlite: URL needs a file, as in sqlite:shop.db");
    for (size_t i = 0; i < address->parameters.count; i++) {
        const char *name = address->parameters.names[i];
        if (strcmp(name, "mode") != 0 && tierce__sql_url_leftover(address, name))
            return TIERCE_EINVAL;
    }
    add_files(address, folder, path);
    size_t found = 0;
    while (found < address->host_count && access(address->hosts[found].name, F_OK))
        found++;
    if (found < address->host_count) {
        address->hosts[0] = address->hosts[found];
        address->host_count = 1;
    }
    address->name = tierce__sql_keep(address, "sqlite:%s", address->hosts[0].name);
    return TIERCE_OK;
}

/* No query is at fault for these. */
static bool is_unreadable(int status) {
    return status == SQLITE_IOERR || status == SQLITE_CANTOPEN || status == SQLITE_NOTADB;
}

static enum outcome failure(const struct session *session, enum outcome outcome) {
    sqlite3 *db = db_of(session);
    if (sqlite3_errcode(db) == SQLITE_INTERRUPT)
        tierce__sql_fail(TIERCE_ELOAD, "the query was stopped at its timeout");
    else
        tierce__sql_fail(TIERCE_ELOAD, "%s", sqlite3_errmsg(db));
    return is_unreadable(sqlite3_errcode(db)) ? SQL_LOST : outcome;
}

static int is_late(void *user) {
    const struct session *session = user;
    return clock_now() >= session->deadline;
}

static int wait_for_lock(void *user, int attempts) {
    usleep(attempts < 10 ? 100U * (unsigned)(attempts + 1) : 2000);
    return !is_late(user);
}

static bool look_at(const char *path, struct statx *file) {
    return statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, file) == 0;
}

/* SQLite's own test looks at the path with its links resolved, and misses a link that changes. */
static enum outcome check_path(const struct sqlite *sqlite) {
    struct statx now;
    if (look_at(sqlite->path, &now) && now.stx_ino == sqlite->file.stx_ino &&
        now.stx_dev_major == sqlite->file.stx_dev_major &&
        now.stx_dev_minor == sqlite->file.stx_dev_minor)
        return SQL_DONE;
    tierce__sql_fail(TIERCE_ELOAD, "the file was replaced");
    return SQL_STALE;
}

/* A new file may get the number of one that was deleted, but not its time of birth. Without that,
 * the device tells the files of two disks apart. */
static void identify(struct session *session, const struct statx *file) {
    bool born = file->stx_mask & STATX_BTIME;
    tierce__buffer_format(&session->identity, "file %llu (%lld.%u) on ", file->stx_ino,
                          born ? file->stx_btime.tv_sec : file->stx_dev_major,
                          born ? file->stx_btime.tv_nsec : file->stx_dev_minor);
    tierce__sql_describe_machine(&session->identity);
}

static enum outcome connect_file(struct session *session, const struct endpoint *endpoint) {
    struct sqlite *sqlite = calloc(1, sizeof *sqlite);
    session->handle = sqlite;
    if (!sqlite)
        return tierce__sql_no_memory();
    sqlite->path = endpoint->host->name;
    look_at(sqlite->path, &sqlite->file);
    if (sqlite3_open_v2(sqlite->path, &sqlite->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX,
                        NULL))
        return failure(session, SQL_ABANDONED);
    sqlite3 *db = sqlite->db;
    identify(session, &sqlite->file);
    sqlite3_progress_handler(db, STEPS_BETWEEN_CLOCK_READS, is_late, session);
    sqlite3_busy_handler(db, wait_for_lock, session);
    /* Else a misspelt "column" is taken for a string. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    return check_path(sqlite);
}

static void disconnect(struct session *session) {
    if (session->handle)
        sqlite3_close_v2(db_of(session));
    free(session->handle);
}

/* The progress handler goes by the deadline. */
static enum outcome apply_limit(struct session *session) {
    (void)session;
    return SQL_DONE;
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
    for (size_t i = 0; declared && i < COUNT_OF(types); i++) {
        if (sqlite3_strnicmp(declared, types[i].start, (int)strlen(types[i].start)) != 0)
            continue;
        const char *comma = types[i].type == TYPE_DECIMAL ? strchr(declared, ',') : NULL;
        long scale = comma ? strtol(comma + 1, NULL, 10) : 0;
        return types[i].type + (int)min_i64(max_i64(scale, 0), 1000);
    }
    return TYPE_PLAIN;
}

/* These words in a declaration make SQLite convert what it compares with the column. */
static enum holding holding_of(sqlite3_stmt *handle, int column) {
    const char *declared = sqlite3_column_decltype(handle, column);
    if (!declared)
        return HOLDS_ANYTHING;
    if (strcasestr(declared, "INT"))
        return HOLDS_INT64;
    bool text = strcasestr(declared, "CHAR") || strcasestr(declared, "CLOB") ||
                strcasestr(declared, "TEXT");
    return text ? HOLDS_TEXT : HOLDS_ANYTHING;
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql) {
    sqlite3_stmt *handle = NULL;
    /* A connection may not have seen a table's newest columns. */
    if (sqlite3_prepare_v3(db_of(session), sql, -1, SQLITE_PREPARE_PERSISTENT, &handle, NULL))
        return failure(session, SQL_STALE);
    statement->handle = handle;
    for (int i = 0; i < sqlite3_column_count(handle); i++)
        if (!tierce__sql_add_column(statement, sqlite3_column_name(handle, i),
                                    column_type(handle, i), holding_of(handle, i)))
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
    if (failure(session, SQL_FAILED) == SQL_LOST)
        return SQL_LOST;
    if (status == SQLITE_TOOBIG || status == SQLITE_MISMATCH)
        return SQL_BAD_DATA;
    if (status != SQLITE_ERROR)
        return status == SQLITE_INTERRUPT || status == SQLITE_BUSY ? SQL_FAILED : SQL_ABANDONED;
    sqlite3_stmt *again = NULL;
    status = sqlite3_prepare_v2(db_of(session), sqlite3_sql(handle), -1, &again, NULL);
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
    if (check_path(session->handle) != SQL_DONE)
        return SQL_STALE;
    sqlite3_stmt *handle = statement->handle;
    for (int i = 0; (size_t)i < statement->value_count; i++) {
        tierce_id id = execution->values[i];
        enum binding binding = binding_at(statement, (size_t)i);
        if (binding == BIND_INT64 ? sqlite3_bind_int64(handle, i + 1, strtoll(id.data, NULL, 10))
            : binding == BIND_BYTES
                ? sqlite3_bind_blob(handle, i + 1, id.data, (int)id.size, SQLITE_STATIC)
                : sqlite3_bind_text(handle, i + 1, id.data, (int)id.size, SQLITE_STATIC))
            return failure(session, SQL_ABANDONED);
    }
    enum outcome outcome = read_rows(session, statement, execution);
    sqlite3_reset(handle);
    sqlite3_clear_bindings(handle);
    return outcome;
}

const struct driver tierce__sql_sqlite = {DIALECT_SQLITE, locate,  connect_file, disconnect,
                                          apply_limit,    prepare, release,      execute};
