/* tierce check. It needs no running sidecar, and disturbs none. */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cli/cli.h"
#include "server/reload.h"
#include "sql/program.h"

enum { PROBE_TTL_MS = 5000, PROBES_PER_SHARD = 8 };

enum verdict { FINE, WARNING, FAILED };

struct findings {
    const struct invocation *invocation;
    json_t *list;
    bool failed;
};

static void note(struct findings *findings, enum verdict verdict, const char *subject,
                 const char *format, ...) __attribute__((format(printf, 4, 5)));

static void note(struct findings *findings, enum verdict verdict, const char *subject,
                 const char *format, ...) {
    static const char *const names[] = {"ok", "warning", "failed"};
    char message[3 * ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_format_line(message, sizeof message, format, arguments);
    va_end(arguments);
    findings->failed |= verdict == FAILED;
    if (findings->invocation->json)
        json_array_append_new(findings->list,
                              json_pack("{ss ss so}", "status", names[verdict], "subject", subject,
                                        "message", json_of_text(message)));
    else
        printf("%-8s %-9s %s\n", names[verdict], subject, message);
    fflush(stdout);
}

static void check_database(struct findings *findings, const struct config *config,
                           const struct config_origin *origin, tierce_sql *db) {
    const char *name = origin->node->key;
    struct description found;
    if (tierce__sql_describe(db, &found)) {
        config_blame(config, node_find(origin->node, "url"));
        /* The spaces that need it fail for themselves. */
        note(findings, WARNING, "origin", "%s: %s", name, tierce_error());
        return;
    }
    note(findings, FINE, "origin", "%s: %s%s%s", name, tierce_sql_name(db),
         found.encrypted ? ", over TLS" : "", found.proxied ? ", through a pooler or proxy" : "");
    if (tierce__sql_unused_parameters(db))
        note(findings, FINE, "origin", "%s: has no use for these parameters: %s", name,
             tierce__sql_unused_parameters(db));
    if (origin->dataset)
        note(findings, FINE, "dataset", "%s: %016" PRIx64 ", named %s", name, found.dataset,
             origin->dataset);
    else
        note(findings, FINE, "dataset", "%s: %016" PRIx64 ", %s %s", name, found.dataset,
             found.rotates ? "for several servers in turn, such as" : "for", found.identity);
}

static void check_databases(struct findings *findings, const struct config *config,
                            const struct backend *backend) {
    for (size_t i = 0; i < config->origin_count; i++) {
        const struct config_origin *origin = &config->origins[i];
        if (origin->url)
            check_database(findings, config, origin,
                           backend_origin(backend, origin->node->key)->db);
    }
}

static void check_space(struct findings *findings, const struct config *config,
                        const struct served_space *route) {
    const struct config_space *space = route->config;
    const char *name = space->node->key;
    struct examination found;
    if (!route->query) {
        note(findings, FINE, "space", "%s: filled by its clients", name);
        return;
    }
    if (tierce__sql_examine(route->query, &found)) {
        config_blame(config, space->node);
        note(findings, FAILED, "space", "%s: %s", name, tierce_error());
        return;
    }
    const char *objection = tierce__sql_batch_objection(route->query);
    if (*found.gap)
        note(findings, WARNING, "space", "%s: its queries fit the database, but %s", name,
             found.gap);
    else if (route_is_bare(route))
        note(findings, FINE, "space", "%s: its query fits the database, and gave rows", name);
    else if (!objection)
        note(findings, FINE, "space",
             "%s: its queries fit the database, and %s the rows of %zu id%s", name,
             space->sql.batch_query || space->sql.filter_query ? "agree on" : "gave",
             found.ids_read, found.ids_read == 1 ? "" : "s");
    if (objection)
        note(findings, WARNING, "space",
             "%s: loads each id alone, as batch_query could disagree with query: %s", name,
             objection);
}

static void check_queries(struct findings *findings, const struct catalog *catalog) {
    const struct config *config = catalog->config;
    for (size_t i = 0; i < config->space_count; i++)
        check_space(findings, config,
                    catalog_space(catalog, bytes_of(config->spaces[i].node->key)));
}

/* The report keeps its lines, so that its SQL can be copied. */
static void add_report(struct findings *findings, struct bytes report) {
    if (findings->invocation->json) {
        json_object_set_new(json_array_get(findings->list, json_array_size(findings->list) - 1),
                            "report", text_to_json(report.data, report.size));
        return;
    }
    while (report.size) {
        struct bytes line = bytes_split(&report, '\n');
        fputs(line.size ? "         " : "", stdout);
        cli_print_bytes(line);
        putchar('\n');
    }
}

static void check_feed(struct findings *findings, const struct config *config,
                       const struct backend *backend, const struct config_origin *origin) {
    const char *name = origin->node->key;
    struct feed_request request;
    tierce_value report = {0};
    int result = feed_request_make(&request, backend, config, origin);
    size_t count = request.options.space_count;
    if (!result && !count)
        note(findings, WARNING, "follow", "%s: no space on it has a query or changes", name);
    else if (result || tierce_sql_follow_check(request.db, &request.options, &report))
        note(findings, FAILED, "follow", "%s: %s", name, tierce_error());
    else
        note(findings, FINE, "follow", "%s: its changes can invalidate %zu space%s", name, count,
             count == 1 ? "" : "s");
    if (report.size)
        add_report(findings, (struct bytes){report.data, report.size});
    tierce_value_free(&report);
    feed_request_free(&request);
}

static void check_feeds(struct findings *findings, const struct config *config,
                        const struct backend *backend) {
    for (size_t i = 0; i < config->origin_count; i++)
        if (config->origins[i].follow.node)
            check_feed(findings, config, backend, &config->origins[i]);
    for (size_t i = 0; i < config->space_count; i++) {
        const struct config_space *space = &config->spaces[i];
        const char *followed = space->options.followed;
        if (followed && *followed && !space_is_fed(space))
            note(findings, config->cache.redis ? FINE : FAILED, "follow",
                 "%s: relies on another node's feed from %s%s", space->node->key, followed,
                 config->cache.redis ? "" : ", which needs a Redis to reach it");
    }
}

static void check_state_dir(struct findings *findings, const char *path) {
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    int error = access(path, W_OK | X_OK) ? errno : 0;
    if (error == ENOENT)
        error = access(dirname(parent), W_OK | X_OK) ? errno : 0;
    /* Only a warning: the sidecar may run as another user. */
    note(findings, error ? WARNING : FINE, "state_dir", "%s: %s", path,
         error ? strerror(error) : "writable");
}

static int load_probe(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)user;
    return tierce_load_value(load, id, id_len);
}

