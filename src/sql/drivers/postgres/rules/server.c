#include "sql/drivers/postgres/rules/server.h"

#include <stdarg.h>
#include <stdio.h>

#include "sql/drivers/postgres/rules/rules.h"
#include "sql/fail.h"

/* On Amazon RDS and Aurora, a role stands for the attribute. */
static const char server_query[] =
    "SELECT json_build_object('pid', pg_backend_pid(), 'standby', pg_is_in_recovery(),"
    " 'wal_level', current_setting('wal_level'),"
    " 'max_wal_senders', current_setting('max_wal_senders')::int,"
    " 'max_replication_slots', current_setting('max_replication_slots')::int,"
    " 'kept', current_setting('max_slot_wal_keep_size', true),"
    " 'synchronous', current_setting('synchronous_standby_names'),"
    " 'role', quote_ident(session_user),"
    " 'hosted', EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication'),"
    " 'may', EXISTS (SELECT FROM pg_roles WHERE rolname = session_user"
    "  AND (rolsuper OR rolreplication) OR rolname IN ('rds_replication', 'rdsrepladmin')"
    "  AND pg_has_role(session_user, oid, 'member')))";

static struct fault *add_fault(struct server_state *state, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static struct fault *add_fault(struct server_state *state, const char *format, ...) {
    struct fault *fault = &state->faults[state->fault_count++];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->cause, sizeof fault->cause, format, arguments);
    va_end(arguments);
    return fault;
}

static void require_setting(struct server_state *state, const char *name, const char *found,
                            const char *wanted) {
    struct fault *fault =
        add_fault(state, "%s is %s; set it to %s, and restart PostgreSQL", name, found, wanted);
    snprintf(fault->sql, sizeof fault->sql, "ALTER SYSTEM SET %s = %s; -- then restart PostgreSQL",
             name, wanted);
}

/* As in "ANY 1 (east, *)". The server ignores case, in quotes too. */
static bool names_the_feed(const char *list) {
    for (const char *at = list; *at;) {
        bool is_quoted = *at == '"';
        struct bytes name = {at + is_quoted,
                             strcspn(at + is_quoted, is_quoted ? "\"" : " \t\r\n,()\"")};
        if (bytes_equal(name, bytes_of("*")) ||
            (name.size == strlen(FEED_APPLICATION_NAME) &&
             strncasecmp(name.data, FEED_APPLICATION_NAME, name.size) == 0))
            return true;
        at = name.data + name.size;
        at += *at && (is_quoted || !name.size);
    }
    return false;
}

static void judge_role(struct server_state *state, const json_t *server) {
    if (is_true_at(server, "may"))
        return;
    char sql[ERROR_SIZE];
    const char *role = text_at(server, "role");
    if (is_true_at(server, "hosted"))
        snprintf(sql, sizeof sql, "GRANT rds_replication TO %s;", role);
    else
        snprintf(sql, sizeof sql, "ALTER ROLE %s REPLICATION;", role);
    memcpy(add_fault(state, "the role %s may not replicate; run %s", role, sql)->sql, sql,
           sizeof sql);
}

static void judge(struct server_state *state, const struct session *primary, const json_t *server) {
    /* A pooler makes up the process id that it announces. A tunnel does no harm. */
    if (number_at(server, "pid") != (uint64_t)PQbackendPID(connection_of(primary)))
        add_fault(state, "a pooler carries no feed; set follow's url to the primary itself");
    if (is_true_at(server, "standby")) {
        add_fault(state, "the server is a standby; set follow's url to its primary");
        return;
    }
    if (strcmp(text_at(server, "wal_level"), "logical") != 0)
        require_setting(state, "wal_level", text_at(server, "wal_level"), "logical");
    if (!number_at(server, "max_wal_senders"))
        require_setting(state, "max_wal_senders", "0", "10");
    if (!number_at(server, "max_replication_slots"))
        require_setting(state, "max_replication_slots", "0", "10");
    judge_role(state, server);
    if (names_the_feed(text_at(server, "synchronous")))
        add_fault(
            state,
            "synchronous_standby_names is %s, so the feed would count as a standby and commits "
            "would wait for it; list the standbys by their names there",
            sql_quote(text_at(server, "synchronous")).text);
    state->limits_wal = strcmp(text_at(server, "kept"), "-1") != 0;
}

enum outcome tierce__postgres_server(const struct session *primary, struct server_state *state) {
    *state = (struct server_state){.limits_wal = true};
    state->is_too_old = major_version(primary) < OLDEST_VERSION;
    if (state->is_too_old) {
        add_fault(state, "the server is PostgreSQL %d; upgrade it to %d or later",
                  major_version(primary), OLDEST_VERSION);
        return SQL_DONE;
    }
    struct buffer sql = {0};
    buffer_text(&sql, server_query);
    json_t *server;
    enum outcome outcome = tierce__postgres_ask(primary, &sql, &server);
    if (outcome == SQL_DONE)
        judge(state, primary, server);
    json_decref(server);
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

enum outcome tierce__postgres_vet(const struct session *primary) {
    struct server_state state;
    enum outcome outcome = tierce__postgres_server(primary, &state);
    if (outcome != SQL_DONE || !state.fault_count)
        return outcome;
    tierce__sql_fail(TIERCE_ELOAD, "%s", state.faults[0].cause);
    return SQL_FAILED;
}
