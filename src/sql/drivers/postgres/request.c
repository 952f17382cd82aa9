/* Sending one request, and reading all that answers it. */
#include <errno.h>
#include <poll.h>

#include "base/list.h"
#include "sql/drivers/postgres/postgres.h"
#include "sql/fail.h"

/* While it connects, libpq repeats the address before the cause and gives advice after it. */
enum outcome tierce__postgres_broken(PGconn *connection) {
    static const char lead_in[] = " failed: ";
    const char *message = PQerrorMessage(connection);
    const char *cause = strstr(message, lead_in);
    message = cause ? cause + strlen(lead_in) : message;
    tierce__sql_fail(TIERCE_ELOAD, "%.*s", (int)strcspn(message, "\n"), message);
    return SQL_LOST;
}

enum outcome tierce__postgres_wait(PGconn *connection, short events, int64_t deadline) {
    struct pollfd watched = {.fd = PQsocket(connection), .events = events};
    int ready;
    do {
        struct timespec left = clock_timespec(max_i64(deadline - clock_now(), 0));
        ready = ppoll(&watched, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    if (ready > 0)
        return SQL_DONE;
    tierce__sql_fail(TIERCE_ELOAD, "the server did not answer before the timeout");
    return SQL_LOST;
}

enum outcome tierce__postgres_await_result(PGconn *connection, int64_t deadline) {
    while (PQisBusy(connection)) {
        int unsent = PQflush(connection);
        if (unsent < 0)
            return tierce__postgres_broken(connection);
        enum outcome outcome =
            tierce__postgres_wait(connection, unsent ? POLLIN | POLLOUT : POLLIN, deadline);
        if (outcome != SQL_DONE)
            return outcome;
        if (!PQconsumeInput(connection))
            return tierce__postgres_broken(connection);
    }
    return SQL_DONE;
}

static enum outcome failure(const PGresult *result) {
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    tierce__sql_fail(TIERCE_ELOAD, "%s", message ? message : PQresultErrorMessage(result));
    /* A lost connection, or a shutdown. */
    if (!state || strncmp(state, "08", 2) == 0 || strncmp(state, "57P", 3) == 0)
        return SQL_LOST;
    /* Changed columns, or a statement that is gone. */
    if (strcmp(state, "0A000") == 0 || strcmp(state, "26000") == 0)
        return SQL_STALE;
    return strncmp(state, "21", 2) == 0 || strncmp(state, "22", 2) == 0 ? SQL_BAD_DATA : SQL_FAILED;
}

static enum outcome failure_of_trial(const PGresult *result) {
    /* Conflicts, a lack of resources, timeouts, locks and the server's own faults. */
    static const char *const passing[] = {"40", "53", "55P03", "57", "58", "XX"};
    if (failure(result) == SQL_LOST)
        return SQL_LOST;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        if (strncmp(state, passing[i], strlen(passing[i])) == 0)
            return SQL_FAILED;
    return SQL_BAD_DATA;
}

/* The transaction is implicit and ends at the pipeline's sync. So it also ends after an error, and
 * a pooler in statement mode takes it for one statement. */
bool tierce__postgres_begin(const struct session *session) {
    const struct postgres *postgres = session->handle;
    return !postgres->settings.size ||
           PQsendQueryParams(postgres->connection, postgres->settings.data, 0, NULL, NULL, NULL,
                             NULL, 0);
}

static enum outcome finish(const struct session *session, bool sent,
                           const struct result_reader *reader,
                           enum outcome (*judge)(const PGresult *error)) {
    const struct postgres *postgres = session->handle;
    PGconn *connection = postgres->connection;
    bool pipelined = postgres->settings.size > 0;
    bool streams = reader && reader->streams;
    if (!sent ||
        (pipelined ? !PQpipelineSync(connection) : streams && !PQsetSingleRowMode(connection)))
        return tierce__postgres_broken(connection);
    int64_t deadline =
        postgres->ready_by ? postgres->ready_by : clock_now() + from_ms(session->limit_ms) + GRACE;
    bool in_settings = pipelined;
    enum outcome outcome = SQL_DONE;
    for (bool more = true; more && !spoils_connection(outcome);) {
        enum outcome waited = tierce__postgres_await_result(connection, deadline);
        if (waited != SQL_DONE)
            return waited;
        PGresult *result = PQgetResult(connection);
        if (!result && PQstatus(connection) == CONNECTION_BAD)
            return tierce__postgres_broken(connection);
        if (!result) { /* one statement's results have ended */
            if (in_settings && streams)
                PQsetSingleRowMode(connection);
            in_settings = false;
            more = pipelined;
            continue;
        }
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_PIPELINE_SYNC)
            more = false;
        else if (status == PGRES_PIPELINE_ABORTED)
            ; /* the error came before it */
        else if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK &&
                 status != PGRES_SINGLE_TUPLE)
            outcome = judge(result);
        else if (reader && !in_settings)
            outcome = reader->read(result, reader->user);
        PQclear(result);
    }
    return outcome;
}

enum outcome tierce__postgres_finish(const struct session *session, bool sent,
                                     const struct result_reader *reader) {
    return finish(session, sent, reader, failure);
}

enum outcome tierce__postgres_finish_trial(const struct session *session, bool sent,
                                           const struct result_reader *reader) {
    return finish(session, sent, reader, failure_of_trial);
}
