#include "sql/layout.h"

#include "sql/fail.h"

static enum outcome prepare(struct connection *connection, const struct source *source,
                            const char *option, struct statement **statement) {
    enum outcome outcome = tierce__sql_prepare(connection, source, statement);
    if (outcome != SQL_DONE)
        tierce__sql_fail(TIERCE_ELOAD, "%s: %s", option, tierce_error());
    return outcome;
}

static size_t id_column(const tierce_sql_query *query, const struct statement *statement) {
    return query->signature.is_named
               ? NO_COLUMN
               : tierce__sql_find_column(statement, query->id_column, strlen(query->id_column));
}

static int check_single(const tierce_sql_query *query, const struct statement *statement) {
    size_t count = statement->column_count;
    for (size_t i = 0; i < count && query->result != TIERCE_SQL_VALUE; i++) {
        const char *name = statement->columns[i].name;
        if (tierce__sql_find_column(statement, name, strlen(name)) != i)
            return tierce__sql_fail(TIERCE_EINVAL, "query: two columns are named %s; use AS",
                                    sql_quote(name).text);
    }
    bool has_id = id_column(query, statement) != NO_COLUMN;
    if (has_text_ids(query) && !has_id)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "query: with text ids it must select the id_column, %s",
                                sql_quote(query->id_column).text);
    if (query->result == TIERCE_SQL_VALUE && count > 1 + (size_t)has_id)
        return tierce__sql_fail(TIERCE_EINVAL, "query: a value is one column%s, not %zu",
                                query->signature.is_named ? "" : " beside the id_column",
                                count - has_id);
    for (size_t i = 0; i < query->tag_count; i++)
        if (tierce__sql_tag_check(query->tags[i], &query->signature, statement) != TIERCE_OK)
            return TIERCE_EINVAL;
    return TIERCE_OK;
}

static void hide_extra_columns(struct layout *layout, const tierce_sql_query *query,
                               const struct statement *single) {
    const struct statement *batch = layout->statement;
    bool is_named = query->signature.is_named;
    for (size_t i = 0; i < batch->column_count && layout->hidden_count < COUNT_OF(layout->hidden);
         i++) {
        const char *name = batch->columns[i].name;
        if ((is_named || i == layout->id) &&
            tierce__sql_find_column(single, name, strlen(name)) == NO_COLUMN) {
            layout->hidden[layout->hidden_count++] = i;
            layout->value += layout->value >= i;
        }
    }
}

/* A value must not depend on whether its load was part of a batch. */
static int check_batch(const tierce_sql_query *query, const struct statement *single,
                       const struct layout *layout) {
    if (layout->id == NO_COLUMN)
        return tierce__sql_fail(TIERCE_EINVAL, "batch_query: it must select the id_column, %s",
                                sql_quote(query->id_column).text);
    const struct statement *batch = layout->statement;
    bool same = batch->column_count == single->column_count + layout->hidden_count;
    for (size_t i = 0, own = 0; same && i < batch->column_count; i++)
        same = is_hidden(layout, i) ||
               strcmp(single->columns[own++].name, batch->columns[i].name) == 0;
    if (!same)
        return tierce__sql_fail(
            TIERCE_EINVAL, "batch_query: it must select the columns of query in their order%s",
            query->signature.is_named ? "" : ", and may add only the id_column");
    return TIERCE_OK;
}

/* Wrong columns count as stale, because they may be those of a table since altered. */
enum outcome tierce__sql_layout(struct layout *layout, const tierce_sql_query *query,
                                struct connection *connection, size_t width,
                                const enum binding *bindings) {
    struct statement *single;
    struct source source = query->single;
    memcpy(source.bindings, bindings, source.parameters.arity * sizeof *bindings);
    enum outcome outcome = prepare(connection, &source, "query", &single);
    if (outcome != SQL_DONE)
        return outcome;
    if (check_single(query, single) != TIERCE_OK)
        return SQL_STALE;
    size_t id = id_column(query, single);
    *layout = (struct layout){.statement = single,
                              .id = has_text_ids(query) ? id : NO_COLUMN,
                              .value = id == 0 && single->column_count > 1};
    if (width == 1)
        return SQL_DONE;

    source = query->batch;
    source.parameters.width = width;
    for (size_t i = 0; i < query->agreement.key_count; i++)
        source.bindings[i] = bindings[query->agreement.key_parts[i]];
    outcome = prepare(connection, &source, "batch_query", &layout->statement);
    if (outcome != SQL_DONE)
        return outcome;
    layout->id = query->signature.is_named
                     ? layout->statement->column_count - query->agreement.key_count
                     : id_column(query, layout->statement);
    hide_extra_columns(layout, query, single);
    return check_batch(query, single, layout) == TIERCE_OK ? SQL_DONE : SQL_STALE;
}

enum outcome tierce__sql_prepare_filter(const tierce_sql_query *query,
                                        struct connection *connection,
                                        struct statement **statement) {
    enum outcome outcome = prepare(connection, &query->filter, "filter_query", statement);
    if (outcome != SQL_DONE || (*statement)->column_count == query->filter_parts)
        return outcome;
    tierce__sql_fail(TIERCE_EINVAL, "filter_query: it must select one column%s",
                     query->signature.is_named ? " for each part" : ", the id");
    return SQL_FAILED;
}
