/* What stands behind a tierce_sql_query. */
#ifndef TIERCE_SQL_QUERY_H
#define TIERCE_SQL_QUERY_H

#include "sql/database.h"
#include "sql/fit.h"
#include "sql/syntax/agreement.h"
#include "sql/syntax/key.h"

struct tierce_sql_query {
    tierce_sql *db;
    struct source single, batch, filter; /* the last two may have no `sql` */
    tierce_sql_id_type id_type;
    tierce_sql_result result;
    const char *id_column;
    const char *tags[TIERCE_MAX_TAGS];
    size_t tag_count;
    struct key_outline key;
    struct agreement agreement;
    _Atomic int64_t limit_ms;
    atomic_bool asks_malformed;     /* the fit's, for those who hold no lock */
    _Atomic uint64_t space_dataset; /* the last that its space was told, or 0 */
    char schema[32];

    /* Under the pool's lock. */
    struct list link;
    struct fit fit;
    size_t holders; /* its owner, and the keeper while that surveys it; each closes it */

    char texts[]; /* the strings above */
};

static inline bool has_text_ids(const tierce_sql_query *query) {
    return query->id_type == TIERCE_SQL_TEXT || query->id_type == TIERCE_SQL_TEXT_CI;
}

/* The query, but with its id compared as it is given. */
static inline struct source unfolded_query(const tierce_sql_query *query) {
    const char *sql = query->key.unfolded.data;
    return sql ? (struct source){ONE_OFF, sql, ":id", .width = 1} : query->single;
}

#endif
