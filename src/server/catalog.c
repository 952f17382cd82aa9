#include "server/catalog.h"

#include <assert.h>
#include <stdlib.h>

#include "base/error.h"
#include "sql/program.h"

static int compare_routes(const void *a, const void *b) {
    return bytes_compare(((const struct served_space *)a)->name,
                         ((const struct served_space *)b)->name);
}

static const struct served_space *find_space(const struct catalog *catalog, struct bytes name) {
    if (!catalog)
        return NULL;
    struct served_space wanted = {.name = name};
    return bsearch(&wanted, catalog->routes, catalog->count, sizeof wanted, compare_routes);
}

const struct served_space *catalog_database(const struct catalog *catalog, size_t number) {
    struct database *database = &catalog->databases[number];
    struct databases *shared = &catalog->backend->databases;
    if (!number || database->is_open)
        return number ? &database->route : catalog->catch_all;
    pthread_mutex_lock(&shared->lock);
    if (!catalog->catch_all || catalog->catch_all->query || !shared->options) {
        tierce__explain("other databases need a space \"*\" without a query");
    } else if (!database->is_open &&
               (shared->spaces[number] ||
                !tierce_space_open(&shared->spaces[number], catalog->backend->cache, database->name,
                                   shared->options))) {
        database->route = *catalog->catch_all;
        database->route.name = bytes_of(database->name);
        database->route.space = shared->spaces[number];
        database->is_open = true;
    }
    pthread_mutex_unlock(&shared->lock);
    return database->is_open ? &database->route : NULL;
}

const struct served_space *catalog_space(const struct catalog *catalog, struct bytes name) {
    const struct served_space *route = find_space(catalog, name);
    for (size_t number = 1; !route && name.size && name.data[0] == '*' && number < DATABASES;
         number++)
        if (bytes_equal(name, bytes_of(catalog->databases[number].name)))
            route = catalog_database(catalog, number);
    return route;
}

const struct served_space *catalog_find(const struct catalog *catalog,
                                        const struct served_space *likely, struct bytes key,
                                        struct bytes *id) {
    const struct served_space *route = NULL;
    if (likely && key.size > likely->name.size && key.data[likely->name.size] == ':' &&
        memcmp(key.data, likely->name.data, likely->name.size) == 0)
        route = likely;
    /* No name is the start of another, so the first match is the only one. */
    for (size_t i = 0; !route && i < key.size && i <= TIERCE_MAX_NAME; i++)
        if (key.data[i] == ':')
            route = catalog_space(catalog, (struct bytes){key.data, i});
    if (!route && catalog->has_bare_keys && (route = catalog_space(catalog, key))) {
        *id = bytes_after(key, key.size);
        if (route_is_bare(route))
            return route;
        route = NULL;
    }
    if (!route || route == catalog->catch_all) {
        *id = key;
        return catalog->catch_all;
    }
    *id = (struct bytes){key.data + route->name.size + 1, key.size - route->name.size - 1};
    return route;
}

bool route_normalize(const struct served_space *route, struct bytes *id, tierce_sql_id *room) {
    const tierce_sql_options *sql = &route->config->sql;
    if (!sql->id && !sql->part_count)
        return id->size && id->size <= TIERCE_MAX_ID;
    if (sql->part_count
            ? tierce_sql_normalize_parts(sql->parts, sql->part_count, id->data, id->size, room)
            : tierce_sql_normalize(sql->id, id->data, id->size, room))
        return route->query && tierce__sql_asks_malformed(route->query) &&
               !tierce_sql_normalize(TIERCE_SQL_TEXT, id->data, id->size, room);
    *id = (struct bytes){room->data, room->size};
    return true;
}

struct bytes key_write(struct key_text *key, struct bytes space, struct bytes id) {
    assert(space.size + 1 + id.size <= sizeof key->text);
    char *end = mempcpy(key->text, space.data, space.size);
    if (space.size && id.size)
        *end++ = ':';
    key->size = (size_t)((char *)mempcpy(end, id.data, id.size) - key->text);
    return (struct bytes){key->text, key->size};
}

struct bytes key_for_clients(struct key_text *key, const char *space, struct bytes id) {
    return key_write(key, bytes_of(strcmp(space, CATCH_ALL_SPACE) == 0 ? "" : space), id);
}

static const struct node *defaults_of(const struct catalog *catalog) {
    return node_find(&catalog->config->document.root, "defaults");
}

