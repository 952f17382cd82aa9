/* The origins, defaults and spaces sections. */
#include "base/error.h"
#include "server/config/setting.h"
#include "sql/program.h"

static int read_origin_key(struct config *config, const struct node *node, void *target) {
    struct config_origin *origin = target;
    if (key_is(node, "url"))
        return setting_secret(config, node, &origin->url);
    if (key_is(node, "dataset"))
        return setting_secret(config, node, &origin->dataset);
    if (key_is(node, "follow"))
        return setting_follow(config, node, &origin->follow);
    return setting_option(config, node, TIERCE_SCOPE_ORIGIN, node->key, &origin->options);
}

static int read_origin(struct config *config, const struct node *node, void *unused) {
    (void)unused;
    struct config_origin *origin = &config->origins[config->origin_count++];
    *origin = (struct config_origin){.node = node, .options = TIERCE_INIT(tierce_origin_options)};
    int result = setting_map(config, node, read_origin_key, origin);
    if (!result && origin->dataset && !origin->url)
        return setting_fail(config, node_find(node, "dataset"),
                            "only an origin with a url takes it");
    return result;
}

static int read_filter_key(struct config *config, const struct node *node, void *target) {
    struct config_space *space = target;
    if (key_is(node, "query"))
        return setting_text(config, node, &space->sql.filter_query);
    const char *name = document_format(&config->document, "filter_%s", node->key);
    return name ? setting_option(config, node, TIERCE_SCOPE_SPACE, name, &space->options)
                : TIERCE_ENOMEM;
}

static int read_tags(struct config *config, const struct node *node, tierce_sql_options *sql) {
    const struct node *items;
    int result = setting_list(config, node, &items, &sql->tag_count);
    if (result)
        return result;
    const char **tags = document_allocate(&config->document, sql->tag_count * sizeof *tags);
    if (!tags)
        return TIERCE_ENOMEM;
    for (size_t i = 0; i < sql->tag_count; i++)
        tags[i] = items[i].text;
    sql->tags = tags;
    return TIERCE_OK;
}

static int read_part(struct config *config, const struct node *node, tierce_sql_part *part) {
    const char *text = node->kind == NODE_TEXT ? node->text : "";
    size_t size = strcspn(text, " \t");
    const char *type = text + size + strspn(text + size, " \t");
    if (!*type)
        return setting_fail(config, node,
                            "write each part as its name and its type: [tenant int, sku text]");
    if (!(part->name = document_format(&config->document, "%.*s", (int)size, text)))
        return TIERCE_ENOMEM;
    return tierce_sql_parse_id_type(type, &part->type) ? setting_fail(config, node, tierce_error())
                                                       : TIERCE_OK;
}

static int read_parts(struct config *config, const struct node *node, tierce_sql_options *sql) {
    tierce_sql_part *parts = document_allocate(&config->document, node->count * sizeof *parts);
    if (!parts)
        return TIERCE_ENOMEM;
    for (size_t i = 0; i < node->count; i++) {
        int result = read_part(config, &node->items[i], &parts[i]);
        if (result)
            return result;
        if (tierce__sql_check_parts(parts, i + 1))
            return setting_fail(config, &node->items[i], tierce_error());
    }
    sql->id = node->count ? 0 : TIERCE_SQL_NO_ID;
    sql->parts = parts;
    sql->part_count = node->count;
    return TIERCE_OK;
}

static int read_id(struct config *config, const struct node *node, tierce_sql_options *sql) {
    if (node->kind == NODE_LIST)
        return read_parts(config, node, sql);
    if (node->kind == NODE_MAP || (node->kind == NODE_TEXT && strpbrk(node->text, " ,")))
        return setting_fail(config, node,
                            "expected a type, or a list of parts: [tenant int, sku text]");
    const char *text;
    int result = setting_text(config, node, &text);
    sql->part_count = 0;
    return result || !tierce_sql_parse_id_type(text, &sql->id)
               ? result
               : setting_fail(config, node, tierce_error());
}

static int read_choice(struct config *config, const struct node *node, struct config_space *space) {
    const char *text;
    int result = setting_text(config, node, &text);
    if (result)
        return result;
    if (key_is(node, "origin")) {
        for (size_t i = 0; i < config->origin_count; i++)
            if (key_is(config->origins[i].node, text)) {
                space->origin = &config->origins[i];
                return TIERCE_OK;
            }
        return setting_fail(config, node, "no such name under origins");
    }
    result = tierce_sql_parse_result(text, &space->sql.result);
    return result ? setting_fail(config, node, tierce_error()) : TIERCE_OK;
}

/* A space may have these two limits of its own. */
static int read_own_limit(const struct config *config, const struct node *node,
                          tierce_space_options *options) {
    tierce_origin_options own = TIERCE_INIT(tierce_origin_options);
    own.max_loads = options->max_loads;
    own.load_timeout_ms = options->load_timeout_ms;
    int result = setting_option(config, node, TIERCE_SCOPE_ORIGIN, node->key, &own);
    options->max_loads = own.max_loads;
    options->load_timeout_ms = own.load_timeout_ms;
    return result;
}

