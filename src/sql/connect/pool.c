#include "sql/connect/pool.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sql/fail.h"

enum { LIMIT_STEPS = 8 };

static struct connection *connection_at(struct list *link) {
    return CONTAINER_OF(link, struct connection, link);
}

/* It is in no list. */
static void close_connection(struct pool *pool, struct connection *connection) {
    tierce__sql_connection_close(connection);
    pthread_mutex_lock(&pool->lock);
    pool->connections--;
    crowding_eased(&pool->crowding);
    pthread_cond_broadcast(&pool->freed);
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

/* ---- Getting a connection; all of it runs under the lock ---- */

/* Lets go of the lock meanwhile. `*refused`: the server has too many. */
static struct connection *open_connection(struct pool *pool, const struct pool_job *job,
                                          bool *refused) {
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
    pool->connections++;
    pool->crowding.dialing++;
    pool->dialed_at = now;
    struct target first = pool->first;
    pthread_mutex_unlock(&pool->lock);

    tierce__sql_pool_expire(pool);
    if (job->lending == LEND_OWN)
        trim(pool, 0);
    bool connected = tierce__sql_dial(pool->driver, &connection->session, &first);
    *refused = !connected && connection->session.crowded;
    if (connected && connection->session.identity.failed) {
        tierce__sql_hang_up(pool->driver, &connection->session);
        connected = !sql_out_of_memory();
    }

    pthread_mutex_lock(&pool->lock);
    pool->crowding.dialing--;
    if (*refused)
        tierce__sql_crowding_refused(&pool->crowding, now, clock_now(), tierce_error());
    else if (connected)
        crowding_eased(&pool->crowding);
    else
        crowding_forget(&pool->crowding);
    if (connected) {
        pool->first = first;
        admit(pool, connection, now);
    } else {
        pool->connections--;
        pool->datasets.looks = 0;
        free(connection);
    }
    pthread_cond_broadcast(&pool->freed);
    pool->dialed(pool);
    return connected ? connection : NULL;
}

/* One that needs no new limit, or else the latest. */
static struct connection *take_idle(struct pool *pool, int64_t limit_ms, int64_t now) {
    struct connection *found = NULL;
    for (struct list *link = pool->idle.prev; link != &pool->idle; link = link->prev) {
        struct connection *each = connection_at(link);
        if (each->trusted_until > now && (!found || each->session.limit_ms == limit_ms))
            found = each;
        if (found && found->session.limit_ms == limit_ms)
            break;
    }
    if (found) {
        list_remove(&found->link);
        list_append(&pool->lent, &found->link);
        found->dataset = tierce__sql_dataset_of(&pool->datasets, found->server);
    }
    return found;
}

/* A load's time left, rounded up so that a connection's limit seldom has to change. */
static int64_t limit_of(const struct pool_job *job, int64_t now) {
    if (job->lending != LEND_SHARED)
        return job->limit_ms;
    int64_t step = (job->limit_ms + LIMIT_STEPS - 1) / LIMIT_STEPS;
    int64_t left_ms = max_i64((job->deadline - now) / MILLISECOND, 1);
    int64_t rounded = (left_ms + step - 1) / step * step;
    return left_ms <= job->limit_ms ? min_i64(rounded, job->limit_ms) : rounded;
}

/* Jobs take turns, or a worker that has just given a connection back would always win it. Sets
 * `*idle`, or leaves it NULL for a job that is to connect. False if it is to fail. */
static bool await_turn(struct pool *pool, const struct pool_job *job, bool takes_idle,
                       struct connection **idle) {
    const struct crowding *crowding = &pool->crowding;
    struct list place;
    list_append(&pool->waiting, &place);
    bool goes = false;
    for (;;) {
        int64_t now = clock_now();
        int64_t wake_at = job->deadline;
        if (pool->waiting.next == &place) {
            *idle = takes_idle ? take_idle(pool, limit_of(job, now), now) : NULL;
            int64_t dial_at = tierce__sql_crowding_dial_at(crowding, pool->connections, now);
            /* An idle connection that is of no use to this job makes room for a new one. */
            goes = *idle || now >= dial_at || (!list_empty(&pool->idle) && !crowding->dialing);
            wake_at = min_i64(wake_at, dial_at);
        }
        if (goes || now >= job->deadline ||
            (!pool->connections && tierce__sql_crowding_persists(crowding)))
            break;
        struct timespec until = clock_timespec(wake_at);
        pthread_cond_clockwait(&pool->freed, &pool->lock, CLOCK_MONOTONIC, &until);
    }
    list_remove(&place);
    pthread_cond_broadcast(&pool->freed);
    if (!goes)
        tierce__sql_fail(TIERCE_ELOAD, "%s", crowding->why);
    return goes;
}

/* `*is_new`: it was opened for this job. */
static struct connection *borrow(struct pool *pool, const struct pool_job *job, bool wants_new,
                                 bool *is_new) {
    struct connection *connection = NULL;
    bool refused = false;
    pthread_mutex_lock(&pool->lock);
    if (job->lending == LEND_SHARED)
        pool->used_at = clock_now();
    do {
        bool takes_idle = job->lending == LEND_SHARED && (!wants_new || refused);
        refused = false;
        if (job->lending != LEND_EXTRA && !await_turn(pool, job, takes_idle, &connection))
            break;
        *is_new = !connection;
        if (!connection)
            connection = open_connection(pool, job, &refused);
    } while (refused && job->lending != LEND_EXTRA);
    pthread_mutex_unlock(&pool->lock);
    return connection;
}

/* ---- Running a job ---- */

static enum outcome run_on(struct pool *pool, struct connection *connection,
                           const struct pool_job *job) {
    struct session *session = &connection->session;
    int64_t limit_ms = limit_of(job, clock_now());
    bool limited = session->limit_ms == limit_ms;
    session->limit_ms = limit_ms;
    session->deadline = job->deadline;
    enum outcome outcome = limited ? SQL_DONE : pool->driver->apply_limit(session);
    if (outcome == SQL_DONE)
        outcome = job->run(connection, job->user);
    else if (!spoils_connection(outcome))
        outcome = SQL_STALE; /* it still has the old limit */
    pthread_mutex_lock(&pool->lock);
    list_remove(&connection->link);
    bool kept =
        !spoils_connection(outcome) && job->lending == LEND_SHARED && connection->trusted_until;
    if (kept) {
        list_append(&pool->idle, &connection->link);
        pthread_cond_broadcast(&pool->freed);
    }
    pthread_mutex_unlock(&pool->lock);
    if (!kept)
        close_connection(pool, connection);
    /* Else each of the others would cost a timeout of its own. */
    if (outcome == SQL_LOST)
        tierce__sql_pool_distrust(pool);
    return outcome;
}

enum outcome tierce__sql_pool_run(struct pool *pool, const struct pool_job *job) {
    for (bool wants_new = false;; wants_new = true) {
        bool is_new;
        struct connection *connection = borrow(pool, job, wants_new, &is_new);
        if (!connection)
            return SQL_LOST;
        enum outcome outcome = run_on(pool, connection, job);
        if (is_new || (outcome != SQL_STALE && outcome != SQL_LOST) || clock_now() >= job->deadline)
            return outcome;
    }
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
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .freed = PTHREAD_COND_INITIALIZER};
    list_init(&pool->waiting);
    list_init(&pool->idle);
    list_init(&pool->lent);
}

void tierce__sql_pool_free(struct pool *pool) {
    tierce__sql_pool_distrust(pool);
    tierce__sql_address_free(&pool->address);
    pthread_mutex_destroy(&pool->lock);
}
