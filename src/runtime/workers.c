/* The threads that run loaders. Each origin starts them on demand, up to its
 * permits, and reuses the one that rested last, whose connection is warmest. */
#include <errno.h>
#include <stdio.h>

#include "base/thread.h"
#include "runtime/cache.h"

struct loader_thread {
    struct loader_thread *next, *next_idle;
    tierce_origin *origin;
    void *(*thread_open)(void *user);
    void (*thread_close)(void *thread_data, void *user);
    void *user;
    pthread_t thread;
    sem_t has_job;
    struct job *job; /* NULL: end */
};

struct loader_threads {
    struct loader_thread *all, *idle;
};

static struct job *take_ready(tierce_origin *origin) {
    struct list *node = list_pop(&origin->ready);
    return node ? CONTAINER_OF(node, struct job, node) : NULL;
}

static struct job *await_job(struct loader_thread *worker) {
    while (sem_wait(&worker->has_job) < 0 && errno == EINTR)
        continue;
    return worker->job;
}

static void *work(void *argument) {
    struct loader_thread *worker = argument;
    tierce_origin *origin = worker->origin;
    tierce *cache = CONTAINER_OF(origin->core, tierce, core);
    void *thread_data = worker->thread_open ? worker->thread_open(worker->user) : NULL;
    for (struct job *job = await_job(worker); job;) {
        job->thread_data = thread_data;
        int result = tierce__run_job(job, NULL, NULL);
        tierce__enter(cache);
        tierce__job_returned(job, result);
        tierce__core_settle(&cache->core);
        struct loader_threads *workers = origin->workers;
        bool rests = !(job = take_ready(origin)) && !cache->core.closing;
        if (rests) {
            worker->next_idle = workers->idle;
            workers->idle = worker;
        }
        tierce__leave(cache, EITHER_THREAD_WRITES);
        if (rests)
            job = await_job(worker);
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
        struct job *job = take_ready(origin);
        struct loader_thread *worker = job ? hire(origin) : NULL;
        if (worker) {
            worker->job = job;
            return &worker->has_job;
        }
        const struct loader_threads *workers = origin->workers;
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
