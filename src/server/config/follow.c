/* `follow` in an origin, and `changes` in a space. */
#include "server/config/setting.h"
#include "server/text.h"

static bool means_yes(const char *text) {
    struct bytes word = bytes_of(text);
    return word_is(word, "TRUE") || word_is(word, "YES") || word_is(word, "ON");
}

static bool means_no(const char *text) {
    struct bytes word = bytes_of(text);
    return word_is(word, "FALSE") || word_is(word, "NO") || word_is(word, "OFF");
}

static int read_follow_key(struct config *config, const struct node *node, void *target) {
    struct config_follow *follow = target;
    if (key_is(node, "url"))
        return setting_secret(config, node, &follow->url);
    if (key_is(node, "publication"))
        return setting_secret(config, node, &follow->publication);
    if (key_is(node, "max_wal"))
        return setting_size(config, node, &follow->max_wal_bytes);
    return setting_unknown(config, node);
}

int setting_follow(struct config *config, const struct node *node, struct config_follow *follow) {
    if (node->kind == NODE_TEXT && means_no(node->text))
        return TIERCE_OK;
    follow->node = node;
    if (node->kind == NODE_MAP)
        return setting_map(config, node, read_follow_key, follow);
    if (node->kind == NODE_TEXT && means_yes(node->text))
        return TIERCE_OK;
    return setting_fail(config, node,
                        "expected true, false, or a section with url, publication or max_wal");
}

static int read_rule(const struct config *config, const struct node *node,
                     tierce_sql_change *change) {
    struct bytes word = bytes_of(node->kind == NODE_TEXT ? node->text : "");
    change->table = node->key;
    if (word_is(word, "CLEAR") || word_is(word, "IGNORE")) {
        change->action = word_is(word, "CLEAR") ? TIERCE_SQL_CLEAR : TIERCE_SQL_IGNORE;
        return TIERCE_OK;
    }
    const struct node *rule = node->kind == NODE_MAP && node->count == 1 ? node->items : NULL;
    if (!rule || !(key_is(rule, "key") || key_is(rule, "lookup")))
        return document_fail(&config->document, node->line,
                             "changes: a table's rule is one of {key: \"{column}\"}, "
                             "{lookup: \"SELECT ...\"}, clear and ignore");
    change->action = key_is(rule, "key") ? TIERCE_SQL_KEY : TIERCE_SQL_LOOKUP;
    return setting_text(config, rule, &change->text);
}

/* A row may concern several keys, so a table may have a list of rules. */
static size_t count_rules(const struct node *table) {
    return table->kind == NODE_LIST && table->count ? table->count : 1;
}

int setting_changes(struct config *config, const struct node *node, struct config_space *space) {
    if (node->kind != NODE_MAP || !node->count)
        return setting_fail(config, node, "expected lines of the form \"table: rule\"");
    size_t count = 0;
    for (size_t i = 0; i < node->count; i++)
        count += count_rules(&node->items[i]);
    tierce_sql_change *changes = document_allocate(&config->document, count * sizeof *changes);
    if (!changes)
        return TIERCE_ENOMEM;
    space->changes = changes;
    space->change_count = count;
    if (!space->origin && config->origin_count == 1)
        space->origin = config->origins;
    int result = TIERCE_OK;
    for (const struct node *table = node->items; table < node->items + node->count; table++) {
        const struct node *rules = table->kind == NODE_LIST && table->count ? table->items : table;
        for (size_t i = 0; i < count_rules(table) && !result; i++)
            result = read_rule(config, &rules[i], changes++);
    }
    return result;
}

static int check_followed(const struct config *config, const struct node *followed) {
    const struct node *origins = node_find(&config->document.root, "origins");
    if (followed && (means_yes(followed->text) || means_no(followed->text)) &&
        !node_find(origins, followed->text))
        return setting_fail(config, followed,
                            "it takes the name of an origin that another node follows; to follow "
                            "one here, give it \"follow: true\"");
    return TIERCE_OK;
}

static int settle_space(const struct config *config, struct config_space *space) {
    const struct node *changes = node_find(space->node, "changes");
    const struct node *followed = node_find(space->node, "followed");
    if (changes && !space->origin)
        return setting_fail(config, changes,
                            config->origin_count
                                ? "say which database has these tables, with \"origin:\""
                                : "add its database under \"origins:\", with \"follow: true\"");
    if (changes && !space->origin->follow.node)
        return setting_fail(config, changes, "its origin needs \"follow: true\"");
    if (!space_is_fed(space))
        return check_followed(config, followed);
    if (followed && !key_is(space->origin->node, followed->text))
        return setting_fail(config, followed,
                            "its own origin is followed here, so leave the line out");
    space->options.followed = space->origin->node->key;
    return TIERCE_OK;
}

int settings_of_feeds(struct config *config) {
    for (size_t i = 0; i < config->origin_count; i++)
        if (config->origins[i].follow.node && !config->origins[i].url)
            return setting_fail(config, config->origins[i].follow.node,
                                "only an origin with a url takes it");
    const struct node *defaults = node_find(&config->document.root, "defaults");
    int result = check_followed(config, node_find(defaults, "followed"));
    for (size_t i = 0; i < config->space_count && !result; i++)
        result = settle_space(config, &config->spaces[i]);
    return result;
}
