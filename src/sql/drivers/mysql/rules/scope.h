/* What the names in one SELECT stand for, and the equalities that its conditions state. */
#ifndef TIERCE_SQL_MYSQL_SCOPE_H
#define TIERCE_SQL_MYSQL_SCOPE_H

#include "sql/drivers/mysql/rules/catalog.h"
#include "sql/follow/shape.h"

/* A column of a table, a view or a subquery. */
struct output {
    const char *name;
    struct operand operand; /* without a column, unless it shows a table's as it is */
    bool passes;            /* that table's rows matter only to the rows that show their value */
};

/* Something in FROM, or a subquery's result. */
struct rowset {
    const char *alias;
    size_t count;
    struct output *outputs;
    bool is_vague; /* it may have other columns too */
};

struct name_scope {
    const struct name_scope *outer; /* or NULL */
    const struct buffer *rowsets;
    size_t first, end;     /* those that can be seen from here */
    bool has_right_join;   /* so a column that two share is not the first one's */
    bool hides_bare_names; /* they may be those of its select list */
};

/* The scans whose rows a condition filters. */
struct filtered {
    size_t first, end;
};

struct equalities {
    struct catalog *catalog;
    const struct signature *signature;
    struct shape *shape;
    struct buffer loose; /* struct pin: a text equals a part, but only by its collation */
};

/* NULL unless the expression surely is that column. */
const struct output *tierce__mysql_resolve(const struct catalog *catalog,
                                           const struct name_scope *scope, struct span expression);

/* The same in this scope alone. */
const struct output *tierce__mysql_find_output(const struct name_scope *scope, const char *name);

/* Appends a span for each of the terms that must all hold. */
void tierce__mysql_terms(struct span condition, struct buffer *terms);

/* Notes what a term says, if it is an equality that can be relied on. */
void tierce__mysql_read_term(struct equalities *equalities, const struct name_scope *scope,
                             struct span term, struct filtered filtered);

/* Either may be NULL. */
void tierce__mysql_tie(struct equalities *equalities, const struct output *a,
                       const struct output *b, struct filtered filtered);

#endif
