/* A query's options: checking them, copying them, and handing them to a space. */
#include "sql/query.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sized.h"
#include "sql/fail.h"
#include "sql/loader.h"
#include "sql/syntax/rewrite.h"
#include "sql/tags.h"

/* Part of every schema: raise it when the same row would give other bytes. */
enum { FORMAT_VERSION = 2 };

static int find_word(const char *text, const char *const *words, int count) {
    for (int i = 0; text && i < count; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

int tierce_sql_parse_id_type(const char *text, tierce_sql_id_type *type) {
    static const char *const words[] = {"int", "uuid", "text", "text_ci"};
    int index = find_word(text, words, COUNT_OF(words));
    if (index < 0)
        return tierce__sql_fail(TIERCE_EINVAL, "id: %s is not int, uuid, text or text_ci",
                                sql_quote(text ? text : "").text);
    *type = (tierce_sql_id_type)(TIERCE_SQL_INT + index);
    return TIERCE_OK;
}

int tierce_sql_parse_result(const char *text, tierce_sql_result *result) {
    static const char *const words[] = {"row", "rows", "value"};
    int index = find_word(text, words, COUNT_OF(words));
    if (index < 0)
        return tierce__sql_fail(TIERCE_EINVAL, "result: %s is not row, rows or value",
                                sql_quote(text ? text : "").text);
    *result = (tierce_sql_result)index;
    return TIERCE_OK;
}

static int check_text(const tierce_sql *db, const char *option, const char *sql,
                      const char *parameter) {
    struct buffer unused = {0};
    int result = sql ? tierce__sql_rewrite(&unused, db->pool->driver->dialect, sql, parameter, 1)
                     : TIERCE_OK;
    tierce__buffer_free(&unused);
    return result ? tierce__sql_fail(result, "%s: %s", option, tierce_error()) : TIERCE_OK;
}

static int check_options(const tierce_sql *db, const tierce_sql_options *options) {
    if (!options->query)
        return tierce__sql_fail(TIERCE_EINVAL, "query: it is required");
    if (options->id < TIERCE_SQL_INT || options->id > TIERCE_SQL_TEXT_CI)
        return tierce__sql_fail(TIERCE_EINVAL, "id: a query needs int, uuid, text or text_ci");
    if ((unsigned)options->result > TIERCE_SQL_VALUE)
        return tierce__sql_fail(TIERCE_EINVAL, "result: it must be row, rows or value");
    if (!*options->id_column)
        return tierce__sql_fail(TIERCE_EINVAL, "id_column: it is empty");
    if (options->tag_count > TIERCE_MAX_TAGS)
        return tierce__sql_fail(TIERCE_EINVAL, "tags: the limit is %d", TIERCE_MAX_TAGS);
    int result = check_text(db, "query", options->query, ":id");
    if (result == TIERCE_OK)
        result = check_text(db, "batch_query", options->batch_query, ":ids");
    if (result == TIERCE_OK)
        result = check_text(db, "filter_query", options->filter_query, NULL);
    for (size_t i = 0; i < options->tag_count && result == TIERCE_OK; i++)
        result =
            tierce__sql_tag_check(options->tags && options->tags[i] ? options->tags[i] : "", NULL);
    return result;
}

static size_t text_size(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

static const char *keep(char **room, const char *text) {
    if (!text)
        return NULL;
    const char *kept = *room;
    *room = mempcpy(*room, text, text_size(text));
    return kept;
}

/* The core's, as its option table gives them. */
static tierce_origin_options default_limits(void) {
    tierce_origin_options limits = TIERCE_INIT(tierce_origin_options);
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++)
        if (option->scope == TIERCE_SCOPE_ORIGIN)
            tierce_option_set(option->scope, &limits, option->name, option->default_text);
    return limits;
}

static tierce_sql_query *copy_query(tierce_sql *db, const tierce_sql_options *options) {
    size_t size = text_size(options->query) + text_size(options->batch_query) +
                  text_size(options->filter_query) + text_size(options->id_column);
    for (size_t i = 0; i < options->tag_count; i++)
        size += text_size(options->tags[i]);
    tierce_sql_query *query = calloc(1, sizeof *query + size);
    if (!query)
        return NULL;
    char *room = query->texts;
    query->db = db;
    query->id_type = options->id;
    query->result = options->result;
    query->id_column = keep(&room, options->id_column);
    for (; query->tag_count < options->tag_count; query->tag_count++)
        query->tags[query->tag_count] = keep(&room, options->tags[query->tag_count]);

    query->single = (struct source){.sql = keep(&room, options->query), ":id", 1};
    query->batch = (struct source){.sql = keep(&room, options->batch_query), ":ids"};
    query->filter = (struct source){.sql = keep(&room, options->filter_query)};
    return query;
}

static void free_query(tierce_sql_query *query) {
    tierce__sql_key_free(&query->key);
    free(query);
}

static void enlist(tierce_sql_query *query) {
    tierce_sql *db = query->db;
    pthread_mutex_lock(&db->pool->lock);
    query->single.key = ++db->last_key;
    query->batch.key = ++db->last_key;
    query->filter.key = ++db->last_key;
    query->holders = 1;
    list_append(&db->queries, &query->link);
    pthread_mutex_unlock(&db->pool->lock);
}

int tierce_sql_query_open(tierce_sql_query **query, tierce_sql *db,
                          const tierce_sql_options *options) {
    if (query)
        *query = NULL;
    if (!query || !db || !options)
        return tierce__sql_fail(TIERCE_EINVAL, "a query needs a database and options");
    tierce_sql_options copy = {0};
    int result = sized_copy(&copy, sizeof copy, options, "tierce_sql_options");
    if (!copy.id_column)
        copy.id_column = "id";
    if (result == TIERCE_OK)
        result = check_options(db, &copy);
    if (result != TIERCE_OK)
        return result;
    tierce_sql_query *opened = copy_query(db, &copy);
    if (!opened)
        return sql_out_of_memory();
    enum dialect dialect = db->pool->driver->dialect;
    if (!tierce__sql_key_read(&opened->key, copy.query, dialect) ||
        (copy.batch_query && !tierce__sql_agreement(&opened->agreement, &copy, dialect))) {
        free_query(opened);
        return sql_out_of_memory();
    }
    enlist(opened);
    *query = opened;
    return TIERCE_OK;
}

void tierce_sql_query_close(tierce_sql_query *query) {
    if (!query)
        return;
    pthread_mutex_lock(&query->db->pool->lock);
    bool last = --query->holders == 0;
    if (last)
        list_remove(&query->link);
    pthread_mutex_unlock(&query->db->pool->lock);
    if (last)
        free_query(query);
}

const char *tierce__sql_batch_objection(const tierce_sql_query *query) {
    return query->agreement.objection;
}

bool tierce__sql_asks_malformed(const tierce_sql_query *query) {
    return query->asks_malformed;
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return hash_bytes(text, text_size(text), seed);
}

/* Covers all that shapes a value or its tags. */
static void name_schema(tierce_sql_query *query, const char *given) {
    uint64_t hash = hash_text(query->single.sql, query->id_type * 16 + query->result);
    hash = hash_text(query->id_column, hash);
    hash = hash_text(given ? given : "", hash);
    for (size_t i = 0; i < query->tag_count; i++)
        hash = hash_text(query->tags[i], hash);
    snprintf(query->schema, sizeof query->schema, "sql%d-%016" PRIx64, FORMAT_VERSION, hash);
}

static uint64_t dataset_of(void *user) {
    tierce_sql_query *query = user;
    uint64_t dataset = tierce__sql_keeper_dataset(&query->db->keeper);
    query->space_dataset = dataset;
    return dataset;
}

void tierce_sql_fill_space(tierce_sql_query *query, tierce_space_options *options) {
    bool shares_limit = options->origin && !options->load_timeout_ms;
    int64_t limit_ms = shares_limit ? query->db->shared_limit_ms : options->load_timeout_ms;
    int64_t max_loads = options->origin ? query->db->shared_max_loads : options->max_loads;
    tierce_origin_options defaults = default_limits();
    query->limit_ms = limit_ms > 0 ? limit_ms : defaults.load_timeout_ms;
    query->db->keeper.max_loads = (size_t)(max_loads > 0 ? max_loads : defaults.max_loads);
    if (options->schema != query->schema)
        name_schema(query, options->schema);
    options->schema = query->schema;
    options->load = tierce__sql_load;
    options->load_many =
        query->batch.sql && !query->agreement.objection ? tierce__sql_load_many : NULL;
    options->scan = query->filter.sql ? tierce__sql_scan : NULL;
    options->user = query;
    if (options->size > offsetof(tierce_space_options, dataset))
        options->dataset = dataset_of;
}

int tierce_sql_space_open(tierce_space **space, tierce *cache, const char *name, tierce_sql *db,
                          const tierce_sql_options *query, const tierce_space_options *options) {
    if (space)
        *space = NULL;
    tierce_space_options filled = TIERCE_INIT(tierce_space_options);
    if (options && sized_copy(&filled, sizeof filled, options, "tierce_space_options"))
        return TIERCE_EINVAL;
    tierce_sql_query *opened;
    int result = tierce_sql_query_open(&opened, db, query);
    if (!opened)
        return result;
    tierce_sql_fill_space(opened, &filled);
    result = tierce_space_open(space, cache, name, &filled);
    if (result != TIERCE_OK)
        tierce_sql_query_close(opened);
    return result;
}
