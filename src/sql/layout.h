/* What each column of a query's statement is for. */
#ifndef TIERCE_SQL_LAYOUT_H
#define TIERCE_SQL_LAYOUT_H

#include "sql/query.h"
#include "sql/tags.h"

struct layout {
    struct statement *statement;
    size_t id;     /* says whose row it is, or NO_COLUMN if every row counts */
    size_t hidden; /* selected only by the batch query, or NO_COLUMN */
    size_t value;  /* for TIERCE_SQL_VALUE */
};

/* Prepares the statement for `width` ids and checks its columns. */
enum outcome tierce__sql_layout(struct layout *layout, const tierce_sql_query *query,
                                struct connection *connection, size_t width, enum binding binding);

enum outcome tierce__sql_prepare_filter(const tierce_sql_query *query,
                                        struct connection *connection,
                                        struct statement **statement);

#endif
