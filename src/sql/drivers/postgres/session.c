/* Connecting, learning whose data the server holds, and setting the session up. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/list.h"
#include "sql/connect/place.h"
#include "sql/drivers/postgres/question.h"
#include "sql/fail.h"

static void ignore_notice(void *user, const char *message) {
    (void)user;
    (void)message;
}

/* A refused login has no result to take its code from. It is only in the verbose message, as in
 * "FATAL:  53300: too many connections". PgBouncer has no code of its own for that. */
static enum outcome refusal(struct session *session, PGconn *connection) {
    enum { CODE_SIZE = 5 };
    const char *message = PQerrorMessage(connection);
    session->crowded |= strstr(message, ":  53300: ") || strstr(message, "(max_client_conn)");
    tierce__postgres_broken(connection);
    const char *cause = tierce_error();
    const char *code = strstr(cause, ": ");
    code = code ? code + 2 : "";
    if (strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == CODE_SIZE && code[CODE_SIZE] == ':')
        tierce__sql_fail(TIERCE_ELOAD, "%.*s%s", (int)(code - cause), cause, code + CODE_SIZE + 1);
    return SQL_LOST;
}

static struct pairs options_for(const struct address *address, const struct endpoint *endpoint) {
    struct pairs options = address->options;
    tierce__sql_pairs_set(&options, "host", endpoint->host->name);
    tierce__sql_pairs_set(&options, "hostaddr", endpoint->ip);
    tierce__sql_pairs_set(&options, "port", endpoint->host->port);
    if (endpoint->second_choice)
        tierce__sql_pairs_set(&options, "target_session_attrs", "any");
    return options;
}

static enum outcome log_in(struct session *session, const struct pairs *options, int64_t deadline) {
    struct postgres *postgres = calloc(1, sizeof *postgres);
    session->handle = postgres;
    if (!postgres)
        return tierce__sql_no_memory();
    postgres->ready_by = deadline;
    PGconn *connection = PQconnectStartParams(options->names, options->values, false);
    postgres->connection = connection;
    if (!connection)
        return tierce__sql_no_memory();
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
         step = PQconnectPoll(connection)) {
        if (step == PGRES_POLLING_FAILED || PQstatus(connection) == CONNECTION_BAD)
            return refusal(session, connection);
        if (tierce__postgres_wait(connection, step == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                                  deadline))
            return SQL_LOST;
    }
    PQsetErrorVerbosity(connection, PQERRORS_DEFAULT);
    if (PQsetnonblocking(connection, true) || !PQenterPipelineMode(connection))
        return tierce__postgres_broken(connection);
    return SQL_DONE;
}

/* ---- Settings ---- */

static void add_setting(struct postgres *postgres, const char *name, const char *value,
                        bool for_session) {
    struct buffer *sql = &postgres->settings;
    char *quoted_name = PQescapeLiteral(postgres->connection, name, strlen(name));
    char *quoted_value = PQescapeLiteral(postgres->connection, value, strlen(value));
    if (quoted_name && quoted_value)
        tierce__buffer_format(sql, "%s pg_catalog.set_config(%s, %s, %s)",
                              sql->size ? "," : "SELECT", quoted_name, quoted_value,
                              for_session ? "false" : "true");
    else
        sql->failed = true;
    PQfreemem(quoted_name);
    PQfreemem(quoted_value);
}

/* A pooler would hand a name from the login on to clients that have none. */
static bool lacks_application_name(PGconn *connection) {
    PQconninfoOption *options = PQconninfo(connection);
    bool named = false;
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        named |= strstr(option->keyword, "application_name") && option->val && *option->val;
    PQconninfoFree(options);
    return !named;
}

