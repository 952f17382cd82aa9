/* The tables and views that some queries read, as the loads' user sees them. */
#ifndef TIERCE_SQL_MYSQL_CATALOG_H
#define TIERCE_SQL_MYSQL_CATALOG_H

#include "sql/drivers/mysql/ask.h"
#include "sql/drivers/mysql/binlog/layout.h"
#include "sql/follow/region.h"
#include "sql/follow/table.h"
#include "sql/syntax/tokens.h"

struct column_facts {
    struct layout_column layout;
    bool is_unique, leads_index;
};

/* A foreign key that changes its own table's rows when those of its parent change. */
struct cascade {
    const char *schema, *parent;
    bool on_delete, on_update;
    size_t column_count;
    const char **columns; /* of the parent */
};

struct relation {
    struct table table;
    const struct table *alone; /* itself, as the one member of its family */
    const char *schema, *bare_name, *quoted;
    struct column_facts *facts; /* for each column */
    bool is_missing;            /* or hidden from this user */
    bool is_read;               /* by some query */
    const char *definition;     /* NULL unless it is a view */
    const char *obstacle;       /* or NULL; why it cannot be followed, and the cure */
    bool has_old_times;         /* whose sizes the binlog does not give */
    size_t cascade_count;
    struct cascade *cascades;
    uint64_t hash; /* of all that its rows' meaning depends on */
};

struct catalog {
    const struct session *session;
    struct region *region;
    const char *schema;  /* the default one */
    const char *account; /* as GRANT takes it */
    bool folds_case;
    struct buffer functions; /* the names of the stored ones in that schema */
    struct buffer relations; /* pointers */
    enum outcome outcome;    /* of the first question that failed */
};

void tierce__mysql_catalog_open(struct catalog *catalog, const struct session *session,
                                struct region *region);
void tierce__mysql_catalog_close(struct catalog *catalog);

/* NULL once `outcome` is a failure. */
struct relation *tierce__mysql_relation(struct catalog *catalog, const char *schema,
                                        const char *name);

/* The name without its quotes, or NULL if the token is none. */
const char *tierce__mysql_name(struct region *region, const struct token *token);

/* Takes "name" or "schema.name" off `rest`, and leaves `*schema` alone for the first. Or NULL. */
const char *tierce__mysql_take_name(struct region *region, struct span *rest, const char **schema);

/* Columns are named in any case. SIZE_MAX if there is none. */
size_t tierce__mysql_column_at(const struct relation *relation, const char *name);

static inline struct relation *relation_of(const struct table *table) {
    return (struct relation *)table;
}

static inline struct family family_of(struct relation *relation) {
    return (struct family){&relation->table, 1, &relation->alone};
}

#endif
