#include "sql/drivers/postgres/rules/catalog.h"

#include "sql/follow/brief.h"

static const char publication_query[] =
    "SELECT json_build_object('quoted', quote_ident(name), 'id', p.oid::int8,"
    " 'all', puballtables, 'root', pubviaroot,"
    " 'missing', CASE WHEN NOT pubinsert THEN 'insert' WHEN NOT pubupdate THEN 'update'"
    "  WHEN NOT pubdelete THEN 'delete' WHEN NOT pubtruncate THEN 'truncate' END,"
    " 'schemas', EXISTS (SELECT FROM schemas WHERE pnpubid = p.oid),"
    " 'tables', ARRAY(SELECT prrelid::int8 FROM pg_publication_rel WHERE prpubid = p.oid))"
    " FROM unnest($a::name[]) name LEFT JOIN pg_publication p ON pubname = name";

/* $a: the relations. $b: those that are known. $c: the publication. */
static const char relatives[] =
    ", down(id) AS (SELECT unnest($a::oid[])"
    "  UNION SELECT inhrelid FROM down JOIN pg_inherits ON inhparent = id),"
    " up(id) AS (SELECT id FROM down"
    "  UNION SELECT inhparent FROM up JOIN pg_inherits ON inhrelid = id)"
    " SELECT json_agg(r ORDER BY id) FROM (SELECT c.oid::int8 id, c.oid::regclass::text AS name,"
    "  nspname AS schema, relname AS bare, relkind AS kind, relreplident AS identity,"
    "  relispartition AS partition, relpersistence = 'p' AS logged,"
    "  c.oid < " FIRST_USER_OID " AS system, relhassubclass AS children,"
    "  ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid) AS parents,"
    "  relrowsecurity AS policies, row_security_active(c.oid) AS hides,"
    "  CASE WHEN relkind = 'v' THEN pg_get_viewdef(c.oid) ELSE policies.text END AS definition,"
    "  policies.subquery, listings.*,";

static const char columns_query[] =
    " (SELECT json_agg(json_build_object('name', attname, 'quoted', quote_ident(attname),"
    "   'number', attnum, 'type', format_type(t.oid, -1), 'base', t.typname,"
    "   'label', t.typtype = 'e', 'generated', attgenerated <> '', 'nullable', NOT attnotnull,"
    "   'collated', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),"
    "   'width', CASE WHEN t.typlen > 0 THEN t.typlen WHEN atttypmod < 0 THEN NULL"
    "    WHEN t.typname IN ('varchar', 'bpchar') THEN 4 * atttypmod"
    "    WHEN t.typname = 'numeric' THEN (atttypmod >> 16) + 8 END) ORDER BY attnum)"
    "  FROM pg_attribute, LATERAL (WITH RECURSIVE chain(id) AS (SELECT atttypid"
    "    UNION SELECT (SELECT nullif(typbasetype, 0) FROM pg_type WHERE oid = id) FROM chain)"
    "   SELECT t.* FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) t"
    "   WHERE typtype <> 'd') t"
    "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,"
    " (WITH RECURSIVE held(id) AS (SELECT atttypid FROM pg_attribute"
    "    WHERE attrelid = c.oid AND atttypid >= " FIRST_USER_OID " AND NOT relispartition"
    "   UNION SELECT unnest(ARRAY[typbasetype, typelem] ||"
    "     ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0))"
    "    FROM held JOIN pg_type ON oid = id)"
    "  SELECT json_agg(json_build_array(id::int8, typrelid::int8) ORDER BY id)"
    "  FROM held JOIN pg_type ON oid = id WHERE typtype IN ('e', 'c')) AS types,";

static const char indexes_query[] =
    " (SELECT json_agg(json_build_object('name', quote_ident(x.relname),"
    "   'columns', (indkey::int2[])[0:indnkeyatts - 1], 'primary', indisprimary,"
    "   'finds', indisvalid AND indpred IS NULL AND amname IN ('btree', 'hash'),"
    "   'unique', indisvalid AND indpred IS NULL AND indisunique AND indimmediate"
    "    AND amname = 'btree',"
    "   'identity', indisvalid AND indimmediate AND CASE c.relreplident"
    "    WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) ORDER BY indexrelid)"
    "  FROM pg_index JOIN pg_class x ON x.oid = indexrelid JOIN pg_am ON pg_am.oid = x.relam"
    "  WHERE indrelid = c.oid) AS indexes";

