#include "server/config/config.h"

#include <sched.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "server/config/setting.h"
#include "server/text.h"

#define MIB (INT64_C(1) << 20)

enum { MOST_THREADS = 256, MOST_DEFAULT_THREADS = 4, MOST_COUNT = 1000000 };

/* The cache's options that stand under "redis:", and their names in the library's table. */
static const struct {
    const char *key, *option;
    bool is_path;
} redis_options[] = {
    {"url", "redis", false},
    {"namespace", "namespace", false},
    {"timeout", "redis_timeout", false},
    {"channel", "channel", false},
    {"tls_ca", "tls_ca", true},
    {"tls_cert", "tls_cert", true},
    {"tls_key", "tls_key", true},
};

static int join_urls(struct config *config, const struct node *node, const char **joined) {
    const struct node *items;
    size_t count;
    int result = setting_list(config, node, &items, &count);
    if (result || !count)
        return result ? result : setting_fail(config, node, "the list is empty");
    *joined = items[0].text;
    for (size_t i = 1; i < count && *joined; i++)
        *joined = document_format(&config->document, "%s %s", *joined, items[i].text);
    return *joined ? TIERCE_OK : TIERCE_ENOMEM;
}

static int read_redis_key(struct config *config, const struct node *node, void *options) {
    for (size_t i = 0; i < COUNT_OF(redis_options); i++) {
        if (!key_is(node, redis_options[i].key))
            continue;
        struct node value = {NODE_TEXT, node->line, .key = node->key};
        int result = key_is(node, "url")        ? join_urls(config, node, &value.text)
                     : redis_options[i].is_path ? setting_path(config, node, &value.text)
                                                : setting_text(config, node, &value.text);
        return result ? result
                      : setting_option(config, &value, TIERCE_SCOPE_CACHE, redis_options[i].option,
                                       options);
    }
    return setting_unknown(config, node);
}

static int read_redis(struct config *config, const struct node *node) {
    if (node->kind == NODE_TEXT || node->kind == NODE_LIST)
        return setting_fail(config, node, "put the address under it, as \"url:\"");
    int result = setting_map(config, node, read_redis_key, &config->cache);
    return result || config->cache.redis ? result : setting_fail(config, node, "url is missing");
}

static int read_listen(struct config *config, const struct node *node, struct address_list *list) {
    int result = setting_addresses(config, node, list);
    if (result || !list->count)
        return result ? result : setting_fail(config, node, "the list is empty");
    for (size_t i = 0; i < list->count; i++)
        if (address_resolve(&list->items[i]))
            return setting_fail(config, node, tierce_error());
    return TIERCE_OK;
}

static int read_admin_key(struct config *config, const struct node *node, void *target) {
    struct config_admin *admin = target;
    if (key_is(node, "listen"))
        return read_listen(config, node, &admin->listen);
    if (key_is(node, "token"))
        return setting_secret(config, node, &admin->token);
    if (key_is(node, "peers"))
        return setting_addresses(config, node, &admin->peers);
    return setting_unknown(config, node);
}

static int read_tls_key(struct config *config, const struct node *node, void *unused) {
    (void)unused;
    if (key_is(node, "cert"))
        return setting_path(config, node, &config->tls_cert);
    if (key_is(node, "key"))
        return setting_path(config, node, &config->tls_key);
    return setting_unknown(config, node);
}

static int read_tls(struct config *config, const struct node *node) {
    int result = setting_map(config, node, read_tls_key, NULL);
    if (!result && (!config->tls_cert || !config->tls_key))
        return setting_fail(config, node, "it needs both cert and key");
    return result;
}

static int read_limit(struct config *config, const struct node *node, void *target) {
    struct config_limits *limits = target;
    if (key_is(node, "connections"))
        return setting_count(config, node, MOST_COUNT, &limits->connections);
    if (key_is(node, "pipeline"))
        return setting_count(config, node, MOST_COUNT, &limits->pipeline);
    if (key_is(node, "request"))
        return setting_size(config, node, &limits->request_bytes);
    if (key_is(node, "unread"))
        return setting_size(config, node, &limits->unread_bytes);
    if (key_is(node, "buffers"))
        return setting_size(config, node, &limits->buffers_bytes);
    return setting_unknown(config, node);
}

static int read_log_format(struct config *config, const struct node *node) {
    const char *text;
    int result = setting_text(config, node, &text);
    config->log.json = word_is(bytes_of(text), "JSON");
    if (!result && !config->log.json && !word_is(bytes_of(text), "TEXT"))
        return setting_fail(config, node, "expected text or json");
    return result;
}

