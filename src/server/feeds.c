#include "server/feeds.h"

#include <stdlib.h>

#include "base/error.h"
#include "sql/program.h"

int feed_request_make(struct feed_request *request, const struct backend *backend,
                      const struct config *config, const struct config_origin *origin) {
    tierce_sql_followed *spaces = calloc(config->space_count, sizeof *spaces);
    size_t count = 0;
    for (size_t i = 0; spaces && i < config->space_count; i++) {
        const struct config_space *space = &config->spaces[i];
        if (space->origin == origin && space_is_fed(space))
            spaces[count++] = (tierce_sql_followed){space->node->key, &space->sql, space->changes,
                                                    space->change_count};
    }
    *request = (struct feed_request){
        .db = backend_origin(backend, origin->node->key)->db,
        .options = {.size = sizeof request->options,
                    .origin = origin->node->key,
                    .spaces = spaces,
                    .space_count = count,
                    .url = origin->follow.url,
                    .folder = config->folder,
                    .publication = origin->follow.publication,
                    .max_wal_bytes = origin->follow.max_wal_bytes,
                    .log = backend->log ? log_from_cache : NULL,
                    .log_user = (void *)backend->log},
    };
    if (!spaces)
        return tierce__out_of_memory();
    if (count && !request->db)
        return document_fail(&config->document, origin->follow.node->line,
                             "its origin gets a url only at a restart");
    return TIERCE_OK;
}

void feed_request_free(struct feed_request *request) {
    free((void *)request->options.spaces);
}

static const char *after_word(const char *text, const char *word, const char *end) {
    size_t size = strlen(word);
    if (strncmp(text, word, size) != 0 || strncmp(text + size, end, strlen(end)) != 0)
        return NULL;
    return text + size + strlen(end);
}

/* The line of a table that the message names, or else that of `changes` or of the space. */
static int line_of_fault(const struct node *space, const char *message) {
    const struct node *changes = node_find(space, "changes");
    const char *rest = after_word(message, "changes", ": ");
    for (size_t i = 0; changes && i < changes->count; i++)
        if (after_word(rest ? rest : message, changes->items[i].key, ": "))
            return changes->items[i].line;
    return changes ? changes->line : space->line;
}

/* Puts a line before the library's error, which for one space begins with "space NAME: ". */
static int blame(const struct config *config, const struct config_origin *origin) {
    const char *name = after_word(tierce_error(), "space", " ");
    for (size_t i = 0; name && i < config->space_count; i++) {
        const struct node *space = config->spaces[i].node;
        const char *message = after_word(name, space->key, ": ");
        if (message)
            return document_fail(&config->document, line_of_fault(space, message), "%s",
                                 tierce_error());
    }
    return config_blame(config, origin->follow.node);
}

/* `*hash` stays as it is if the origin needs no feed. */
static int vet(const struct backend *backend, const struct config *config,
               const struct config_origin *origin, uint64_t *hash) {
    struct feed_request request;
    int result = feed_request_make(&request, backend, config, origin);
    if (!result && request.options.space_count &&
        tierce__sql_follow_vet(request.db, &request.options, hash))
        result = blame(config, origin);
    feed_request_free(&request);
    return result;
}

int feeds_vet(const struct backend *backend, const struct config *config) {
    int result = TIERCE_OK;
    uint64_t unused;
    for (size_t i = 0; i < config->origin_count && !result; i++)
        result = vet(backend, config, &config->origins[i], &unused);
    return result;
}

void feeds_init(struct feeds *feeds) {
    pthread_mutex_init(&feeds->lock, NULL);
    list_init(&feeds->running);
}

static bool is_running(struct feeds *feeds, const char *origin) {
    LIST_EACH (struct feed, feed, &feeds->running, link)
        if (strcmp(feed->origin, origin) == 0)
            return true;
    return false;
}

static int start(struct feeds *feeds, tierce *cache, const struct catalog *catalog,
                 const struct config_origin *origin, const struct feed_request *request) {
    const tierce_sql_follow_options *options = &request->options;
    struct feed *feed = calloc(1, sizeof *feed + options->space_count * sizeof(tierce_space *));
    if (!feed)
        return tierce__out_of_memory();
    snprintf(feed->origin, sizeof feed->origin, "%s", options->origin);
    feed->space_count = options->space_count;
    for (size_t i = 0; i < feed->space_count; i++)
        feed->spaces[i] = catalog_space(catalog, bytes_of(options->spaces[i].space))->space;
    if (tierce__sql_follow_vet(request->db, options, &feed->settings_hash) ||
        tierce_sql_follow(&feed->running, cache, request->db, options)) {
        free(feed);
        return blame(catalog->config, origin);
    }
    pthread_mutex_lock(&feeds->lock);
    list_append(&feeds->running, &feed->link);
    pthread_mutex_unlock(&feeds->lock);
    return TIERCE_OK;
}

int feeds_start(struct feeds *feeds, const struct backend *backend, const struct catalog *catalog) {
    const struct config *config = catalog->config;
    int result = TIERCE_OK;
    for (size_t i = 0; i < config->origin_count && !result; i++) {
        const struct config_origin *origin = &config->origins[i];
        struct feed_request request;
        result = feed_request_make(&request, backend, config, origin);
        if (!result && request.options.space_count && !is_running(feeds, origin->node->key))
            result = start(feeds, backend->cache, catalog, origin, &request);
        feed_request_free(&request);
    }
    return result;
}

static bool is_wanted(const struct feed *feed, const struct backend *backend,
                      const struct config *config) {
    uint64_t hash = ~feed->settings_hash;
    for (size_t i = 0; config && i < config->origin_count; i++)
        if (strcmp(config->origins[i].node->key, feed->origin) == 0)
            vet(backend, config, &config->origins[i], &hash);
    return hash == feed->settings_hash;
}

void feeds_stop(struct feeds *feeds, const struct backend *backend, const struct config *next) {
    LIST_EACH (struct feed, feed, &feeds->running, link) {
        if (is_wanted(feed, backend, next))
            continue;
        pthread_mutex_lock(&feeds->lock);
        list_remove(&feed->link);
        pthread_mutex_unlock(&feeds->lock);
        tierce_sql_feed_close(feed->running);
        free(feed);
    }
}

void feeds_visit(struct feeds *feeds, void (*visit)(const struct feed *feed, void *user),
                 void *user) {
    pthread_mutex_lock(&feeds->lock);
    LIST_EACH (struct feed, feed, &feeds->running, link)
        visit(feed, user);
    pthread_mutex_unlock(&feeds->lock);
}
