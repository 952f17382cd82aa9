/* What a feed asks of the server that loads go to: which it is, and what its queries can see. */
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/mysql/feed/feed.h"

/* Nodes whose loads go to two servers that both take writes must not share a feed. */
enum outcome tierce__mysql_trace(struct connection *loads, struct lineage *lineage) {
    struct server_name name;
    enum outcome outcome = tierce__mysql_identify(&loads->session, &name);
    *lineage = (struct lineage){.timeline = name.is_read_only ? 0 : name.hash,
                                .is_replica = name.is_read_only};
    return outcome;
}

/* Behind a proxy, each statement may go to another server. */
static enum outcome meet(struct dump *dump, const struct session *loads, bool *is_own) {
    enum outcome outcome = SQL_DONE;
    if (loads->proxied || dump->loads_instance != loads->instance)
        outcome = tierce__mysql_identify(loads, &dump->loads);
    dump->loads_instance = outcome == SQL_DONE ? loads->instance : 0;
    *is_own = dump->loads.hash == dump->server.name.hash;
    if (outcome != SQL_DONE || *is_own)
        return outcome;
    const char *cause =
        is_mariadb(loads) != dump->server.is_mariadb || dump->loads.id == dump->server.name.id
            ? "loads go to a server that is no replica of the one that it reads"
        : !dump->server.has_gtids
            ? "loads go to another server than the one that it reads, and without GTIDs the two "
              "cannot be compared; set gtid_mode to ON, or leave out the url under follow, so that "
              "it reads the replica's own binlog"
            : NULL;
    if (cause)
        tierce__sql_fail(TIERCE_ELOAD, "%s", cause);
    return cause ? SQL_FAILED : SQL_DONE;
}

static enum outcome ask_for_ids(const struct session *loads, const char *sql, struct gtids *ids) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(loads, &rows, "SELECT %s", sql);
    if (rows && !tierce__gtids_read(ids, bytes_of(text_in(mysql_fetch_row(rows), 0)))) {
        tierce__sql_fail(TIERCE_ELOAD, "the GTIDs of the loads' server cannot be read");
        outcome = SQL_FAILED;
    }
    mysql_free_result(rows);
    return outcome;
}

/* ---- What it can see ---- */

/* An id is listed only after its transaction has committed. */
static enum outcome sees_ids(struct dump *dump, const struct session *loads, bool *sees) {
    struct gtids ids = {0};
    bool by_domain = dump->server.is_mariadb;
    enum outcome outcome =
        ask_for_ids(loads, by_domain ? "@@gtid_slave_pos" : "@@global.gtid_executed", &ids);
    *sees = by_domain ? tierce__gtids_reach(&ids, &dump->binlog.gtids, dump->loads.id)
                      : !tierce__gtids_lacking(&ids, &dump->binlog.gtids);
    tierce__buffer_free(&ids.ranges);
    return outcome;
}

/* MariaDB says where in its binlog a snapshot that began now would be. */
static enum outcome sees_position(const struct dump *dump, const struct session *loads,
                                  bool *sees) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(loads, &rows, "SHOW STATUS LIKE 'Binlog_snapshot_%%'");
    if (outcome != SQL_DONE)
        return outcome;
    const char *file = text_in(mysql_fetch_row(rows), 1),
               *offset = text_in(mysql_fetch_row(rows), 1);
    *sees = tierce__binlog_position(bytes_of(file), strtoull(offset, NULL, 10)) >=
            dump->binlog.began_at;
    mysql_free_result(rows);
    return SQL_DONE;
}

/* That position passes an XA COMMIT before the engine has done it. Until then it stays prepared. */
static enum outcome sees_xa_commits(const struct dump *dump, const struct session *loads,
                                    bool *sees) {
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(loads, &rows, "XA RECOVER");
    struct buffer name = {0};
    const struct buffer *ends = &dump->binlog.xa_ends;
    for (MYSQL_ROW row; rows && mysql_num_fields(rows) == 4 && (row = mysql_fetch_row(rows));) {
        size_t first_size = strtoul(text_in(row, 1), NULL, 10), size = mysql_fetch_lengths(rows)[3];
        name.size = 0;
        buffer_text(&name, "X'");
        for (size_t i = 0; i <= size; i++) {
            buffer_text(&name, i == first_size ? "',X'" : "");
            if (i < size)
                tierce__buffer_format(&name, "%02x", (unsigned char)row[3][i]);
        }
        tierce__buffer_format(&name, "',%s", text_in(row, 0));
        *sees &= !name.failed && !memmem(ends->data, ends->size, name.data, name.size + 1);
    }
    tierce__buffer_free(&name);
    mysql_free_result(rows);
    return outcome;
}

/* Without GTIDs, MySQL counts the transactions that are in its binlog and have yet to commit. They
 * commit in order. So those that have been read are done once the count is no more than the number
 * that had already come after them. */
static enum outcome sees_anonymous(struct dump *dump, const struct session *loads, bool *sees) {
    size_t later = dump->server.orders_commits
                       ? tierce__packets_count_ahead(&dump->packets, tierce__binlog_is_anonymous)
                       : 0;
    dump->stream.has_unread = dump->packets.input.size > dump->packets.taken;
    MYSQL_RES *rows;
    enum outcome outcome = tierce__mysql_ask(
        loads, &rows, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'");
    uint64_t count;
    *sees = rows && bytes_to_number(bytes_of(text_in(mysql_fetch_row(rows), 1)), &count) &&
            count <= later;
    mysql_free_result(rows);
    return outcome;
}

/* It waits for all that the stream has read, which is at least the horizon. */
enum outcome tierce__mysql_sees(struct connection *loads, const struct horizon *horizon,
                                bool *sees) {
    struct dump *dump = dump_of(horizon->stream);
    const struct session *session = &loads->session;
    bool is_own;
    *sees = false;
    enum outcome outcome = meet(dump, session, &is_own);
    if (outcome != SQL_DONE)
        return outcome;
    if (!dump->server.has_gtids)
        outcome = sees_anonymous(dump, session, sees);
    else if (!dump->server.is_mariadb || !is_own)
        outcome = sees_ids(dump, session, sees);
    else if ((outcome = sees_position(dump, session, sees)) == SQL_DONE && *sees &&
             dump->binlog.xa_ends.size)
        outcome = sees_xa_commits(dump, session, sees);
    if (outcome == SQL_DONE && *sees)
        dump->binlog.xa_ends.size = 0;
    return outcome;
}

/* ---- What it has that the feed may lack ---- */

struct asking {
    struct dump *dump;
    struct gtids *seen;
};

static enum outcome ask_what_is_seen(struct connection *loads, void *user) {
    struct asking *asking = user;
    bool is_own;
    enum outcome outcome = meet(asking->dump, &loads->session, &is_own);
    if (outcome != SQL_DONE || is_own)
        return outcome;
    return ask_for_ids(&loads->session,
                       is_mariadb(&loads->session)
                           ? "CONCAT(@@gtid_slave_pos, ',', @@gtid_binlog_pos)"
                           : "@@global.gtid_executed",
                       asking->seen);
}

enum outcome tierce__mysql_ask_loads(struct dump *dump, struct gtids *seen) {
    return tierce__follow_ask_loads(dump->brief, ask_what_is_seen, &(struct asking){dump, seen});
}
