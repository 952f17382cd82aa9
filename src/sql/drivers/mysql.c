/* MySQL and MariaDB, through MariaDB Connector/C. */
#include <errmsg.h>
#include <event2/http.h>
#include <inttypes.h>
#include <mysql.h>
#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "sql/driver.h"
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

enum { DEFAULT_PORT = 3306, BINARY_CHARSET = 63 };

/* Errors of Oracle's MySQL, which the connector's headers lack. */
enum { ORACLE_IMPOSSIBLE_CONVERSION = 3988, ORACLE_IDLE_TOO_LONG = 4031 };

/* ---- URLs ---- */

enum { HOST, USER, PASSWORD, DATABASE, SOCKET, TLS, TLS_CA, PARTS };

struct login {
    char *parts[PARTS];
    unsigned port;
};

static void free_login(struct login *login) {
    for (size_t i = 0; i < PARTS; i++)
        free(login->parts[i]);
}

static bool decode(char **part, const char *text, size_t size) {
    char *encoded = strndup(text, size);
    free(*part);
    *part = encoded ? evhttp_uridecode(encoded, false, NULL) : NULL;
    free(encoded);
    return *part != NULL;
}

static int parse_parameters(struct login *login, const char *text) {
    static const char *const names[PARTS - SOCKET] = {"socket=", "tls=", "tls_ca="};
    while (text && *text) {
        size_t size = strcspn(text, "&");
        size_t i = 0;
        while (i < PARTS - SOCKET && strncmp(text, names[i], strlen(names[i])) != 0)
            i++;
        if (i == PARTS - SOCKET)
            return tierce__sql_fail(TIERCE_EINVAL, "the mysql:// URL has an unknown parameter; "
                                                   "it takes socket, tls and tls_ca");
        if (!decode(&login->parts[SOCKET + i], text + strlen(names[i]), size - strlen(names[i])))
            return sql_out_of_memory();
        text += size + (text[size] == '&');
    }
    if (login->parts[TLS] && strcmp(login->parts[TLS], "true") != 0)
        return tierce__sql_fail(TIERCE_EINVAL, "the mysql:// URL takes tls=true, or no tls");
    return TIERCE_OK;
}

static int parse_login(struct login *login, const char *url) {
    struct evhttp_uri *uri = strchr(url, '#') ? NULL : evhttp_uri_parse(url);
    if (!uri)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "the URL is not like mysql://user:password@host:3306/database; "
                                "special characters must be percent-encoded");
    int port = evhttp_uri_get_port(uri);
    login->port = port > 0 ? (unsigned)port : DEFAULT_PORT;
    const char *host = evhttp_uri_get_host(uri);
    host = host && *host ? host + (*host == '[') : "localhost";
    const char *user = evhttp_uri_get_userinfo(uri) ? evhttp_uri_get_userinfo(uri) : "";
    const char *password = strchr(user, ':') ? strchr(user, ':') + 1 : "";
    const char *path = evhttp_uri_get_path(uri);
    path += *path == '/';
    bool decoded = decode(&login->parts[HOST], host, strcspn(host, "]")) &&
                   decode(&login->parts[USER], user, strcspn(user, ":")) &&
                   decode(&login->parts[PASSWORD], password, strlen(password)) &&
                   decode(&login->parts[DATABASE], path, strlen(path));
    int result = decoded ? parse_parameters(login, evhttp_uri_get_query(uri)) : sql_out_of_memory();
    evhttp_uri_free(uri);
    return result;
}

static int locate(struct address *address, const char *url, const char *folder) {
    struct login login = {0};
    int result = parse_login(&login, url);
    if (result == TIERCE_OK) {
        tierce__buffer_format(&address->name, "mysql://%s:%u/%s", login.parts[HOST], login.port,
                              login.parts[DATABASE]);
        tierce__buffer_format(&address->target, "%s", url);
        result =
            tierce__sql_anchor_parameter(&address->target, "socket", folder, login.parts[SOCKET]);
    }
    if (result == TIERCE_OK)
        result =
            tierce__sql_anchor_parameter(&address->target, "tls_ca", folder, login.parts[TLS_CA]);
    free_login(&login);
    return result;
}

/* ---- Sessions ---- */

static bool log_in(MYSQL *mysql, const struct login *login, int64_t limit_ms) {
    /* Whole seconds, and later than the server's own timeout. */
    unsigned seconds = (unsigned)min_i64((limit_ms + 1999) / 1000, INT32_MAX / 1000);
    unsigned protocol = login->parts[SOCKET] ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    unsigned local_files = 0;
    my_bool tls = login->parts[TLS] || login->parts[TLS_CA] ? 1 : 0;
    mysql_options(mysql, MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
    mysql_options(mysql, MYSQL_OPT_READ_TIMEOUT, &seconds);
    mysql_options(mysql, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
    mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(mysql, MYSQL_OPT_LOCAL_INFILE, &local_files);
    mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &tls);
    mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &tls);
    if (login->parts[TLS_CA])
        mysql_options(mysql, MYSQL_OPT_SSL_CA, login->parts[TLS_CA]);
    return mysql_real_connect(mysql, login->parts[SOCKET] ? NULL : login->parts[HOST],
                              login->parts[USER], login->parts[PASSWORD], login->parts[DATABASE],
                              login->port, login->parts[SOCKET], 0) != NULL;
}

