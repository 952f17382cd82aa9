/* Opening and closing a feed. */
#include <stdlib.h>

#include "base/hash.h"
#include "sql/connect/dial.h"
#include "sql/drivers/postgres/feed/replication.h"
#include "sql/drivers/postgres/rules/rules.h"
#include "sql/fail.h"

/* A node that is frozen or cut off loses its connection, and so a temporary slot, by itself. */
#define SERVER_SIDE_LIMITS                                                                         \
    "SET wal_sender_timeout = '15s'; SET idle_session_timeout = '15s'; SET lock_timeout = '12s'"

static enum outcome command(const struct session *session, const char *sql) {
    return tierce__postgres_finish(session, PQsendQuery(connection_of(session), sql), NULL);
}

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
        tierce__postgres_question(&replication->primary->session, sql, NULL, &reply);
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

static enum outcome start_stream(struct stream *stream, const struct stream_order *order) {
    struct replication *replication = replication_of(stream);
    tierce__postgres_name_slot(stream->slot, order->source);
    enum outcome outcome;
    if ((outcome = tierce__postgres_try_to_resume(replication, order->place)) ||
        (outcome = log_in(replication)) ||
        (!stream->has_resumed && (outcome = tierce__postgres_create_slot(replication, order))))
        return outcome;
    return tierce__postgres_begin_copy(replication, order->brief->publication);
}

static void close_stream(struct stream *stream) {
    struct replication *replication = replication_of(stream);
    PQfreemem(replication->message);
    tierce__sql_hang_up(&tierce__sql_postgres, &replication->session);
    if (replication->drops_slot)
        tierce__postgres_drop_own_slot(replication);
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
    .read = tierce__postgres_read_stream,
    .sample = tierce__postgres_sample_primary,
    .flush = tierce__postgres_flush_primary,
    .name_place = tierce__postgres_name_place,
    .acknowledge = tierce__postgres_acknowledge,
    .drop_slots = tierce__postgres_drop_slots,
};
