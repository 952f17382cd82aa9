#include "sql/drivers/postgres/rules/mentions.h"

#include <stdlib.h>

#include "sql/drivers/postgres/rules/terms.h"

void tierce__mentions_free(struct mentions *mentions) {
    for (size_t i = 0; i < MENTIONED; i++)
        tierce__buffer_free(&mentions->sets[i].texts);
    tierce__buffer_free(&mentions->functions.texts);
    tierce__buffer_free(&mentions->suspects.texts);
    tierce__buffer_free(&mentions->relations.texts);
}

/* ---- Reading texts ---- */

static void mention(struct mentions *mentions, enum mentioned what, const struct token *token) {
    struct name name = tierce__postgres_name(token);
    tierce__set_add(&mentions->sets[what], bytes_of(name.text));
}

static bool is_operator(const struct token *token) {
    return token->size == 1 && strchr("+-*/<>=~!@#%^&|`?", *token->text);
}

/* The last word of a name that may have a schema. */
static const struct token *name_after(const struct token *token, const struct token *end) {
    return end - token > 3 && *token[2].text == '.' ? token + 3 : token + 1;
}

static void mention_token(struct mentions *mentions, const struct token *at, struct span all,
                          bool runs) {
    if (is_operator(at) &&
        (at == all.begin || !is_operator(at - 1) || at[-1].text + 1 < at->text)) {
        size_t size = 1;
        while (at + size < all.end && is_operator(at + size) && at[size].text == at->text + size)
            size++;
        tierce__set_add(&mentions->sets[MENTION_OPERATORS], (struct bytes){at->text, size});
    }
    if (at + 1 == all.end)
        return;
    if (*at[1].text == '(') {
        mention(mentions, MENTION_CALLS, at);
        if (runs)
            mention(mentions, MENTION_RUNNING_CALLS, at);
    } else if (*at[1].text == '.') {
        mention(mentions, MENTION_SCHEMAS, at);
    } else if (tierce__sql_token_is(at, "collate")) {
        mention(mentions, MENTION_COLLATIONS, name_after(at, all.end));
    } else if (tierce__sql_token_is(at, ":: as")) {
        mention(mentions, MENTION_TYPES, name_after(at, all.end));
    }
}

/* A plan does not print a LIMIT, a list of VALUES or a window's frame, so their calls may run. */
static void mention_sql(struct mentions *mentions, const char *sql, bool is_plan) {
    struct tokens tokens;
    if (tierce__sql_tokenize(&tokens, sql, DIALECT_POSTGRES, (struct names){0})) {
        const struct token *unprinted_end = tokens.all.begin;
        for (const struct token *at = tokens.all.begin; at < tokens.all.end; at++) {
            if (at >= unprinted_end &&
                tierce__sql_token_is(at, "limit offset fetch values rows range groups"))
                for (unprinted_end = at;
                     unprinted_end < tokens.all.end && *unprinted_end->text != ')';)
                    unprinted_end = token_after(unprinted_end);
            mention_token(mentions, at, tokens.all, is_plan || at < unprinted_end);
        }
    }
    mentions->sets[MENTION_CALLS].texts.failed |= tokens.memory.failed;
    tierce__buffer_free(&tokens.memory);
}

void tierce__mention_text(struct mentions *mentions, const char *sql) {
    mention_sql(mentions, sql, false);
}

void tierce__mention_plan(struct mentions *mentions, const json_t *plan) {
    const json_t *member;
    if (json_is_string(plan))
        mention_sql(mentions, json_string_value(plan), true);
    for (EACH_VALUE(member, plan))
        tierce__mention_plan(mentions, member);
    for (void *at = json_object_iter((json_t *)plan); at;
         at = json_object_iter_next((json_t *)plan, at))
        tierce__mention_plan(mentions, json_object_iter_value(at));
}

/* ---- Looking them up ---- */

/* An operator or a cast is known only by its name, which an extension's may share with one of the
 * server's. So those that are written in C are passed over. */
static const char mentions_query[] =
    "WITH schemas AS (SELECT oid FROM pg_namespace"
    "  WHERE nspname = ANY(current_schemas(false) || $f::name[]) AND nspname <> 'pg_catalog'),"
    " implied(id) AS (SELECT oprcode::oid FROM pg_operator WHERE oid >= " FIRST_USER_OID
    "   AND oprname = ANY($c::name[]) AND oprnamespace IN (TABLE schemas)"
    "  UNION SELECT castfunc FROM pg_cast c JOIN pg_type t ON t.oid = casttarget"
    "  WHERE c.oid >= " FIRST_USER_OID " AND (typname = ANY($d::name[])"
    "   OR split_part(format_type(t.oid, -1), ' ', 1)::name = ANY($d::name[]))),"
    " used(id, implied) AS (SELECT oid, false FROM pg_proc"
    "   WHERE proname = ANY($a::name[]) AND pronamespace IN (TABLE schemas)"
    "  UNION SELECT id, true FROM implied)"
    " SELECT json_build_object('path', cardinality(current_schemas(false)),"
    "  'schemas', ARRAY(SELECT oid::int8 FROM schemas ORDER BY 1),"
    "  'collation', EXISTS (SELECT FROM pg_collation"
    "   WHERE collname = ANY($e::name[]) AND NOT collisdeterministic),"
    "  'relations', ARRAY(SELECT oid::int8 FROM pg_class"
    "   WHERE relname = ANY($g::name[]) AND relnamespace IN (TABLE schemas) ORDER BY 1),"
    "  'functions', (SELECT json_agg(json_build_object('name', proname,"
    "    'schema', pronamespace::int8, 'immutable', provolatile = 'i',"
    "    'runs', proname = ANY($b::name[]) OR implied,"
    "    'body', CASE WHEN lanname = 'sql' THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) "
    "END,"
    "    'steps', (SELECT format('%s() %s()', aggtransfn, aggfinalfn) FROM pg_aggregate"
    "     WHERE aggfnoid = p.oid)) ORDER BY p.oid, implied)"
    "   FROM used JOIN pg_proc p ON p.oid = id JOIN pg_language l ON l.oid = prolang"
    "   WHERE p.oid >= " FIRST_USER_OID " AND NOT (implied AND lanname IN ('c', 'internal'))))";

