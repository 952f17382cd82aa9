#include "server/config/setting.h"

#include <inttypes.h>

#include "server/text.h"

enum { SMALLEST_SIZE = 1024 };

int setting_fail(const struct config *config, const struct node *node, const char *message) {
    size_t size = strlen(node->key);
    if (strncmp(message, node->key, size) == 0 && (message[size] == ':' || message[size] == ' '))
        return document_fail(&config->document, node->line, "%s", message);
    return document_fail(&config->document, node->line, "%s: %s", node->key, message);
}

int setting_unknown(const struct config *config, const struct node *node) {
    return document_fail(&config->document, node->line, "unknown key \"%s\"",
                         node_shown_key(node).text);
}

int setting_map(struct config *config, const struct node *map, setting_reader read, void *target) {
    if (!map || map->kind == NODE_EMPTY)
        return TIERCE_OK;
    if (map->kind != NODE_MAP)
        return setting_fail(config, map, "expected lines of the form \"key: value\"");
    int result = TIERCE_OK;
    for (size_t i = 0; i < map->count && !result; i++)
        result = read(config, &map->items[i], target);
    return result;
}

int setting_text(const struct config *config, const struct node *node, const char **text) {
    *text = node->kind == NODE_TEXT ? node->text : "";
    if (node->kind == NODE_EMPTY)
        return setting_fail(config, node, "the value is missing");
    if (node->kind != NODE_TEXT)
        return setting_fail(config, node,
                            "expected one value; put quotes around text with [ ], { } or \": \"");
    return TIERCE_OK;
}

static int filled_text(const struct config *config, const struct node *node, const char **text) {
    int result = setting_text(config, node, text);
    return result || **text ? result : setting_fail(config, node, "the value is empty");
}

int setting_secret(const struct config *config, const struct node *node, const char **secret) {
    int result = filled_text(config, node, secret);
    if (!result && (word_is(bytes_of(*secret), "NULL") || strcmp(*secret, "~") == 0))
        return setting_fail(config, node, "to have none, leave the line out");
    return result;
}

int setting_path(struct config *config, const struct node *node, const char **path) {
    int result = filled_text(config, node, path);
    if (result || **path == '/')
        return result;
    *path = document_format(&config->document, "%s/%s", config->folder, *path);
    return *path ? TIERCE_OK : TIERCE_ENOMEM;
}

int setting_count(const struct config *config, const struct node *node, int64_t most,
                  int64_t *count) {
    const char *text;
    int result = setting_text(config, node, &text);
    if (result || bytes_to_range(bytes_of(text), 1, most, count))
        return result;
    return document_fail(&config->document, node->line,
                         "%s: expected a whole number from 1 to %" PRId64, node->key, most);
}

int setting_size(const struct config *config, const struct node *node, int64_t *bytes) {
    const char *text;
    int result = setting_text(config, node, &text);
    if (result)
        return result;
    if (tierce_parse_size(text, bytes))
        return setting_fail(config, node, tierce_error());
    return *bytes < SMALLEST_SIZE ? setting_fail(config, node, "the least is 1KiB") : TIERCE_OK;
}

int setting_list(const struct config *config, const struct node *node, const struct node **items,
                 size_t *count) {
    *items = node->kind == NODE_LIST ? node->items : node;
    *count = node->kind == NODE_LIST ? node->count : 1;
    int result = TIERCE_OK;
    const char *text;
    for (size_t i = 0; i < *count && !result; i++)
        result = filled_text(config, &(*items)[i], &text);
    return result;
}

int setting_addresses(struct config *config, const struct node *node, struct address_list *list) {
    const struct node *items;
    int result = setting_list(config, node, &items, &list->count);
    if (result)
        return result;
    if (!(list->items = document_allocate(&config->document, list->count * sizeof *list->items)))
        return TIERCE_ENOMEM;
    for (size_t i = 0; i < list->count; i++) {
        if (address_parse(&list->items[i], items[i].text, config->folder))
            return setting_fail(config, &items[i], tierce_error());
        list->items[i].line = items[i].line;
    }
    return TIERCE_OK;
}

int setting_option(const struct config *config, const struct node *node, tierce_scope scope,
                   const char *name, void *options) {
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++)
        if (option->scope == scope && strcmp(option->name, name) == 0)
            break;
    if (!option)
        return setting_unknown(config, node);
    const char *text;
    int result = setting_text(config, node, &text);
    if (!result && (key_is(node, "fallback") || key_is(node, "schema")))
        text = node->verbatim;
    if (!result && tierce_option_set(scope, options, name, text))
        return document_fail(&config->document, node->line, "%s", tierce_error());
    return result;
}
