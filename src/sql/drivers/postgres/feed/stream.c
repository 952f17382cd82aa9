/* The replication connection, with an ordinary one beside it to the same primary. */
#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "sql/connect/dial.h"
#include "sql/drivers/postgres/feed/feed.h"
#include "sql/drivers/postgres/feed/pgoutput.h"
#include "sql/drivers/postgres/rules/rules.h"
#include "sql/fail.h"

/* A node that is frozen or cut off loses its connection, and so a temporary slot, by itself. */
#define SERVER_SIDE_LIMITS                                                                         \
    "SET wal_sender_timeout = '15s'; SET idle_session_timeout = '15s'; SET lock_timeout = '12s'"
#define LONGEST_SILENCE (60 * SECOND) /* of a primary that was asked for its progress */
#define LONGEST_CREATION (60 * SECOND)
#define LOOK_FOR_BLOCKER (250 * MILLISECOND)
#define FORGOTTEN_AFTER (300 * SECOND)

enum { DATA_HEADER_SIZE = 24 };

struct replication {
    struct stream stream;
    struct connection *primary;
    struct session session;
    struct pgoutput decoder;
    char *message; /* libpq's */
    uint64_t received, acknowledged;
    int64_t asked_at; /* for progress, with nothing heard since; or 0 */
    uint64_t crashes; /* changes when the server recovers from one */
    char standby_names[REPLY_TEXT_SIZE];
    bool is_spoiled; /* its slot is of no use to the next leader */
    int64_t tidied_at;
    char idle_slots[REPLY_TEXT_SIZE];
};

static struct replication *replication_of(const struct stream *stream) {
    return CONTAINER_OF(stream, struct replication, stream);
}

static enum outcome command(const struct session *session, const char *sql) {
    return tierce__postgres_finish(session, PQsendQuery(connection_of(session), sql), NULL);
}

/* ---- Connecting ---- */

static enum outcome check_lineage(struct connection *primary, const struct lineage *loads) {
    struct lineage own;
    enum outcome outcome = tierce__postgres_trace(primary, &own);
    if (outcome != SQL_DONE)
        return outcome;
    if (strcmp(own.database, loads->database) != 0 ||
        (*own.system && *loads->system && strcmp(own.system, loads->system) != 0))
        tierce__sql_fail(TIERCE_ELOAD, "its url leads to another database than the origin's does");
    else if (own.timeline < loads->timeline || own.timeline > loads->latest_timeline)
        tierce__sql_fail(TIERCE_ELOAD,
                         "its url leads to timeline %" PRIu64 " and loads go to timeline %" PRIu64
                         ": after a failover, both must lead to the new primary or its standbys",
                         own.timeline, loads->timeline);
    else
        return SQL_DONE;
    return SQL_FAILED;
}

/* A crash may undo commits that loads have seen, and the feed never hears of those. It also resets
 * the server's statistics, which a clean restart does not. */
static enum outcome learn_settings(struct replication *replication) {
    static const char sql[] =
        "SELECT current_setting('max_slot_wal_keep_size') = '-1',"
        " current_setting('synchronous_standby_names'), pg_stat_get_bgwriter_stat_reset_time(),"
        " set_config('synchronous_commit', 'local', false)";
    struct reply reply;
    enum outcome outcome =
        tierce__postgres_question(replication->primary, ONE_OFF, sql, NULL, &reply);
    replication->stream.is_temporary = *reply.texts[0] == 't';
    memcpy(replication->standby_names, reply.texts[1], REPLY_TEXT_SIZE);
    replication->crashes = hash_bytes(reply.texts[2], strlen(reply.texts[2]), 0);
    return outcome;
}

static enum outcome connect_stream(struct stream **stream, const struct stream_order *order) {
    struct replication *replication = calloc(1, sizeof *replication);
    if (!replication)
        return tierce__sql_no_memory();
    *stream = &replication->stream;
    struct connection *primary = tierce__postgres_reach_primary(order->brief->primary);
    if (!(replication->primary = primary))
        return SQL_LOST;
    enum outcome outcome;
    if ((outcome = tierce__postgres_vet(&primary->session)) ||
        (outcome = learn_settings(replication)))
        return outcome;
    return check_lineage(primary, order->loads);
}

