#include "sql/drivers/postgres/question.h"

#include <stdio.h>

static enum outcome take_result(const PGresult *result, void *user) {
    struct reply *reply = user;
    int rows = PQntuples(result);
    reply->rows += (size_t)rows;
    for (int i = 0; rows && i < PQnfields(result) && i < MOST_REPLY_COLUMNS; i++)
        snprintf(reply->texts[i], REPLY_TEXT_SIZE, "%s", PQgetvalue(result, rows - 1, i));
    return SQL_DONE;
}

enum outcome tierce__postgres_question(const struct session *session, const char *sql,
                                       const char *value, struct reply *reply) {
    *reply = (struct reply){0};
    bool sent =
        tierce__postgres_begin(session) &&
        PQsendQueryParams(connection_of(session), sql, value ? 1 : 0, NULL, &value, NULL, NULL, 0);
    return tierce__postgres_finish(session, sent,
                                   &(struct result_reader){take_result, reply, false});
}

/* ---- Kept ones ---- */

struct asking {
    const struct statement *statement;
    struct reply *reply;
};

static bool take_row(const struct cell *cells, void *user) {
    struct asking *asking = user;
    asking->reply->rows++;
    for (size_t i = 0; i < asking->statement->column_count && i < MOST_REPLY_COLUMNS; i++)
        snprintf(asking->reply->texts[i], REPLY_TEXT_SIZE, "%.*s", (int)cells[i].size,
                 cells[i].data);
    return true;
}

enum outcome tierce__postgres_prepare_question(struct connection *connection, uint64_t key,
                                               const char *sql, bool has_value,
                                               struct statement **statement) {
    static const char *const names[] = {"value"};
    struct source source = source_of(key, sql, (struct names){names, has_value});
    sql_renew_deadline(connection);
    return tierce__sql_prepare(connection, &source, statement);
}

enum outcome tierce__postgres_kept_question(struct connection *connection, uint64_t key,
                                            const char *sql, const char *value,
                                            struct reply *reply) {
    struct statement *statement;
    *reply = (struct reply){0};
    enum outcome outcome =
        tierce__postgres_prepare_question(connection, key, sql, value, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    tierce_id values[] = {{value, value ? strlen(value) : 0}};
    return sql_execute(connection, statement,
                       &(struct execution){values, take_row, &(struct asking){statement, reply}});
}
