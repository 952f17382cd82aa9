#include "sql/coverage.h"

#include "sql/fail.h"

enum { MOST_TRIED = 128 };
#define TIME_TO_TRY SECOND

bool tierce__sql_refuse_filter_value(const struct part *part, const struct cell *cell) {
    if (cell->kind == CELL_NULL || is_text_type(part->type))
        return false;
    bool is_named = part->query->signature.is_named;
    tierce__sql_fail(
        TIERCE_ELOAD, "filter_query: %s is not %s%s", tierce__quote(cell->data, cell->size).text,
        is_named ? "of the type of :" : "an id of this space's type", is_named ? part->name : "");
    return true;
}

/* Pages may be counted from 0 or from 1. */
static bool zero_gives_first_page(const struct signature *signature) {
    tierce_id zeros[TIERCE_MAX_PARTS];
    for (size_t i = 0; i < TIERCE_MAX_PARTS; i++)
        zeros[i] = (tierce_id){"0", 1};
    for (size_t i = 0; i < signature->derived_count; i++) {
        const struct count *count = &signature->derived[i].count;
        int64_t rows;
        if (count->size &&
            (!tierce__sql_count_value(count, zeros, &rows) || (!rows && !count->is_offset)))
            return false;
    }
    return true;
}

struct id_columns tierce__sql_whole_id(const tierce_sql_query *query, unsigned held) {
    const struct signature *signature = &query->signature;
    return (struct id_columns){signature->parts, signature->part_count, held,
                               zero_gives_first_page(signature) ? "0" : "1"};
}

/* A statement that reads from the filter_query as from a table. */
static void select_from_filter(struct buffer *sql, const struct lookup *lookup, const char *what) {
    struct tokens tokens;
    tierce__buffer_format(sql, "SELECT %s FROM (", what);
    if (tierce__sql_tokenize(&tokens, lookup->query->filter.sql,
                             lookup->connection->driver->dialect, (struct names){0}))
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
    struct id_columns columns =
        tierce__sql_whole_id(lookup->query, FIRST_PARTS(lookup->query->filter_parts));
    sql_renew_deadline(lookup->connection);
    enum outcome outcome = sql.failed
                               ? tierce__sql_no_memory()
                               : tierce__sql_sample(sample, columns, lookup->connection, sql.data);
    tierce__buffer_free(&sql);
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

static bool has_id(const struct sample *sample, tierce_id id) {
    for (size_t i = 0; i < sample->count; i++)
        if (sample->values[i].id.data && compare_ids(sample->values[i].id, id) == 0)
            return true;
    return false;
}

static void write_search(struct buffer *sql, const struct lookup *lookup,
                         const struct statement *filter) {
    char quote = lookup->connection->driver->dialect == DIALECT_MYSQL ? '`' : '"';
    select_from_filter(sql, lookup, "1");
    for (size_t i = 0; i < filter->column_count; i++) {
        const struct part *part = &lookup->query->parts[i];
        tierce__buffer_format(sql, " %s %s(%c", i ? "AND" : "WHERE",
                              part->type == TIERCE_SQL_TEXT_CI ? "lower" : "", quote);
        for (const char *at = filter->columns[i].name; *at; at++)
            tierce__buffer_format(sql, *at == quote ? "%c%c" : "%c", *at, *at);
        tierce__buffer_format(sql, "%c) = :%s", quote, part->name);
    }
    tierce__buffer_format(sql, " LIMIT 1");
}

struct trial {
    const struct lookup *lookup;
    struct source search;  /* for one id among the filter's */
    const unsigned *forms; /* in which the filter gives each part */
};

/* The filter is asked last, so that a row that has just come into sight is in both. */
static enum outcome try_id(const struct trial *trial, tierce_id id) {
    const struct lookup *lookup = trial->lookup;
    const tierce_sql_query *query = lookup->query;
    struct arguments arguments;
    if (!tierce__sql_arguments(&arguments, &query->signature, id))
        return SQL_DONE;
    struct choice choice;
    bool found;
    tierce__sql_choose(&choice, &query->signature, &lookup->fits);
    sql_renew_deadline(lookup->connection);
    enum outcome outcome = tierce__sql_finds_in_any_form(lookup->connection, query->single, &choice,
                                                         arguments.values, &found);
    if (outcome != SQL_DONE || !found)
        return outcome;
    choice.count = query->filter_parts;
    for (size_t i = 0; i < choice.count; i++)
        choice.sets[i] = trial->forms[i] ? trial->forms[i] : FORMS(choice.forms[i]);
    outcome = tierce__sql_finds_in_any_form(lookup->connection, trial->search, &choice,
                                            arguments.values, &found);
    if (outcome != SQL_DONE || found)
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
    const tierce_sql_query *query = lookup->query;
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare_filter(query, lookup->connection, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    struct buffer search = {0};
    write_search(&search, lookup, statement);
    struct sample filter = {0};
    outcome = search.failed ? tierce__sql_no_memory() : tierce__sql_sample_filter(&filter, lookup);
    if (outcome == SQL_DONE && filter.malformed &&
        tierce__sql_refuse_filter_value(&query->parts[filter.malformed->part],
                                        &filter.malformed->cell))
        outcome = SQL_BAD_DATA;
    struct names names = {query->signature.names, query->filter_parts};
    struct trial trial = {lookup, source_of(ONE_OFF, search.data, names), filter.forms};
    if (outcome == SQL_DONE)
        outcome = try_ids(&trial, rows, &filter);
    tierce__sql_sample_free(&filter);
    tierce__buffer_free(&search);
    return outcome;
}