static enum outcome write_settings(const struct session *session, bool for_session) {
    static const char *const fixed[][2] = {
        {"TimeZone", "UTC"},     {"DateStyle", "ISO"},        {"IntervalStyle", "iso_8601"},
        {"bytea_output", "hex"}, {"extra_float_digits", "3"}, {"standard_conforming_strings", "on"},
    };
    struct postgres *postgres = session->handle;
    const struct pairs *asked = &session->address->settings;
    postgres->settings.size = 0;
    if (lacks_application_name(postgres->connection))
        add_setting(postgres, "application_name", "tierce", for_session);
    for (size_t i = 0; i < asked->count; i++)
        add_setting(postgres, asked->names[i], asked->values[i], for_session);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        add_setting(postgres, fixed[i][0], fixed[i][1], for_session);
    char limit[DECIMAL_SIZE];
    snprintf(limit, sizeof limit, "%" PRId64, min_i64(session->limit_ms, INT32_MAX));
    add_setting(postgres, "statement_timeout", limit, for_session);
    add_setting(postgres, for_session ? "default_transaction_read_only" : "transaction_read_only",
                "on", for_session);
    return postgres->settings.failed ? tierce__sql_no_memory() : SQL_DONE;
}

static enum outcome keep_settings(const struct session *session) {
    struct postgres *postgres = session->handle;
    enum outcome outcome = write_settings(session, true);
    if (outcome != SQL_DONE)
        return outcome;
    bool sent = PQexitPipelineMode(postgres->connection) &&
                PQsendQuery(postgres->connection, postgres->settings.data);
    tierce__buffer_free(&postgres->settings);
    return tierce__postgres_finish(session, sent, NULL);
}

enum outcome tierce__postgres_apply_limit(struct session *session) {
    if (session->proxied)
        return write_settings(session, false);
    const struct postgres *postgres = session->handle;
    char sql[64];
    snprintf(sql, sizeof sql, "SET statement_timeout = %" PRId64,
             min_i64(session->limit_ms, INT32_MAX));
    return tierce__postgres_finish(session, PQsendQuery(postgres->connection, sql), NULL);
}

/* ---- Asking the server ---- */

enum {
    BACKEND,
    CLIENT_PORT,
    SERVER_HOST,
    SERVER_PORT,
    STARTED_AT,
    IS_STANDBY,
    MAY_READ_SYSTEM,
    DATABASE,
    DATABASE_OID,
    ROLE,
    SCHEMAS
};

static const char session_facts[] =
    "SELECT pg_backend_pid(), inet_client_port(), host(inet_server_addr()),"
    " coalesce(inet_server_port()::text, current_setting('port', true)),"
    " pg_postmaster_start_time(), pg_is_in_recovery(),"
    " (SELECT bool_and(has_function_privilege(oid, 'execute')) FROM pg_catalog.pg_proc"
    "  WHERE proname = 'pg_control_system'), current_database(),"
    " (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()), current_user,"
    " current_schemas(false)";

/* A pooler makes up the process id that it announces. One that passes a real id on still shows in
 * the port, since the server's client is then not this socket. */
static bool is_direct(PGconn *connection, const struct reply *facts) {
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    char port[NI_MAXSERV] = "";
    if (getsockname(PQsocket(connection), (struct sockaddr *)&own, &size) ||
        (own.ss_family != AF_UNIX &&
         getnameinfo((struct sockaddr *)&own, size, NULL, 0, port, sizeof port, NI_NUMERICSERV)))
        return false;
    return strtol(facts->texts[BACKEND], NULL, 10) == PQbackendPID(connection) &&
           strcmp(facts->texts[CLIENT_PORT], port) == 0;
}

/* A standby that says whom it follows holds that server's data. Some hosted services refuse the
 * question, and only roles with pg_read_all_stats get an answer. */
static enum outcome describe_upstream(struct session *session, const struct host *reached,
                                      bool *described) {
    struct reply sender;
    enum outcome outcome = tierce__postgres_question(
        session, "SELECT sender_host, sender_port FROM pg_catalog.pg_stat_wal_receiver", NULL,
        &sender);
    struct host upstream = {sender.texts[0], sender.texts[1], NULL};
    *described = outcome == SQL_DONE && *upstream.name &&
                 (!tierce__sql_is_local(&upstream) || tierce__sql_is_local(reached)) &&
                 tierce__sql_describe_place(&session->identity, &upstream,
                                            (struct self_report){"", upstream.port});
    return outcome == SQL_LOST ? outcome : SQL_DONE;
}

