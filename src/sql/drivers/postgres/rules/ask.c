#include "sql/drivers/postgres/rules/ask.h"

#include "sql/fail.h"

static enum outcome read_answer(const PGresult *result, void *answers) {
    if (PQnfields(result) != 1 || PQftype(result, 0) != OID_JSON)
        return SQL_DONE;
    json_error_t error;
    bool is_null = !PQntuples(result) || PQgetisnull(result, 0, 0);
    json_t *answer =
        json_loads(is_null ? "null" : PQgetvalue(result, 0, 0), JSON_DECODE_ANY, &error);
    if (answer)
        return json_array_append_new(answers, answer) ? tierce__sql_no_memory() : SQL_DONE;
    tierce__sql_fail(TIERCE_ELOAD, "the server's answer cannot be read: %s", error.text);
    return SQL_ABANDONED;
}

/* A script is one transaction, as a pipeline is. A statement may end in a comment. */
static bool send_script(PGconn *connection, const char *const *statements, size_t count) {
    struct buffer script = {0};
    for (size_t i = 0; i < count; i++)
        tierce__buffer_format(&script, "%s\n;", statements[i]);
    bool sent = !script.failed && PQsendQuery(connection, script.data);
    tierce__buffer_free(&script);
    return sent;
}

enum outcome tierce__postgres_ask_all(const struct session *session, const char *const *statements,
                                      size_t count, json_t **answers) {
    PGconn *connection = connection_of(session);
    if (!(*answers = json_array()))
        return tierce__sql_no_memory();
    bool sent = session->proxied ? tierce__postgres_begin(session)
                                 : send_script(connection, statements, count);
    for (size_t i = 0; session->proxied && sent && i < count; i++)
        sent = PQsendQueryParams(connection, statements[i], 0, NULL, NULL, NULL, NULL, 0);
    enum outcome outcome = tierce__postgres_finish_trial(
        session, sent, &(struct result_reader){read_answer, *answers, false});
    if (outcome != SQL_DONE) {
        json_decref(*answers);
        *answers = NULL;
    }
    return outcome;
}

enum outcome tierce__postgres_ask(const struct session *session, struct buffer *sql,
                                  json_t **answer) {
    /* The planner overrates these questions, and would spend a second compiling one. */
    static const char settings[] = "SELECT pg_catalog.set_config('jit', 'off', true)";
    json_t *answers = NULL;
    buffer_byte(sql, '\0');
    enum outcome outcome =
        sql->failed
            ? tierce__sql_no_memory()
            : tierce__postgres_ask_all(session, (const char *[]){settings, sql->data}, 2, &answers);
    *answer = json_incref(json_array_get(answers, 0));
    json_decref(answers);
    tierce__buffer_free(sql);
    return outcome;
}