/* Does to a key of its own all that the sidecar does to keys. Returns what was refused, or NULL. */
static const char *probe(tierce_space *space, const char *id) {
    tierce_value value = {0};
    tierce_key_info info = TIERCE_INIT(tierce_key_info);
    size_t size = strlen(id);
    tierce_get(space, id, size, &value);
    tierce_value_free(&value);
    static const char large[16 * 1024]; /* which takes one more right, if Redis grants it */
    tierce_set(space, id, size, large, sizeof large, NULL);
    if (tierce_set(space, id, size, id, size, NULL))
        return "store a value";
    if (tierce_inspect(space, id, size, &info) || !info.l2.held)
        return "read a value";
    return tierce_invalidate(space, id, size) ? "invalidate a key" : NULL;
}

static const char *probe_shards(tierce *cache, size_t shards) {
    tierce_space *space;
    if (tierce_space_open(&space, cache, "tierce-check",
                          TIERCE_SPACE_OPTIONS(.load = load_probe, .ttl_ms = PROBE_TTL_MS,
                                               .stale_if_error_ms = TIERCE_OFF,
                                               .second_delete_ms = TIERCE_OFF)))
        return "open a space";
    const char *refused = NULL;
    for (size_t i = 0; i <= (shards - 1) * PROBES_PER_SHARD && !refused; i++) {
        char id[48];
        snprintf(id, sizeof id, "%llx-%zu", (unsigned long long)clock_read(CLOCK_REALTIME), i);
        refused = probe(space, id);
    }
    return refused;
}

