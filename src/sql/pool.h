/* A database's connections, each with its prepared statements. A connection is
 * lent for one piece of work, so a load may run on any thread, a nested one too. */
#ifndef TIERCE_SQL_POOL_H
#define TIERCE_SQL_POOL_H

#include <pthread.h>

#include "base/list.h"
#include "sql/driver.h"

struct pool {
    const struct driver *driver;
    struct address address;
    pthread_mutex_t lock; /* guards the rest */
    struct list idle;     /* most recently used last */
    size_t connections, workers;
};

struct connection;

/* What to prepare. */
struct source {
    uint64_t key; /* never the same for two texts in one pool */
    const char *sql;
    const char *parameter;
    size_t width;
    bool integer_ids;
};

struct job {
    enum outcome (*run)(struct connection *connection, void *user);
    void *user;
    int64_t limit_ms;
    int64_t deadline;
    bool rare; /* its connection is not worth keeping */
};

void tierce__sql_pool_init(struct pool *pool, const struct driver *driver);
void tierce__sql_pool_free(struct pool *pool);

/* The pool closes connections beyond one for each worker that is left. */
void tierce__sql_pool_worker_began(struct pool *pool);
void tierce__sql_pool_worker_ended(struct pool *pool);

/* Runs a job, and again on a new connection if an old one turns out stale. */
enum outcome tierce__sql_pool_run(struct pool *pool, const struct job *job);

/* The statement lasts for the job. */
enum outcome tierce__sql_prepare(struct connection *connection, const struct source *source,
                                 struct statement **statement);
enum outcome tierce__sql_execute(struct connection *connection, struct statement *statement,
                                 const struct execution *execution);

#endif
