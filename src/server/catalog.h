/* The spaces of one config, and the way from a key to its space and id. A catalog does not
 * change once it is open, except that it gains databases: a reload makes another. */
#ifndef TIERCE_SERVER_CATALOG_H
#define TIERCE_SERVER_CATALOG_H

#include <stdatomic.h>

#include "server/backend.h"
#include "server/text.h"

struct served_space {
    struct bytes name; /* followed by a NUL */
    const struct config_space *config;
    tierce_space *space;
    tierce_sql_query *query; /* or NULL */
    tierce_space_options options;
    bool is_database;     /* it is "*", or one like it */
    int64_t usual_ttl_ms; /* of a value that is stored without a lifetime: 0 or TIERCE_FOREVER */
};

struct database {
    char name[4];
    atomic_bool is_open; /* its route is complete */
    struct served_space route;
};

struct catalog {
    const struct config *config;
    const struct served_space *catch_all;
    struct backend *backend;
    struct database *databases; /* by their numbers; the first is not used */
    bool has_bare_keys;
    size_t count;
    struct served_space routes[]; /* sorted by name */
};

/* Makes the cache's spaces those of `config`, where they were those of `old`, which may be NULL.
 * On failure they stay as they were. */
int catalog_open(struct catalog **catalog, struct backend *backend, const struct config *config,
                 const struct catalog *old);

/* Frees the queries that `kept` does not share. With no `kept`, they are left to the backend. */
void catalog_free(struct catalog *catalog, const struct catalog *kept);

/* A space of the config, or a database by its name: "*1" to "*15". */
const struct served_space *catalog_space(const struct catalog *catalog, struct bytes name);

/* The "*" of a connection that has selected this number, or NULL. For any but 0, tierce_error then
 * says why. */
const struct served_space *catalog_database(const struct catalog *catalog, size_t number);

/* NULL if the key is in no space. `*id` gets the rest of the key. `likely` may be NULL. */
const struct served_space *catalog_find(const struct catalog *catalog,
                                        const struct served_space *likely, struct bytes key,
                                        struct bytes *id);

/* It has no parts, so its name is its only key. */
static inline bool route_is_bare(const struct served_space *route) {
    return route->config->sql.id == TIERCE_SQL_NO_ID;
}

/* Brings `*id` to its one form, which may be left in `room`. False if no row can have it. */
bool route_normalize(const struct served_space *route, struct bytes *id, tierce_sql_id *room);

struct key_text {
    size_t size;
    char text[TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID];
};

/* Writes <space>:<id>, without the colon if either is empty. */
struct bytes key_write(struct key_text *key, struct bytes space, struct bytes id);

/* The key that leads to this id, which for "*" is the id itself. */
struct bytes key_for_clients(struct key_text *key, const char *space, struct bytes id);

#endif
