/* The report of tierce_sql_follow_check. */
#include "sql/drivers/postgres/primary.h"
#include "sql/drivers/postgres/rules/rules.h"
#include "sql/drivers/postgres/rules/server.h"
#include "sql/drivers/postgres/rules/setup.h"
#include "sql/fail.h"
#include "sql/follow/words.h"

enum { LIMIT_MS = 10000 };

struct reporting {
    const struct brief *brief;
    struct buffer *out;
    struct server_state server;
    struct setup setup;
    struct cause first_error;
};

static void write_lines(struct buffer *out, const char *before, const struct buffer *lines) {
    for (struct bytes rest = {lines->data, lines->size}; rest.size;) {
        struct bytes line = bytes_split(&rest, '\n');
        tierce__buffer_format(out, "%s%.*s\n", before, (int)line.size, line.data);
    }
    out->failed |= lines->failed;
}

static void note_error(struct reporting *reporting) {
    if (!*reporting->first_error.text)
        reporting->first_error = tierce__sql_cause();
}

static void write_error(struct reporting *reporting, const char *cause) {
    tierce__buffer_format(reporting->out, "error: %s\n", cause);
    tierce__sql_fail(TIERCE_ELOAD, "%s", cause);
    note_error(reporting);
}

/* The report is where the cure is, so a refusal need not point to it. */
static void write_refusal(struct reporting *reporting, const char *space, const char *refusal) {
    const char *pointer = strstr(refusal, SEE_CHECK);
    int size = (int)(pointer ? (size_t)(pointer - refusal) : strlen(refusal));
    tierce__buffer_format(reporting->out, "  error: %.*s\n", size, refusal);
    tierce__sql_fail(TIERCE_ELOAD, "space %s: %.*s", space, size, refusal);
    note_error(reporting);
}

static enum outcome write_spaces(struct connection *loads, void *user) {
    struct reporting *reporting = user;
    const struct brief *brief = reporting->brief;
    struct study study;
    const struct publication *publication = &study.catalog.publication;
    enum outcome outcome = tierce__postgres_study(&study, &loads->session, brief);
    for (size_t i = 0; i < brief->space_count && outcome == SQL_DONE; i++) {
        tierce__buffer_format(reporting->out, "space %s:\n", brief->spaces[i].name);
        tierce__write_rules(reporting->out, &study.draft, i);
        if (study.notes[i])
            tierce__buffer_format(reporting->out, "  note: %s\n", study.notes[i]);
        const char *refusal = study.draft.refusals[i];
        if (refusal && (publication->id || !strstr(refusal, SEE_CHECK)))
            write_refusal(reporting, brief->spaces[i].name, refusal);
    }
    if (outcome == SQL_DONE && !publication->id)
        write_error(reporting, tierce__region_format(&study.draft.region, NO_PUBLICATION,
                                                     publication->quoted));
    if (outcome == SQL_DONE)
        tierce__setup_plan(&reporting->setup, &study);
    reporting->out->failed |= study.draft.region.failed;
    tierce__study_free(&study);
    return outcome;
}

static bool read_server(const tierce_sql *db, struct server_state *state) {
    struct connection *primary = tierce__postgres_reach_primary(db);
    if (!primary)
        return false;
    enum outcome outcome = tierce__postgres_server(&primary->session, state);
    tierce__sql_connection_close(primary);
    return outcome == SQL_DONE;
}

/* ALTER TABLE waits for a lock, and each write would wait behind it. */
static void write_alterations(struct buffer *sql, const struct setup *setup) {
    const struct buffer *together = &setup->alterations;
    bool has_several = together->size && memchr(together->data, '\n', together->size - 1);
    bool locks = has_several || setup->identities.size;
    if (locks)
        buffer_text(sql, "SET lock_timeout = '200ms'; -- if that stops a statement, check again\n");
    write_lines(sql, "", &setup->identities);
    buffer_text(sql, has_several ? "BEGIN;\n" : "");
    write_lines(sql, "", together);
    buffer_text(sql, has_several ? "COMMIT;\n" : "");
    buffer_text(sql, locks ? "RESET lock_timeout;\n" : "");
}

static void write_sql(const struct reporting *reporting) {
    const struct setup *setup = &reporting->setup;
    struct buffer sql = {0};
    for (size_t i = 0; i < reporting->server.fault_count; i++)
        if (*reporting->server.faults[i].sql)
            tierce__buffer_format(&sql, "%s\n", reporting->server.faults[i].sql);
    write_lines(&sql, "", &setup->indexes);
    write_alterations(&sql, setup);
    if (sql.size)
        buffer_text(reporting->out, "Run this in psql on the primary, as an administrator:\n");
    write_lines(reporting->out, "    ", &sql);
    tierce__buffer_free(&sql);
}

static bool run(tierce_sql *db, enum outcome (*work)(struct connection *, void *), void *user) {
    struct pool_job job = {work, user, LIMIT_MS, clock_now() + from_ms(LIMIT_MS), LEND_EXTRA};
    return tierce__sql_pool_run(db->pool, &job) == SQL_DONE;
}

int tierce__postgres_report(const struct brief *brief, struct buffer *report) {
    struct reporting reporting = {brief, report, .server.limits_wal = true};
    const struct server_state *server = &reporting.server;
    bool has_server = read_server(brief->primary, &reporting.server);
    if (!has_server)
        write_error(&reporting, tierce__sql_cause().text);
    for (size_t i = 0; i < server->fault_count; i++)
        write_error(&reporting, server->faults[i].cause);
    bool is_hopeless = server->is_too_old || (!has_server && brief->primary == brief->db);
    if (!is_hopeless && !run(brief->db, write_spaces, &reporting))
        write_error(&reporting, tierce__sql_cause().text);
    write_lines(report, "error: ", &reporting.setup.obstacles);
    write_lines(report, "warning: ", &reporting.setup.warnings);
    if (!server->limits_wal)
        buffer_text(
            report,
            "note: max_slot_wal_keep_size is unlimited, so the feed's slot is temporary and a "
            "change of leader clears the spaces; set it to what the disk can spare, such as "
            "10GB, and the slot lasts\n");
    write_sql(&reporting);
    tierce__setup_free(&reporting.setup);
    return tierce__sql_fail(*reporting.first_error.text ? TIERCE_ELOAD : TIERCE_OK, "%s",
                            reporting.first_error.text);
}
