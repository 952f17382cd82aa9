/* A cache: the core behind one mutex, run by whichever thread has work. */
#ifndef TIERCE_CACHE_H
#define TIERCE_CACHE_H

#include <pthread.h>
#include <semaphore.h>

#include "core/life.h"
#include "net/net.h"
#include "runtime/bell.h"
#include "runtime/hosted.h"

struct tierce {
    struct core core;

    /* What hits read: see hit.h. */
    _Alignas(CACHE_LINE) uint32_t coarse_slack; /* how far the coarse clock may lag */
    unsigned forks;                             /* of this process, when the cache was opened */

    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct net net;
    pthread_t io_thread, log_thread;
    bool has_io_thread, has_log_thread;
    atomic_bool stopping;
    pthread_cond_t has_notices;
    size_t calls_begun; /* blocking ones, which end outside the lock */
    atomic_size_t calls_ended;
    size_t hot_bytes;
    sem_t *(*feed_worker)(tierce *cache); /* tierce__feed_worker, for the end of a step */
    /* Once it is closed: the loads that are still to be completed, and tierce_close itself. */
    size_t holders;
};

/* How a mailbox's owner is woken: by its bell, or its queue's descriptor. */
struct sleeper {
    struct mailbox mailbox;
    struct listener listener;
    int fd;
    atomic_int wakers; /* threads that are about to write to it */
    /* What it is woken for, so that it need not take the lock to find out. */
    bool all_ended;
    struct read *lender;
    struct read *reads; /* of a blocking function */
    size_t read_count;
    int64_t deadline; /* of its calls; if set, it may read their replies itself until then */
};

static inline tierce *cache_of(const tierce_space *space) {
    return CONTAINER_OF(space->core, tierce, core);
}

/* For AT_EXIT, on a pointer of any type. */
static inline void free_block(void *variable) {
    free(*(void **)variable);
}

/* The two halves of tierce_open. An idle cache has no thread and no connection, and is ended by
 * tierce__discard. So is one that fails to start, and `*cache` is then NULL. */
int tierce__open_idle(tierce **cache, const tierce_options *options);
int tierce__start(tierce **cache);
void tierce__discard(tierce *cache);

/* With the lock, which it releases. The last holder frees what is left of a closed cache. */
void tierce__let_go(tierce *cache);

/* checks.c. TIERCE_OK, or an error if the cache is NULL or was inherited. */
int tierce__check_cache(const tierce *cache);
int tierce__check_space(const tierce_space *space);
int tierce__check_key(const tierce_space *space, const char *id, size_t id_len);

/* step.c. A step's end performs its effects. Who writes to Redis: the I/O thread,
 * which merges what many callers ask, or this thread, which saves waking it,
 * or this thread only if the other is not about to wake anyway. */
enum writer { IO_THREAD_WRITES, THIS_THREAD_WRITES, EITHER_THREAD_WRITES };
void tierce__enter(tierce *cache);
void tierce__leave(tierce *cache, enum writer writer);

/* Leaves the effects to the next step, which comes within a millisecond. */
void tierce__leave_for_now(tierce *cache);

/* For the rare waits on other threads: leaves the step, sleeps a moment, and enters again. */
void tierce__pause(tierce *cache);

/* Begins a step in which to make blocking calls on the sleeper's mailbox. Name those that are
 * reads. */
void tierce__enter_blocking(tierce *cache, struct sleeper *sleeper, struct read *reads,
                            size_t count);

/* Ends that step, and returns once they have all ended. `loader` is for a call that lends. */
void tierce__await(tierce *cache, struct sleeper *sleeper, enum writer writer, tierce_loader loader,
                   void *user);

/* The call's result, with tierce_error set from it. */
int tierce__result_of(const struct call *call);

/* The same for a write, which also gives the sum of an increment or the cursor of a listing. */
static inline int write_result(const union write_call *write, const struct write_order *order) {
    if (order->sum && write->call.result == TIERCE_OK)
        *order->sum = write->change.sum;
    if (order->cursor && write->call.result == TIERCE_OK)
        *order->cursor = write->listing.cursor;
    return tierce__result_of(&write->call);
}

/* jobs.c */
struct job *tierce__current_job(const struct core *core);
/* Outside a step. `own`, if set, replaces the loader of the job. */
int tierce__run_job(struct job *job, tierce_loader own, void *user);

/* workers.c. Inside a step: gives ready jobs to workers, and returns the semaphore to post, or NULL
 * at the end. */
sem_t *tierce__feed_worker(tierce *cache);
void tierce__join_workers(tierce *cache);

/* async.c. The order has been checked. */
int tierce__write_async(tierce *cache, struct write_order *order, tierce_async *async);

/* writes.c. The order has a space. Only a blocking write has no `async`. */
int tierce__start_write(struct write_order *order, tierce_async *const *async);

#endif