static enum outcome describe_server(struct session *session, const struct endpoint *endpoint,
                                    const struct reply *facts) {
    const struct postgres *postgres = session->handle;
    /* The environment may have supplied what the URL lacks. */
    struct host reached = {PQhost(postgres->connection), PQport(postgres->connection),
                           endpoint->host->ip};
    if (!*reached.port)
        reached.port = "5432";
    bool described = false;
    if (*facts->texts[IS_STANDBY] == 't' && session->address->host_count == 1 &&
        describe_upstream(session, &reached, &described) != SQL_DONE)
        return SQL_LOST;
    struct self_report server = {facts->texts[SERVER_HOST], facts->texts[SERVER_PORT]};
    return described || tierce__sql_describe_hosts(&session->identity, session->address, &reached,
                                                   server)
               ? SQL_DONE
               : SQL_ABANDONED;
}

static enum outcome identify(struct session *session, const struct endpoint *endpoint,
                             const struct reply *facts) {
    struct buffer *identity = &session->identity;
    tierce__buffer_format(identity, "database %s (%s), role %s, schemas %s", facts->texts[DATABASE],
                          facts->texts[DATABASE_OID], facts->texts[ROLE], facts->texts[SCHEMAS]);
    /* Row security may go by the application's own settings, whose names have a dot. */
    const struct pairs *settings = &session->address->settings;
    for (size_t i = 0; i < settings->count; i++)
        if (strchr(settings->names[i], '.'))
            tierce__buffer_format(
                identity, ", %s %08" PRIx32, settings->names[i],
                (uint32_t)hash_bytes(settings->values[i], strlen(settings->values[i]), 0));
    if (*facts->texts[MAY_READ_SYSTEM] == 't') {
        struct reply system;
        if (tierce__postgres_question(session, "SELECT system_identifier FROM pg_control_system()",
                                      NULL, &system) == SQL_LOST)
            return SQL_LOST;
        tierce__buffer_format(identity, ", system %s", system.texts[0]);
    }
    buffer_text(identity, ", at ");
    const char *started_at = facts->texts[STARTED_AT];
    session->instance =
        hash_bytes(started_at, strlen(started_at), *facts->texts[IS_STANDBY] == 't');
    return describe_server(session, endpoint, facts);
}

enum outcome tierce__postgres_connect(struct session *session, const struct endpoint *endpoint) {
    struct pairs options = options_for(session->address, endpoint);
    struct reply facts;
    enum outcome outcome;
    if ((outcome = log_in(session, &options, endpoint->deadline)) ||
        (outcome = write_settings(session, false)) ||
        (outcome = tierce__postgres_question(session, session_facts, NULL, &facts)) ||
        (outcome = identify(session, endpoint, &facts)))
        return outcome;
    struct postgres *postgres = session->handle;
    session->encrypted = PQsslInUse(postgres->connection);
    session->proxied = !is_direct(postgres->connection, &facts);
    if (!session->proxied)
        outcome = keep_settings(session);
    postgres->ready_by = 0;
    return outcome;
}

enum outcome tierce__postgres_connect_directly(struct session *session,
                                               const struct pairs *options) {
    enum outcome outcome = log_in(session, options, clock_now() + from_ms(session->limit_ms));
    if (outcome != SQL_DONE)
        return outcome;
    ((struct postgres *)session->handle)->ready_by = 0;
    return keep_settings(session);
}

void tierce__postgres_disconnect(struct session *session) {
    struct postgres *postgres = session->handle;
    if (!postgres)
        return;
    PQfinish(postgres->connection);
    tierce__buffer_free(&postgres->settings);
    free(postgres);
}