/* The server's own that read the tables which their arguments name. */
static const char *const table_readers[] = {"query_to_xml",    "query_to_xml_and_xmlschema",
                                            "table_to_xml",    "table_to_xml_and_xmlschema",
                                            "schema_to_xml",   "schema_to_xml_and_xmlschema",
                                            "ts_stat",         "lo_get",
                                            "database_to_xml", "database_to_xml_and_xmlschema",
                                            "lo_open"};

static void read_function(struct mentions *mentions, const json_t *function,
                          struct watchlist *watch) {
    struct bytes name = bytes_of(text_at(function, "name"));
    tierce__set_add(&mentions->functions, name);
    tierce__set_add(&watch->sets[WATCH_FUNCTION_NAMES], name);
    tierce__set_add_id(&watch->sets[WATCH_SCHEMAS], number_at(function, "schema"));
    if (is_true_at(function, "runs") && !is_true_at(function, "immutable"))
        tierce__set_add(&mentions->suspects, name);
    mention_sql(mentions, text_at(function, "body"), false);
    mention_sql(mentions, text_at(function, "steps"), is_true_at(function, "runs"));
}

static enum outcome look_up_once(struct mentions *mentions, const struct session *session,
                                 struct watchlist *watch) {
    struct buffer sql = {0};
    tierce__postgres_write_sets(&sql, mentions_query, mentions->sets);
    json_t *answer, *each;
    enum outcome outcome = tierce__postgres_ask(session, &sql, &answer);
    mentions->path_length = number_at(answer, "path");
    mentions->has_odd_collation = is_true_at(answer, "collation");
    for (EACH_VALUE(each, json_object_get(answer, "schemas")))
        tierce__set_add_id(&watch->sets[WATCH_SCHEMAS], (uint64_t)json_integer_value(each));
    for (EACH_VALUE(each, json_object_get(answer, "relations")))
        tierce__set_add_id(&mentions->relations, (uint64_t)json_integer_value(each));
    for (EACH_VALUE(each, json_object_get(answer, "functions")))
        read_function(mentions, each, watch);
    json_decref(answer);
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

static size_t count_mentions(const struct mentions *mentions) {
    size_t count = 0;
    for (size_t i = 0; i < MENTIONED; i++)
        count += mentions->sets[i].count;
    return count;
}

enum outcome tierce__mentions_look_up(struct mentions *mentions, const struct session *session,
                                      struct watchlist *watch) {
    enum outcome outcome;
    size_t count;
    do { /* a function's body may name more */
        count = count_mentions(mentions);
        outcome = look_up_once(mentions, session, watch);
    } while (outcome == SQL_DONE && count < count_mentions(mentions));
    for (size_t i = 0; i < COUNT_OF(table_readers); i++)
        if (tierce__set_has(&mentions->sets[MENTION_RUNNING_CALLS], table_readers[i]))
            tierce__set_add(&mentions->suspects, bytes_of(table_readers[i]));
    bool failed = mentions->functions.texts.failed || mentions->suspects.texts.failed;
    return failed ? tierce__sql_no_memory() : outcome;
}

enum outcome tierce__watch_for_cure(struct watchlist *watch, struct catalog *catalog,
                                    const char *sql) {
    struct mentions mentions = {0};
    struct set *words = &mentions.sets[MENTION_RELATIONS];
    struct tokens tokens;
    if (tierce__sql_tokenize(&tokens, sql, DIALECT_POSTGRES, (struct names){0}))
        for (const struct token *at = tokens.all.begin; at < tokens.all.end; at++)
            mention(&mentions, MENTION_RELATIONS, at);
    words->texts.failed |= tokens.memory.failed;
    tierce__buffer_free(&tokens.memory);
    tierce__mention_text(&mentions, sql);
    enum outcome outcome = tierce__mentions_look_up(&mentions, catalog->session, watch);
    if (outcome == SQL_DONE)
        outcome = tierce__catalog_read(catalog, &mentions.relations);
    for (EACH_NAME(id, mentions.relations)) {
        const struct relation *relation = tierce__catalog_find(catalog, strtoull(id, NULL, 10));
        if (relation)
            tierce__watch_relation(watch, relation);
    }
    tierce__set_merge(&watch->sets[WATCH_RIGHTS], &mentions.relations);
    tierce__set_merge(&watch->sets[WATCH_RELATION_NAMES], words);
    tierce__set_merge(&watch->sets[WATCH_TYPE_NAMES], &mentions.sets[MENTION_TYPES]);
    tierce__set_merge(&watch->sets[WATCH_FUNCTION_NAMES], &mentions.sets[MENTION_CALLS]);
    tierce__set_merge(&watch->sets[WATCH_SCHEMA_NAMES], &mentions.sets[MENTION_SCHEMAS]);
    tierce__mentions_free(&mentions);
    return outcome;
}
