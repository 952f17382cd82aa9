/* The shape of a query, from its text and that of its views.
 *
 * A plan would not do: both servers plan with the present rows. They leave a table of one row out,
 * put a row's values in place of its columns, and drop every condition if one row is missing. */
#ifndef TIERCE_SQL_MYSQL_QUERY_H
#define TIERCE_SQL_MYSQL_QUERY_H

#include "sql/drivers/mysql/rules/scope.h"

struct query_reading {
    struct shape shape;
    struct buffer views;     /* a pointer to each */
    struct buffer functions; /* the name of each stored one that it calls */
    bool has_loose_text;     /* it compares a text id by a collation */
    const char *doubt;       /* or NULL; why it may read other tables too */
};

/* Free it in any case. The catalog has the outcome. */
void tierce__mysql_read_query(struct query_reading *reading, struct catalog *catalog,
                              const struct followed_space *space);
void tierce__mysql_reading_free(struct query_reading *reading);

#endif
