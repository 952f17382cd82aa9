#include "sql/connect/keeper.h"

#include <unistd.h>

#include "base/thread.h"

#define VISIT_EVERY (TRUSTED_FOR - 5 * SECOND)
#define LONGEST_WAIT SECOND

/* A pool that has been idle for this long is left to drain. */
#define KEPT_WARM_FOR (300 * SECOND)

enum { VISIT_LIMIT_MS = 2000 };

static void wait_until(struct keeper *keeper, int64_t time) {
    struct timespec until = clock_timespec(time);
    pthread_cond_clockwait(&keeper->changed, &keeper->pool.lock, CLOCK_MONOTONIC, &until);
}

static bool wants_visit(const struct keeper *keeper, int64_t now) {
    const struct pool *pool = &keeper->pool;
    if (keeper->called)
        return true;
    /* Loads may need every connection that max_loads allows, and then they make their own. */
    if (2 * pool->connections > keeper->max_loads)
        return false;
    bool in_use = pool->connections && now - pool->used_at < KEPT_WARM_FOR;
    return pool->datasets.looks ||
           ((in_use || keeper->errand_undone) && now - pool->dialed_at >= VISIT_EVERY);
}

static void visit(struct keeper *keeper) {
    bool owed = keeper->called || keeper->errand_undone;
    keeper->called = false;
    keeper->visiting = true;
    pthread_mutex_unlock(&keeper->pool.lock);
    struct pool_job job = {keeper->errand, keeper->user, VISIT_LIMIT_MS,
                           clock_now() + from_ms(VISIT_LIMIT_MS), LEND_EXTRA};
    enum outcome outcome = tierce__sql_pool_run(&keeper->pool, &job);
    pthread_mutex_lock(&keeper->pool.lock);
    keeper->visiting = false;
    keeper->errand_undone = owed && outcome != SQL_DONE;
    if (outcome != SQL_DONE)
        keeper->pool.datasets.looks = 0;
    pthread_cond_broadcast(&keeper->changed);
}

static void *keep(void *argument) {
    struct keeper *keeper = argument;
    struct pool *pool = &keeper->pool;
    pthread_mutex_lock(&pool->lock);
    while (!keeper->closing) {
        int64_t now = clock_now();
        if (wants_visit(keeper, now))
            visit(keeper);
        else
            wait_until(keeper, pool->connections || keeper->errand_undone ? now + SECOND : NEVER);
        pthread_mutex_unlock(&pool->lock);
        tierce__sql_pool_expire(pool);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Without the thread, loads still use no connection that is not trusted. */
static void wake(struct keeper *keeper) {
    if (!keeper->process && !tierce__thread_start(&keeper->thread, "tierce-sql", keep, keeper))
        keeper->process = getpid();
    pthread_cond_broadcast(&keeper->changed);
}

static void on_dialed(struct pool *pool) {
    if (pool->connections)
        wake(CONTAINER_OF(pool, struct keeper, pool));
}

static void call(struct keeper *keeper) {
    keeper->called = true;
    keeper->called_at = clock_now();
    wake(keeper);
}

void tierce__sql_keeper_call(struct keeper *keeper) {
    pthread_mutex_lock(&keeper->pool.lock);
    call(keeper);
    pthread_mutex_unlock(&keeper->pool.lock);
}

static void await(struct keeper *keeper) {
    while (keeper->process && (keeper->called || keeper->visiting || keeper->pool.datasets.looks) &&
           clock_now() < keeper->called_at + LONGEST_WAIT)
        wait_until(keeper, keeper->called_at + LONGEST_WAIT);
}

void tierce__sql_keeper_await(struct keeper *keeper) {
    pthread_mutex_lock(&keeper->pool.lock);
    await(keeper);
    pthread_mutex_unlock(&keeper->pool.lock);
}

uint64_t tierce__sql_keeper_dataset(struct keeper *keeper) {
    const struct datasets *datasets = &keeper->pool.datasets;
    pthread_mutex_lock(&keeper->pool.lock);
    if (!datasets->named && !datasets->latest && !keeper->called_at)
        call(keeper);
    if (!datasets->named)
        await(keeper);
    uint64_t dataset = tierce__sql_dataset_now(datasets);
    pthread_mutex_unlock(&keeper->pool.lock);
    return dataset;
}

void tierce__sql_keeper_init(struct keeper *keeper) {
    *keeper = (struct keeper){.changed = PTHREAD_COND_INITIALIZER};
    tierce__sql_pool_init(&keeper->pool);
    keeper->pool.dialed = on_dialed;
}

void tierce__sql_keeper_stop(struct keeper *keeper) {
    /* A forked child has no such thread. */
    if (keeper->process != getpid())
        return;
    pthread_mutex_lock(&keeper->pool.lock);
    keeper->closing = true;
    pthread_cond_broadcast(&keeper->changed);
    pthread_mutex_unlock(&keeper->pool.lock);
    pthread_join(keeper->thread, NULL);
    pthread_cond_destroy(&keeper->changed);
}