static enum outcome log_in(struct replication *replication) {
    const struct session *ordinary = &replication->primary->session;
    PGconn *beside = connection_of(ordinary);
    struct pairs options = ordinary->address->options;
    tierce__sql_pairs_set(&options, "host", PQhost(beside));
    tierce__sql_pairs_set(&options, "hostaddr", PQhostaddr(beside));
    tierce__sql_pairs_set(&options, "port", PQport(beside));
    tierce__sql_pairs_set(&options, "replication", "database");
    tierce__sql_pairs_set(&options, "application_name", FEED_APPLICATION_NAME);
    struct session *session = &replication->session;
    *session = (struct session){.address = ordinary->address, .limit_ms = ordinary->limit_ms};
    enum outcome outcome = tierce__postgres_connect_directly(session, &options);
    return outcome == SQL_DONE ? command(session, SERVER_SIDE_LIMITS
                                         "; SET statement_timeout = 0; "
                                         "SET application_name = " FEED_APPLICATION_NAME)
                               : outcome;
}

/* ---- Its slot ---- */

static void name_place(const struct stream *stream, uint64_t position, char place[PLACE_SIZE]) {
    snprintf(place, PLACE_SIZE, "%s %016" PRIx64 " " LSN_FORMAT, stream->slot,
             replication_of(stream)->crashes, LSN_HALVES(position));
}

/* 0 unless the place is one of this stream's. */
static uint64_t position_at(const struct stream *stream, const char *place) {
    char own[PLACE_SIZE];
    name_place(stream, 0, own);
    size_t start = (size_t)(strrchr(own, ' ') + 1 - own);
    return strncmp(own, place, start) == 0 ? tierce__postgres_lsn(place + start) : 0;
}

static enum outcome try_to_resume(struct replication *replication, const char *place) {
    struct stream *stream = &replication->stream;
    char fresh[SLOT_NAME_SIZE];
    memcpy(fresh, stream->slot, sizeof fresh);
    size_t size = strlen(fresh), feed_part = (size_t)(strrchr(fresh, '_') + 1 - fresh);
    if (strncmp(place, fresh, feed_part) != 0 ||
        strspn(place + feed_part, "0123456789abcdef") != size - feed_part)
        return SQL_DONE;
    memcpy(stream->slot, place, size);
    replication->acknowledged = position_at(stream, place);
    bool is_claimed;
    enum outcome outcome = tierce__postgres_claim_slot(replication->primary, stream->slot,
                                                       replication->acknowledged, &is_claimed);
    stream->has_resumed = is_claimed && replication->acknowledged && !stream->is_temporary;
    if (!stream->has_resumed)
        memcpy(stream->slot, fresh, sizeof fresh);
    return outcome;
}

/* It is empty unless the server's process waits for another. */
static enum outcome name_blocker(const struct replication *replication, struct reply *blocker) {
    static const char sql[] =
        "SELECT format('its slot cannot be made until the transaction of process %s (role %s, "
        "application \"%s\") has ended', pid, usename, application_name)"
        " FROM pg_catalog.pg_stat_activity WHERE pid = ANY (pg_blocking_pids(CAST(:value AS int)))";
    char process[DECIMAL_SIZE];
    snprintf(process, sizeof process, "%d", PQbackendPID(connection_of(&replication->session)));
    return tierce__postgres_question(replication->primary, ONE_OFF, sql, process, blocker);
}

/* The server waits for the transactions that are open. It blocks none of them. */
static enum outcome await_slot(struct replication *replication, const struct stream_order *order,
                               struct reply *blocker) {
    PGconn *connection = connection_of(&replication->session);
    for (int64_t began_at = clock_now();;) {
        if (PQflush(connection) < 0 || !PQconsumeInput(connection))
            return tierce__postgres_broken(connection);
        if (!PQisBusy(connection))
            return SQL_DONE;
        if (!tierce__postgres_wait(connection, POLLIN, clock_now() + LOOK_FOR_BLOCKER))
            continue;
        if (clock_now() >= began_at + SECOND &&
            spoils_connection(name_blocker(replication, blocker)))
            return SQL_LOST;
        if (clock_now() >= began_at + LONGEST_CREATION ||
            !order->keeps_waiting(blocker->texts[0], order->user)) {
            tierce__sql_fail(TIERCE_ELOAD, "its slot was not made in time");
            return SQL_FAILED;
        }
    }
}

