/* Tierce's replication slots. Each is named for its feed, and then by chance, since two fleets with
 * a Redis each may follow one database by the same rules. */
#include <stdio.h>
#include <sys/random.h>

#include "sql/drivers/postgres/feed/feed.h"

#define SLOT_START "tierce_"
#define IDLE_SLOTS                                                                                 \
    " FROM pg_catalog.pg_replication_slots WHERE NOT active AND database = current_database()"     \
    " AND slot_name ~ '^" SLOT_START "[0-9a-f]{16}_[0-9a-f]{8}$'"
#define SLOT_STATE "left(md5(slot_name || coalesce(confirmed_flush_lsn::text, '')), 8)"

enum { FEED_PART_SIZE = sizeof SLOT_START - 1 + 16 };

void tierce__postgres_name_slot(char name[SLOT_NAME_SIZE], uint64_t source) {
    uint32_t chance = (uint32_t)clock_now();
    while (getrandom(&chance, sizeof chance, 0) < 0)
        continue;
    snprintf(name, SLOT_NAME_SIZE, SLOT_START "%016" PRIx64 "_%08" PRIx32, source, chance);
}

/* Starting before what a slot has confirmed would skip changes without an error. */
enum outcome tierce__postgres_claim_slot(struct connection *primary, const char *slot,
                                         uint64_t position, bool *is_claimed) {
    static const char sql[] = "SELECT confirmed_flush_lsn, wal_status <> 'lost' AND NOT temporary,"
                              " active_pid IS NULL OR pg_terminate_backend(active_pid, 2000)"
                              " FROM pg_catalog.pg_replication_slots WHERE slot_name = $1"
                              " AND database = current_database()";
    struct reply reply;
    enum outcome outcome = tierce__postgres_question(&primary->session, sql, slot, &reply);
    /* The former leader may have confirmed more before it was ended. */
    if (outcome == SQL_DONE && reply.rows)
        outcome = tierce__postgres_question(&primary->session, sql, slot, &reply);
    *is_claimed = outcome == SQL_DONE && *reply.texts[1] == 't' && *reply.texts[2] == 't' &&
                  tierce__postgres_lsn(reply.texts[0]) <= position;
    return outcome == SQL_FAILED ? SQL_DONE : outcome; /* another role's cannot be ended */
}

enum outcome tierce__postgres_drop_idle(struct connection *primary, const char *start,
                                        size_t *count) {
    struct reply reply;
    enum outcome outcome =
        tierce__postgres_question(&primary->session,
                                  "SELECT pg_drop_replication_slot(slot_name)::text" IDLE_SLOTS
                                  " AND starts_with(slot_name, $1)",
                                  start, &reply);
    *count = reply.rows;
    return outcome;
}

enum outcome tierce__postgres_make_room(struct connection *primary, const char *slot) {
    static const char sql[] = "SELECT count(*) >= current_setting('max_replication_slots')::int"
                              " FROM pg_catalog.pg_replication_slots";
    struct reply is_full;
    enum outcome outcome = tierce__postgres_question(&primary->session, sql, NULL, &is_full);
    if (outcome != SQL_DONE)
        return outcome;
    char start[SLOT_NAME_SIZE];
    snprintf(start, sizeof start, "%.*s", *is_full.texts[0] == 't' ? 0 : FEED_PART_SIZE, slot);
    size_t count;
    outcome = tierce__postgres_drop_idle(primary, start, &count);
    return outcome == SQL_FAILED ? SQL_DONE : outcome; /* another node may have been quicker */
}

enum outcome tierce__postgres_drop_forgotten(struct connection *primary,
                                             char seen[REPLY_TEXT_SIZE]) {
    struct reply reply;
    enum outcome outcome =
        tierce__postgres_question(&primary->session,
                                  "SELECT pg_drop_replication_slot(slot_name)::text" IDLE_SLOTS
                                  " AND strpos($1, " SLOT_STATE ") > 0",
                                  seen, &reply);
    if (!spoils_connection(outcome))
        outcome = tierce__postgres_question(
            &primary->session, "SELECT string_agg(" SLOT_STATE ", ' ')" IDLE_SLOTS, NULL, &reply);
    memcpy(seen, reply.texts[0], REPLY_TEXT_SIZE);
    return outcome;
}

enum outcome tierce__postgres_drop_slots(const tierce_sql *db, size_t *count) {
    struct connection *primary = tierce__postgres_reach_primary(db);
    if (!primary)
        return SQL_LOST;
    enum outcome outcome = tierce__postgres_drop_idle(primary, "", count);
    tierce__sql_connection_close(primary);
    return outcome;
}
