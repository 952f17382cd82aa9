#include "sql/drivers/mysql/server.h"

#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "sql/drivers/mysql/binlog/binlog.h"

#define NEEDS_ROWS                                                                                 \
    "binlog_format is %s, so the binlog does not say which rows change; set it to ROW in the "     \
    "server's configuration, run SET GLOBAL binlog_format = ROW, and let the application "         \
    "reconnect"
#define HIDES_REPLICATED                                                                           \
    "the server replicates from another and keeps that out of its own binlog; give the primary's " \
    "url under follow, or turn log_slave_updates on"
#define IS_FILTERED                                                                                \
    "the server leaves some databases out of its binlog, and with them statements that can "       \
    "empty any table; remove binlog_do_db and binlog_ignore_db from its configuration"

enum outcome tierce__mysql_identify(const struct session *session, struct server_name *name) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(
        session, &rows, "SELECT @@server_id, @@read_only NOT IN ('0', 'OFF'), %s",
        is_mariadb(session) ? "CONCAT_WS(' ', @@server_id, @@hostname, @@port, @@datadir)"
                            : "@@server_uuid");
    MYSQL_ROW row = rows ? mysql_fetch_row(rows) : NULL;
    *name =
        (struct server_name){hash_bytes(text_in(row, 2), strlen(text_in(row, 2)), 0),
                             (uint32_t)strtoul(text_in(row, 0), NULL, 10), *text_in(row, 1) == '1'};
    mysql_free_result(rows);
    return outcome;
}

/* ---- The end of the binlog ---- */

/* MySQL has renamed some statements, and later dropped their old names. */
static enum outcome ask_either(const struct session *session, MYSQL_RES **rows, const char *newer,
                               const char *older, unsigned long renamed_in) {
    bool is_new = !is_mariadb(session) && mysql_get_server_version(session->handle) >= renamed_in;
    return tierce__mysql_ask(session, rows, "%s", is_new ? newer : older);
}

static enum outcome refuse(const char *cause) {
    tierce__sql_fail(TIERCE_ELOAD, "%s", cause);
    return SQL_FAILED;
}

static enum outcome read_position(const struct session *session, struct binlog_end *end) {
    MYSQL_RES *rows;
    enum outcome outcome =
        ask_either(session, &rows, "SHOW BINARY LOG STATUS", "SHOW MASTER STATUS", 80200);
    MYSQL_ROW row = rows && mysql_num_fields(rows) >= 4 ? mysql_fetch_row(rows) : NULL;
    snprintf(end->file, sizeof end->file, "%s", text_in(row, 0));
    end->position =
        tierce__binlog_position(bytes_of(end->file), strtoull(text_in(row, 1), NULL, 10));
    if (outcome == SQL_DONE && (*text_in(row, 2) || *text_in(row, 3)))
        outcome = refuse(IS_FILTERED);
    else if (outcome == SQL_DONE && !end->position)
        outcome = refuse("the server does not say where its binlog ends");
    mysql_free_result(rows);
    return outcome;
}

static enum outcome refuse_replica(const struct session *session) {
    MYSQL_RES *rows;
    enum outcome outcome =
        ask_either(session, &rows, "SHOW REPLICA STATUS", "SHOW SLAVE STATUS", 80022);
    if (rows && mysql_num_rows(rows))
        outcome = refuse(HIDES_REPLICATED);
    mysql_free_result(rows);
    return outcome;
}

static enum outcome read_ids(const struct session *session, const struct binlog_server *server,
                             struct binlog_end *end) {
    enum { FORMAT, TIME, RESTART, MODE, HISTORY, APPLIED };
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(
        session, &rows, "SELECT @@global.binlog_format, UNIX_TIMESTAMP(), %s",
        server->is_mariadb ? "@@gtid_binlog_pos, 'ON', @@gtid_binlog_state, @@gtid_slave_pos"
                           : "@@global.gtid_executed, @@gtid_mode, '', ''");
    if (outcome != SQL_DONE)
        return outcome;
    MYSQL_ROW row = mysql_fetch_row(rows);
    const char *applied = text_in(row, APPLIED);
    end->time = (uint32_t)strtoul(text_in(row, TIME), NULL, 10);
    end->unlogged = server->logs_replicated ? 0 : hash_bytes(applied, strlen(applied), 0);
    end->restart.size = end->held.ranges.size = 0;
    bool is_read = tierce__gtids_read(&end->held, bytes_of(text_in(row, RESTART)));
    tierce__gtids_write(&end->restart, &end->held);
    tierce__buffer_format(&end->restart, "%s", "");
    if (strcmp(text_in(row, FORMAT), "ROW") != 0) {
        tierce__sql_fail(TIERCE_ELOAD, NEEDS_ROWS, text_in(row, FORMAT));
        outcome = SQL_FAILED;
    } else if (strcmp(text_in(row, MODE), server->has_gtids ? "ON" : "OFF") != 0) {
        outcome = refuse("gtid_mode is being changed; the feed goes on once it is ON or OFF");
    } else if (!is_read || end->restart.failed ||
               !tierce__gtids_read(&end->held, bytes_of(text_in(row, HISTORY))) ||
               !tierce__gtids_read(&end->held, bytes_of(applied))) {
        outcome = refuse("the server's GTIDs cannot be read");
    }
    mysql_free_result(rows);
    return outcome;
}

