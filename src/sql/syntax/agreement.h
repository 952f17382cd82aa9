/* Whether a batch_query is its query for many ids. Rows can show that two queries disagree, but
 * only their texts can show that they never will. */
#ifndef TIERCE_SQL_AGREEMENT_H
#define TIERCE_SQL_AGREEMENT_H

#include "sql/syntax/dialect.h"
#include "tierce-sql.h"

struct agreement {
    const char
        *objection;   /* NULL if they agree, but for the ids that the next two leave to query */
    size_t most_rows; /* the query's LIMIT, which the batch lacks */
    bool skips_empty; /* the query sums up even no rows, and the batch has no group for them */
};

/* False if memory ran out. */
bool tierce__sql_agreement(struct agreement *agreement, const tierce_sql_options *options,
                           enum dialect dialect);

#endif
