/* Logging in, and asking for the binlog as a replica does. */
#include <inttypes.h>
#include <mysqld_error.h>
#include <poll.h>
#include <stdio.h>

#include "sql/drivers/mysql/feed/feed.h"

enum { LIMIT_MS = 5000, FIRST_OFFSET = 4, THROUGH_GTIDS = 4 };
enum { COMMAND_DUMP = 0x12, COMMAND_DUMP_BY_GTIDS = 0x1E };

#define HEARTBEAT (100 * MILLISECOND)

static enum outcome dial(struct dump *dump, struct session *session) {
    *session =
        (struct session){.address = &dump->brief->primary->pool->address, .limit_ms = LIMIT_MS};
    return tierce__sql_dial(&tierce__sql_mysql, session, &dump->target) ? SQL_DONE : SQL_LOST;
}

static void hang_up(struct session *session) {
    if (session->handle)
        tierce__sql_hang_up(&tierce__sql_mysql, session);
    session->handle = NULL;
}

/* Of the hosts in a url of its own, it prefers one that takes writes. */
enum outcome tierce__mysql_dump_connect(struct dump *dump) {
    const struct brief *brief = dump->brief;
    size_t hosts = brief->primary == brief->db ? 1 : brief->primary->pool->address.host_count;
    for (size_t first = 0;; first = dump->target.host + 1) {
        enum outcome outcome;
        dump->target = (struct target){.host = first};
        if ((outcome = dial(dump, &dump->beside)) ||
            (outcome = tierce__mysql_examine(&dump->beside, &dump->server)))
            return outcome;
        if (!dump->server.name.is_read_only || dump->target.host < first ||
            dump->target.host + 1 >= hosts)
            return SQL_DONE;
        hang_up(&dump->beside);
    }
}

void tierce__mysql_dump_close(struct dump *dump) {
    hang_up(&dump->session);
    hang_up(&dump->beside);
    tierce__buffer_free(&dump->packets.input);
}

/* A server ends the stream of a replica when another comes with its id: on MySQL its UUID, and on
 * MariaDB its number. No two connections have one number, and ids that people choose, or make of an
 * IP address, are lower than these. */
static uint32_t replica_id(const struct dump *dump) {
    return UINT32_C(0xF0000000) | (uint32_t)mysql_thread_id(dump->session.handle);
}

static enum outcome log_in(struct dump *dump, const char *ids) {
    struct session *session = &dump->session;
    struct server_name name;
    enum outcome outcome;
    hang_up(session);
    if ((outcome = dial(dump, session)) || (outcome = tierce__mysql_identify(session, &name)))
        return outcome;
    if (name.hash != dump->server.name.hash) {
        tierce__sql_fail(TIERCE_ELOAD,
                         "its url leads to several servers; give one's own under follow");
        return SQL_FAILED;
    }
    outcome = tierce__mysql_ask(
        session, NULL,
        "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',"
        " @master_heartbeat_period = %" PRId64 ", @source_heartbeat_period = %" PRId64
        ", @mariadb_slave_capability = 4, @slave_uuid = UUID(),"
        " @replica_uuid = @slave_uuid",
        HEARTBEAT, HEARTBEAT);
    if (outcome != SQL_DONE || !ids || !dump->server.is_mariadb)
        return outcome;
    return tierce__mysql_ask(session, NULL,
                             "SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", ids);
}

static void write_request(struct buffer *request, const struct dump *dump, uint64_t position) {
    const char *file = dump->end.file;
    buffer_le(request, 4, position ? offset_of(position) : FIRST_OFFSET);
    buffer_le(request, 2, 0);
    buffer_le(request, 4, replica_id(dump));
    if (position)
        tierce__buffer_format(request, "%.*s.%06" PRIu64, (int)(strrchr(file, '.') - file), file,
                              position >> OFFSET_BITS);
}

static void write_request_by_ids(struct buffer *request, const struct dump *dump,
                                 const char *text) {
    struct gtids ids = {0};
    struct buffer encoded = {0};
    request->failed = !tierce__gtids_read(&ids, bytes_of(text));
    tierce__gtids_encode(&encoded, &ids);
    buffer_le(request, 2, THROUGH_GTIDS);
    buffer_le(request, 4, replica_id(dump));
    buffer_le(request, 4, 0); /* no file */
    buffer_le(request, 8, FIRST_OFFSET);
    buffer_le(request, 4, encoded.size);
    buffer_append(request, encoded.data, encoded.size);
    request->failed |= encoded.failed;
    tierce__buffer_free(&encoded);
    tierce__buffer_free(&ids.ranges);
}

/* A server names the file before it has tried to read it, and then describes it. */
static enum outcome await_answer(struct dump *dump) {
    struct packets *packets = &dump->packets;
    for (int64_t until = clock_now() + from_ms(LIMIT_MS); !dump->binlog.has_format;) {
        struct bytes event;
        bool is_cut;
        enum outcome outcome = tierce__packets_next(packets, &event, &is_cut);
        if (packets->error == ER_SPECIFIC_ACCESS_DENIED_ERROR ||
            packets->error == ER_ACCESS_DENIED_ERROR)
            return tierce__mysql_ask_for_rights(&dump->beside);
        if (outcome != SQL_DONE)
            return outcome;
        if (event.data ? !tierce__binlog_take(&dump->binlog, event, is_cut)
                       : clock_now() >= until) {
            tierce__sql_fail(TIERCE_ELOAD, "the server did not begin to send its binlog");
            return SQL_FAILED;
        }
        if (!event.data)
            poll(&(struct pollfd){packets->fd, POLLIN, 0}, 1, LIMIT_MS / 10);
    }
    return SQL_DONE;
}

enum outcome tierce__mysql_dump_begin(struct dump *dump, const char *ids, uint64_t position) {
    tierce__buffer_free(&dump->packets.input);
    dump->packets = (struct packets){0};
    enum outcome outcome = log_in(dump, ids);
    if (outcome != SQL_DONE)
        return outcome;
    struct buffer request = {0};
    bool is_by_ids = ids && !dump->server.is_mariadb;
    if (is_by_ids)
        write_request_by_ids(&request, dump, ids);
    else
        write_request(&request, dump, ids ? 0 : position);
    outcome = request.failed
                  ? tierce__sql_no_memory()
                  : tierce__packets_open(&dump->packets, dump->session.handle,
                                         is_by_ids ? COMMAND_DUMP_BY_GTIDS : COMMAND_DUMP,
                                         (struct bytes){request.data, request.size});
    tierce__buffer_free(&request);
    dump->stream.fd = dump->packets.fd;
    return outcome == SQL_DONE ? await_answer(dump) : outcome;
}
