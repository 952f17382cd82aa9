/* Opening a database from its URL, its dataset, and the hooks of its origin. */
#include "sql/database.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "sql/connect/url.h"
#include "sql/fail.h"
#include "sql/survey.h"

enum { DESCRIBE_LIMIT_MS = 5000, LOOKS_FOR_ROTATION = 3 };

static const struct driver *const drivers[DIALECT_MYSQL + 1] = {
#ifdef TIERCE_WITH_SQLITE
    [DIALECT_SQLITE] = &tierce__sql_sqlite,
#endif
#ifdef TIERCE_WITH_POSTGRES
    [DIALECT_POSTGRES] = &tierce__sql_postgres,
#endif
#ifdef TIERCE_WITH_MYSQL
    [DIALECT_MYSQL] = &tierce__sql_mysql,
#endif
};

static int locate(struct pool *pool, const char *url, const char *folder) {
    struct address *address = &pool->address;
    int result = tierce__sql_url_parse(address, url);
    if (result != TIERCE_OK)
        return result;
    pool->driver = drivers[address->dialect];
    if (!pool->driver)
        return tierce__sql_fail(TIERCE_EINVAL, "this build has no driver for %s:%s",
                                address->scheme, address->dialect == DIALECT_SQLITE ? "" : "//");
    if (!folder || *folder != '/') {
        char *current = getcwd(NULL, 0);
        if (!current)
            return tierce__sql_fail(TIERCE_ESYSTEM, "cannot find the current folder: %m");
        folder = folder && *folder && strcmp(folder, ".") != 0
                     ? tierce__sql_anchor(address, current, folder)
                     : tierce__sql_keep(address, "%s", current);
        free(current);
    }
    pool->datasets.may_rotate = address->dialect != DIALECT_SQLITE;
    return pool->driver->locate(address, folder);
}

static bool is_surveyed(const tierce_sql_query *query) {
    size_t count = query->signature.part_count;
    return !count || query->parts[count - 1].fit.dataset;
}

/* Holds the first query after `key` that has not been surveyed. Keys rise along the list. */
static tierce_sql_query *hold_unsurveyed(tierce_sql *db, uint64_t key) {
    tierce_sql_query *found = NULL;
    pthread_mutex_lock(&db->pool->lock);
    for (struct list *link = db->queries.next; link != &db->queries && !found; link = link->next) {
        tierce_sql_query *query = CONTAINER_OF(link, tierce_sql_query, link);
        if (query->single.key > key && !is_surveyed(query) && !db->keeper.closing)
            found = query;
    }
    if (found)
        found->holders++;
    pthread_mutex_unlock(&db->pool->lock);
    return found;
}

/* The keeper's errand. */
static enum outcome survey_queries(struct connection *connection, void *db) {
    enum outcome worst = SQL_DONE;
    uint64_t key = 0;
    for (tierce_sql_query *query; worst < SQL_LOST && (query = hold_unsurveyed(db, key));) {
        struct fits fits;
        sql_renew_deadline(connection);
        enum outcome outcome = tierce__sql_fit(query, connection, &fits);
        worst = outcome > worst ? outcome : worst;
        key = query->single.key;
        tierce_sql_query_close(query);
    }
    return worst;
}

void tierce__sql_survey_soon(tierce_sql *db) {
    tierce_sql_query *query = hold_unsurveyed(db, 0);
    if (query)
        tierce__sql_keeper_call(&db->keeper);
    tierce_sql_query_close(query);
}

void tierce__sql_survey_await(tierce_sql *db) {
    tierce__sql_keeper_await(&db->keeper);
}

int tierce_sql_open(tierce_sql **db, const char *url, const char *folder) {
    if (db)
        *db = NULL;
    if (!db || !url)
        return tierce__sql_fail(TIERCE_EINVAL, "tierce_sql_open needs a URL and a place for db");
    tierce_sql *opened = calloc(1, sizeof *opened);
    if (!opened)
        return sql_out_of_memory();
    tierce__sql_keeper_init(&opened->keeper);
    opened->keeper.errand = survey_queries;
    opened->keeper.user = opened;
    opened->pool = &opened->keeper.pool;
    list_init(&opened->queries);
    int result = locate(opened->pool, url, folder);
    if (opened->pool->address.out_of_memory || opened->pool->address.unused.failed)
        result = sql_out_of_memory();
    if (result == TIERCE_OK)
        *db = opened;
    else
        tierce_sql_close(opened);
    return result;
}

