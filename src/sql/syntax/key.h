/* A query's keys: the columns or expressions that it compares with the parts of the id. */
#ifndef TIERCE_SQL_KEY_H
#define TIERCE_SQL_KEY_H

#include "sql/syntax/comparison.h"
#include "sql/syntax/signature.h"

/* The entry of the select list that gives `key` under this name, or else under any if `name` is
 * NULL. It may be a star. An empty span if there is none. */
struct span tierce__sql_item_of_key(const struct outline *outline, struct span key,
                                    const char *name);

/* What can be read from a query's text. Each text is NULL if it cannot be had. */
struct key_outline {
    unsigned parts; /* that have a key */
    /* These select a few values of the keys. The first has no condition and is always cheap, and
     * the second has the query's other conditions. */
    struct buffer sample, matching_sample;

    /* The rest is set only where there is one key. */
    bool is_plain;          /* the part is compared with it as it is */
    bool is_column;         /* and not an expression */
    struct buffer probe;    /* for a named part: compares it alone, as the query does */
    struct buffer unfolded; /* the probe, or else the query, with :part for lower(:part) */
    struct buffer column;   /* the name of a selected column that is the part in every row */
};

enum { SAMPLE_ROWS = 1000 };

/* Looks for the keys of `parts`. False if memory ran out. */
bool tierce__sql_key_read(struct key_outline *key, const char *sql, enum dialect dialect,
                          const struct signature *signature, unsigned parts);
void tierce__sql_key_free(struct key_outline *key);

#endif
