/* A query's options: copying them, reading their texts, and handing them to a space. */
#include "sql/query.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sized.h"
#include "sql/fail.h"
#include "sql/loader.h"
#include "sql/options.h"
#include "sql/syntax/adapt.h"

/* Part of every schema: raise it when the same row would give other bytes. */
enum { FORMAT_VERSION = 2 };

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
    for (size_t i = 0; i < options->part_count; i++)
        size += text_size(options->parts[i].name);
    tierce_sql_query *query = calloc(1, sizeof *query + size);
    if (!query)
        return NULL;
    char *room = query->texts;
    query->db = db;
    query->result = options->result;
    query->id_column = keep(&room, options->id_column);
    for (; query->tag_count < options->tag_count; query->tag_count++)
        query->tags[query->tag_count] = keep(&room, options->tags[query->tag_count]);

    struct signature *signature = &query->signature;
    tierce__sql_signature(signature, options);
    for (size_t i = 0; i < options->part_count; i++)
        signature->names[i] = signature->parts[i].name = keep(&room, options->parts[i].name);
    query->single.sql = keep(&room, options->query);
    query->batch.sql = keep(&room, options->batch_query);
    query->filter.sql = keep(&room, options->filter_query);
    return query;
}

static bool read_keys(tierce_sql_query *query, enum dialect dialect) {
    const struct signature *signature = &query->signature;
    const char *sql = query->single.sql;
    for (size_t i = 0; i < signature->part_count; i++) {
        struct part *part = &query->parts[i];
        *part = (struct part){signature->names[i], signature->parts[i].type, .query = query};
        if (!tierce__sql_key_read(&part->key, sql, dialect, signature, PART(i)))
            return false;
    }
    return tierce__sql_key_read(&query->key, sql, dialect, signature,
                                FIRST_PARTS(signature->part_count));
}

/* The filter must know how many parts it holds before the database has been asked. */
static int count_filter_parts(tierce_sql_query *query, enum dialect dialect) {
    size_t most = query->signature.part_count;
    query->filter_parts = 1;
    if (most < 2)
        return TIERCE_OK;
    struct tokens tokens;
    bool has_memory = tierce__sql_tokenize(&tokens, query->filter.sql, dialect, (struct names){0});
    query->filter_parts = has_memory ? tierce__sql_item_count(tokens.all) : 0;
    tierce__buffer_free(&tokens.memory);
    if (!has_memory)
        return sql_out_of_memory();
    return query->filter_parts && query->filter_parts <= most
               ? TIERCE_OK
               : tierce__sql_fail(TIERCE_EINVAL,
                                  "filter_query: it must name a column for each of the id's first "
                                  "parts, at most %zu and without *",
                                  most);
}

static int read_texts(tierce_sql_query *query, const tierce_sql_options *options) {
    enum dialect dialect = query->db->pool->driver->dialect;
    struct signature *signature = &query->signature;
    if (!read_keys(query, dialect) ||
        (query->batch.sql &&
         !tierce__sql_agreement(&query->agreement, options, signature, dialect)) ||
        (signature->is_named &&
         !tierce__sql_adapt(&query->adapted, signature, query->single.sql, dialect)))
        return sql_out_of_memory();
    if (signature->is_named) {
        query->single.sql = query->adapted.data;
        query->batch.sql = query->agreement.statement.data;
    }
    query->single = source_of(0, query->single.sql,
                              (struct names){signature->names, parameter_count(signature)});
    query->batch.parameters = (struct parameters){batch_names(), 0, query->agreement.key_count,
                                                  query->agreement.row.data};
    return query->filter.sql ? count_filter_parts(query, dialect) : TIERCE_OK;
}

static void free_query(tierce_sql_query *query) {
    for (size_t i = 0; i < query->signature.part_count; i++)
        tierce__sql_key_free(&query->parts[i].key);
    tierce__sql_key_free(&query->key);
    tierce__sql_agreement_free(&query->agreement);
    tierce__buffer_free(&query->adapted);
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
    if (result == TIERCE_OK)
        result = tierce__sql_check_options(&copy, db->pool->driver->dialect);
    if (result != TIERCE_OK)
        return result;
    if (!copy.id_column)
        copy.id_column = "id";
    tierce_sql_query *opened = copy_query(db, &copy);
    if (!opened)
        return sql_out_of_memory();
    result = read_texts(opened, &copy);
    if (result != TIERCE_OK) {
        free_query(opened);
        return result;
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

/* Covers all that shapes a value or its tags. */
static void name_schema(tierce_sql_query *query, const char *given) {
    const struct signature *signature = &query->signature;
    uint64_t type = signature->is_named ? 0 : signature->parts[0].type;
    uint64_t hash = hash_text(query->single.sql, type * 16 + query->result);
    for (size_t i = 0; signature->is_named && i < signature->part_count; i++)
        hash = hash_text(signature->names[i], hash + signature->parts[i].type);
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
    if (options->size > offsetof(tierce_space_options, parts))
        options->parts = tierce__sql_parts_option(query->signature.part_count);
    if (options->size > offsetof(tierce_space_options, filter_parts))
        options->filter_parts =
            query->filter_parts < query->signature.part_count ? (int64_t)query->filter_parts : 0;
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
