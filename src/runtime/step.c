/* Steps on the core, their effects, and blocking until calls have ended. */
#include <errno.h>
#include <sys/eventfd.h>

#include "core/call.h"
#include "runtime/cache.h"

enum { MOST_WAKES = 128, MOST_WRITES = 8 };
enum { FIRST_PAUSE = 500, LAST_PAUSE = 8000 }; /* nanoseconds */

struct wake {
    sem_t *semaphore;
    struct sleeper *queue;
};

static void perform(struct wake wake) {
    if (wake.semaphore) {
        sem_post(wake.semaphore);
        return;
    }
    eventfd_write(wake.queue->fd, 1);
    atomic_fetch_sub(&wake.queue->wakers, 1);
}

static bool next_wake(tierce *cache, struct wake *wake) {
    struct core *core = &cache->core;
    *wake =
        (struct wake){.semaphore = list_empty(&core->hungry) ? NULL : tierce__feed_worker(cache)};
    if (wake->semaphore || !core->woken)
        return wake->semaphore;
    struct sleeper *sleeper = CONTAINER_OF(core_take_woken(core), struct sleeper, mailbox);
    if (sleeper->mailbox.eager) {
        atomic_fetch_add(&sleeper->wakers, 1);
        wake->queue = sleeper;
    } else {
        sleeper->all_ended = !sleeper->mailbox.open;
        wake->semaphore = &sleeper->semaphore;
    }
    return true;
}

/* Most steps are far shorter than a sleep and its wake-up. The pauses grow, so
 * that the holder can take its next steps while the core is in its cache. */
static void lock_contested(pthread_mutex_t *lock) {
    int64_t began = clock_now();
    for (int64_t pause = FIRST_PAUSE; pause <= LAST_PAUSE; pause *= 2) {
        while (clock_now() - began < pause)
            continue;
        if (!pthread_mutex_trylock(lock))
            return;
    }
    pthread_mutex_lock(lock);
}

void tierce__enter(tierce *cache) {
    int64_t now = clock_now();
    if (pthread_mutex_trylock(&cache->lock)) {
        lock_contested(&cache->lock);
        now = clock_now();
    }
    core_begin(&cache->core, now);
}

void tierce__leave(tierce *cache, enum writer writer) {
    struct core *core = &cache->core;
    struct connection *claimed[MOST_WRITES];
    struct wake wakes[MOST_WAKES];
    size_t claimed_count = 0;
    size_t wake_count = 0;
    tierce__core_settle(core);
    if (writer == THIS_THREAD_WRITES && !list_empty(&core->hub.writable)) {
        claimed_count = tierce__net_claim(&cache->net, claimed, MOST_WRITES);
        tierce__core_settle(core); /* a link may have closed for lack of memory */
    }
    for (struct wake wake; next_wake(cache, &wake);) {
        if (wake_count < MOST_WAKES)
            wakes[wake_count++] = wake;
        else
            perform(wake);
    }
    if (core->notices.lines.size)
        pthread_cond_signal(&cache->has_notices);
    bool wakes_loop = tierce__net_plan(&cache->net);
    pthread_mutex_unlock(&cache->lock);

    for (size_t i = 0; i < claimed_count; i++)
        tierce__connection_send(claimed[i]);
    if (wakes_loop)
        tierce__net_wake(&cache->net);
    for (size_t i = 0; i < wake_count; i++)
        perform(wakes[i]);
}

void tierce__leave_for_now(tierce *cache) {
    tierce__net_look_by(&cache->net, core_now(&cache->core) + MILLISECOND);
    pthread_mutex_unlock(&cache->lock);
}

void tierce__pause(tierce *cache) {
    tierce__leave(cache, THIS_THREAD_WRITES);
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND / 2}, NULL);
    tierce__enter(cache);
}

void tierce__enter_blocking(tierce *cache, struct sleeper *sleeper) {
    sleeper->mailbox = (struct mailbox){0};
    list_init(&sleeper->mailbox.ended);
    sem_init(&sleeper->semaphore, 0, 0);
    tierce__enter(cache);
    atomic_fetch_add_explicit(&cache->callers, 1, memory_order_relaxed);
}

static struct call *next_to_load(struct mailbox *mailbox) {
    for (struct list *node; (node = list_pop(&mailbox->ended));)
        if (call_at(node)->result == TIERCE_LOAD && call_at(node)->role != ROLE_FETCH)
            return call_at(node);
    return NULL;
}

static void load_here(tierce *cache, struct call *call, tierce_loader loader, void *user) {
    struct job *job = call->job;
    tierce_loader own = call->role == ROLE_LEND ? loader : NULL;
    if (job->parent && job->parent->origin == job->origin)
        job->thread_data = job->parent->thread_data;
    tierce__leave(cache, IO_THREAD_WRITES);
    int result = tierce__run_job(job, own, user);
    tierce__enter(cache);
    tierce__job_returned(job, result);
}

void tierce__await(tierce *cache, struct sleeper *sleeper, enum writer writer, tierce_loader loader,
                   void *user) {
    struct mailbox *mailbox = &sleeper->mailbox;
    for (;;) {
        tierce__core_settle(&cache->core);
        struct spare *spare = mailbox->borrowed;
        struct call *loads = spare ? NULL : next_to_load(mailbox);
        if (spare) {
            mailbox->borrowed = NULL;
            tierce__net_carry(&cache->net, &spare->link,
                              core_now(&cache->core) + cache->core.hub.timeout);
            tierce__server_give_back(spare);
            writer = THIS_THREAD_WRITES;
            continue;
        }
        if (loads) {
            load_here(cache, loads, loader, user);
            continue;
        }
        bool sleeps = mailbox->asleep = mailbox->open;
        tierce__leave(cache, writer);
        while (sleeps && sem_wait(&sleeper->semaphore) < 0 && errno == EINTR)
            continue;
        if (!sleeps || sleeper->all_ended)
            break;
        tierce__enter(cache);
    }
    sem_destroy(&sleeper->semaphore);
    atomic_fetch_sub_explicit(&cache->callers, 1, memory_order_release);
}

int tierce__result_of(const struct call *call) {
    return call->result < 0 ? tierce__fail(call->result, "%s", call->error) : call->result;
}
