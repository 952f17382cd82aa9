/* Turns named parameters into a database's own placeholders. */
#ifndef TIERCE_SQL_REWRITE_H
#define TIERCE_SQL_REWRITE_H

#include "sql/syntax/tokens.h"

/* A statement takes `width` ids of `arity` values each. One id has a name for each value, and
 * several have one name for them all. */
struct parameters {
    struct names names;
    size_t width, arity;
    const char *row; /* or NULL; several ids are then written as comparisons with these columns */
};

/* Start from {0}. */
struct rewritten {
    struct buffer sql;   /* with a NUL */
    struct buffer order; /* for each placeholder a uint16_t: the index of its value */
    unsigned used;       /* a bit for each name */
};

/* Leaves quotes and comments alone. Refuses any other parameter, and a second statement. */
int tierce__sql_rewrite(struct rewritten *out, enum dialect dialect, const char *sql,
                        const struct parameters *parameters);
void tierce__sql_rewritten_free(struct rewritten *rewritten);

/* Also refuses a statement that leaves one of the names unused. */
int tierce__sql_check_text(enum dialect dialect, const char *sql, struct names names);

#endif
