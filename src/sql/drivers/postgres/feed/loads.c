/* What a feed asks of any server: whose history it holds, and what its queries can see. */
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/postgres/feed/feed.h"

uint64_t tierce__postgres_lsn(const char *text) {
    char *end;
    uint64_t high = strtoull(text, &end, 16);
    return *end == '/' ? high << 32 | strtoull(end + 1, NULL, 16) : 0;
}

/* ---- Its history ---- */

static const char role_sql[] =
    "SELECT pg_is_in_recovery(), current_database(),"
    " CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,"
    " (SELECT bool_and(has_function_privilege(oid, 'execute')) FROM pg_catalog.pg_proc WHERE "
    "proname"
    "  IN ('pg_control_system', 'pg_control_checkpoint', 'pg_control_recovery'))";

/* A standby's files learn of a new timeline late. Its receiver tells only some roles. */
static const char control_sql[] =
    "SELECT (pg_control_system()).system_identifier, "
    "greatest((pg_control_checkpoint()).timeline_id,"
    " (pg_control_recovery()).min_recovery_end_timeline),"
    " (SELECT received_tli FROM pg_catalog.pg_stat_wal_receiver WHERE status = 'streaming')";

enum outcome tierce__postgres_trace(struct connection *connection, struct lineage *lineage) {
    struct reply role, control = {0};
    enum outcome outcome =
        tierce__postgres_kept_question(connection, KEPT(KEPT_ROLE), role_sql, NULL, &role);
    if (outcome == SQL_DONE && *role.texts[3] == 't' &&
        tierce__postgres_kept_question(connection, KEPT(KEPT_CONTROL), control_sql, NULL,
                                       &control) >= SQL_STALE) /* some hosted services refuse it */
        return SQL_LOST;
    *lineage = (struct lineage){.is_replica = *role.texts[0] == 't'};
    snprintf(lineage->system, sizeof lineage->system, "%.31s", control.texts[0]);
    snprintf(lineage->database, sizeof lineage->database, "%.63s", role.texts[1]);
    lineage->timeline = lineage->latest_timeline = strtoull(role.texts[2], NULL, 16);
    if (lineage->is_replica) {
        lineage->timeline = strtoull(control.texts[1], NULL, 10);
        lineage->latest_timeline =
            *control.texts[2] ? strtoull(control.texts[2], NULL, 10) : UINT64_MAX;
    }
    return outcome;
}

/* ---- What it can see ---- */

struct looking {
    const struct horizon *horizon;
    bool *sees;
};

/* The feed has only the low half of a transaction's id, which wraps around. */
static bool precedes(uint64_t one, uint64_t other) {
    return (int32_t)(uint32_t)(one - other) < 0;
}

static uint64_t take_id(struct bytes *rest, char separator) {
    uint64_t id;
    bytes_to_number(bytes_split(rest, separator), &id);
    return id;
}

/* It is "xmin:xmax:a,b": all before the first have ended, and of those before the second all but
 * the rest. */
static bool snapshot_sees(struct bytes snapshot, const struct horizon *horizon) {
    uint64_t first_open = take_id(&snapshot, ':'), first_unseen = take_id(&snapshot, ':');
    bool sees = !horizon->up_to || precedes(horizon->up_to, first_open);
    for (size_t i = 0; i < horizon->count; i++)
        sees &= precedes(horizon->transactions[i], first_unseen);
    while (sees && snapshot.size) {
        uint32_t open = (uint32_t)take_id(&snapshot, ',');
        for (size_t i = 0; i < horizon->count; i++)
            sees &= (uint32_t)horizon->transactions[i] != open;
    }
    return sees;
}

/* A standby's snapshot does not list what is open on the primary, so there the position counts. */
static bool take_snapshot(const struct cell *cells, void *user) {
    struct looking *looking = user;
    char replayed[32];
    snprintf(replayed, sizeof replayed, "%.*s", (int)cells[0].size, cells[0].data);
    *looking->sees =
        *replayed ? tierce__postgres_lsn(replayed) >= looking->horizon->position
                  : snapshot_sees((struct bytes){cells[1].data, cells[1].size}, looking->horizon);
    return true;
}

enum outcome tierce__postgres_sees(struct connection *loads, const struct horizon *horizon,
                                   bool *sees) {
    static const char sql[] = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
                              "END, pg_current_snapshot()";
    struct statement *statement;
    *sees = false;
    enum outcome outcome =
        tierce__postgres_prepare_question(loads, KEPT(KEPT_SNAPSHOT), sql, false, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(loads, statement,
                       &(struct execution){NULL, take_snapshot, &(struct looking){horizon, sees}});
}
