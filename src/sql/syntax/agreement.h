/* Whether a batch_query is its query for many ids. Rows can show that two queries disagree, but
 * only their texts can show that they never will. */
#ifndef TIERCE_SQL_AGREEMENT_H
#define TIERCE_SQL_AGREEMENT_H

#include "sql/syntax/signature.h"

struct agreement {
    /* NULL if they agree, but for the ids that the next two leave to query. */
    const char *objection;
    size_t most_rows; /* the query's LIMIT, which the batch lacks */
    bool skips_empty; /* the query sums up even no rows, and the batch has no group for them */

    /* The parts that :ids stands for, in its order. Any others only choose among their rows. */
    size_t key_count;
    size_t key_parts[TIERCE_MAX_PARTS];

    /* Only for named parts. */
    struct count offset, limit; /* of an id's rows, among those that the batch gives for its keys */
    struct buffer statement;    /* the batch_query, with the keys as its last columns */
    struct buffer row;          /* the keys, if the statement's :ids stands for whole comparisons */
};

/* False if memory ran out. Free it even then. */
bool tierce__sql_agreement(struct agreement *agreement, const tierce_sql_options *options,
                           const struct signature *signature, enum dialect dialect);
void tierce__sql_agreement_free(struct agreement *agreement);

#endif
