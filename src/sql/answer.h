/* The rows of one id, gathered into its value and tags. */
#ifndef TIERCE_SQL_ANSWER_H
#define TIERCE_SQL_ANSWER_H

#include "base/bytes.h"
#include "sql/arguments.h"
#include "sql/layout.h"

struct answer {
    tierce_load *load; /* NULL in a check */
    tierce_id id;      /* followed by a NUL */
    bool malformed;    /* for its type, so that a row for it shows the type to be wrong */

    size_t rows;
    bool null;
    bool rejected;  /* `value` then holds the reason */
    bool undecided; /* a batch cannot answer it */
    struct buffer value;
    struct tag_set tags;
    uint64_t digest; /* in a check, of its rows in any order */
};

static inline int compare_ids(tierce_id a, tierce_id b) {
    return bytes_compare((struct bytes){a.data, a.size}, (struct bytes){b.data, b.size});
}

/* Frees and forgets all but what was asked. */
void tierce__sql_answer_clear(struct answer *answer);

/* For the reason in tierce_error. */
void tierce__sql_answer_reject(struct answer *answer);

/* Adds the layout's current row, or rejects the answer. */
void tierce__sql_answer_add_row(struct answer *answer, const tierce_sql_query *query,
                                const struct fits *fits, const struct arguments *arguments,
                                const struct layout *layout);

/* Completes its load, and returns what that did. */
int tierce__sql_answer_complete(struct answer *answer, const tierce_sql_query *query,
                                const struct fits *fits);

#endif
