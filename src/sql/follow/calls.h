/* A function that a query calls may read tables out of sight. */
#ifndef TIERCE_SQL_CALLS_H
#define TIERCE_SQL_CALLS_H

#include "sql/follow/draft.h"

/* "f", "f()" and "billing.f()" all name the function f. */
bool tierce__ignores_call(const struct written_rule *change, const char *function);

/* Other than ignore. */
bool tierce__has_written_rules(const struct followed_space *space);

/* Refuses the space, unless its changes speak for the function. `*note` may get what they must do.
 */
void tierce__judge_call(struct draft *draft, size_t space, const char *function, const char **note);

#endif
