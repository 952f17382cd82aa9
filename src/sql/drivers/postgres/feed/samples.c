/* What the leader asks of the primary beside the stream, in each round. */
#include "sql/drivers/postgres/feed/replication.h"
#include "sql/drivers/postgres/rules/rules.h"
#include "sql/fail.h"

#define FORGOTTEN_AFTER (300 * SECOND)

static uint64_t bytes_since(const char *lsn, uint64_t position) {
    uint64_t since = tierce__postgres_lsn(lsn);
    return since && since < position ? position - since : 0;
}

/* The server's settings may be reloaded at any time. */
static enum outcome heed_settings(struct replication *replication, bool is_unlimited,
                                  const char standby_names[REPLY_TEXT_SIZE]) {
    if (is_unlimited && !replication->stream.is_temporary) {
        replication->drops_slot = true;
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
enum outcome tierce__postgres_sample_primary(struct stream *stream, struct sample *sample) {
    static const char sql[] =
        "SELECT pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn(), restart_lsn,"
        " confirmed_flush_lsn, current_setting('max_slot_wal_keep_size') = '-1',"
        " current_setting('synchronous_standby_names')"
        " FROM pg_catalog.pg_replication_slots WHERE slot_name = :value AND active";
    struct replication *replication = replication_of(stream);
    struct reply reply;
    enum outcome outcome = tierce__postgres_kept_question(replication->primary, KEPT(KEPT_SAMPLE),
                                                          sql, stream->slot, &reply);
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
enum outcome tierce__postgres_flush_primary(struct stream *stream) {
    struct reply reply;
    return tierce__postgres_kept_question(replication_of(stream)->primary, KEPT(KEPT_FLUSH),
                                          "SELECT pg_logical_emit_message(true, 'tierce', '')",
                                          NULL, &reply);
}
