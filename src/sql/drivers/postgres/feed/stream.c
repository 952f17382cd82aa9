/* Reading the stream of changes, and acknowledging them. */
#include <endian.h>

#include "sql/drivers/postgres/feed/replication.h"
#include "sql/fail.h"

#define LONGEST_SILENCE (60 * SECOND) /* of a primary that was asked for its progress */

enum { DATA_HEADER_SIZE = 24 };

/* The server has said why it ends the stream. Unless it is going away, it would say so again at the
 * same place, as it does for a publication that did not yet exist there. */
static enum outcome explain_end(struct replication *replication, PGresult *result) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *why = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    replication->drops_slot |= state && strncmp(state, "57", 2) != 0 &&
                               strncmp(state, "08", 2) != 0 && strcmp(state, "55006") != 0;
    tierce__sql_fail(TIERCE_ELOAD, "the primary ended it: %s", why ? why : "the connection closed");
    PQclear(result);
    return SQL_LOST;
}

/* The publication's name is an identifier, inside a string. */
static void write_start(struct buffer *sql, const struct replication *replication,
                        const char *publication) {
    tierce__buffer_format(sql,
                          "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
                          " (proto_version '1', publication_names '\"",
                          replication->stream.slot, LSN_HALVES(replication->acknowledged));
    for (const char *at = publication; *at; at++)
        buffer_append(sql, (char[]){*at, *at}, *at == '"' || *at == '\'' ? 2 : 1);
    tierce__buffer_format(sql, "\"')");
}

enum outcome tierce__postgres_begin_copy(struct replication *replication, const char *publication) {
    PGconn *connection = connection_of(&replication->session);
    struct buffer sql = {0};
    write_start(&sql, replication, publication);
    bool is_sent = !sql.failed && PQsendQuery(connection, sql.data);
    tierce__buffer_free(&sql);
    if (!is_sent)
        return tierce__postgres_broken(connection);
    enum outcome outcome = tierce__postgres_await_result(
        connection, clock_now() + from_ms(replication->session.limit_ms));
    if (outcome != SQL_DONE)
        return outcome;
    PGresult *result = PQgetResult(connection);
    if (PQresultStatus(result) != PGRES_COPY_BOTH)
        return explain_end(replication, result);
    PQclear(result);
    replication->stream.fd = PQsocket(connection);
    replication->drops_slot = false;
    return SQL_DONE;
}

enum outcome tierce__postgres_acknowledge(struct stream *stream, const char *place,
                                          bool wants_progress) {
    struct replication *replication = replication_of(stream);
    PGconn *connection = connection_of(&replication->session);
    uint64_t position = tierce__postgres_position_at(stream, place);
    if (position > replication->acknowledged)
        replication->acknowledged = position;
    if (wants_progress && !replication->asked_at)
        replication->asked_at = clock_now();
    /* What it has received, flushed and applied, then a time that may be 0. */
    uint64_t numbers[] = {htobe64(replication->received), htobe64(replication->acknowledged),
                          htobe64(replication->acknowledged), 0};
    char update[1 + sizeof numbers + 1] = {'r'};
    *(char *)mempcpy(update + 1, numbers, sizeof numbers) = (char)wants_progress;
    return PQputCopyData(connection, update, sizeof update) < 0 || PQflush(connection) < 0
               ? tierce__postgres_broken(connection)
               : SQL_DONE;
}

static enum outcome decode(struct replication *replication, struct wire wire,
                           struct message *message) {
    uint64_t kind = wire_number(&wire, 1);
    if (kind == 'k') {
        replication->received = wire_number(&wire, 8);
        wire_bytes(&wire, 8);
        bool is_progress = !replication->decoder.in_transaction;
        *message = (struct message){is_progress ? MESSAGE_PROGRESS : MESSAGE_NO_CHANGE,
                                    .position = replication->received};
        return wire_number(&wire, 1) ? tierce__postgres_acknowledge(&replication->stream, "", false)
                                     : SQL_DONE;
    }
    wire_bytes(&wire, DATA_HEADER_SIZE);
    if (kind == 'w' && !wire.has_failed &&
        tierce__pgoutput_decode(&replication->decoder, wire.rest, message))
        return SQL_DONE;
    replication->drops_slot = true;
    tierce__sql_fail(TIERCE_ELOAD, "the primary sent a message that cannot be read");
    return SQL_FAILED;
}

enum outcome tierce__postgres_read_stream(struct stream *stream, struct message *message) {
    struct replication *replication = replication_of(stream);
    PGconn *connection = connection_of(&replication->session);
    PQfreemem(replication->message);
    int size = PQgetCopyData(connection, &replication->message, true);
    if (!size && !PQconsumeInput(connection))
        return tierce__postgres_broken(connection);
    if (!size)
        size = PQgetCopyData(connection, &replication->message, true);
    if (size < 0)
        return explain_end(replication, PQisBusy(connection) ? NULL : PQgetResult(connection));
    message->kind = MESSAGE_NONE;
    if (size) {
        replication->asked_at = 0;
        return decode(replication, (struct wire){{replication->message, (size_t)size}, false},
                      message);
    }
    if (!replication->asked_at || clock_now() < replication->asked_at + LONGEST_SILENCE)
        return SQL_DONE;
    tierce__sql_fail(TIERCE_ELOAD, "the primary has gone silent");
    return SQL_LOST;
}
