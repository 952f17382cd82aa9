/* For tierce_sql_follow_check. */
#ifndef TIERCE_SQL_MYSQL_REPORT_H
#define TIERCE_SQL_MYSQL_REPORT_H

#include "sql/follow/brief.h"

/* After a failure, tierce_error has the first thing that is wrong. */
int tierce__mysql_report(const struct brief *brief, struct buffer *report);

#endif
