/* Connecting, learning whose data the server holds, and setting the session up. */
#include <errmsg.h>
#include <inttypes.h>
#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "sql/connect/place.h"
#include "sql/drivers/mysql/mariadb.h"
#include "sql/fail.h"

/* It needs the types of mysql.h. */
#include <ma_pvio.h>

static enum outcome failure(MYSQL *mysql) {
    tierce__sql_fail(TIERCE_ELOAD, "%s", mysql_error(mysql));
    return SQL_ABANDONED;
}

/* The connector's timeouts are whole seconds. */
static unsigned seconds_in(int64_t time) {
    return (unsigned)min_i64(max_i64((time + SECOND - 1) / SECOND, 1), INT32_MAX / 1000);
}

/* Before TLS is up, newer connectors only quote the server's error. */
static bool is_crowded(MYSQL *mysql) {
    unsigned number = mysql_errno(mysql);
    return number == ER_CON_COUNT_ERROR || number == ER_TOO_MANY_USER_CONNECTIONS ||
           number == ER_USER_LIMIT_REACHED || strstr(mysql_error(mysql), ": 1040 - ");
}

static unsigned seconds_to_answer(const struct session *session) {
    return seconds_in(from_ms(session->limit_ms) + GRACE);
}

static enum outcome log_in(MYSQL *mysql, struct session *session, const struct endpoint *endpoint) {
    const struct address *address = session->address;
    const char *host = endpoint->host->name;
    unsigned to_connect = seconds_in(endpoint->deadline - clock_now());
    unsigned to_answer = seconds_to_answer(session);
    unsigned protocol = is_path(host) ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    unsigned local_files = 0;
    mysql_options(mysql, MYSQL_OPT_CONNECT_TIMEOUT, &to_connect);
    mysql_options(mysql, MYSQL_OPT_READ_TIMEOUT, &to_answer);
    mysql_options(mysql, MYSQL_OPT_WRITE_TIMEOUT, &to_answer);
    mysql_options(mysql, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(mysql, MYSQL_OPT_LOCAL_INFILE, &local_files);
    mysql_options(mysql, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (!tierce__mysql_ask_for_tls(mysql, address))
        return SQL_ABANDONED;
    const char *name = endpoint->ip ? endpoint->ip : host;
    tierce__mysql_heed_greeting(
        mysql, !is_path(host) && (address->tls == TLS_IF_OFFERED || address->tls == TLS_REQUIRED));
    bool is_in = mysql_real_connect(
        mysql, is_path(host) ? NULL : name, address->user, address->password, address->database,
        (unsigned)strtoul(endpoint->host->port, NULL, 10), is_path(host) ? host : NULL, 0);
    tierce__mysql_heed_greeting(mysql, false);
    if (is_in)
        return tierce__mysql_check_tls(mysql, address, host) ? SQL_DONE : SQL_ABANDONED;
    session->crowded |= is_crowded(mysql);
    const char *hint = mysql_errno(mysql) != CR_SSL_CONNECTION_ERROR ? ""
                       : address->tls == TLS_IF_OFFERED ? "; to go without TLS, add tls=false"
                       : address->tls == TLS_TRUSTED
                           ? "; even with verify_ca, the certificate must name the host"
                           : "";
    tierce__sql_fail(TIERCE_ELOAD, "%s%s", mysql_error(mysql), hint);
    return SQL_ABANDONED;
}

enum { UUID, SERVER_ID, HOSTNAME, PORT, DATADIR, READ_ONLY, THREAD, STATEMENT_TIME, VARIABLES };

static const char *const variable_names[VARIABLES] = {
    "server_uuid", "server_id", "hostname",         "port",
    "datadir",     "read_only", "pseudo_thread_id", "max_statement_time"};

/* One that the server lacks is "". */
struct variables {
    char texts[VARIABLES][256];
};

/* The version that a server announces may be a proxy's, so its variables say what it is. */
static bool ask_for_variables(MYSQL *mysql, struct variables *variables) {
    struct buffer sql = {0};
    buffer_text(&sql, "SHOW VARIABLES WHERE Variable_name IN ");
    for (size_t i = 0; i < VARIABLES; i++)
        tierce__buffer_format(&sql, "%s'%s'", i ? ", " : "(", variable_names[i]);
    tierce__buffer_format(&sql, ")");
    MYSQL_RES *rows = sql.failed || mysql_query(mysql, sql.data) ? NULL : mysql_store_result(mysql);
    tierce__buffer_free(&sql);
    if (!rows)
        return false;
    for (MYSQL_ROW row; mysql_num_fields(rows) == 2 && (row = mysql_fetch_row(rows));)
        for (size_t i = 0; i < VARIABLES && row[0] && row[1]; i++)
            if (strcmp(row[0], variable_names[i]) == 0)
                snprintf(variables->texts[i], sizeof variables->texts[i], "%s", row[1]);
    mysql_free_result(rows);
    return true;
}

static bool identify(struct session *session, const struct endpoint *endpoint,
                     const struct variables *variables) {
    const struct address *address = session->address;
    struct buffer *identity = &session->identity;
    tierce__buffer_format(identity, "database %s, user %s, ", address->database, address->user);
    if (*variables->texts[UUID])
        tierce__buffer_format(identity, "server %s", variables->texts[UUID]);
    else /* MariaDB has no such id */
        tierce__buffer_format(identity, "server %s in %s:%s", variables->texts[SERVER_ID],
                              variables->texts[HOSTNAME], variables->texts[DATADIR]);
    const char *command = tierce__sql_pairs_get(&address->options, "init_command");
    if (command)
        tierce__buffer_format(identity, ", init_command %08" PRIx32,
                              (uint32_t)hash_bytes(command, strlen(command), 0));
    buffer_text(identity, ", at ");
    for (size_t i = 0; i <= READ_ONLY; i++)
        session->instance =
            hash_bytes(variables->texts[i], strlen(variables->texts[i]), session->instance);
    struct self_report server = {variables->texts[HOSTNAME], variables->texts[PORT]};
    return tierce__sql_describe_hosts(identity, address, endpoint->host, server);
}

static bool run(MYSQL *mysql, const char *sql) {
    if (mysql_query(mysql, sql))
        return false;
    mysql_free_result(mysql_store_result(mysql));
    return true;
}

/* A proxy that shares its connections keeps each client's settings apart, provided that it can
 * read them. So each has a plain statement of its own, and behind a proxy a whole number. */
static bool set_limit(MYSQL *mysql, const struct session *session) {
    int64_t ms = min_i64(session->limit_ms, INT32_MAX);
    char sql[64];
    if (session->flavour == FLAVOUR_MYSQL)
        snprintf(sql, sizeof sql, "SET max_execution_time = %" PRId64, ms);
    else if (session->proxied || ms % 1000 == 0)
        snprintf(sql, sizeof sql, "SET max_statement_time = %u", seconds_in(from_ms(ms)));
    else
        snprintf(sql, sizeof sql, "SET max_statement_time = %" PRId64 "e-3", ms);
    return run(mysql, sql);
}

/* Without autocommit, a session would go on reading the snapshot of its first query. */
static bool set_up(MYSQL *mysql, const struct session *session) {
    const char *command = tierce__sql_pairs_get(&session->address->options, "init_command");
    return (!command || run(mysql, command)) && run(mysql, "SET autocommit = 1") &&
           run(mysql, "SET time_zone = '+00:00'") && set_limit(mysql, session) &&
           run(mysql, "SET SESSION TRANSACTION READ ONLY") &&
           (!command || run(mysql, "SET NAMES utf8mb4"));
}

enum outcome tierce__mysql_connect(struct session *session, const struct endpoint *endpoint) {
    MYSQL *mysql = mysql_init(NULL);
    session->handle = mysql;
    if (!mysql)
        return tierce__sql_no_memory();
    enum outcome outcome = log_in(mysql, session, endpoint);
    if (outcome != SQL_DONE)
        return outcome;
    struct variables variables = {0};
    if (!ask_for_variables(mysql, &variables))
        return failure(mysql);
    session->encrypted = mysql_get_ssl_cipher(mysql) != NULL;
    session->proxied = strtoul(variables.texts[THREAD], NULL, 10) != mysql_thread_id(mysql);
    session->flavour = *variables.texts[STATEMENT_TIME] ? FLAVOUR_MARIADB : FLAVOUR_MYSQL;
    if (!set_up(mysql, session))
        return failure(mysql);
    return identify(session, endpoint, &variables) ? SQL_DONE : SQL_ABANDONED;
}

enum outcome tierce__mysql_apply_limit(struct session *session) {
    MYSQL *mysql = session->handle;
    MARIADB_PVIO *transport = mysql->net.pvio;
    /* Once connected, TLS goes by the option and a plain socket by its own copy. */
    unsigned to_answer = seconds_to_answer(session);
    mysql_options(mysql, MYSQL_OPT_READ_TIMEOUT, &to_answer);
    if (transport)
        transport->methods->set_timeout(transport, PVIO_READ_TIMEOUT, (int)to_answer);
    if (set_limit(mysql, session))
        return SQL_DONE;
    failure(mysql);
    return SQL_LOST;
}

void tierce__mysql_disconnect(struct session *session) {
    mysql_close(session->handle);
}
