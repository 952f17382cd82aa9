/* What a feed is asked to follow: a checked copy of its options. It never changes. */
#ifndef TIERCE_SQL_BRIEF_H
#define TIERCE_SQL_BRIEF_H

#include "sql/database.h"

struct followed_space {
    const char *name;
    size_t part_count; /* 0: it holds one value */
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
};

/* It does not connect. */
int tierce__follow_brief_open(struct brief **brief, tierce_sql *db,
                              const tierce_sql_follow_options *options);
void tierce__follow_brief_close(struct brief *brief);

#endif
