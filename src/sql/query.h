/* What stands behind a tierce_sql_query. */
#ifndef TIERCE_SQL_QUERY_H
#define TIERCE_SQL_QUERY_H

#include "sql/database.h"

struct tierce_sql_query {
    struct list link;
    tierce_sql *db;
    struct source single, batch, filter; /* the last two may have no `sql` */
    tierce_sql_id_type id_type;
    tierce_sql_result result;
    const char *id_column;
    const char *tags[TIERCE_MAX_TAGS];
    size_t tag_count;
    _Atomic int64_t limit_ms;
    char schema[32];
    char texts[]; /* the strings above */
};

static inline bool has_text_ids(const tierce_sql_query *query) {
    return query->id_type == TIERCE_SQL_TEXT || query->id_type == TIERCE_SQL_TEXT_CI;
}

#endif
