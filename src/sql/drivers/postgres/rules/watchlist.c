#include "sql/drivers/postgres/rules/watchlist.h"

void tierce__watchlist_free(struct watchlist *watch) {
    for (size_t i = 0; i < WATCHED; i++)
        tierce__buffer_free(&watch->sets[i].texts);
}

void tierce__watchlist_merge(struct watchlist *watch, const struct watchlist *more) {
    for (size_t i = 0; i < WATCHED; i++)
        tierce__set_merge(&watch->sets[i], &more->sets[i]);
}

static void watch_lineage(struct watchlist *watch, const struct relation *relation) {
    struct set *sets = watch->sets;
    tierce__set_add_id(&sets[WATCH_RELATIONS], relation->table.id);
    tierce__set_add(&sets[WATCH_SCHEMA_NAMES], bytes_of(relation->schema));
    if (relation->is_partition && relation->parent_count) {
        watch_lineage(watch, relation->parents[0]); /* it cannot alter its columns alone */
        return;
    }
    tierce__set_add_id(&sets[WATCH_COLUMNS], relation->table.id);
    tierce__set_merge(&sets[WATCH_COLUMNS], &relation->composites);
    tierce__set_merge(&sets[WATCH_ENUMERATIONS], &relation->enumerations);
}

/* Its own row shows the first child or policy that it gets. */
void tierce__watch_relation(struct watchlist *watch, const struct relation *relation) {
    uint64_t id = relation->table.id;
    watch_lineage(watch, relation);
    tierce__set_add_id(&watch->sets[relation->kind == VIEW ? WATCH_VIEWS : WATCH_KEYS], id);
    if (relation->may_have_children)
        tierce__set_add_id(&watch->sets[WATCH_CHILDREN], id);
    if (relation->has_policies)
        tierce__set_add_id(&watch->sets[WATCH_POLICIES], id);
}

/* VACUUM and ANALYZE change rows in place, and leave their xmin. */
#define WRITER "xmin::text::int8"
#define IN_SCHEMAS(column) " AND " column " = ANY($j::oid[])"

/* Each selects an oid and a number, and is left out while its set is empty. */
static const struct {
    enum watched set;
    int first_version;
    const char *sql;
} queries[] = {
    {WATCH_RELATIONS, 0, "oid, " WRITER " FROM pg_class WHERE oid = ANY($a::oid[])"},
    {WATCH_COLUMNS, 0,
     "attrelid, " WRITER " + (attnum::int8 << 32) FROM pg_attribute"
     " WHERE attrelid = ANY($b::oid[]) AND attnum > 0"},
    {WATCH_VIEWS, 0, "oid, " WRITER " FROM pg_rewrite WHERE ev_class = ANY($c::oid[])"},
    {WATCH_POLICIES, 0,
     "oid, " WRITER " * 4 + row_security_active(polrelid)::int * 2 + EXISTS (SELECT"
     " FROM unnest(polroles) r WHERE r <> 0 AND pg_has_role(nullif(r, 0), 'usage'))::int"
     " FROM pg_policy WHERE polrelid = ANY($d::oid[])"},
    {WATCH_CHILDREN, 0, "inhrelid, " WRITER " FROM pg_inherits WHERE inhparent = ANY($e::oid[])"},
    /* The replica identity is one, and the planner drops a join that one makes needless. */
    {WATCH_KEYS, 0,
     "indexrelid, " WRITER " FROM pg_index"
     " WHERE indrelid = ANY($f::oid[]) AND indisunique AND indisvalid"},
    {WATCH_RIGHTS, 0,
     "oid, has_table_privilege(oid, 'select')::int + has_any_column_privilege(oid, 'select')::int"
     " + has_schema_privilege(relnamespace, 'usage')::int FROM pg_class WHERE oid = "
     "ANY($g::oid[])"},
    {WATCH_ENUMERATIONS, 0, "oid, " WRITER " FROM pg_enum WHERE enumtypid = ANY($h::oid[])"},
    {WATCH_PUBLICATION_NAME, 0,
     "oid, " WRITER " + (coalesce(array_position(current_schemas(false), nspname), 0)::int8 << 32)"
     " FROM pg_namespace WHERE nspname = ANY($i::name[] || current_schemas(false))"},
    {WATCH_RELATION_NAMES, 0,
     "oid, 0 FROM pg_class WHERE relname = ANY($k::name[])" IN_SCHEMAS("relnamespace")},
    {WATCH_FUNCTION_NAMES, 0,
     "oid, " WRITER " FROM pg_proc WHERE proname = ANY($l::name[])" IN_SCHEMAS("pronamespace")},
    {WATCH_TYPE_NAMES, 0,
     "oid, 0 FROM pg_type WHERE typname = ANY($m::name[])" IN_SCHEMAS("typnamespace")},
    {WATCH_PUBLICATION_NAME, 0,
     "oid, " WRITER " FROM pg_publication WHERE pubname = ANY($n::name[])"},
    {WATCH_PUBLICATION, 0,
     "oid, " WRITER " FROM pg_publication_rel"
     " WHERE prrelid = ANY($a::oid[]) AND prpubid = ANY($o::oid[])"},
    {WATCH_PUBLICATION, 15,
     "oid, " WRITER " FROM pg_publication_namespace WHERE pnpubid = ANY($o::oid[])"},
};

void tierce__watchlist_write(struct buffer *sql, const struct watchlist *watch, int version) {
    buffer_text(sql, "SELECT sum(hashoidextended(id, number + (source::int8 << 48)))::text"
                     " FROM (");
    const char *joiner = "";
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        if (!watch->sets[queries[i].set].count || version < queries[i].first_version)
            continue;
        tierce__buffer_format(sql, "%sSELECT %zu, ", joiner, i);
        tierce__postgres_write_sets(sql, queries[i].sql, watch->sets);
        joiner = " UNION ALL ";
    }
    buffer_text(sql, ") watched(source, id, number)");
    for (size_t i = 0; i < WATCHED; i++)
        sql->failed |= watch->sets[i].texts.failed;
}
