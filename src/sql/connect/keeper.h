/* A thread that looks after a pool while no load does. It closes connections that are no longer
 * trusted. Now and then it makes a visit: one new connection, which shows where the URL leads, and
 * so spares loads the renewal of theirs. It starts when it is first needed. */
#ifndef TIERCE_SQL_KEEPER_H
#define TIERCE_SQL_KEEPER_H

#include <stdatomic.h>
#include <sys/types.h>

#include "sql/connect/pool.h"

struct keeper {
    struct pool pool; /* whose lock guards the rest */
    /* Runs on each visit's connection. */
    enum outcome (*errand)(struct connection *connection, void *user);
    void *user;
    _Atomic size_t max_loads;

    pthread_cond_t changed;
    pthread_t thread;
    pid_t process; /* in which the thread runs, or 0 */
    bool closing, visiting;
    bool called;        /* for a visit as soon as may be */
    bool errand_undone; /* the visit that was called for has failed */
    int64_t called_at;
};

void tierce__sql_keeper_init(struct keeper *keeper);

/* Waits for a visit that is under way. The pool is then to be freed. */
void tierce__sql_keeper_stop(struct keeper *keeper);

/* Asks for a visit, which is repeated until it succeeds. */
void tierce__sql_keeper_call(struct keeper *keeper);

/* Waits for its first attempt, until a second after the call at most. */
void tierce__sql_keeper_await(struct keeper *keeper);

/* The pool's dataset, after one visit if no connection has been tried yet. */
uint64_t tierce__sql_keeper_dataset(struct keeper *keeper);

#endif
