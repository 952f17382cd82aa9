/* From ids to statements, and from their rows to answers. */
#ifndef TIERCE_SQL_LOOKUP_H
#define TIERCE_SQL_LOOKUP_H

#include "sql/answer.h"

struct lookup {
    tierce_sql_query *query;
    struct connection *connection;
    struct fits fits;
};

/* The answers are clear, and at most WIDEST_BATCH. Two may have the same id. */

/* Several go through batch_query, which must agree with query. One may be malformed. */
enum outcome tierce__sql_look_up(struct lookup *lookup, struct answer *answers, size_t count);

/* What batch_query alone says of them. `*strays`: it gave rows that belong to none. */
enum outcome tierce__sql_look_up_by_batch(struct lookup *lookup, struct answer *answers,
                                          size_t count, bool *strays);

#endif
