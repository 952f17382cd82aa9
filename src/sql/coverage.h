/* Whether a filter_query selects the ids that its query finds. The key filter would answer "no such
 * row" for any that it leaves out. */
#ifndef TIERCE_SQL_COVERAGE_H
#define TIERCE_SQL_COVERAGE_H

#include "sql/lookup.h"
#include "sql/sample.h"

/* How to make a whole id from the cells of these parts. */
struct id_columns tierce__sql_whole_id(const tierce_sql_query *query, unsigned held);

/* The first rows of the filter_query. */
enum outcome tierce__sql_sample_filter(struct sample *sample, const struct lookup *lookup);

/* Tries some ids of `rows`, for a second or so. SQL_BAD_DATA if the filter_query is wrong, and
 * SQL_FAILED if that could not be told. */
enum outcome tierce__sql_check_coverage(const struct lookup *lookup, const struct sample *rows);

/* Sets the error, and returns true, if the filter's cell must have been meant as an id and is none.
 * The database may match such a row to an id that the filter would then refuse. */
bool tierce__sql_refuse_filter_value(const struct part *part, const struct cell *cell);

#endif
