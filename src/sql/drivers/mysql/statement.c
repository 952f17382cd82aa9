/* Preparing statements, and reading their rows. */
#include <mysqld_error.h>
#include <stdlib.h>

#include "sql/drivers/mysql/ask.h"
#include "sql/fail.h"

enum {
    TYPE_TEXT,
    TYPE_BLOB,
    TYPE_JSON,
    TYPE_TIMESTAMP,
    TYPE_TIME,
    TYPE_BITS,
    /* The rest arrive as numbers. */
    TYPE_BOOLEAN,
    TYPE_SIGNED,
    TYPE_UNSIGNED,
    TYPE_FLOAT,
    TYPE_DOUBLE
};

/* An error of Oracle's MySQL, which the connector's headers lack. */
enum { ORACLE_IMPOSSIBLE_CONVERSION = 3988 };

/* Where the connector puts one column of each row. */
struct landing {
    union {
        int64_t integer;
        float single;
        double real;
        char text[256];
    } value;
    struct buffer long_text;
    unsigned long size;
    my_bool is_null, cut;
    bool unmarked_json;
};

struct prepared {
    MYSQL_STMT *handle;
    MYSQL_BIND *parameters, *results;
    int64_t *integers;
    struct landing *landings;
    bool rewritten; /* so that its fields have other names than its columns */
};

/* The numbers are those of an id that its column's character set cannot hold. */
static bool is_about_data(unsigned number, const char *state) {
    return strncmp(state, "21", 2) == 0 || strncmp(state, "22", 2) == 0 ||
           number == ER_CANT_AGGREGATE_2COLLATIONS || number == ER_CANT_AGGREGATE_3COLLATIONS ||
           number == ER_CANT_AGGREGATE_NCOLLATIONS || number == ORACLE_IMPOSSIBLE_CONVERSION;
}

/* An error that arrives among the rows is left on the connection. */
static enum outcome failure(MYSQL_STMT *handle) {
    MYSQL *mysql = mysql_stmt_errno(handle) ? NULL : handle->mysql;
    tierce__sql_fail(TIERCE_ELOAD, "%s", mysql ? mysql_error(mysql) : mysql_stmt_error(handle));
    unsigned number = mysql ? mysql_errno(mysql) : mysql_stmt_errno(handle);
    const char *state = mysql ? mysql_sqlstate(mysql) : mysql_stmt_sqlstate(handle);
    if (tierce__mysql_is_lost(number, state))
        return SQL_LOST;
    if (number == ER_NEED_REPREPARE)
        return SQL_STALE;
    return is_about_data(number, state) ? SQL_BAD_DATA : SQL_FAILED;
}

static int column_type(const MYSQL_FIELD *field) {
    switch (field->type) {
    case MYSQL_TYPE_TINY:
    case MYSQL_TYPE_SHORT:
    case MYSQL_TYPE_INT24:
    case MYSQL_TYPE_LONG:
    case MYSQL_TYPE_LONGLONG:
    case MYSQL_TYPE_YEAR:
        if (field->type == MYSQL_TYPE_TINY && field->length == 1)
            return TYPE_BOOLEAN;
        return field->flags & UNSIGNED_FLAG ? TYPE_UNSIGNED : TYPE_SIGNED;
    case MYSQL_TYPE_FLOAT:
        return TYPE_FLOAT;
    case MYSQL_TYPE_DOUBLE:
        return TYPE_DOUBLE;
    case MYSQL_TYPE_TIMESTAMP:
    case MYSQL_TYPE_DATETIME:
        return TYPE_TIMESTAMP;
    case MYSQL_TYPE_TIME:
        return TYPE_TIME;
    case MYSQL_TYPE_BIT:
        return TYPE_BITS;
    case MYSQL_TYPE_JSON:
        return TYPE_JSON;
    case MYSQL_TYPE_DATE:
    case MYSQL_TYPE_DECIMAL:
    case MYSQL_TYPE_NEWDECIMAL:
        return TYPE_TEXT;
    default:
        return tierce__mysql_marked_json(field)     ? TYPE_JSON
               : field->charsetnr == BINARY_CHARSET ? TYPE_BLOB
                                                    : TYPE_TEXT;
    }
}

static enum holding holding_of(const MYSQL_FIELD *field) {
    int type = column_type(field);
    if (type == TYPE_FLOAT || type == TYPE_DOUBLE || type == TYPE_BITS ||
        field->type == MYSQL_TYPE_NEWDECIMAL)
        return HOLDS_NUMBERS;
    if (type == TYPE_UNSIGNED && field->type == MYSQL_TYPE_LONGLONG)
        return HOLDS_UINT64;
    return type >= TYPE_BOOLEAN ? HOLDS_INT64 : type == TYPE_BLOB ? HOLDS_BYTES : HOLDS_TEXT;
}