/* to_jsonb reads the columns that only later versions have. */
static const char relation_sources[] =
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,"
    " LATERAL (SELECT string_agg(pg_get_expr(polqual, polrelid), ' ' ORDER BY oid) AS text,"
    "   bool_or(polqual::text LIKE '%{SUBLINK %') AS subquery"
    "  FROM pg_policy WHERE polrelid = c.oid AND relrowsecurity AND polcmd IN ('r', '*')) policies,"
    " LATERAL (SELECT bool_or(own) AS listed, bool_or(own AND filtered) AS filtered,"
    "   bool_or(NOT own) AS listed_elsewhere, bool_or(NOT own AND filtered) AS filtered_elsewhere"
    "  FROM (SELECT prpubid, coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL"
    "    FROM pg_publication_rel r WHERE prrelid = c.oid"
    "   UNION ALL SELECT pnpubid, false FROM schemas WHERE pnnspid = relnamespace"
    "   UNION ALL SELECT oid, false FROM pg_publication WHERE puballtables) l(id, filtered),"
    "   LATERAL (SELECT id = ANY($c::oid[]) AS own) o) listings"
    " WHERE c.oid = ANY(ARRAY(SELECT id FROM up EXCEPT SELECT unnest($b::oid[])))"
    "  AND relkind NOT IN ('i', 'I', 't')) r";

static void begin_query(struct buffer *sql, const struct session *session) {
    enum { FIRST_TO_PUBLISH_SCHEMAS = 15 };
    buffer_text(sql, "WITH RECURSIVE schemas(pnpubid, pnnspid) AS ");
    buffer_text(sql, major_version(session) >= FIRST_TO_PUBLISH_SCHEMAS
                         ? "(SELECT pnpubid, pnnspid FROM pg_publication_namespace) "
                         : "(SELECT 0::oid, 0::oid WHERE false) ");
}

