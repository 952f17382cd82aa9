/* The server that a feed comes from. Of a URL's several hosts, that is the primary. */
#ifndef TIERCE_SQL_POSTGRES_PRIMARY_H
#define TIERCE_SQL_POSTGRES_PRIMARY_H

#include "sql/database.h"

/* An ordinary connection to it, outside the pool. NULL with an error. */
struct connection *tierce__postgres_reach_primary(const tierce_sql *db);

#endif
