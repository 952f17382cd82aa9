/* Learning how ids fit: from the type of the query's key, and where that leaves doubt, from a
 * sample of its values. Tables change, so it is learnt again now and then. */
#ifndef TIERCE_SQL_SURVEY_H
#define TIERCE_SQL_SURVEY_H

#include "sql/query.h"
#include "sql/sample.h"

/* Copies what is known, after a new survey if one is due. */
enum outcome tierce__sql_fit(tierce_sql_query *query, struct connection *connection,
                             struct fit *fit);

/* Ends the guessing. */
void tierce__sql_settle_form(tierce_sql_query *query, struct fit *fit, enum form form);

/* Tries a few of the sample's values that are no ids, and sets the error if the query finds one. A
 * column may also hold the ids of other things, which the query's conditions leave out. */
enum outcome tierce__sql_find_malformed(const tierce_sql_query *query,
                                        struct connection *connection, const struct sample *sample,
                                        bool *found);

/* Sets the error to say that the column holds `cell`, which is no id of the query's type. */
void tierce__sql_blame_id_type(const tierce_sql_query *query, const struct cell *cell);

#endif
