/* What a feed is asked to follow: a checked copy of its options. It never changes. */
#ifndef TIERCE_SQL_BRIEF_H
#define TIERCE_SQL_BRIEF_H

#include "sql/database.h"
#include "sql/follow/template.h"

#define DEFAULT_PUBLICATION "tierce"

/* One entry of a space's `changes`. */
struct written_rule {
    const char *table;
    tierce_sql_action action;
    const char *text;
    struct column_names columns;
    struct key_template key; /* for TIERCE_SQL_KEY */
};

struct followed_space {
    const char *name;
    size_t part_count;          /* 0: it holds one value */
    struct signature signature; /* a part without a type takes any text */
    const char *query;          /* as loads run it, or NULL */
    const char *owner_column;   /* or NULL; loads drop each row that has another id in it */
    size_t change_count;
    struct written_rule *changes;
};

struct brief {
    tierce_sql *db;      /* where loads go */
    tierce_sql *primary; /* where the feed comes from; it may be `db` */
    const char *origin, *publication;
    int64_t max_wal_bytes;
    void (*log)(tierce_log_level level, const char *line, void *user);
    void *log_user;
    uint64_t hash; /* of all that the rules depend on, and the same on every node */
    size_t space_count;
    struct followed_space *spaces; /* sorted by name */
    struct region region;
};

/* It does not connect. */
int tierce__follow_brief_open(struct brief **brief, tierce_sql *db,
                              const tierce_sql_follow_options *options);
void tierce__follow_brief_close(struct brief *brief);

/* For a statement that is to be prepared on connections of `db`. */
uint64_t tierce__follow_statement_key(const struct brief *brief);

#endif
