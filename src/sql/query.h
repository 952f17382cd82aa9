/* What stands behind a tierce_sql_query. */
#ifndef TIERCE_SQL_QUERY_H
#define TIERCE_SQL_QUERY_H

#include "sql/database.h"
#include "sql/fit.h"
#include "sql/syntax/agreement.h"
#include "sql/syntax/key.h"

/* One part of the id, or all of one that has no others. */
struct part {
    const char *name;
    tierce_sql_id_type type;
    tierce_sql_query *query;
    struct key_outline key;
    struct fit fit; /* under the pool's lock */
};

struct tierce_sql_query {
    tierce_sql *db;
    struct signature signature;
    struct part parts[TIERCE_MAX_PARTS];
    struct key_outline key;              /* of all the parts */
    struct source single, batch, filter; /* the last two may have no `sql` */
    struct buffer adapted;               /* the text of `single`, with named parts */
    size_t filter_parts;                 /* how many `filter` selects */
    tierce_sql_result result;
    const char *id_column; /* unused with named parts */
    const char *tags[TIERCE_MAX_TAGS];
    size_t tag_count;
    struct agreement agreement;
    _Atomic int64_t limit_ms;
    atomic_bool asks_malformed;     /* the fit's, for those who hold no lock */
    _Atomic uint64_t space_dataset; /* the last that its space was told, or 0 */
    char schema[32];

    /* Under the pool's lock. */
    struct list link;
    size_t holders; /* its owner, and the keeper while that surveys it; each closes it */

    char texts[]; /* the strings above */
};

/* Such an id owns only the rows that have it in their id_column. */
static inline bool has_text_ids(const tierce_sql_query *query) {
    return !query->signature.is_named && is_text_type(query->signature.parts[0].type);
}

/* A statement that takes this part alone, and gives a row if the query would match it. */
static inline struct source probe_of(const struct part *part) {
    return part->query->signature.is_named
               ? source_of(ONE_OFF, part->key.probe.data, (struct names){&part->name, 1})
               : part->query->single;
}

/* The same, but with the part compared as it is given. */
static inline struct source unfolded_probe_of(const struct part *part) {
    const char *sql = part->key.unfolded.data;
    return sql ? source_of(ONE_OFF, sql, (struct names){&part->name, 1}) : probe_of(part);
}

#endif
