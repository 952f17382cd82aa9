/* A space's callbacks. `user` is its tierce_sql_query. */
#ifndef TIERCE_SQL_LOADER_H
#define TIERCE_SQL_LOADER_H

#include "tierce.h"

int tierce__sql_load(tierce_load *load, const char *id, size_t id_len, void *user);
int tierce__sql_load_many(tierce_load **loads, size_t count, void *user);
int tierce__sql_scan(tierce_scan *scan, void *user);

#endif