/* If the server refuses the rewritten statement, the first one stays. */
static enum outcome avoid_ambiguous_bits(MYSQL *mysql, struct prepared *prepared, const char *sql,
                                         size_t columns) {
    struct buffer text = {0};
    tierce__mysql_bits_as_numbers(&text, sql, mariadb_stmt_fetch_fields(prepared->handle), columns);
    MYSQL_STMT *handle = text.size && !text.failed ? mysql_stmt_init(mysql) : NULL;
    enum outcome outcome =
        text.failed || (text.size && !handle) ? tierce__sql_no_memory() : SQL_DONE;
    if (handle) {
        prepared->rewritten = !mysql_stmt_prepare(handle, text.data, text.size);
        mysql_stmt_close(prepared->rewritten ? prepared->handle : handle);
        prepared->handle = prepared->rewritten ? handle : prepared->handle;
    }
    tierce__buffer_free(&text);
    return outcome;
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql) {
    struct prepared *prepared = calloc(1, sizeof *prepared);
    statement->handle = prepared;
    if (!prepared)
        return tierce__sql_no_memory();
    MYSQL_STMT *handle = mysql_stmt_init(session->handle);
    prepared->handle = handle;
    if (!handle)
        return tierce__sql_no_memory();
    if (mysql_stmt_prepare(handle, sql, strlen(sql)))
        return failure(handle);
    size_t columns = mysql_stmt_field_count(handle);
    size_t parameters = mysql_stmt_param_count(handle);
    if (parameters != statement->order.size / sizeof(uint16_t)) {
        tierce__sql_fail(TIERCE_ELOAD, "the server reads its quotes or comments in another way");
        return SQL_FAILED;
    }
    const MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(handle);
    for (size_t i = 0; i < columns; i++)
        if (!tierce__sql_add_column(statement, fields[i].name, 0, holding_of(&fields[i])))
            return tierce__sql_no_memory();
    prepared->parameters = calloc(parameters + 1, sizeof *prepared->parameters);
    prepared->integers = calloc(parameters + 1, sizeof *prepared->integers);
    prepared->results = calloc(columns + 1, sizeof *prepared->results);
    prepared->landings = calloc(columns + 1, sizeof *prepared->landings);
    if (!prepared->parameters || !prepared->integers || !prepared->results || !prepared->landings)
        return tierce__sql_no_memory();
    for (size_t i = 0; i < columns; i++)
        prepared->landings[i].unmarked_json =
            tierce__mysql_unmarked_json(session->handle, &fields[i]);
    return avoid_ambiguous_bits(session->handle, prepared, sql, columns);
}

static void release(struct session *session, struct statement *statement) {
    (void)session;
    struct prepared *prepared = statement->handle;
    if (!prepared)
        return;
    if (prepared->handle)
        mysql_stmt_close(prepared->handle);
    free(prepared->parameters);
    free(prepared->integers);
    free(prepared->results);
    free(prepared->landings);
    free(prepared);
}

/* Placeholders have no numbers, so a value repeats for each use in the query. */
static bool bind_ids(const struct statement *statement, const struct execution *execution) {
    static const enum enum_field_types types[] = {[BIND_TEXT] = MYSQL_TYPE_STRING,
                                                  [BIND_BYTES] = MYSQL_TYPE_BLOB,
                                                  [BIND_INT64] = MYSQL_TYPE_LONGLONG,
                                                  [BIND_WIDE_INTEGER] = MYSQL_TYPE_NEWDECIMAL};
    struct prepared *prepared = statement->handle;
    const uint16_t *order = (const uint16_t *)statement->order.data;
    size_t count = statement->order.size / sizeof *order;
    for (size_t i = 0; i < count; i++) {
        tierce_id id = execution->values[order[i]];
        enum binding binding = binding_at(statement, order[i]);
        MYSQL_BIND *bind = &prepared->parameters[i];
        *bind = (MYSQL_BIND){
            .buffer_type = types[binding], .buffer = (char *)id.data, .buffer_length = id.size};
        if (binding == BIND_INT64) {
            prepared->integers[i] = strtoll(id.data, NULL, 10);
            bind->buffer = &prepared->integers[i];
        }
    }
    return !count || !mysql_stmt_bind_param(prepared->handle, prepared->parameters);
}

/* The statement keeps the names that it was prepared with, even after a table was
 * altered. The connection has those of this result. */
