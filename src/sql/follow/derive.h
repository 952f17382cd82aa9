/* From the shape of a query to a rule for each table that it reads. */
#ifndef TIERCE_SQL_DERIVE_H
#define TIERCE_SQL_DERIVE_H

#include "sql/follow/shape.h"

void tierce__derive_rules(struct draft *draft, size_t space, struct shape *shape);

#endif