void tierce_sql_close(tierce_sql *db) {
    if (!db)
        return;
    tierce__sql_keeper_stop(&db->keeper);
    for (struct list *link; (link = list_pop(&db->queries));)
        tierce_sql_query_close(CONTAINER_OF(link, tierce_sql_query, link));
    tierce__sql_pool_free(db->pool);
    free(db);
}

const char *tierce_sql_name(const tierce_sql *db) {
    return db->pool->address.name;
}

void tierce_sql_reconnect(tierce_sql *db) {
    tierce__sql_pool_distrust(db->pool);
}

const char *tierce__sql_unused_parameters(const tierce_sql *db) {
    return db->pool->address.unused.data;
}

/* ---- Its dataset ---- */

int tierce_sql_set_dataset(tierce_sql *db, const char *name) {
    if (!db || !name || !*name)
        return tierce__sql_fail(TIERCE_EINVAL, "dataset: it needs a name");
    pthread_mutex_lock(&db->pool->lock);
    db->pool->datasets.named = hash_bytes(name, strlen(name), 0);
    pthread_mutex_unlock(&db->pool->lock);
    return TIERCE_OK;
}

uint64_t tierce__sql_url_hash(const tierce_sql *db) {
    const struct address *address = &db->pool->address;
    uint64_t hash = hash_text(address->user, hash_text(address->name, 0));
    for (size_t i = 0; i < address->host_count; i++)
        hash = hash_text(address->hosts[i].ip, hash);
    for (size_t i = 0; i < address->settings.count; i++)
        hash = hash_text(address->settings.values[i], hash_text(address->settings.names[i], hash));
    for (size_t i = 0; i < address->options.count; i++)
        if (tierce__sql_word_in(address->options.names[i], "service options initcommand"))
            hash = hash_text(address->options.values[i], hash);
    return hash;
}

uint64_t tierce__sql_proven_dataset(tierce_sql *db) {
    const struct datasets *datasets = &db->pool->datasets;
    pthread_mutex_lock(&db->pool->lock);
    uint64_t dataset = datasets->latest && !datasets->named ? tierce__sql_dataset_now(datasets) : 0;
    pthread_mutex_unlock(&db->pool->lock);
    return dataset;
}

void tierce__sql_assume_dataset(tierce_sql *db, uint64_t dataset) {
    pthread_mutex_lock(&db->pool->lock);
    db->pool->datasets.remembered = dataset;
    pthread_mutex_unlock(&db->pool->lock);
}

static enum outcome take_description(struct connection *connection, void *user) {
    struct description *description = user;
    const struct session *session = &connection->session;
    snprintf(description->identity, sizeof description->identity, "%.*s",
             (int)session->identity.size, session->identity.data);
    description->proxied = session->proxied;
    description->encrypted = session->encrypted;
    return SQL_DONE;
}

int tierce__sql_describe(tierce_sql *db, struct description *description) {
    *description = (struct description){0};
    for (int i = 0; i < LOOKS_FOR_ROTATION; i++) {
        struct pool_job job = {take_description, description, DESCRIBE_LIMIT_MS,
                               clock_now() + from_ms(DESCRIBE_LIMIT_MS), LEND_EXTRA};
        if (tierce__sql_pool_run(db->pool, &job) != SQL_DONE)
            return TIERCE_ELOAD;
    }
    tierce__sql_keeper_call(&db->keeper);
    tierce__sql_keeper_await(&db->keeper);
    const struct datasets *datasets = &db->pool->datasets;
    pthread_mutex_lock(&db->pool->lock);
    description->dataset = tierce__sql_dataset_now(datasets);
    description->rotates = datasets->rotation;
    pthread_mutex_unlock(&db->pool->lock);
    return TIERCE_OK;
}

/* ---- Its origin ---- */

static void *worker_began(void *pool) {
    tierce__sql_pool_worker_began(pool);
    return pool;
}

static void worker_ended(void *thread_data, void *pool) {
    (void)thread_data;
    tierce__sql_pool_worker_ended(pool);
}

void tierce_sql_fill_origin(tierce_sql *db, tierce_origin_options *options) {
    options->thread_open = worker_began;
    options->thread_close = worker_ended;
    options->user = db->pool;
    db->shared_limit_ms = options->load_timeout_ms;
    db->shared_max_loads = options->max_loads;
}
