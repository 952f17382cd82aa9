/* What a SELECT gives: the column behind each item of its list. */
#ifndef TIERCE_SQL_MYSQL_ITEMS_H
#define TIERCE_SQL_MYSQL_ITEMS_H

#include "sql/drivers/mysql/rules/scope.h"
#include "sql/syntax/outline.h"

/* `scope` has all of its FROM. It `weighs_all_rows` as a full-text search does. */
struct rowset tierce__mysql_read_items(const struct catalog *catalog, struct name_scope scope,
                                       const struct outline *select, struct span whole,
                                       bool weighs_all_rows);

#endif