/* Without autocommit, a session would go on reading the snapshot of its first query. */
static bool set_up(MYSQL *mysql, int64_t limit_ms) {
    char sql[160];
    snprintf(sql, sizeof sql, "SET autocommit = 1, time_zone = '+00:00', %s = %" PRId64 "%s",
             mariadb_connection(mysql) ? "max_statement_time" : "max_execution_time",
             min_i64(limit_ms, INT32_MAX), mariadb_connection(mysql) ? "e-3" : "");
    return !mysql_query(mysql, sql) && !mysql_query(mysql, "SET SESSION TRANSACTION READ ONLY");
}

static enum outcome connect_server(struct session *session, const char *url) {
    MYSQL *mysql = mysql_init(NULL);
    session->handle = mysql;
    struct login login = {0};
    enum outcome outcome = SQL_DONE;
    if (!mysql || parse_login(&login, url) != TIERCE_OK) {
        outcome = tierce__sql_no_memory();
    } else if (login.parts[TLS_CA] && access(login.parts[TLS_CA], R_OK)) {
        /* The connector's message would not say which file. */
        tierce__sql_fail(TIERCE_ELOAD, "cannot read tls_ca %s: %m", login.parts[TLS_CA]);
        outcome = SQL_ABANDONED;
    } else if (!log_in(mysql, &login, session->limit_ms) || !set_up(mysql, session->limit_ms)) {
        tierce__sql_fail(TIERCE_ELOAD, "%s", mysql_error(mysql));
        outcome = SQL_ABANDONED;
    }
    free_login(&login);
    return outcome;
}

static void disconnect(struct session *session) {
    mysql_close(session->handle);
}

/* ---- Statements ---- */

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
};

struct prepared {
    MYSQL_STMT *handle;
    MYSQL_BIND *parameters, *results;
    int64_t *integers;
    struct landing *landings;
};

static bool needs_new_connection(unsigned number, const char *state) {
    bool from_connector = (number >= CR_MIN_ERROR && number <= CR_MAX_ERROR) ||
                          (number >= CER_MIN_ERROR && number <= CER_MAX_ERROR);
    return from_connector || strncmp(state, "08", 2) == 0 || number == ER_CONNECTION_KILLED ||
           number == ER_NEED_REPREPARE || number == ORACLE_IDLE_TOO_LONG;
}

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
    if (needs_new_connection(number, state))
        return SQL_STALE;
    return is_about_data(number, state) ? SQL_BAD_DATA : SQL_FAILED;
}

/* MariaDB's JSON is text with a mark. */
static bool marked_json(const MYSQL_FIELD *field) {
    MARIADB_CONST_STRING format;
    return !mariadb_field_attr(&format, field, MARIADB_FIELD_ATTR_FORMAT_NAME) &&
           format.length == 4 && memcmp(format.str, "json", 4) == 0;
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
        return marked_json(field)                   ? TYPE_JSON
               : field->charsetnr == BINARY_CHARSET ? TYPE_BLOB
                                                    : TYPE_TEXT;
    }
}

static enum outcome prepare(struct session *session, struct statement *statement, const char *sql,
                            size_t width) {
    (void)width;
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
    for (size_t i = 0; i < columns; i++)
        if (!tierce__sql_add_column(statement, mariadb_stmt_fetch_fields(handle)[i].name, 0))
            return tierce__sql_no_memory();
    prepared->parameters = calloc(parameters + 1, sizeof *prepared->parameters);
    prepared->integers = calloc(parameters + 1, sizeof *prepared->integers);
    prepared->results = calloc(columns + 1, sizeof *prepared->results);
    prepared->landings = calloc(columns + 1, sizeof *prepared->landings);
    if (!prepared->parameters || !prepared->integers || !prepared->results || !prepared->landings)
        return tierce__sql_no_memory();
    return SQL_DONE;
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

/* Placeholders have no numbers, so the ids repeat for each use in the query. */
static bool bind_ids(const struct statement *statement, const struct execution *execution) {
    struct prepared *prepared = statement->handle;
    size_t count = execution->id_count ? mysql_stmt_param_count(prepared->handle) : 0;
    for (size_t i = 0; i < count; i++) {
        tierce_id id = execution->ids[i % execution->id_count];
        MYSQL_BIND *bind = &prepared->parameters[i];
        if (statement->integer_ids) {
            prepared->integers[i] = strtoll(id.data, NULL, 10);
            *bind =
                (MYSQL_BIND){.buffer_type = MYSQL_TYPE_LONGLONG, .buffer = &prepared->integers[i]};
        } else {
            *bind = (MYSQL_BIND){.buffer_type = MYSQL_TYPE_STRING,
                                 .buffer = (char *)id.data,
                                 .buffer_length = id.size};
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
        if (mysql->fields && strcmp(mysql->fields[i].name, statement->columns[i].name) != 0)
            return tierce__sql_columns_changed();
        int type = column_type(&fields[i]);
        statement->columns[i].type = type;
        struct landing *landing = &prepared->landings[i];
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
    } else if (type == TYPE_BITS) {
        uint64_t bits = 0;
        for (size_t i = 0; i < size; i++)
            bits = bits << 8 | (unsigned char)text[i];
        tierce__sql_cell_unsigned(cell, bits);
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

const struct driver tierce__sql_mysql = {DIALECT_MYSQL, locate,  connect_server, disconnect,
                                         prepare,       release, execute};