static enum outcome read_start(const PGresult *result, void *user) {
    if (PQntuples(result) == 1 && PQnfields(result) > 1)
        *(uint64_t *)user = tierce__postgres_lsn(PQgetvalue(result, 0, 1));
    return SQL_DONE;
}

static enum outcome create_slot(struct replication *replication, const struct stream_order *order) {
    struct stream *stream = &replication->stream;
    PGconn *connection = connection_of(&replication->session);
    char sql[256];
    snprintf(sql, sizeof sql, "CREATE_REPLICATION_SLOT %s %s LOGICAL pgoutput NOEXPORT_SNAPSHOT",
             stream->slot, stream->is_temporary ? "TEMPORARY" : "");
    struct reply blocker = {0}, latest;
    enum outcome outcome = tierce__postgres_make_room(replication->primary, stream->slot);
    if (outcome != SQL_DONE)
        return outcome;
    replication->is_spoiled = true; /* until the stream runs, nobody knows of it */
    if (!PQsendQuery(connection, sql))
        return tierce__postgres_broken(connection);
    if ((outcome = await_slot(replication, order, &blocker)) ||
        (outcome = tierce__postgres_finish(
             &replication->session, true,
             &(struct result_reader){read_start, &replication->acknowledged, false}))) {
        if (*blocker.texts[0])
            tierce_error_set(TIERCE_ELOAD, blocker.texts[0]);
        return outcome;
    }
    /* A commit from before the slot may still wait for a synchronous standby. */
    outcome = tierce__postgres_question(replication->primary, ONE_OFF,
                                        "SELECT pg_current_xact_id()", NULL, &latest);
    stream->skipped = (struct horizon){.position = replication->acknowledged,
                                       .up_to = strtoull(latest.texts[0], NULL, 10)};
    return outcome;
}

/* ---- Streaming ---- */

/* The server has said why it ends the stream. Unless it is going away, it would say so again at the
 * same place, as it does for a publication that did not yet exist there. */
static enum outcome explain_end(struct replication *replication, PGresult *result) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *why = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    replication->is_spoiled |= state && strncmp(state, "57", 2) != 0 &&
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

static enum outcome begin_copy(struct replication *replication, const char *publication) {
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
    replication->is_spoiled = false;
    return SQL_DONE;
}

static enum outcome start_stream(struct stream *stream, const struct stream_order *order) {
    struct replication *replication = replication_of(stream);
    tierce__postgres_name_slot(stream->slot, order->source);
    enum outcome outcome;
    if ((outcome = try_to_resume(replication, order->place)) || (outcome = log_in(replication)) ||
        (!stream->has_resumed && (outcome = create_slot(replication, order))))
        return outcome;
    return begin_copy(replication, order->brief->publication);
}

static enum outcome acknowledge(struct stream *stream, const char *place, bool wants_progress) {
    struct replication *replication = replication_of(stream);
    PGconn *connection = connection_of(&replication->session);
    uint64_t position = position_at(stream, place);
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
        return wire_number(&wire, 1) ? acknowledge(&replication->stream, "", false) : SQL_DONE;
    }
    wire_bytes(&wire, DATA_HEADER_SIZE);
    if (kind == 'w' && !wire.has_failed &&
        tierce__pgoutput_decode(&replication->decoder, wire.rest, message))
        return SQL_DONE;
    replication->is_spoiled = true;
    tierce__sql_fail(TIERCE_ELOAD, "the primary sent a message that cannot be read");
    return SQL_FAILED;
}

