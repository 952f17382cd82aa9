/* Opening a database from its URL, and the hooks of its origin. */
#include <stdlib.h>

#include "sql/fail.h"
#include "sql/query.h"

#ifdef TIERCE_WITH_SQLITE
#define SQLITE_DRIVER (&tierce__sql_sqlite)
#else
#define SQLITE_DRIVER NULL
#endif
#ifdef TIERCE_WITH_POSTGRES
#define POSTGRES_DRIVER (&tierce__sql_postgres)
#else
#define POSTGRES_DRIVER NULL
#endif
#ifdef TIERCE_WITH_MYSQL
#define MYSQL_DRIVER (&tierce__sql_mysql)
#else
#define MYSQL_DRIVER NULL
#endif

static const struct scheme {
    const char *prefix;
    const struct driver *driver;
} schemes[] = {{"sqlite:", SQLITE_DRIVER},
               {"postgres://", POSTGRES_DRIVER},
               {"postgresql://", POSTGRES_DRIVER},
               {"mysql://", MYSQL_DRIVER},
               {"mariadb://", MYSQL_DRIVER}};

/* Part of such a password would be taken for the host or database, which errors name. */
static bool has_unescaped_password(const char *authority) {
    const char *at = strrchr(authority, '@');
    return at && authority + strcspn(authority, "@/?#") < at;
}

/* No message quotes the URL. */
static const struct driver *find_driver(const char *url) {
    for (const struct scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++) {
        size_t size = strlen(scheme->prefix);
        if (strncmp(url, scheme->prefix, size) != 0)
            continue;
        if (!scheme->driver)
            tierce__sql_fail(TIERCE_EINVAL, "this build has no driver for %s", scheme->prefix);
        else if (scheme->driver->dialect != DIALECT_SQLITE && has_unescaped_password(url + size))
            tierce__sql_fail(TIERCE_EINVAL,
                             "in a %s URL, write @ / ? # inside a part as %%40 %%2F %%3F %%23",
                             scheme->prefix);
        else
            return scheme->driver;
        return NULL;
    }
    tierce__sql_fail(TIERCE_EINVAL, "a database URL begins with sqlite:, postgres:// or mysql://");
    return NULL;
}

int tierce_sql_open(tierce_sql **db, const char *url, const char *folder) {
    if (db)
        *db = NULL;
    if (!db || !url)
        return tierce__sql_fail(TIERCE_EINVAL, "tierce_sql_open needs a URL and a place for db");
    const struct driver *driver = find_driver(url);
    if (!driver)
        return TIERCE_EINVAL;
    tierce_sql *opened = calloc(1, sizeof *opened);
    if (!opened)
        return sql_out_of_memory();
    tierce__sql_pool_init(&opened->pool, driver);
    list_init(&opened->queries);
    struct address *address = &opened->pool.address;
    int result = driver->locate(address, url, folder);
    if (result == TIERCE_OK && (address->target.failed || address->name.failed))
        result = sql_out_of_memory();
    if (result == TIERCE_OK)
        *db = opened;
    else
        tierce_sql_close(opened);
    return result;
}

void tierce_sql_close(tierce_sql *db) {
    if (!db)
        return;
    for (struct list *link; (link = list_pop(&db->queries));)
        tierce_sql_query_close(CONTAINER_OF(link, tierce_sql_query, link));
    tierce__sql_pool_free(&db->pool);
    free(db);
}

const char *tierce_sql_name(const tierce_sql *db) {
    return db->pool.address.name.data;
}

static void *worker_began(void *pool) {
    tierce__sql_pool_worker_began(pool);
    return pool;
}

static void worker_ended(void *thread_data, void *pool) {
    (void)thread_data;
    tierce__sql_pool_worker_ended(pool);
}

void tierce_sql_fill_origin(tierce_sql *db, tierce_origin_options *options) {
    options->thread_open = worker_began;
    options->thread_close = worker_ended;
    options->user = &db->pool;
    db->shared_limit_ms = options->load_timeout_ms;
}
