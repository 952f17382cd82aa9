#include "sql/drivers/postgres/rules/ask.h"

#include "sql/fail.h"
#include "sql/text.h"

enum { OID_JSON = 114, LONGEST_NAME = 63 };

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

/* ---- Sets ---- */

bool tierce__set_has(const struct set *set, const char *name) {
    for (EACH_NAME(known, *set))
        if (strcmp(known, name) == 0)
            return true;
    return false;
}

void tierce__set_add(struct set *set, struct bytes name) {
    char text[LONGEST_NAME + 1];
    size_t size = 0;
    while (size < name.size) {
        size_t more = utf8_size(name.data + size, name.data + name.size);
        if (!more)
            return;
        if (size + more > LONGEST_NAME)
            break;
        size += more;
    }
    *(char *)mempcpy(text, name.data, size) = '\0';
    if (!size || tierce__set_has(set, text))
        return;
    buffer_append(&set->texts, text, size + 1);
    set->count += !set->texts.failed;
}

void tierce__set_add_id(struct set *set, uint64_t id) {
    char digits[DECIMAL_SIZE];
    const char *start = decimal_before(digits + sizeof digits, id);
    tierce__set_add(set, (struct bytes){start, (size_t)(digits + sizeof digits - start)});
}

void tierce__set_merge(struct set *set, const struct set *more) {
    for (EACH_NAME(name, *more))
        tierce__set_add(set, bytes_of(name));
    set->texts.failed |= more->texts.failed;
}

/* Each session has standard_conforming_strings on. */
static void write_quoted(struct buffer *sql, const char *text, bool in_array) {
    for (; *text; text++) {
        if (*text == '\'')
            buffer_byte(sql, '\'');
        else if (in_array && (*text == '"' || *text == '\\'))
            buffer_byte(sql, '\\');
        buffer_byte(sql, *text);
    }
}

void tierce__postgres_write_literal(struct buffer *sql, const char *text) {
    buffer_byte(sql, '\'');
    write_quoted(sql, text, false);
    buffer_byte(sql, '\'');
}

static void write_array(struct buffer *sql, const struct set *set) {
    buffer_text(sql, "'{");
    for (EACH_NAME(name, *set)) {
        buffer_text(sql, name == set->texts.data ? "\"" : ",\"");
        write_quoted(sql, name, true);
        buffer_byte(sql, '"');
    }
    buffer_text(sql, "}'");
    sql->failed |= set->texts.failed;
}

void tierce__postgres_write_sets(struct buffer *sql, const char *text, const struct set *sets) {
    for (const char *mark; (mark = strchr(text, '$')); text = mark + 2) {
        buffer_append(sql, text, (size_t)(mark - text));
        write_array(sql, &sets[mark[1] - 'a']);
    }
    buffer_text(sql, text);
}