enum outcome tierce__mysql_find_end(const struct session *session,
                                    const struct binlog_server *server, struct binlog_end *end) {
    enum outcome outcome = read_ids(session, server, end);
    if (outcome == SQL_DONE)
        outcome = read_position(session, end);
    return outcome == SQL_DONE && !server->is_mariadb && !server->logs_replicated
               ? refuse_replica(session)
               : outcome;
}

void tierce__mysql_end_free(struct binlog_end *end) {
    tierce__buffer_free(&end->restart);
    tierce__buffer_free(&end->held.ranges);
}

/* ---- Settings and rights ---- */

#define ADD_FAULT(server, ...)                                                                     \
    snprintf((server)->faults[(server)->fault_count++].text, ERROR_SIZE, __VA_ARGS__)

/* In an answer to SHOW. */
static bool has_value(MYSQL_RES *rows, const char *name, const char *value) {
    mysql_data_seek(rows, 0);
    for (MYSQL_ROW row; (row = mysql_fetch_row(rows));)
        if (strcasecmp(text_in(row, 0), name) == 0)
            return strcmp(text_in(row, 1), value) == 0;
    return false;
}

static enum outcome read_settings(const struct session *session, struct binlog_server *server) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(
        session, &rows,
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'gtid_mode', 'log_slave_updates',"
        " 'log_replica_updates', 'innodb_native_foreign_keys', 'binlog_order_commits', 'wsrep_on',"
        " 'binlog_row_image', 'binlog_transaction_compression', 'log_bin_compress')");
    if (outcome != SQL_DONE)
        return outcome;
    server->has_gtids = server->is_mariadb || has_value(rows, "gtid_mode", "ON");
    server->logs_replicated =
        has_value(rows, "log_slave_updates", "ON") || has_value(rows, "log_replica_updates", "ON");
    server->logs_cascades = has_value(rows, "innodb_native_foreign_keys", "OFF");
    server->orders_commits = has_value(rows, "binlog_order_commits", "ON");
    server->has_minimal_rows = has_value(rows, "binlog_row_image", "MINIMAL");
    server->compresses = has_value(rows, "binlog_transaction_compression", "ON") ||
                         has_value(rows, "log_bin_compress", "ON");
    if (!has_value(rows, "log_bin", "ON"))
        ADD_FAULT(server, "the server keeps no binlog; add log_bin and binlog_format = ROW to its "
                          "configuration, and restart it");
    else if (has_value(rows, "wsrep_on", "ON") && !server->logs_replicated)
        ADD_FAULT(server, HIDES_REPLICATED);
    mysql_free_result(rows);
    return SQL_DONE;
}

static enum outcome vet_mariadb_replica(const struct session *session,
                                        struct binlog_server *server) {
    MYSQL_RES *rows;
    enum outcome outcome =
        tierce__mysql_ask(session, &rows, "SHOW GLOBAL STATUS LIKE 'Slaves_running'");
    if (rows && mysql_num_rows(rows) && !has_value(rows, "Slaves_running", "0"))
        ADD_FAULT(server, HIDES_REPLICATED);
    mysql_free_result(rows);
    return outcome;
}

/* The right to read the binlog shows only when that begins. */
static enum outcome vet_binlog(const struct session *session, struct binlog_server *server) {
    struct binlog_end end = {0};
    enum outcome outcome = tierce__mysql_find_end(session, server, &end);
    tierce__mysql_end_free(&end);
    if (outcome == SQL_FAILED && mysql_errno(session->handle) == ER_SPECIFIC_ACCESS_DENIED_ERROR)
        outcome = tierce__mysql_ask_for_rights(session);
    if (outcome == SQL_FAILED)
        server->faults[server->fault_count++] = tierce__sql_cause();
    return outcome == SQL_FAILED ? SQL_DONE : outcome;
}

enum outcome tierce__mysql_ask_for_rights(const struct session *session) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(session, &rows, "SELECT " ACCOUNT_SQL);
    if (outcome == SQL_DONE)
        tierce__sql_fail(TIERCE_ELOAD,
                         "its user may not read the binlog; run: GRANT REPLICATION SLAVE, "
                         "REPLICATION CLIENT ON *.* TO %s",
                         text_in(mysql_fetch_row(rows), 0));
    mysql_free_result(rows);
    return outcome == SQL_DONE ? SQL_FAILED : outcome;
}

enum outcome tierce__mysql_examine(const struct session *session, struct binlog_server *server) {
    *server = (struct binlog_server){.is_mariadb = is_mariadb(session)};
    enum outcome outcome;
    if ((outcome = tierce__mysql_identify(session, &server->name)) ||
        (outcome = read_settings(session, server)))
        return outcome;
    if (session->proxied)
        ADD_FAULT(server, "its url leads through a proxy; give the server's own under follow");
    if (!server->fault_count && server->is_mariadb && !server->logs_replicated)
        outcome = vet_mariadb_replica(session, server);
    return outcome == SQL_DONE && !server->fault_count ? vet_binlog(session, server) : outcome;
}
