/* The rules of a feed from MySQL or MariaDB. */
#ifndef TIERCE_SQL_MYSQL_RULES_H
#define TIERCE_SQL_MYSQL_RULES_H

#include "sql/follow/rules.h"

/* The book's `particulars` are its struct layouts. */
enum outcome tierce__mysql_derive(struct connection *loads, const struct brief *brief,
                                  struct rulebook **book);

#endif
