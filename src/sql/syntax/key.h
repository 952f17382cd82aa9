/* A query's key: the column or expression that it compares with the id. */
#ifndef TIERCE_SQL_KEY_H
#define TIERCE_SQL_KEY_H

#include "sql/syntax/outline.h"

struct comparison {
    struct span key, value;
    bool is_plain;  /* the value is the id itself, or a cast of it */
    bool is_folded; /* the value is lower(:id) */
};

/* Recognises "key = value" in either order, and "key IN (value)", if the value uses the id. */
bool tierce__sql_comparison(struct comparison *comparison, struct span term);

/* What `expression` gives to lower(), or an empty span. */
struct span tierce__sql_lowered(struct span expression);

/* The entry of the select list that gives `key` under this name, or else under any if `name` is
 * NULL. It may be a star. An empty span if there is none. */
struct span tierce__sql_item_of_key(const struct outline *outline, struct span key,
                                    const char *name);

/* What can be read from a query's text. Each text is NULL if it cannot be had. */
struct key_outline {
    bool is_plain;  /* ids are compared with the key as they are */
    bool is_column; /* and not an expression */
    /* These select a few values of the key. The first has no condition and is always cheap, and the
     * second has the query's other conditions. */
    struct buffer sample, matching_sample;
    struct buffer unfolded; /* the query with :id for lower(:id) */
    struct buffer column;   /* the name of a selected column that is the id in every row */
};

enum { SAMPLE_ROWS = 1000 };

/* False if memory ran out. */
bool tierce__sql_key_read(struct key_outline *key, const char *sql, enum dialect dialect);
void tierce__sql_key_free(struct key_outline *key);

#endif
