/* What the catalog says of relations, and of the feed's publication. */
#ifndef TIERCE_SQL_POSTGRES_CATALOG_H
#define TIERCE_SQL_POSTGRES_CATALOG_H

#include "base/list.h"
#include "sql/drivers/postgres/rules/ask.h"
#include "sql/drivers/postgres/rules/sets.h"
#include "sql/follow/region.h"
#include "sql/follow/table.h"

/* As in pg_class.relkind and pg_class.relreplident. */
enum { PLAIN_TABLE = 'r', PARTITIONED_TABLE = 'p', VIEW = 'v' };
enum { IDENTITY_PRIMARY_KEY = 'd', IDENTITY_FULL = 'f' };

struct index {
    const char *name; /* as SQL writes it */
    size_t column_count;
    const struct table_column **columns; /* NULL for an expression */
    bool finds_rows;                     /* any row, by equality on its first columns */
    bool is_key;                         /* it could be the replica identity */
    bool is_primary;
};

struct relation {
    struct table table;
    const char *schema, *bare_name;
    char kind, identity;
    bool is_partition, is_logged, is_system;
    bool may_have_children;
    size_t parent_count;
    struct relation **parents;
    size_t index_count;
    struct index *indexes;

    const char *definition; /* of a view, or of the policies that filter a table's rows */
    bool has_policies;
    bool hides_rows;          /* from this role */
    bool has_policy_subquery; /* so what it hides depends on other tables */
    struct set enumerations;  /* that its columns hold */
    struct set composites;    /* the same, by their relations */

    bool is_listed, is_filtered; /* by the feed's publication, apart from its parents */
    bool is_listed_elsewhere;
    bool is_filtered_elsewhere; /* a filter or a column list depends on its replica identity */
};

struct publication {
    uint64_t id; /* 0: there is none */
    const char *quoted;
    const char *missing_operation; /* or "" */
    bool has_all_tables, has_schemas, is_via_root;
    bool is_ours;      /* by its name, so nobody else reads it */
    struct set tables; /* that it lists */
};

struct catalog {
    const struct session *session;
    struct region *region;
    struct publication publication;
    struct buffer relations; /* a pointer to each that was read */
};

/* Reads the publication. */
enum outcome tierce__catalog_open(struct catalog *catalog, const struct session *session,
                                  struct region *region, const char *publication);
void tierce__catalog_close(struct catalog *catalog);

/* Reads these relations with their descendants and all the ancestors, unless they are known. */
enum outcome tierce__catalog_read(struct catalog *catalog, const struct set *ids);

/* `*found` is NULL if no relation has this name, which is as a query would write it. */
enum outcome tierce__catalog_resolve(struct catalog *catalog, const char *name,
                                     struct relation **found);

/* These look only at what was read. */
struct relation *tierce__catalog_find(const struct catalog *catalog, uint64_t id);
struct relation *tierce__catalog_named(const struct catalog *catalog, const char *schema,
                                       const char *name);

/* A relation is its own ancestor. */
bool tierce__descends(const struct relation *relation, const struct relation *ancestor);

/* The relation and its descendants, without those that only have partitions. */
struct family tierce__family_of(const struct catalog *catalog, const struct relation *head);

/* Of a type as a plan names it. */
enum kind tierce__postgres_kind(struct bytes type);

bool tierce__is_published(const struct catalog *catalog, const struct relation *relation);

static inline struct relation *relation_of(const struct table *table) {
    return CONTAINER_OF(table, struct relation, table);
}

static inline const struct relation *partition_parent(const struct relation *relation) {
    return relation->is_partition && relation->parent_count ? relation->parents[0] : NULL;
}

#endif