static enum outcome read_stream(struct stream *stream, struct message *message) {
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

/* ---- Beside the stream ---- */

static uint64_t bytes_since(const char *lsn, uint64_t position) {
    uint64_t since = tierce__postgres_lsn(lsn);
    return since && since < position ? position - since : 0;
}

/* The server's settings may be reloaded at any time. */
static enum outcome heed_settings(struct replication *replication, bool is_unlimited,
                                  const char standby_names[REPLY_TEXT_SIZE]) {
    if (is_unlimited && !replication->stream.is_temporary) {
        replication->is_spoiled = true;
        tierce__sql_fail(TIERCE_ELOAD, "max_slot_wal_keep_size is no longer set, so it drops its "
                                       "slot and takes a temporary one");
        return SQL_FAILED;
    }
    if (strcmp(standby_names, replication->standby_names) != 0) {
        memcpy(replication->standby_names, standby_names, REPLY_TEXT_SIZE);
        return tierce__postgres_vet(&replication->primary->session);
    }
    if (replication->tidied_at && clock_now() < replication->tidied_at + FORGOTTEN_AFTER)
        return SQL_DONE;
    replication->tidied_at = clock_now();
    return tierce__postgres_drop_forgotten(replication->primary, replication->idle_slots);
}

/* With synchronous_commit off, a commit can be visible before the flush position has passed it. */
static enum outcome sample_primary(struct stream *stream, struct sample *sample) {
    static const char sql[] =
        "SELECT pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn(), restart_lsn,"
        " confirmed_flush_lsn, current_setting('max_slot_wal_keep_size') = '-1',"
        " current_setting('synchronous_standby_names')"
        " FROM pg_catalog.pg_replication_slots WHERE slot_name = :value AND active";
    struct replication *replication = replication_of(stream);
    struct reply reply;
    enum outcome outcome = tierce__postgres_question(replication->primary, KEPT(KEPT_SAMPLE), sql,
                                                     stream->slot, &reply);
    if (outcome != SQL_DONE)
        return outcome;
    if (!reply.rows) {
        tierce__sql_fail(TIERCE_ELOAD, "it has lost its slot on the primary");
        return SQL_FAILED;
    }
    uint64_t position = tierce__postgres_lsn(reply.texts[0]);
    *sample = (struct sample){position, tierce__postgres_lsn(reply.texts[1]) >= position,
                              bytes_since(reply.texts[2], position),
                              bytes_since(reply.texts[3], position), .has_gap = false};
    return heed_settings(replication, *reply.texts[4] == 't', reply.texts[5]);
}

/* A commit flushes all that is before it. This one writes no row. */
static enum outcome flush_primary(struct stream *stream) {
    struct reply reply;
    return tierce__postgres_question(replication_of(stream)->primary, KEPT(KEPT_FLUSH),
                                     "SELECT pg_logical_emit_message(true, 'tierce', '')", NULL,
                                     &reply);
}

/* The server's process may be waiting for a lock, and would not notice the closed connection. */
static void drop_slot(struct replication *replication) {
    const char *slot = replication->stream.slot;
    bool is_claimed;
    size_t count;
    if (tierce__postgres_claim_slot(replication->primary, slot, 0, &is_claimed) == SQL_DONE)
        tierce__postgres_drop_idle(replication->primary, slot, &count);
}

static void close_stream(struct stream *stream) {
    struct replication *replication = replication_of(stream);
    PQfreemem(replication->message);
    tierce__sql_hang_up(&tierce__sql_postgres, &replication->session);
    if (replication->is_spoiled)
        drop_slot(replication);
    if (replication->primary)
        tierce__sql_connection_close(replication->primary);
    tierce__pgoutput_free(&replication->decoder);
    free(replication);
}

const struct feed_driver tierce__postgres_feed = {
    .trace = tierce__postgres_trace,
    .derive = tierce__postgres_derive,
    .fingerprint = tierce__postgres_fingerprint,
    .sees = tierce__postgres_sees,
    .connect = connect_stream,
    .start = start_stream,
    .close = close_stream,
    .read = read_stream,
    .sample = sample_primary,
    .flush = flush_primary,
    .name_place = name_place,
    .acknowledge = acknowledge,
    .drop_slots = tierce__postgres_drop_slots,
};