static int read_top_key(struct config *config, const struct node *node, void *unused) {
    (void)unused;
    if (key_is(node, "listen"))
        return read_listen(config, node, &config->listen);
    if (key_is(node, "password"))
        return setting_secret(config, node, &config->password);
    if (key_is(node, "tls"))
        return read_tls(config, node);
    if (key_is(node, "threads"))
        return setting_count(config, node, MOST_THREADS, &config->threads);
    if (key_is(node, "limits"))
        return setting_map(config, node, read_limit, &config->limits);
    if (key_is(node, "admin"))
        return setting_map(config, node, read_admin_key, &config->admin);
    if (key_is(node, "state_dir"))
        return setting_path(config, node, &config->state_dir);
    if (key_is(node, "log_format"))
        return read_log_format(config, node);
    if (key_is(node, "redis"))
        return read_redis(config, node);
    if (key_is(node, "origins") || key_is(node, "defaults") || key_is(node, "spaces") ||
        node_is_extension(node))
        return TIERCE_OK;
    for (size_t i = 0; i < COUNT_OF(redis_options); i++)
        if (key_is(node, redis_options[i].option))
            return document_fail(&config->document, node->line,
                                 "%s: put it under \"redis:\", as \"%s:\"", node->key,
                                 redis_options[i].key);
    return setting_option(config, node, TIERCE_SCOPE_CACHE, node->key, &config->cache);
}

static int require_secret(const struct config *config, const struct address_list *list,
                          const char *secret, const char *key) {
    for (size_t i = 0; i < list->count && !secret; i++)
        if (!address_is_local(&list->items[i]))
            return document_fail(&config->document, list->items[i].line,
                                 "listen: %s is not a loopback address, so \"%s:\" is required",
                                 list->items[i].text, key);
    return TIERCE_OK;
}

static int fill_defaults(struct config *config) {
    cpu_set_t cpus;
    if (!config->threads)
        config->threads = sched_getaffinity(0, sizeof cpus, &cpus)
                              ? MOST_DEFAULT_THREADS
                              : min_i64(CPU_COUNT(&cpus), MOST_DEFAULT_THREADS);

    /* Each limit leaves room for the one before it. */
    struct config_limits *limits = &config->limits;
    if (!limits->request_bytes)
        limits->request_bytes = max_i64(8 * MIB, config->cache.max_value_bytes + MIB);
    if (!limits->unread_bytes)
        limits->unread_bytes = max_i64(64 * MIB, 2 * min_i64(limits->request_bytes, NEVER / 4));
    if (!limits->buffers_bytes)
        limits->buffers_bytes =
            max_i64(1024 * MIB, 4 * config->threads * min_i64(limits->unread_bytes, NEVER / 1024));

    struct node listen = {NODE_TEXT, 1, .key = "listen", .text = "127.0.0.1:6380"};
    struct node state_dir = {NODE_TEXT, 1, .key = "state_dir", .text = "tierce-state"};
    int result = config->listen.count ? TIERCE_OK : read_top_key(config, &listen, NULL);
    return result || config->state_dir ? result : read_top_key(config, &state_dir, NULL);
}

static int read_config(struct config *config, const char *path) {
    int result = document_read(&config->document, path);
    if (result)
        return result;
    const char *slash = strrchr(path, '/');
    config->folder =
        slash ? document_format(&config->document, "%.*s", (int)max_i64(slash - path, 1), path)
              : ".";
    if (!config->folder)
        return TIERCE_ENOMEM;
    config->cache = TIERCE_INIT(tierce_options);
    config->limits = (struct config_limits){.connections = 16384, .pipeline = 1024};
    if ((result = setting_map(config, &config->document.root, read_top_key, NULL)) ||
        (result = settings_of_spaces(config)) || (result = settings_of_feeds(config)) ||
        (result = fill_defaults(config)) ||
        (result = require_secret(config, &config->listen, config->password, "password")))
        return result;
    return require_secret(config, &config->admin.listen, config->admin.token, "token");
}

int config_load(struct config **config, const char *path) {
    if (!(*config = calloc(1, sizeof **config)))
        return tierce__out_of_memory();
    int result = read_config(*config, path);
    if (result) {
        config_free(*config);
        *config = NULL;
    }
    return result;
}

void config_free(struct config *config) {
    if (config)
        document_free(&config->document);
    free(config);
}

int config_blame(const struct config *config, const struct node *section) {
    const char *message = tierce_error();
    int line = section ? section->line : 1;
    size_t longest = 0;
    for (size_t i = 0; section && section->kind == NODE_MAP && i < section->count; i++) {
        size_t size = strlen(section->items[i].key);
        if (size > longest && strncmp(message, section->items[i].key, size) == 0 && message[size] &&
            strchr(":_ ", message[size])) {
            longest = size;
            line = section->items[i].line;
        }
    }
    return document_fail(&config->document, line, "%s", message);
}
