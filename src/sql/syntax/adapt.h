/* The statement that is run for a query with named parts. It differs from the query in two ways.
 *
 * A LIMIT or OFFSET that is computed from parts becomes a parameter of its own, since MySQL takes
 * no arithmetic there.
 *
 * A text part matches only its own spelling. A column that ignores case or accents would otherwise
 * give one row to several keys, of which an invalidation reaches one. */
#ifndef TIERCE_SQL_ADAPT_H
#define TIERCE_SQL_ADAPT_H

#include "sql/syntax/signature.h"

/* Adds the derived parameters to the signature. False if memory ran out. */
bool tierce__sql_adapt(struct buffer *statement, struct signature *signature, const char *query,
                       enum dialect dialect);

#endif