static enum outcome bind_results(const MYSQL *mysql, struct statement *statement) {
    struct prepared *prepared = statement->handle;
    if (mysql->field_count != statement->column_count)
        return tierce__sql_columns_changed();
    const MYSQL_FIELD *fields = mariadb_stmt_fetch_fields(prepared->handle);
    for (size_t i = 0; i < statement->column_count; i++) {
        const char *name = prepared->rewritten ? fields[i].name : statement->columns[i].name;
        if (mysql->fields && strcmp(mysql->fields[i].name, name) != 0)
            return tierce__sql_columns_changed();
        struct landing *landing = &prepared->landings[i];
        int type = landing->unmarked_json ? TYPE_JSON : column_type(&fields[i]);
        statement->columns[i].type = type;
        prepared->results[i] = (MYSQL_BIND){
            .buffer_type = type < TYPE_BOOLEAN   ? MYSQL_TYPE_STRING
                           : type == TYPE_FLOAT  ? MYSQL_TYPE_FLOAT
                           : type == TYPE_DOUBLE ? MYSQL_TYPE_DOUBLE
                                                 : MYSQL_TYPE_LONGLONG,
            .is_unsigned = type == TYPE_UNSIGNED ? 1 : 0,
            .buffer = &landing->value,
            .buffer_length = sizeof landing->value,
            .length = &landing->size,
            .is_null = &landing->is_null,
            .error = &landing->cut,
        };
    }
    if (!mysql_stmt_bind_result(prepared->handle, prepared->results))
        return SQL_DONE;
    failure(prepared->handle);
    return SQL_ABANDONED;
}

static void read_number(struct cell *cell, const struct landing *landing, int type) {
    int64_t integer = landing->value.integer;
    if (type == TYPE_FLOAT)
        tierce__sql_cell_real(cell, landing->value.single, true);
    else if (type == TYPE_DOUBLE)
        tierce__sql_cell_real(cell, landing->value.real, false);
    else if (type == TYPE_UNSIGNED)
        tierce__sql_cell_unsigned(cell, (uint64_t)integer);
    else if (type == TYPE_BOOLEAN && (integer == 0 || integer == 1))
        cell_boolean(cell, integer);
    else
        tierce__sql_cell_integer(cell, integer);
}

static void read_text(struct cell *cell, const char *text, size_t size, int type) {
    if (type == TYPE_TIMESTAMP) {
        tierce__sql_cell_timestamp(cell, text, size);
    } else if (type == TYPE_TIME) {
        tierce__sql_cell_time(cell, text, size);
    } else {
        cell_set(cell,
                 type == TYPE_BLOB   ? CELL_BLOB
                 : type == TYPE_JSON ? CELL_JSON
                                     : CELL_TEXT,
                 text, size);
    }
}

/* False if memory ran out. */
static bool read_cell(struct statement *statement, unsigned column) {
    struct prepared *prepared = statement->handle;
    struct landing *landing = &prepared->landings[column];
    struct cell *cell = &statement->cells[column];
    int type = statement->columns[column].type;
    if (landing->is_null) {
        cell_set(cell, CELL_NULL, NULL, 0);
    } else if (type >= TYPE_BOOLEAN) {
        read_number(cell, landing, type);
    } else if (type == TYPE_BITS && landing->size < sizeof landing->value) {
        const MYSQL_FIELD *field = &mariadb_stmt_fetch_fields(prepared->handle)[column];
        tierce__sql_cell_unsigned(
            cell, tierce__mysql_read_bits(field, landing->value.text, landing->size));
    } else if (landing->size < sizeof landing->value) {
        read_text(cell, landing->value.text, landing->size, type);
    } else {
        if (!buffer_reserve(&landing->long_text, landing->size + 1))
            return false;
        MYSQL_BIND whole = {.buffer_type = MYSQL_TYPE_STRING,
                            .buffer = landing->long_text.data,
                            .buffer_length = landing->size + 1};
        if (mysql_stmt_fetch_column(prepared->handle, &whole, column, 0))
            return false;
        read_text(cell, landing->long_text.data, landing->size, type);
    }
    return true;
}

static enum outcome read_rows(struct statement *statement, const struct execution *execution) {
    MYSQL_STMT *handle = ((struct prepared *)statement->handle)->handle;
    for (;;) {
        int status = mysql_stmt_fetch(handle);
        if (status == MYSQL_NO_DATA)
            return SQL_DONE;
        if (status && status != MYSQL_DATA_TRUNCATED)
            return failure(handle);
        for (unsigned i = 0; i < statement->column_count; i++)
            if (!read_cell(statement, i))
                return tierce__sql_no_memory();
        if (!execution->visit(statement->cells, execution->user))
            return SQL_ABANDONED;
    }
}

static enum outcome execute(struct session *session, struct statement *statement,
                            const struct execution *execution) {
    struct prepared *prepared = statement->handle;
    if (!bind_ids(statement, execution) || mysql_stmt_execute(prepared->handle))
        return failure(prepared->handle);
    enum outcome outcome = bind_results(session->handle, statement);
    if (outcome == SQL_DONE)
        outcome = read_rows(statement, execution);
    for (size_t i = 0; i < statement->column_count; i++)
        tierce__buffer_free(&prepared->landings[i].long_text);
    return outcome;
}

const struct driver tierce__sql_mysql = {DIALECT_MYSQL,
                                         tierce__mysql_locate,
                                         tierce__mysql_connect,
                                         tierce__mysql_disconnect,
                                         tierce__mysql_apply_limit,
                                         prepare,
                                         release,
                                         execute};