/* Opens the query. A space that is written as it was keeps the old one, and so its filter. */
static int prepare(struct served_space *route, const struct catalog *catalog,
                   const struct backend *backend, const struct catalog *old) {
    const struct config_space *space = route->config;
    const struct backend_origin *origin =
        space->origin ? backend_origin(backend, space->origin->node->key) : NULL;
    const struct served_space *before = find_space(old, route->name);
    route->is_database = bytes_equal(route->name, bytes_of(CATCH_ALL_SPACE));
    route->usual_ttl_ms = route->is_database && !node_find(space->node, "ttl") ? TIERCE_FOREVER : 0;
    route->options = space->options;
    route->options.origin = origin ? origin->origin : NULL;
    if (before && before->options.origin == route->options.origin &&
        node_equal(before->config->node, space->node) &&
        node_equal(defaults_of(old), defaults_of(catalog))) {
        /* Its origin may have begun or ceased to be followed, and then it needs an update. */
        if (space_is_fed(before->config) == space_is_fed(space))
            route->space = before->space;
        route->query = before->query;
    } else if (space->sql.query) {
        if (!origin || !origin->db)
            return document_fail(&catalog->config->document, space->node->line,
                                 "its origin gets a url only at a restart");
        if (tierce_sql_query_open(&route->query, origin->db, &space->sql))
            return config_blame(catalog->config, space->node);
        if (backend->log && tierce__sql_batch_objection(route->query))
            log_line(backend->log, TIERCE_LOG_WARNING,
                     "space %s loads each id alone, as batch_query could disagree with query: %s",
                     route->name.data, tierce__sql_batch_objection(route->query));
    }
    if (route->query)
        tierce_sql_fill_space(route->query, &route->options);
    if (backend->rehearsal) {
        route->options.scan = NULL;
        route->options.dataset = NULL;
    }
    return TIERCE_OK;
}

static int install(struct served_space *route, tierce *cache, const struct served_space *before) {
    if (!before)
        return tierce_space_open(&route->space, cache, route->name.data, &route->options);
    route->space = before->space;
    return tierce_space_update(route->space, &route->options);
}

/* Takes back a change that failed half way. A space that opens again gets its old handle. */
static void restore(const struct catalog *old, const struct catalog *failed, tierce *cache) {
    char error[ERROR_SIZE];
    snprintf(error, sizeof error, "%s", tierce_error());
    for (size_t i = 0; i < failed->count; i++)
        if (failed->routes[i].space && !find_space(old, failed->routes[i].name))
            tierce_space_close(failed->routes[i].space);
    for (size_t i = 0; old && i < old->count; i++) {
        struct served_space route = old->routes[i];
        install(&route, cache, find_space(failed, route.name));
    }
    tierce__fail(TIERCE_EINVAL, "%s", error);
}

static int install_all(struct catalog *catalog, tierce *cache, const struct catalog *old) {
    for (size_t i = 0; old && i < old->count; i++)
        if (!find_space(catalog, old->routes[i].name))
            tierce_space_close(old->routes[i].space);
    for (size_t i = 0; i < catalog->count; i++) {
        struct served_space *route = &catalog->routes[i];
        if (!route->space && install(route, cache, find_space(old, route->name))) {
            int result = config_blame(catalog->config, route->config->node);
            for (size_t j = i; j < catalog->count; j++) {
                const struct served_space *before = find_space(old, catalog->routes[j].name);
                catalog->routes[j].space = before ? before->space : NULL;
            }
            restore(old, catalog, cache);
            return result;
        }
    }
    return TIERCE_OK;
}

/* The open databases follow the options of "*". One that cannot is closed until its next use. */
static void follow_catch_all(const struct catalog *catalog) {
    struct databases *shared = &catalog->backend->databases;
    const struct served_space *model = catalog->catch_all;
    pthread_mutex_lock(&shared->lock);
    shared->options = model && !model->query ? &model->options : NULL;
    for (tierce_space **space = shared->spaces; space < shared->spaces + DATABASES; space++)
        if (*space && (!shared->options || tierce_space_update(*space, shared->options))) {
            tierce_space_close(*space);
            *space = NULL;
        }
    pthread_mutex_unlock(&shared->lock);
}

int catalog_open(struct catalog **opened, struct backend *backend, const struct config *config,
                 const struct catalog *old) {
    *opened = NULL;
    struct catalog *catalog =
        calloc(1, sizeof *catalog + config->space_count * sizeof *catalog->routes +
                      DATABASES * sizeof *catalog->databases);
    if (!catalog)
        return tierce__out_of_memory();
    catalog->config = config;
    catalog->backend = backend;
    catalog->count = config->space_count;
    catalog->databases = (struct database *)(catalog->routes + catalog->count);
    for (unsigned i = 1; i < DATABASES; i++)
        snprintf(catalog->databases[i].name, sizeof catalog->databases[i].name, "*%u", i);
    int result = TIERCE_OK;
    for (size_t i = 0; i < catalog->count; i++) {
        struct served_space *route = &catalog->routes[i];
        route->name = bytes_of(config->spaces[i].node->key);
        route->config = &config->spaces[i];
        catalog->has_bare_keys |= route_is_bare(route);
        if (!result)
            result = prepare(route, catalog, backend, old);
    }
    qsort(catalog->routes, catalog->count, sizeof *catalog->routes, compare_routes);
    catalog->catch_all = find_space(catalog, bytes_of(CATCH_ALL_SPACE));
    if (!result)
        backend_survey(backend);
    if (result || (result = install_all(catalog, backend->cache, old))) {
        catalog_free(catalog, old);
        return result;
    }
    follow_catch_all(catalog);
    *opened = catalog;
    return TIERCE_OK;
}

void catalog_free(struct catalog *catalog, const struct catalog *kept) {
    for (size_t i = 0; catalog && kept && i < catalog->count; i++) {
        const struct served_space *route = &catalog->routes[i];
        const struct served_space *other = find_space(kept, route->name);
        if (route->query && (!other || other->query != route->query))
            tierce_sql_query_close(route->query);
    }
    free(catalog);
}
