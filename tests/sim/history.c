#include "history.h"

#include <string.h>

#include "base/hash.h"
#include "base/list.h"

struct limits limits_default(void) {
    return (struct limits){.max_lag_ms = 5000,
                           .redis_timeout_ms = 100,
                           .memory_bytes = 64 << 20,
                           .recovery_ms = 2000,
                           .has_redis = true};
}

struct space_rules space_rules_default(const char *name) {
    return (struct space_rules){.name = name,
                                .ttl_ms = 600000,
                                .absent_ttl_ms = 30000,
                                .stale_ms = 600000,
                                .second_delete_ms = 1000,
                                .load_timeout_ms = 2000,
                                .max_loads = 16,
                                .if_error_ms = 600000,
                                .jitter_percent = 15,
                                .refresh_ahead_percent = 20,
                                .l1_ttl_ms = 60000,
                                .breaker_failures = 8,
                                .breaker_pause_ms = 1000,
                                .outage_reloads = 100};
}

struct history *history_new(void) {
    struct history *history = must(calloc(1, sizeof *history));
    history->limits = limits_default();
    return history;
}

static void drop_name(struct map_node *node) {
    free(node);
}

void history_free(struct history *history) {
    tierce__map_free(&history->names, drop_name);
    free(history->spaces.at);
    free(history->events.at);
    free(history);
}

static const char *keep(struct history *history, const char *text) {
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    uint64_t hash = hash_bytes(text, size, 0);
    for (struct map_node *node = map_first(&history->names, hash); node; node = map_next(node))
        if (!strcmp(CONTAINER_OF(node, struct name, node)->text, text))
            return CONTAINER_OF(node, struct name, node)->text;
    struct name *name = must(malloc(sizeof *name + size));
    name->number = history->names.count;
    tierce__map_add(&history->names, &name->node, hash);
    return memcpy(name->text, text, size);
}

void history_set_limits(struct history *history, const struct limits *limits) {
    history->limits = *limits;
}

void history_add_space(struct history *history, const struct space_rules *rules) {
    struct space_rules *kept = PUSH(history->spaces);
    *kept = *rules;
    kept->name = keep(history, rules->name ? rules->name : "");
}

void history_add(struct history *history, const struct event *event) {
    struct event *kept = PUSH(history->events);
    *kept = *event;
    kept->name = keep(history, event->name ? event->name : "");
    kept->tags = keep(history, event->tags);
    if (!kept->end)
        kept->end = kept->begin;
}
