#include "sql/coverage.h"

#include "sql/fail.h"

enum { MOST_TRIED = 128 };
#define TIME_TO_TRY SECOND

bool tierce__sql_refuse_filter_value(const tierce_sql_query *query, const struct cell *cell) {
    if (cell->kind == CELL_NULL || has_text_ids(query))
        return false;
    tierce__sql_fail(TIERCE_ELOAD, "filter_query: %s is not an id of this space's type",
                     tierce__quote(cell->data, cell->size).text);
    return true;
}

/* A statement that reads from the filter_query as from a table. */
static void select_from_filter(struct buffer *sql, const struct lookup *lookup, const char *what) {
    struct tokens tokens;
    tierce__buffer_format(sql, "SELECT %s FROM (", what);
    if (tierce__sql_tokenize(&tokens, lookup->query->filter.sql,
                             lookup->connection->driver->dialect))
        span_write(sql, tokens.all);
    else
        sql->failed = true;
    tierce__buffer_free(&tokens.memory);
    buffer_text(sql, ") AS ids");
}

enum outcome tierce__sql_sample_filter(struct sample *sample, const struct lookup *lookup) {
    struct buffer sql = {0};
    select_from_filter(&sql, lookup, "*");
    tierce__buffer_format(&sql, " LIMIT %d", SAMPLE_ROWS);
    sql_renew_deadline(lookup->connection);
    enum outcome outcome = sql.failed ? tierce__sql_no_memory()
                                      : tierce__sql_sample(sample, lookup->query->id_type,
                                                           lookup->connection, sql.data);
    tierce__buffer_free(&sql);
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

static bool has_id(const struct sample *sample, tierce_id id) {
    for (size_t i = 0; i < sample->count; i++)
        if (sample->values[i].id.data && compare_ids(sample->values[i].id, id) == 0)
            return true;
    return false;
}

static void write_search(struct buffer *sql, const struct lookup *lookup, const char *column) {
    char quote = lookup->connection->driver->dialect == DIALECT_MYSQL ? '`' : '"';
    bool folds = lookup->query->id_type == TIERCE_SQL_TEXT_CI;
    select_from_filter(sql, lookup, "1");
    tierce__buffer_format(sql, " WHERE %s(%c", folds ? "lower" : "", quote);
    for (const char *at = column; *at; at++)
        tierce__buffer_format(sql, *at == quote ? "%c%c" : "%c", *at, *at);
    tierce__buffer_format(sql, "%c) = :id LIMIT 1", quote);
}

struct trial {
    const struct lookup *lookup;
    struct source search; /* for one id among the filter's */
    unsigned forms;       /* in which the filter gives its ids */
};

/* The filter is asked last, so that a row that has just come into sight is in both. */
static enum outcome try_id(const struct trial *trial, tierce_id id) {
    const struct lookup *lookup = trial->lookup;
    enum form form;
    sql_renew_deadline(lookup->connection);
    enum outcome outcome = tierce__sql_finding_form(lookup->connection, lookup->query->single,
                                                    lookup->fit.forms, id, &form);
    if (outcome != SQL_DONE || form == FORM_COUNT)
        return outcome;
    unsigned forms = trial->forms ? trial->forms : FORMS(form);
    outcome = tierce__sql_finding_form(lookup->connection, trial->search, forms, id, &form);
    if (outcome != SQL_DONE || form != FORM_COUNT)
        return outcome;
    tierce__sql_fail(TIERCE_ELOAD, "filter_query: it leaves out %s, which query finds",
                     sql_quote(id.data).text);
    return SQL_BAD_DATA;
}

static enum outcome try_ids(const struct trial *trial, const struct sample *rows,
                            const struct sample *filter) {
    size_t unseen[SAMPLE_ROWS];
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->values[i].id.data && !has_id(filter, rows->values[i].id))
            unseen[count++] = i;
    int64_t end = clock_now() + TIME_TO_TRY;
    enum outcome outcome = SQL_DONE;
    for (size_t i = 0; i < count && outcome == SQL_DONE && clock_now() < end;
         i += 1 + count / MOST_TRIED)
        outcome = try_id(trial, rows->values[unseen[i]].id);
    return outcome;
}

enum outcome tierce__sql_check_coverage(const struct lookup *lookup, const struct sample *rows) {
    struct statement *statement;
    enum outcome outcome =
        tierce__sql_prepare_filter(lookup->query, lookup->connection, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    struct buffer search = {0};
    write_search(&search, lookup, statement->columns[0].name);
    struct sample filter = {0};
    outcome = search.failed ? tierce__sql_no_memory() : tierce__sql_sample_filter(&filter, lookup);
    if (outcome == SQL_DONE && filter.malformed &&
        tierce__sql_refuse_filter_value(lookup->query, &filter.malformed->cell))
        outcome = SQL_BAD_DATA;
    struct trial trial = {lookup, {ONE_OFF, search.data, ":id", .width = 1}, filter.forms};
    if (outcome == SQL_DONE)
        outcome = try_ids(&trial, rows, &filter);
    tierce__sql_sample_free(&filter);
    tierce__buffer_free(&search);
    return outcome;
}
