/* What stands behind a tierce_sql. */
#ifndef TIERCE_SQL_DATABASE_H
#define TIERCE_SQL_DATABASE_H

#include <stdatomic.h>

#include "sql/connect/keeper.h"
#include "sql/program.h"

struct tierce_sql {
    struct keeper keeper;
    struct pool *pool;                                 /* the keeper's */
    _Atomic int64_t shared_limit_ms, shared_max_loads; /* the options of a shared origin */
    struct list queries;                               /* under the pool's lock, like last_key */
    uint64_t last_key;
};

#endif
