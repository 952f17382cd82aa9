#include "sql/pool.h"

#include <stdlib.h>

#include "base/clock.h"
#include "sql/fail.h"

/* For each connection. Servers limit the total, and closed queries leave theirs behind. */
enum { MOST_STATEMENTS = 128 };

struct cached_statement {
    struct list link;
    uint64_t key;
    size_t width;
    struct statement statement;
};

struct connection {
    struct list link;
    const struct driver *driver;
    struct session session;
    struct list statements; /* most recently used last */
    size_t statement_count;
};

static void drop_statement(struct connection *connection, struct session *session,
                           struct list *link) {
    struct cached_statement *cached = CONTAINER_OF(link, struct cached_statement, link);
    struct statement *statement = &cached->statement;
    connection->driver->release(session, statement);
    for (size_t i = 0; i < statement->column_count; i++)
        free(statement->columns[i].name);
    free(statement->columns);
    free(statement->cells);
    free(cached);
}

static enum outcome prepare_new(struct connection *connection, const struct source *source,
                                struct statement *statement) {
    const struct driver *driver = connection->driver;
    struct buffer sql = {0};
    statement->integer_ids = source->integer_ids;
    enum outcome outcome =
        tierce__sql_rewrite(&sql, driver->dialect, source->sql, source->parameter, source->width)
            ? SQL_FAILED
            : driver->prepare(&connection->session, statement, sql.data, source->width);
    tierce__buffer_free(&sql);
    if (outcome != SQL_DONE)
        return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome; /* no id was bound yet */
    if (!statement->column_count) {
        tierce__sql_fail(TIERCE_ELOAD, "the statement selects no columns");
        return SQL_FAILED;
    }
    statement->cells = calloc(statement->column_count, sizeof *statement->cells);
    return statement->cells ? SQL_DONE : tierce__sql_no_memory();
}

enum outcome tierce__sql_prepare(struct connection *connection, const struct source *source,
                                 struct statement **statement) {
    struct list *head = &connection->statements;
    for (struct list *link = head->prev; link != head; link = link->prev) {
        struct cached_statement *cached = CONTAINER_OF(link, struct cached_statement, link);
        if (cached->key == source->key && cached->width == source->width) {
            list_remove(link);
            list_append(head, link);
            *statement = &cached->statement;
            return SQL_DONE;
        }
    }
    if (connection->statement_count == MOST_STATEMENTS) {
        drop_statement(connection, &connection->session, list_pop(head));
        connection->statement_count--;
    }
    struct cached_statement *cached = calloc(1, sizeof *cached);
    if (!cached)
        return tierce__sql_no_memory();
    enum outcome outcome = prepare_new(connection, source, &cached->statement);
    if (outcome != SQL_DONE) {
        /* Telling the server would replace the message. */
        drop_statement(connection, NULL, &cached->link);
        return outcome;
    }
    cached->key = source->key;
    cached->width = source->width;
    list_append(head, &cached->link);
    connection->statement_count++;
    *statement = &cached->statement;
    return SQL_DONE;
}

enum outcome tierce__sql_execute(struct connection *connection, struct statement *statement,
                                 const struct execution *execution) {
    return connection->driver->execute(&connection->session, statement, execution);
}

static void close_connection(struct pool *pool, struct connection *connection) {
    pool->driver->disconnect(&connection->session);
    for (struct list *link; (link = list_pop(&connection->statements));)
        drop_statement(connection, NULL, link);
    free(connection);
    pthread_mutex_lock(&pool->lock);
    pool->connections--;
    pthread_mutex_unlock(&pool->lock);
}

static struct connection *open_connection(struct pool *pool, const struct job *job) {
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        sql_out_of_memory();
        return NULL;
    }
    connection->driver = pool->driver;
    connection->session = (struct session){.limit_ms = job->limit_ms, .deadline = job->deadline};
    list_init(&connection->statements);
    pthread_mutex_lock(&pool->lock);
    pool->connections++;
    pthread_mutex_unlock(&pool->lock);
    if (pool->driver->connect(&connection->session, pool->address.target.data) == SQL_DONE)
        return connection;
    tierce__sql_fail(TIERCE_ELOAD, "cannot connect to %s: %s", pool->address.name.data,
                     tierce_error());
    close_connection(pool, connection);
    return NULL;
}

/* Closes the connection that has been idle longest, if there are more than `most`. */
static void trim(struct pool *pool, size_t most) {
    pthread_mutex_lock(&pool->lock);
    struct list *oldest = pool->connections > most ? list_pop(&pool->idle) : NULL;
    pthread_mutex_unlock(&pool->lock);
    if (oldest)
        close_connection(pool, CONTAINER_OF(oldest, struct connection, link));
}

static struct connection *take_idle(struct pool *pool, int64_t limit_ms) {
    struct connection *found = NULL;
    pthread_mutex_lock(&pool->lock);
    for (struct list *link = pool->idle.prev; link != &pool->idle && !found; link = link->prev) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        if (connection->session.limit_ms == limit_ms)
            found = connection;
    }
    if (found)
        list_remove(&found->link);
    pthread_mutex_unlock(&pool->lock);
    return found;
}

static enum outcome run_on(struct pool *pool, struct connection *connection,
                           const struct job *job) {
    connection->session.deadline = job->deadline;
    enum outcome outcome = job->run(connection, job->user);
    if (outcome == SQL_STALE || outcome == SQL_ABANDONED || job->rare) {
        close_connection(pool, connection);
    } else {
        pthread_mutex_lock(&pool->lock);
        list_append(&pool->idle, &connection->link);
        pthread_mutex_unlock(&pool->lock);
    }
    return outcome;
}

enum outcome tierce__sql_pool_run(struct pool *pool, const struct job *job) {
    struct connection *connection = job->rare ? NULL : take_idle(pool, job->limit_ms);
    if (connection) {
        enum outcome outcome = run_on(pool, connection, job);
        if (outcome != SQL_STALE || clock_now() >= job->deadline)
            return outcome;
    } else if (job->rare) {
        trim(pool, 0); /* its connection takes the place of one */
    }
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

void tierce__sql_pool_init(struct pool *pool, const struct driver *driver) {
    *pool = (struct pool){.driver = driver, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&pool->idle);
}

void tierce__sql_pool_free(struct pool *pool) {
    while (!list_empty(&pool->idle))
        trim(pool, 0);
    tierce__buffer_free(&pool->address.target);
    tierce__buffer_free(&pool->address.name);
    pthread_mutex_destroy(&pool->lock);
}
