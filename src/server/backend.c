#include "server/backend.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "sql/program.h"

/* The config has checked the numbers, so the fault is in a text under "redis:". */
static int blame_redis(const struct config *config) {
    const struct node *redis = node_find(&config->document.root, "redis");
    const struct node *culprit = node_find(redis, "url");
    for (size_t i = 0; redis && i < redis->count; i++)
        if (strstr(tierce_error(), redis->items[i].key))
            culprit = &redis->items[i];
    return config_blame(config, culprit);
}

static int open_cache(struct backend *backend, const struct config *config,
                      const tierce_options *options) {
    return tierce_open(&backend->cache, options) ? blame_redis(config)
                                                 : backend_add_origins(backend, config);
}

int backend_open(struct backend *backend, const struct config *config, struct log *log) {
    *backend = (struct backend){.log = log};
    tierce_options options = config->cache;
    options.log = log_from_cache;
    options.log_user = log;
    return open_cache(backend, config, &options);
}

int backend_visit(struct backend *backend, const struct config *config) {
    *backend = (struct backend){0};
    tierce_options options = config->cache;
    options.redis_timeout_ms = max_i64(options.redis_timeout_ms, BACKEND_VISIT_MS / 3);
    return open_cache(backend, config, &options);
}

int backend_rehearse(struct backend *backend, const struct config *config) {
    *backend = (struct backend){.rehearsal = true};
    tierce_options options = config->cache;
    options.redis = options.channel = options.tls_ca = options.tls_cert = options.tls_key = NULL;
    return open_cache(backend, config, &options);
}

static uint64_t settings_hash(const struct config_origin *origin) {
    uint64_t hash = hash_bytes(&origin->options, sizeof origin->options, 0);
    if (origin->dataset)
        hash = hash_bytes(origin->dataset, strlen(origin->dataset), hash);
    return origin->url ? hash_bytes(origin->url, strlen(origin->url), hash) : hash;
}

static void set_up_database(const struct backend *backend, const struct config_origin *wanted,
                            tierce_sql *db, tierce_origin_options *options) {
    if (wanted->dataset)
        tierce_sql_set_dataset(db, wanted->dataset);
    tierce_sql_fill_origin(db, options);
    if (backend->log && tierce__sql_unused_parameters(db))
        log_line(backend->log, TIERCE_LOG_INFO, "origin %s has no use for these parameters: %s",
                 wanted->node->key, tierce__sql_unused_parameters(db));
}

static int add_origin(struct backend *backend, const struct config *config,
                      const struct config_origin *wanted) {
    struct backend_origin *origin = calloc(1, sizeof *origin);
    if (!origin)
        return tierce__out_of_memory();
    tierce_origin_options options = wanted->options;
    if (wanted->url && tierce_sql_open(&origin->db, wanted->url, config->folder)) {
        free(origin);
        return config_blame(config, node_find(wanted->node, "url"));
    }
    if (origin->db)
        set_up_database(backend, wanted, origin->db, &options);
    origin->settings_hash = settings_hash(wanted);
    origin->next = backend->origins;
    backend->origins = origin;
    if (tierce_origin_open(&origin->origin, backend->cache, wanted->node->key, &options))
        return config_blame(config, wanted->node);
    return TIERCE_OK;
}

int backend_add_origins(struct backend *backend, const struct config *config) {
    int result = TIERCE_OK;
    for (size_t i = 0; i < config->origin_count && !result; i++)
        if (!backend_origin(backend, config->origins[i].node->key))
            result = add_origin(backend, config, &config->origins[i]);
    return result;
}

const struct backend_origin *backend_origin(const struct backend *backend, const char *name) {
    const struct backend_origin *each = backend->origins;
    while (each && (!each->origin || strcmp(tierce_origin_name(each->origin), name) != 0))
        each = each->next;
    return each;
}

void backend_survey(const struct backend *backend) {
    const struct backend_origin *first = backend->rehearsal ? NULL : backend->origins;
    for (const struct backend_origin *each = first; each; each = each->next)
        if (each->db)
            tierce__sql_survey_soon(each->db);
    for (const struct backend_origin *each = first; each; each = each->next)
        if (each->db)
            tierce__sql_survey_await(each->db);
}

void backend_reconnect(const struct backend *backend) {
    for (const struct backend_origin *each = backend->origins; each; each = each->next)
        if (each->db)
            tierce_sql_reconnect(each->db);
}

bool backend_origin_differs(const struct backend *backend, const struct config_origin *origin) {
    const struct backend_origin *open = backend_origin(backend, origin->node->key);
    return open && open->settings_hash != settings_hash(origin);
}

bool backend_await_redis(const struct backend *backend, int64_t timeout_ms) {
    int64_t deadline = clock_now() + from_ms(timeout_ms);
    for (;;) {
        tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
        tierce_stats(backend->cache, &stats);
        size_t settled = 0;
        for (size_t i = 0; i < stats.shards; i++) {
            tierce_snapshot shard = TIERCE_INIT(tierce_snapshot);
            tierce_shard_info info = TIERCE_INIT(tierce_shard_info);
            tierce_shard_stats(backend->cache, i, &shard, &info);
            settled += shard.redis_up || *info.problem;
        }
        if (settled == stats.shards || clock_now() >= deadline)
            return tierce_stats(backend->cache, &stats) == 0 && stats.redis_up == stats.shards;
        struct timespec pause = clock_timespec(2 * MILLISECOND);
        nanosleep(&pause, NULL);
    }
}

int backend_close(struct backend *backend) {
    int result = backend->cache ? tierce_close(backend->cache) : TIERCE_OK;
    while (backend->origins) {
        struct backend_origin *next = backend->origins->next;
        if (backend->origins->db)
            tierce_sql_close(backend->origins->db);
        free(backend->origins);
        backend->origins = next;
    }
    backend->cache = NULL;
    return result;
}
