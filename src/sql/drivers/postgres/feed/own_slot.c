/* The slot of this stream: resuming from one, making one, and naming places in it. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/postgres/feed/replication.h"
#include "sql/fail.h"

#define LONGEST_CREATION (60 * SECOND)
#define LOOK_FOR_BLOCKER (250 * MILLISECOND)

void tierce__postgres_name_place(const struct stream *stream, uint64_t position,
                                 char place[PLACE_SIZE]) {
    snprintf(place, PLACE_SIZE, "%s %016" PRIx64 " " LSN_FORMAT, stream->slot,
             replication_of(stream)->crashes, LSN_HALVES(position));
}

uint64_t tierce__postgres_position_at(const struct stream *stream, const char *place) {
    char own[PLACE_SIZE];
    tierce__postgres_name_place(stream, 0, own);
    size_t start = (size_t)(strrchr(own, ' ') + 1 - own);
    return strncmp(own, place, start) == 0 ? tierce__postgres_lsn(place + start) : 0;
}

enum outcome tierce__postgres_try_to_resume(struct replication *replication, const char *place) {
    struct stream *stream = &replication->stream;
    char fresh[SLOT_NAME_SIZE];
    memcpy(fresh, stream->slot, sizeof fresh);
    size_t size = strlen(fresh), feed_part = (size_t)(strrchr(fresh, '_') + 1 - fresh);
    if (strncmp(place, fresh, feed_part) != 0 ||
        strspn(place + feed_part, "0123456789abcdef") != size - feed_part)
        return SQL_DONE;
    memcpy(stream->slot, place, size);
    replication->acknowledged = tierce__postgres_position_at(stream, place);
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
        " FROM pg_catalog.pg_stat_activity WHERE pid = ANY (pg_blocking_pids(CAST($1 AS int)))";
    char process[DECIMAL_SIZE];
    snprintf(process, sizeof process, "%d", PQbackendPID(connection_of(&replication->session)));
    return tierce__postgres_question(&replication->primary->session, sql, process, blocker);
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

enum outcome tierce__postgres_create_slot(struct replication *replication,
                                          const struct stream_order *order) {
    struct stream *stream = &replication->stream;
    PGconn *connection = connection_of(&replication->session);
    char sql[256];
    snprintf(sql, sizeof sql, "CREATE_REPLICATION_SLOT %s %s LOGICAL pgoutput NOEXPORT_SNAPSHOT",
             stream->slot, stream->is_temporary ? "TEMPORARY" : "");
    struct reply blocker = {0}, latest;
    enum outcome outcome = tierce__postgres_make_room(replication->primary, stream->slot);
    if (outcome != SQL_DONE)
        return outcome;
    replication->drops_slot = true; /* until the stream runs, nobody knows of it */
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
    outcome = tierce__postgres_question(&replication->primary->session,
                                        "SELECT pg_current_xact_id()", NULL, &latest);
    stream->skipped = (struct horizon){.position = replication->acknowledged,
                                       .up_to = strtoull(latest.texts[0], NULL, 10)};
    return outcome;
}

/* The server's process may be waiting for a lock, and would not notice the closed connection. */
void tierce__postgres_drop_own_slot(struct replication *replication) {
    const char *slot = replication->stream.slot;
    bool is_claimed;
    size_t count;
    if (tierce__postgres_claim_slot(replication->primary, slot, 0, &is_claimed) == SQL_DONE)
        tierce__postgres_drop_idle(replication->primary, slot, &count);
}
