/* From an id to the values of a statement's parameters, and from a row's cells to an id. */
#ifndef TIERCE_SQL_ARGUMENTS_H
#define TIERCE_SQL_ARGUMENTS_H

#include "sql/fit.h"

struct arguments {
    tierce_id values[MOST_PARAMETERS]; /* in their normal forms, each followed by a NUL */
    char text[TIERCE_MAX_ID + MOST_PARAMETERS * (DECIMAL_SIZE + 1)];
};

/* The id is in its normal form, and followed by a NUL. False if a LIMIT or OFFSET would be negative
 * or too large: no row has such an id. */
bool tierce__sql_arguments(struct arguments *arguments, const struct signature *signature,
                           tierce_id id);

/* The forms to try for each value, as the wheels of a counter. */
struct choice {
    size_t count;
    unsigned sets[MOST_PARAMETERS];
    enum form first[MOST_PARAMETERS];
    enum form forms[MOST_PARAMETERS]; /* the present combination */
};

/* Sets up the wheels for all of a query's parameters. */
void tierce__sql_choose(struct choice *choice, const struct signature *signature,
                        const struct fits *fits);

/* Both return false if there is no further combination. */
bool tierce__sql_choice_begin(struct choice *choice);
bool tierce__sql_choice_next(struct choice *choice);

void tierce__sql_choice_bindings(const struct choice *choice, enum binding *bindings);

/* Those of the first combination. */
void tierce__sql_first_bindings(const struct signature *signature, const struct fits *fits,
                                enum binding *bindings);

/* Spells each value in its present form. False if one has no such form. */
bool tierce__sql_choice_spell(const struct choice *choice, const tierce_id *values,
                              tierce_id *spelt, struct spelling *rooms);

/* Which parts of an id the cells of a row hold. */
struct id_columns {
    const tierce_sql_part *parts;
    size_t total;
    unsigned held;        /* a cell for each, in the order of the parts */
    const char *stand_in; /* for an integer that is not held; NULL ends the id before that part */
};

/* The normal form of the id in these cells. If there is none, `*culprit` is the part at fault, or
 * `total` if the id is too long. */
bool tierce__sql_row_id(const struct id_columns *columns, const struct cell *cells,
                        tierce_sql_id *id, size_t *culprit);

/* Where that part's cell is. */
static inline size_t column_of(const struct id_columns *columns, size_t part) {
    return (size_t)__builtin_popcount(columns->held & FIRST_PARTS(part));
}

#endif
