/* The conditions that compare a column or an expression, the key, with a parameter. */
#ifndef TIERCE_SQL_COMPARISON_H
#define TIERCE_SQL_COMPARISON_H

#include "sql/syntax/outline.h"
#include "tierce-sql.h"

struct comparison {
    struct span term, key, value;
    struct span collated; /* the value with its COLLATE, if it has one */
    int parameter;        /* the first in the value */
    bool is_plain;        /* the value is the parameter itself, or a cast of it */
    bool is_folded;       /* the value is lower() of it */
    bool is_list;         /* the key is several, in brackets */
};

/* Recognises "key = value" in either order, and "key IN (value)", if the value has a parameter. */
bool tierce__sql_comparison(struct comparison *comparison, struct span term);

/* What says whose row it is: the key, or for a text_ci id what the key gives to lower(). */
struct span tierce__sql_owner(struct span key, tierce_sql_id_type type);

struct scope {
    struct outline select; /* that a comparison stands in */
    struct span with;      /* the nearest such clause */
};

typedef bool comparison_visitor(const struct comparison *comparison, const struct scope *scope,
                                void *user);

/* Visits those of one key in WHERE and ON, the outermost first, until a visit returns true. */
bool tierce__sql_visit_comparisons(struct span statement, comparison_visitor *visit, void *user);

#endif
