/* The drills' database: a SQLite file, behind a gate that gives it a server's
 * query time and connection limit, and counts what arrives. */
#ifndef TIERCE_DRILL_DATABASE_H
#define TIERCE_DRILL_DATABASE_H

#include "drill/node.h"

/* Adds the orders from `first` to `last`, and the table if it is not there. */
bool database_insert(const struct stage *stage, int64_t first, int64_t last);

/* Takes a connection for the length of one query, which the server stops at `deadline`.
 * Returns NULL, or the error that the query got. */
const char *database_pass_gate(struct node *node, bool related, size_t ids, int64_t deadline);

/* True if the value is that order's row. */
bool database_row_matches(const tierce_value *value, int64_t id);

#endif