/* These questions are Tierce's own, so their failure is no space's fault. */
static enum outcome ask(const struct catalog *catalog, struct buffer *sql, json_t **answer) {
    enum outcome outcome = tierce__postgres_ask(catalog->session, sql, answer);
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

static const char *keep(const struct catalog *catalog, const json_t *object, const char *key) {
    return tierce__region_format(catalog->region, "%s", text_at(object, key));
}

enum outcome tierce__catalog_open(struct catalog *catalog, const struct session *session,
                                  struct region *region, const char *publication) {
    *catalog = (struct catalog){session, .region = region};
    struct set name = {0};
    struct buffer sql = {0};
    tierce__set_add(&name, bytes_of(publication));
    begin_query(&sql, session);
    tierce__postgres_write_sets(&sql, publication_query, &name);
    tierce__buffer_free(&name.texts);
    json_t *answer, *table;
    enum outcome outcome = ask(catalog, &sql, &answer);
    catalog->publication = (struct publication){
        .id = number_at(answer, "id"),
        .quoted = keep(catalog, answer, "quoted"),
        .missing_operation = keep(catalog, answer, "missing"),
        .has_all_tables = is_true_at(answer, "all"),
        .has_schemas = is_true_at(answer, "schemas"),
        .is_via_root = is_true_at(answer, "root"),
        .is_ours = strcmp(publication, DEFAULT_PUBLICATION) == 0,
    };
    for (EACH_VALUE(table, json_object_get(answer, "tables")))
        tierce__set_add_id(&catalog->publication.tables, (uint64_t)json_integer_value(table));
    json_decref(answer);
    return outcome;
}

void tierce__catalog_close(struct catalog *catalog) {
    for (EACH_ITEM(struct relation *, relation, catalog->relations)) {
        tierce__buffer_free(&(*relation)->enumerations.texts);
        tierce__buffer_free(&(*relation)->composites.texts);
    }
    tierce__buffer_free(&catalog->relations);
    tierce__buffer_free(&catalog->publication.tables.texts);
}

/* ---- Reading relations ---- */

enum kind tierce__postgres_kind(struct bytes type) {
    static const struct {
        const char *name;
        enum kind kind;
    } types[] = {{"smallint", KIND_INTEGER}, {"integer", KIND_INTEGER},
                 {"bigint", KIND_INTEGER},   {"numeric", KIND_DECIMAL},
                 {"boolean", KIND_BOOLEAN},  {"text", KIND_TEXT},
                 {"bpchar", KIND_PADDED},    {"character varying", KIND_TEXT},
                 {"citext", KIND_CASELESS},  {"uuid", KIND_UUID},
                 {"date", KIND_DATE},        {"bytea", KIND_BYTES}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (bytes_equal(type, bytes_of(types[i].name)))
            return types[i].kind;
    return KIND_OTHER;
}

static struct table_column read_column(const struct catalog *catalog, const json_t *json) {
    bool is_citext = strcmp(text_at(json, "base"), "citext") == 0; /* in whatever schema */
    enum kind kind = is_citext ? KIND_CASELESS
                     : is_true_at(json, "label")
                         ? KIND_LABEL
                         : tierce__postgres_kind(bytes_of(text_at(json, "type")));
    size_t width = number_at(json, "width");
    return (struct table_column){
        .name = keep(catalog, json, "name"),
        .quoted = keep(catalog, json, "quoted"),
        .type = keep(catalog, json, "type"),
        .kind = is_true_at(json, "collated") ? KIND_COLLATED : kind,
        .is_padded = kind == KIND_PADDED,
        .is_generated = is_true_at(json, "generated"),
        .is_nullable = is_true_at(json, "nullable"),
        .width = width ? width : INT32_MAX,
    };
}

static struct table_column *column_numbered(struct relation *relation, const json_t *columns,
                                            const json_t *number) {
    for (size_t i = 0; i < relation->table.column_count; i++)
        if (json_equal(json_object_get(json_array_get(columns, i), "number"), number))
            return &relation->table.columns[i];
    return NULL;
}

static void read_index(const struct catalog *catalog, struct relation *relation,
                       const json_t *columns, const json_t *json) {
    const json_t *numbers = json_object_get(json, "columns"), *number;
    struct index *index = &relation->indexes[relation->index_count++];
    *index = (struct index){
        .name = keep(catalog, json, "name"),
        .columns =
            REGION_NEW(catalog->region, const struct table_column *, json_array_size(numbers)),
        .finds_rows = is_true_at(json, "finds"),
        .is_key = is_true_at(json, "unique"),
        .is_primary = is_true_at(json, "primary"),
    };
    for (EACH_VALUE(number, index->columns ? numbers : NULL)) {
        struct table_column *column = column_numbered(relation, columns, number);
        index->columns[index->column_count++] = column;
        index->is_key &= column && !column->is_nullable;
        if (column && is_true_at(json, "identity"))
            column->has_old = true;
    }
}

static void read_parts(const struct catalog *catalog, struct relation *relation,
                       const json_t *json) {
    const json_t *columns = json_object_get(json, "columns"), *each;
    const json_t *indexes = json_object_get(json, "indexes");
    struct table *table = &relation->table;
    table->columns = REGION_NEW(catalog->region, struct table_column, json_array_size(columns));
    relation->indexes = REGION_NEW(catalog->region, struct index, json_array_size(indexes));
    if (!table->columns || !relation->indexes)
        return;
    for (EACH_VALUE(each, columns)) {
        table->columns[table->column_count] = read_column(catalog, each);
        table->columns[table->column_count++].has_old = relation->identity == IDENTITY_FULL;
    }
    for (EACH_VALUE(each, indexes))
        read_index(catalog, relation, columns, each);
    for (EACH_VALUE(each, json_object_get(json, "types"))) {
        uint64_t composite = (uint64_t)json_integer_value(json_array_get(each, 1));
        if (composite)
            tierce__set_add_id(&relation->composites, composite);
        else
            tierce__set_add_id(&relation->enumerations,
                               (uint64_t)json_integer_value(json_array_get(each, 0)));
    }
}

static void read_relation(struct catalog *catalog, const json_t *json) {
    struct relation *relation = REGION_NEW(catalog->region, struct relation, 1);
    buffer_append(&catalog->relations, &relation, relation ? sizeof relation : 0);
    if (!relation || catalog->relations.failed)
        return;
    *relation = (struct relation){
        .table = {number_at(json, "id"), .name = keep(catalog, json, "name")},
        .schema = keep(catalog, json, "schema"),
        .bare_name = keep(catalog, json, "bare"),
        .kind = *text_at(json, "kind"),
        .identity = *text_at(json, "identity"),
        .is_partition = is_true_at(json, "partition"),
        .is_logged = is_true_at(json, "logged"),
        .is_system = is_true_at(json, "system"),
        .may_have_children =
            is_true_at(json, "children") || *text_at(json, "kind") == PARTITIONED_TABLE,
        .definition = keep(catalog, json, "definition"),
        .has_policies = is_true_at(json, "policies"),
        .hides_rows = is_true_at(json, "hides"),
        .has_policy_subquery = is_true_at(json, "subquery"),
        .is_listed = is_true_at(json, "listed"),
        .is_filtered = is_true_at(json, "filtered"),
        .is_listed_elsewhere = is_true_at(json, "listed_elsewhere"),
        .is_filtered_elsewhere = is_true_at(json, "filtered_elsewhere"),
    };
    read_parts(catalog, relation, json);
}

static void link_parents(const struct catalog *catalog, const json_t *json) {
    const json_t *parents = json_object_get(json, "parents"), *id;
    struct relation *relation = tierce__catalog_find(catalog, number_at(json, "id"));
    if (!relation)
        return;
    relation->parents = REGION_NEW(catalog->region, struct relation *, json_array_size(parents));
    for (EACH_VALUE(id, relation->parents ? parents : NULL)) {
        struct relation *parent = tierce__catalog_find(catalog, (uint64_t)json_integer_value(id));
        if (parent)
            relation->parents[relation->parent_count++] = parent;
    }
}

enum outcome tierce__catalog_read(struct catalog *catalog, const struct set *ids) {
    struct set sets[] = {*ids, {.count = 0}, {.count = 0}};
    for (EACH_ITEM(struct relation *, known, catalog->relations))
        tierce__set_add_id(&sets[1], (*known)->table.id);
    tierce__set_add_id(&sets[2], catalog->publication.id);
    struct buffer sql = {0};
    begin_query(&sql, catalog->session);
    const char *pieces[] = {relatives, columns_query, indexes_query, relation_sources};
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        tierce__postgres_write_sets(&sql, pieces[i], sets);
    tierce__buffer_free(&sets[1].texts);
    tierce__buffer_free(&sets[2].texts);
    json_t *answer, *each;
    enum outcome outcome = ask(catalog, &sql, &answer);
    for (EACH_VALUE(each, answer))
        read_relation(catalog, each);
    for (EACH_VALUE(each, answer))
        link_parents(catalog, each);
    json_decref(answer);
    return catalog->relations.failed || catalog->region->failed ? tierce__sql_no_memory() : outcome;
}

enum outcome tierce__catalog_resolve(struct catalog *catalog, const char *name,
                                     struct relation **found) {
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT to_json(to_regclass(");
    tierce__postgres_write_literal(&sql, name);
    buffer_text(&sql, ")::oid::int8)");
    json_t *answer;
    enum outcome outcome = tierce__postgres_ask(catalog->session, &sql, &answer);
    uint64_t id = (uint64_t)json_integer_value(answer);
    json_decref(answer);
    struct set ids = {0};
    tierce__set_add_id(&ids, id);
    if (outcome == SQL_DONE && id)
        outcome = tierce__catalog_read(catalog, &ids);
    tierce__buffer_free(&ids.texts);
    *found = tierce__catalog_find(catalog, id);
    return outcome;
}

/* ---- What was read ---- */

struct relation *tierce__catalog_find(const struct catalog *catalog, uint64_t id) {
    for (EACH_ITEM(struct relation *, relation, catalog->relations))
        if ((*relation)->table.id == id)
            return *relation;
    return NULL;
}

struct relation *tierce__catalog_named(const struct catalog *catalog, const char *schema,
                                       const char *name) {
    for (EACH_ITEM(struct relation *, relation, catalog->relations))
        if (strcmp((*relation)->bare_name, name) == 0 && strcmp((*relation)->schema, schema) == 0)
            return *relation;
    return NULL;
}

bool tierce__descends(const struct relation *relation, const struct relation *ancestor) {
    bool descends = relation == ancestor;
    for (size_t i = 0; !descends && i < relation->parent_count; i++)
        descends = tierce__descends(relation->parents[i], ancestor);
    return descends;
}

static bool is_member(const struct relation *relation, const struct relation *head) {
    return relation->kind != PARTITIONED_TABLE && tierce__descends(relation, head);
}

struct family tierce__family_of(const struct catalog *catalog, const struct relation *head) {
    size_t count = 0;
    for (EACH_ITEM(struct relation *, relation, catalog->relations))
        count += is_member(*relation, head);
    struct family family = {&head->table, 0,
                            REGION_NEW(catalog->region, const struct table *, count)};
    for (EACH_ITEM(struct relation *, relation, catalog->relations))
        if (family.members && is_member(*relation, head))
            family.members[family.member_count++] = &(*relation)->table;
    return family;
}

bool tierce__is_published(const struct catalog *catalog, const struct relation *relation) {
    while (relation && !relation->is_listed)
        relation = partition_parent(relation);
    return relation && catalog->publication.id;
}
