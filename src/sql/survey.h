/* Learning how ids fit: from the type of the query's key, and where that leaves doubt, from a
 * sample of its values. Tables change, so it is learnt again now and then. */
#ifndef TIERCE_SQL_SURVEY_H
#define TIERCE_SQL_SURVEY_H

#include "sql/query.h"
#include "sql/sample.h"

/* Copies what is known, after a new survey of each part for which one is due. */
enum outcome tierce__sql_fit(tierce_sql_query *query, struct connection *connection,
                             struct fits *fits);

/* Ends the guessing. */
void tierce__sql_settle_form(struct part *part, struct fit *fit, enum form form);

/* Tries a few of the sample's values that are no ids, and sets the error if the query finds one. A
 * column may also hold the ids of other things, which the query's conditions leave out. */
enum outcome tierce__sql_find_malformed(const struct part *part, struct connection *connection,
                                        const struct sample *sample, bool *found);

/* Sets the error to say that the part's column holds `cell`, which is not of the part's type. */
void tierce__sql_blame_id_type(const struct part *part, const struct cell *cell);

#endif
