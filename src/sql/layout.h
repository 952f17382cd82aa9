/* What each column of a query's statement is for. */
#ifndef TIERCE_SQL_LAYOUT_H
#define TIERCE_SQL_LAYOUT_H

#include "sql/query.h"
#include "sql/tags.h"

struct layout {
    struct statement *statement;
    size_t id;    /* the first that says whose row it is, or NO_COLUMN if every row counts */
    size_t value; /* for TIERCE_SQL_VALUE */
    /* Those that only the batch query selects. */
    size_t hidden[2 * TIERCE_MAX_PARTS];
    size_t hidden_count;
};

static inline bool is_hidden(const struct layout *layout, size_t column) {
    for (size_t i = 0; i < layout->hidden_count; i++)
        if (layout->hidden[i] == column)
            return true;
    return false;
}

/* Prepares the statement for `width` ids and checks its columns. There is a binding for each
 * parameter of the query. */
enum outcome tierce__sql_layout(struct layout *layout, const tierce_sql_query *query,
                                struct connection *connection, size_t width,
                                const enum binding *bindings);

enum outcome tierce__sql_prepare_filter(const tierce_sql_query *query,
                                        struct connection *connection,
                                        struct statement **statement);

#endif
