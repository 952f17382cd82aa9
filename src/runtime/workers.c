/* The threads that run loaders. Each origin starts them on demand, up to its
 * permits, and reuses the one that rested last, whose connection is warmest. */
#include <errno.h>
#include <stdio.h>

#include "base/thread.h"
#include "runtime/cache.h"

/* One worker runs many such loads in the time that it takes to wake another. */
#define QUICK_LOAD (10 * MICROSECOND)

struct loader_thread {
    struct loader_thread *next, *next_idle;
    tierce_origin *origin;
    void *(*thread_open)(void *user);
    void (*thread_close)(void *thread_data, void *user);
    void *user;
    pthread_t thread;
    sem_t has_job;
    struct job *job; /* NULL: end */
    bool wakes_next;
};

struct loader_threads {
    struct loader_thread *all, *idle;
    int64_t usual_run; /* of a loader, without its wait */
    bool is_waking;    /* one worker, who will wake the next if jobs are still waiting then */
};

static struct job *take_ready(tierce_origin *origin) {
    struct list *node = list_pop(&origin->ready);
    return node ? CONTAINER_OF(node, struct job, node) : NULL;
}

static struct job *await_job(struct loader_thread *worker, tierce *cache) {
    while (sem_wait(&worker->has_job) < 0 && errno == EINTR)
        continue;
    if (worker->job && worker->wakes_next) {
        tierce_origin *origin = worker->origin;
        tierce__enter(cache);
        ((struct loader_threads *)origin->workers)->is_waking = false;
        if (!list_empty(&origin->ready) && !list_linked(&origin->needs_worker))
            list_append(&cache->core.needs_worker, &origin->needs_worker);
        tierce__leave(cache, EITHER_THREAD_WRITES);
    }
    return worker->job;
}

static void *work(void *argument) {
    struct loader_thread *worker = argument;
    tierce_origin *origin = worker->origin;
    tierce *cache = CONTAINER_OF(origin->core, tierce, core);
    void *thread_data = worker->thread_open ? worker->thread_open(worker->user) : NULL;
    for (struct job *job = await_job(worker, cache); job;) {
        job->thread_data = thread_data;
        int64_t began_at = clock_now();
        int result = tierce__run_job(job, NULL, NULL);
        tierce__enter(cache);
        tierce__job_returned(job, result);
        tierce__core_settle(&cache->core);
        struct loader_threads *workers = origin->workers;
        int64_t run = min_i64(core_now(&cache->core) - began_at, 4 * QUICK_LOAD);
        workers->usual_run += (run - workers->usual_run) / 16;
        bool rests = !(job = take_ready(origin)) && !cache->core.closing;
        if (rests) {
            worker->next_idle = workers->idle;
            workers->idle = worker;
        }
        tierce__leave(cache, EITHER_THREAD_WRITES);
        if (rests)
            job = await_job(worker, cache);
    }
    if (worker->thread_close)
        worker->thread_close(thread_data, worker->user);
    return NULL;
}

static struct loader_thread *hire(tierce_origin *origin) {
    if (!origin->workers)
        origin->workers = calloc(1, sizeof(struct loader_threads));
    struct loader_threads *workers = origin->workers;
    struct loader_thread *worker = workers ? workers->idle : NULL;
    if (worker) {
        workers->idle = worker->next_idle;
        return worker;
    }
    if (!workers || !(worker = malloc(sizeof *worker))) {
        tierce__out_of_memory();
        return NULL;
    }
    *worker = (struct loader_thread){.next = workers->all,
                                     .origin = origin,
                                     .thread_open = origin->options.thread_open,
                                     .thread_close = origin->options.thread_close,
                                     .user = origin->options.user};
    sem_init(&worker->has_job, 0, 0);
    if (tierce__thread_start(&worker->thread, "tierce-load", work, worker) < 0) {
        free(worker);
        return NULL;
    }
    return workers->all = worker;
}

sem_t *tierce__feed_worker(tierce *cache) {
    struct core *core = &cache->core;
    while (!list_empty(&core->needs_worker)) {
        tierce_origin *origin = CONTAINER_OF(core->needs_worker.next, tierce_origin, needs_worker);
        struct loader_threads *workers = origin->workers;
        bool is_idle = workers && workers->idle; /* a new one may take long to open */
        struct job *job = workers && workers->is_waking ? NULL : take_ready(origin);
        struct loader_thread *worker = job ? hire(origin) : NULL;
        workers = origin->workers;
        if (worker) {
            worker->job = job;
            workers->is_waking = worker->wakes_next = is_idle && workers->usual_run < QUICK_LOAD;
            return &worker->has_job;
        }
        if (job && !(workers && workers->all)) {
            char why[ERROR_SIZE];
            snprintf(why, sizeof why, "there is no worker for the loader: %s", tierce_error());
            tierce__job_fail(job, why);
            tierce__job_returned(job, TIERCE_ESYSTEM);
            tierce__core_settle(core);
            continue;
        }
        if (job) /* the first worker that is free takes it */
            list_append(origin->ready.next, &job->node);
        list_remove(&origin->needs_worker);
    }
    return NULL;
}

void tierce__join_workers(tierce *cache) {
    LIST_EACH (tierce_origin, origin, &cache->core.origins, node) {
        tierce__enter(cache);
        struct loader_threads *workers = origin->workers;
        for (; workers && workers->idle; workers->idle = workers->idle->next_idle) {
            workers->idle->job = NULL;
            sem_post(&workers->idle->has_job);
        }
        tierce__leave(cache, IO_THREAD_WRITES);
        while (workers && workers->all) {
            struct loader_thread *worker = workers->all;
            pthread_join(worker->thread, NULL);
            workers->all = worker->next;
            sem_destroy(&worker->has_job);
            free(worker);
        }
        free(workers);
        origin->workers = NULL;
    }
}
