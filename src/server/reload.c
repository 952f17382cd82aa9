#include "server/reload.h"

#include "server/text.h"
#include "server/worker.h"

int generation_open(struct generation *generation, struct backend *backend,
                    const struct generation *old) {
    const struct config *config = generation->config;
    if (config->tls_cert &&
        stream_server_context(&generation->tls, config->tls_cert, config->tls_key))
        return config_blame(config, node_find(&config->document.root, "tls"));
    int result = catalog_open(&generation->catalog, backend, config, old ? old->catalog : NULL);
    if (!result && old && !old->tls != !generation->tls) {
        /* A running port never turns TLS on or off. */
        SSL_CTX_free(generation->tls);
        if ((generation->tls = old->tls))
            SSL_CTX_up_ref(old->tls);
    }
    return result;
}

void generation_free(struct generation *generation, const struct generation *kept) {
    catalog_free(generation->catalog, kept ? kept->catalog : NULL);
    SSL_CTX_free(generation->tls);
}

/* Most faults show here, where they disturb no request. */
static int rehearse(struct config *config) {
    struct backend backend;
    struct generation generation = {.config = config};
    int result = backend_rehearse(&backend, config);
    if (!result)
        result = generation_open(&generation, &backend, NULL);
    generation_free(&generation, NULL);
    backend_close(&backend);
    return result;
}

__attribute__((format(printf, 4, 5))) static void tell(const struct server *server,
                                                       struct buffer *report,
                                                       tierce_log_level level, const char *format,
                                                       ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    text_format_line(line, sizeof line, format, arguments);
    va_end(arguments);
    log_line(server->log, level, "%s", line);
    tierce__buffer_format(report, "%s\n", line);
}

static bool is_reloaded(const char *key, const struct config *before, const struct config *after) {
    return strcmp(key, "spaces") == 0 || strcmp(key, "defaults") == 0 ||
           strcmp(key, "origins") == 0 ||
           (strcmp(key, "tls") == 0 && before->tls_cert && after->tls_cert);
}

static void warn_of_ignored_changes(const struct server *server, const struct config *config,
                                    struct buffer *report) {
    const struct node *roots[] = {&config->document.root, &server->config->document.root};
    for (size_t side = 0; side < COUNT_OF(roots); side++) {
        for (size_t i = 0; i < roots[side]->count; i++) {
            const struct node *node = &roots[side]->items[i];
            const struct node *other = node_find(roots[!side], node->key);
            bool changed = side ? !other : !node_equal(node, other);
            if (changed && !node_is_extension(node) &&
                !is_reloaded(node->key, server->config, config))
                tell(server, report, TIERCE_LOG_WARNING, "the change to %s needs a restart",
                     node->key);
        }
    }
    for (size_t i = 0; i < config->origin_count; i++)
        if (backend_origin_differs(&server->backend, &config->origins[i]))
            tell(server, report, TIERCE_LOG_WARNING, "the change to origin %s needs a restart",
                 config->origins[i].node->key);
}

/* The old feeds end first, as they must not outlive their spaces. */
static int replace_spaces(struct server *server, struct generation *next) {
    feeds_stop(&server->feeds, &server->backend, next->config);
    return generation_open(next, &server->backend, &server->current);
}

static bool resume_feeds(struct server *server, struct buffer *report) {
    int result = feeds_start(&server->feeds, &server->backend, server->current.catalog);
    if (result)
        tell(server, report, TIERCE_LOG_ERROR, "cannot follow until the next reload: %s",
             tierce_error());
    return !result;
}

bool server_reload(struct server *server, struct buffer *report) {
    struct generation old = server->current;
    struct generation next = {0};
    backend_reconnect(&server->backend);
    if (config_load(&next.config, server->config->document.path) || rehearse(next.config) ||
        backend_add_origins(&server->backend, next.config) ||
        feeds_vet(&server->backend, next.config) || replace_spaces(server, &next)) {
        tell(server, report, TIERCE_LOG_ERROR, "kept the old spaces: %s", tierce_error());
        generation_free(&next, NULL);
        config_free(next.config);
        resume_feeds(server, report);
        return false;
    }
    server->current = next;
    for (size_t i = 0; i < server->worker_count; i++)
        worker_adopt_generation(&server->workers[i]);
    generation_free(&old, &next);
    if (old.config != server->config)
        config_free(old.config);
    bool follows = resume_feeds(server, report);
    warn_of_ignored_changes(server, next.config, report);
    tell(server, report, TIERCE_LOG_INFO, "reloaded the spaces: %zu in all", next.catalog->count);
    return follows;
}
