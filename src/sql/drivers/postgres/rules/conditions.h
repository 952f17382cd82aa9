/* The pins and ties that a plan's conditions give. */
#ifndef TIERCE_SQL_POSTGRES_CONDITIONS_H
#define TIERCE_SQL_POSTGRES_CONDITIONS_H

#include "sql/drivers/postgres/rules/nodes.h"
#include "sql/follow/shape.h"

struct planned_query {
    const struct tree *tree; /* each reader with a head has its scan in the shape */
    const struct signature *signature;
    size_t id_column;       /* by which loads drop the rows of other ids, or SIZE_MAX */
    bool has_odd_collation; /* a plan does not show where one is used */
};

void tierce__postgres_conditions(struct shape *shape, const struct planned_query *query);

#endif