/* Only SCAN and KEYS need this right, so the rest works without it. */
static void check_listing(struct findings *findings, tierce *cache) {
    tierce_value page = {0};
    if (tierce_list(tierce_space_at(cache, 0), NULL, 0, 0, &(uint64_t){0}, &page) &&
        strstr(tierce_error(), "+scan"))
        note(findings, WARNING, "redis", "SCAN and KEYS in \"*\" need the right +scan");
    tierce_value_free(&page);
}

static void check_policy(struct findings *findings, const tierce_shard_info *shard) {
    const char *policy = shard->eviction_policy;
    if (strncmp(policy, "volatile-", 9) == 0)
        note(findings, FINE, "eviction", "%s: %s", shard->name, policy);
    else
        note(findings, WARNING, "eviction", "%s: %s%s; prefer volatile-lru", shard->name, policy,
             !*policy ? "the server does not tell its policy"
             : strcmp(policy, "noeviction") == 0
                 ? " takes no new values once Redis is full"
                 : " can evict the log, which turns all of L2 cold");
}

static void check_shards(struct findings *findings, const struct backend *backend) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_shard_info shard = TIERCE_INIT(tierce_shard_info);
    bool up = backend_await_redis(backend, BACKEND_VISIT_MS);
    tierce_stats(backend->cache, &stats);
    const char *refused = up ? probe_shards(backend->cache, stats.shards) : NULL;
    bool explained = false;
    for (size_t i = 0; !tierce_shard_stats(backend->cache, i, &stats, &shard); i++) {
        if (!stats.redis_up || *shard.problem) {
            note(findings, FAILED, "redis", "%s: %s", shard.name,
                 *shard.problem ? shard.problem : "no answer");
            explained = true;
            continue;
        }
        note(findings, FINE, "redis", "%s: %s", shard.name,
             up && !refused ? "reads, writes and invalidations work" : "connected");
        check_policy(findings, &shard);
        if (*shard.advice)
            note(findings, WARNING, "redis", "%s: %s", shard.name, shard.advice);
    }
    if (refused && !explained)
        note(findings, FAILED, "redis", "could not %s; check the user's ACL and Redis's memory",
             refused);
}

static void check_redis(struct findings *findings, const struct config *config) {
    if (!config->cache.redis) {
        note(findings, FINE, "redis", "none: invalidations stay on this sidecar");
        return;
    }
    struct backend backend;
    if (backend_visit(&backend, config))
        note(findings, FAILED, "redis", "%s", tierce_error());
    else
        check_shards(findings, &backend);
    if (backend.cache && node_find(node_find(&config->document.root, "spaces"), CATCH_ALL_SPACE))
        check_listing(findings, backend.cache);
    backend_close(&backend);
}

int cli_check(const struct invocation *invocation) {
    struct findings findings = {invocation, .list = json_array()};
    struct generation generation = {.config = invocation->config};
    struct backend backend;
    if (backend_rehearse(&backend, invocation->config) ||
        generation_open(&generation, &backend, NULL) || feeds_vet(&backend, invocation->config)) {
        note(&findings, FAILED, "config", "%s", tierce_error());
    } else {
        note(&findings, FINE, "config", "%s", invocation->config_path);
        check_state_dir(&findings, invocation->config->state_dir);
        check_databases(&findings, invocation->config, &backend);
        check_queries(&findings, generation.catalog);
        check_feeds(&findings, invocation->config, &backend);
        check_redis(&findings, invocation->config);
    }
    generation_free(&generation, NULL);
    backend_close(&backend);
    if (invocation->json)
        cli_print_json(json_pack("{sb sO}", "ok", !findings.failed, "checks", findings.list));
    json_decref(findings.list);
    return findings.failed ? EXIT_FAILED : EXIT_DONE;
}