static int read_default_key(struct config *config, const struct node *node, void *target) {
    struct config_space *space = target;
    if (key_is(node, "id"))
        return read_id(config, node, &space->sql);
    if (key_is(node, "origin") || key_is(node, "result"))
        return read_choice(config, node, space);
    if (key_is(node, "max_loads") || key_is(node, "load_timeout"))
        return read_own_limit(config, node, &space->options);
    if (key_is(node, "id_column"))
        return setting_text(config, node, &space->sql.id_column);
    if (key_is(node, "filter"))
        return setting_map(config, node, read_filter_key, space);
    return setting_option(config, node, TIERCE_SCOPE_SPACE, node->key, &space->options);
}

static int read_space_key(struct config *config, const struct node *node, void *target) {
    struct config_space *space = target;
    if (key_is(node, "query"))
        return setting_text(config, node, &space->sql.query);
    if (key_is(node, "batch_query"))
        return setting_text(config, node, &space->sql.batch_query);
    if (key_is(node, "tags"))
        return read_tags(config, node, &space->sql);
    if (key_is(node, "changes"))
        return setting_changes(config, node, space);
    return read_default_key(config, node, space);
}

static int refuse_keys(const struct config *config, const struct node *space,
                       const char *const *keys, const char *why) {
    for (; *keys; keys++)
        if (node_find(space, *keys))
            return setting_fail(config, node_find(space, *keys), why);
    return TIERCE_OK;
}

static int check_query(const struct config *config, struct config_space *space) {
    static const char *const query_keys[] = {"batch_query", "result", "id_column",
                                             "tags",        "filter", NULL};
    const struct node *query = node_find(space->node, "query");
    const struct node *filter = node_find(space->node, "filter");
    if (!query)
        return refuse_keys(config, space->node, query_keys, "only a space with a query takes it");
    if (!space->origin && config->origin_count == 1)
        space->origin = config->origins;
    if (!space->origin)
        return setting_fail(config, query,
                            config->origin_count ? "say which database runs it, with \"origin:\""
                                                 : "add its database under \"origins:\"");
    if (!space->origin->url)
        return setting_fail(config, query, "its origin has no url");
    if (!space->sql.id && !space->sql.part_count)
        return setting_fail(config, query,
                            "the space needs \"id:\": int, uuid, text, text_ci, date, a list of "
                            "parts, or [] for none");
    if (filter && !space->sql.filter_query)
        return setting_fail(config, filter, "it needs a query that selects every id");
    return TIERCE_OK;
}

static int apply_parts(const struct config *config, struct config_space *space) {
    tierce_sql_options *sql = &space->sql;
    if (!sql->part_count && sql->id != TIERCE_SQL_NO_ID)
        return TIERCE_OK;
    if (key_is(space->node, CATCH_ALL_SPACE)) {
        const struct node *id = node_find(space->node, "id");
        sql->id = 0;
        sql->part_count = 0;
        return id ? setting_fail(config, id, "in \"*\" the whole key is the id, so it has no parts")
                  : TIERCE_OK;
    }
    if (!node_find(space->node, "id_column"))
        sql->id_column = NULL; /* the default is for other spaces */
    space->options.parts = tierce__sql_parts_option(sql->part_count);
    return TIERCE_OK;
}

static int read_space(struct config *config, const struct node *node, void *defaults) {
    struct config_space *space = &config->spaces[config->space_count++];
    *space = *(const struct config_space *)defaults;
    space->node = node;
    /* Sessions and tokens end up there, which must not outlive their time. */
    if (key_is(node, CATCH_ALL_SPACE))
        space->options.stale_if_error_ms = TIERCE_OFF;
    int result;
    if ((result = setting_map(config, node, read_space_key, space)) ||
        (result = apply_parts(config, space)) || (result = check_query(config, space)) ||
        !space->origin)
        return result;
    /* The limits under "defaults:" are for spaces that have no origin to take them from. */
    if (!node_find(node, "max_loads"))
        space->options.max_loads = 0;
    if (!node_find(node, "load_timeout"))
        space->options.load_timeout_ms = 0;
    return TIERCE_OK;
}

int settings_of_spaces(struct config *config) {
    struct document *document = &config->document;
    const struct node *origins = node_find(&document->root, "origins");
    const struct node *spaces = node_find(&document->root, "spaces");
    if (!spaces || (!spaces->count && spaces->kind != NODE_TEXT))
        return document_fail(document, spaces ? spaces->line : 1,
                             "name at least one space under \"spaces:\"");
    config->origins =
        document_allocate(document, origins ? origins->count * sizeof *config->origins : 0);
    config->spaces = document_allocate(document, spaces->count * sizeof *config->spaces);
    if (!config->origins || !config->spaces)
        return TIERCE_ENOMEM;

    struct config_space defaults = {.options = TIERCE_INIT(tierce_space_options),
                                    .sql = TIERCE_INIT(tierce_sql_options)};
    const struct node *section = node_find(&document->root, "defaults");
    int result;
    if ((result = setting_map(config, origins, read_origin, NULL)) ||
        (result = setting_map(config, section, read_default_key, &defaults)))
        return result;
    if (defaults.sql.filter_query)
        return setting_fail(config, node_find(section, "filter"), "its query belongs to one space");
    return setting_map(config, spaces, read_space, &defaults);
}
