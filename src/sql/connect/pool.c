#include "sql/connect/pool.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sql/fail.h"

static struct connection *connection_at(struct list *link) {
    return CONTAINER_OF(link, struct connection, link);
}

/* It is in no list. */
static void close_connection(struct pool *pool, struct connection *connection) {
    tierce__sql_connection_close(connection);
    pthread_mutex_lock(&pool->lock);
    pool->connections--;
    pthread_mutex_unlock(&pool->lock);
}

/* Closes the connection that has been idle longest, if there are more than `most`. */
static void trim(struct pool *pool, size_t most) {
    pthread_mutex_lock(&pool->lock);
    struct list *oldest = pool->connections > most ? list_pop(&pool->idle) : NULL;
    pthread_mutex_unlock(&pool->lock);
    if (oldest)
        close_connection(pool, connection_at(oldest));
}

void tierce__sql_pool_expire(struct pool *pool) {
    struct list expired;
    list_init(&expired);
    int64_t now = clock_now();
    pthread_mutex_lock(&pool->lock);
    for (struct list *link = pool->idle.next, *next; link != &pool->idle; link = next) {
        next = link->next;
        if (connection_at(link)->trusted_until <= now) {
            list_remove(link);
            list_append(&expired, link);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    for (struct list *link; (link = list_pop(&expired));)
        close_connection(pool, connection_at(link));
}

/* Judges the open connections by a new one. Without one, none is trusted any more. */
static void judge(struct pool *pool, const struct connection *fresh) {
    struct list *lists[] = {&pool->idle, &pool->lent};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (struct list *link = lists[i]->next; link != lists[i]; link = link->next) {
            struct connection *old = connection_at(link);
            if (!fresh || tierce__sql_dataset_of(&pool->datasets, old->server) != fresh->dataset)
                old->trusted_until = 0;
            else if (old->trusted_until && old->server == fresh->server &&
                     old->session.instance == fresh->session.instance)
                old->trusted_until = max_i64(old->trusted_until, fresh->trusted_until);
        }
    }
}

void tierce__sql_pool_distrust(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    judge(pool, NULL);
    pthread_mutex_unlock(&pool->lock);
    tierce__sql_pool_expire(pool);
}

static void admit(struct pool *pool, struct connection *connection, int64_t dialed_at) {
    const struct buffer *identity = &connection->session.identity;
    connection->server = hash_bytes(identity->data, identity->size, 0);
    tierce__sql_datasets_note(&pool->datasets, connection->server, dialed_at);
    connection->dataset = tierce__sql_dataset_of(&pool->datasets, connection->server);
    connection->trusted_until = dialed_at + TRUSTED_FOR;
    judge(pool, connection);
    list_append(&pool->lent, &connection->link);
}

static struct connection *open_connection(struct pool *pool, const struct pool_job *job) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        sql_out_of_memory();
        return NULL;
    }
    connection->driver = pool->driver;
    connection->session = (struct session){
        .address = &pool->address, .limit_ms = job->limit_ms, .deadline = job->deadline};
    list_init(&connection->statements);
    int64_t now = clock_now();
    pthread_mutex_lock(&pool->lock);
    pool->connections++;
    pool->dialed_at = now;
    struct target first = pool->first;
    pthread_mutex_unlock(&pool->lock);

    bool connected = tierce__sql_dial(pool->driver, &connection->session, &first);
    if (connected && connection->session.identity.failed) {
        tierce__sql_hang_up(pool->driver, &connection->session);
        connected = !sql_out_of_memory();
    }
    pthread_mutex_lock(&pool->lock);
    if (connected) {
        pool->first = first;
        admit(pool, connection, now);
    } else {
        pool->connections--;
        pool->datasets.looks = 0;
    }
    pool->dialed(pool);
    pthread_mutex_unlock(&pool->lock);
    if (!connected)
        free(connection);
    return connected ? connection : NULL;
}

static struct connection *take_idle(struct pool *pool, int64_t limit_ms) {
    struct connection *found = NULL;
    int64_t now = clock_now();
    pthread_mutex_lock(&pool->lock);
    pool->used_at = now;
    for (struct list *link = pool->idle.prev; link != &pool->idle && !found; link = link->prev) {
        struct connection *connection = connection_at(link);
        if (connection->session.limit_ms == limit_ms && connection->trusted_until > now)
            found = connection;
    }
    if (found) {
        list_remove(&found->link);
        list_append(&pool->lent, &found->link);
        found->dataset = tierce__sql_dataset_of(&pool->datasets, found->server);
    }
    pthread_mutex_unlock(&pool->lock);
    return found;
}

static enum outcome run_on(struct pool *pool, struct connection *connection,
                           const struct pool_job *job) {
    connection->session.deadline = job->deadline;
    enum outcome outcome = job->run(connection, job->user);
    pthread_mutex_lock(&pool->lock);
    list_remove(&connection->link);
    bool kept =
        !spoils_connection(outcome) && job->lending == LEND_SHARED && connection->trusted_until;
    if (kept)
        list_append(&pool->idle, &connection->link);
    pthread_mutex_unlock(&pool->lock);
    if (!kept)
        close_connection(pool, connection);
    /* Else each of the others would cost a timeout of its own. */
    if (outcome == SQL_LOST)
        tierce__sql_pool_distrust(pool);
    return outcome;
}

enum outcome tierce__sql_pool_run(struct pool *pool, const struct pool_job *job) {
    struct connection *connection =
        job->lending == LEND_SHARED ? take_idle(pool, job->limit_ms) : NULL;
    if (connection) {
        enum outcome outcome = run_on(pool, connection, job);
        if ((outcome != SQL_STALE && outcome != SQL_LOST) || clock_now() >= job->deadline)
            return outcome;
    }
    tierce__sql_pool_expire(pool);
    if (job->lending == LEND_OWN)
        trim(pool, 0);
    connection = open_connection(pool, job);
    return connection ? run_on(pool, connection, job) : SQL_FAILED;
}

void tierce__sql_pool_worker_began(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->workers++;
    pthread_mutex_unlock(&pool->lock);
}

void tierce__sql_pool_worker_ended(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    size_t workers = --pool->workers;
    pthread_mutex_unlock(&pool->lock);
    trim(pool, workers);
}

void tierce__sql_pool_init(struct pool *pool) {
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&pool->idle);
    list_init(&pool->lent);
}

void tierce__sql_pool_free(struct pool *pool) {
    tierce__sql_pool_distrust(pool);
    tierce__sql_address_free(&pool->address);
    pthread_mutex_destroy(&pool->lock);
}
