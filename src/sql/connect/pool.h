/* A database's connections. One is lent for one piece of work, so a load may run on any thread, a
 * nested one too.
 *
 * A name may come to lead to another server while the old one goes on answering. So a connection
 * is trusted only for a while after a new one last reached the same server in the same role.
 *
 * While the server grants no more connections, jobs wait for those that there are. */
#ifndef TIERCE_SQL_POOL_H
#define TIERCE_SQL_POOL_H

#include <pthread.h>

#include "sql/connect/connection.h"
#include "sql/connect/crowding.h"
#include "sql/connect/datasets.h"
#include "sql/connect/dial.h"

#define TRUSTED_FOR (25 * SECOND)

struct pool {
    const struct driver *driver;
    struct address address;
    /* Called under the lock after each attempt to connect. */
    void (*dialed)(struct pool *pool);

    pthread_mutex_t lock;   /* guards the rest */
    struct list idle, lent; /* most recently used last */
    size_t connections, workers;
    struct list waiting;  /* jobs without a connection, in order */
    pthread_cond_t freed; /* one of them may be able to go on */
    struct crowding crowding;
    struct target first; /* where the last connection went */
    struct datasets datasets;
    int64_t dialed_at, used_at;
};

enum lending {
    LEND_SHARED, /* an idle connection if there is one, which goes back to the pool */
    LEND_OWN,    /* a new one in place of an idle one, which is then closed */
    LEND_EXTRA   /* a new one beside the idle ones, which is then closed; it never waits */
};

struct pool_job {
    enum outcome (*run)(struct connection *connection, void *user);
    void *user;
    int64_t limit_ms; /* on each statement; with LEND_SHARED, the deadline may lower it */
    int64_t deadline;
    enum lending lending;
};

void tierce__sql_pool_init(struct pool *pool);
void tierce__sql_pool_free(struct pool *pool);

/* The pool closes connections beyond one for each worker that is left. */
void tierce__sql_pool_worker_began(struct pool *pool);
void tierce__sql_pool_worker_ended(struct pool *pool);

/* Runs a job, and again on a new connection if an old one turns out stale or lost.
 * SQL_LOST if it gets none. */
enum outcome tierce__sql_pool_run(struct pool *pool, const struct pool_job *job);

/* Closes the idle connections that are no longer trusted. */
void tierce__sql_pool_expire(struct pool *pool);

/* Closes the idle connections now, and the others as they come back. */
void tierce__sql_pool_distrust(struct pool *pool);

#endif
