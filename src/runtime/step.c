/* Steps on the core, their effects, and blocking until calls have ended. */
#include <sys/eventfd.h>

#include "runtime/cache.h"

enum { MOST_WAKES = 128, MOST_WRITES = 8 };
enum { LEAST_PAUSE = 500, MOST_PAUSE = 32000, TRYING = 2000 }; /* nanoseconds */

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

static struct read *next_to_load(struct mailbox *mailbox) {
    for (struct list *node; (node = list_pop(&mailbox->ended));)
        if (call_at(node)->result == TIERCE_LOAD && read_at(node)->role != ROLE_FETCH)
            return read_at(node);
    return NULL;
}

/* Blocked callers join the peal. */
static bool next_wake(tierce *cache, struct wake *wake, struct peal *peal) {
    struct core *core = &cache->core;
    *wake = (struct wake){.semaphore =
                              list_empty(&core->needs_worker) ? NULL : cache->feed_worker(cache)};
    while (!wake->semaphore && core->woken) {
        struct sleeper *sleeper = CONTAINER_OF(core_take_woken(core), struct sleeper, mailbox);
        if (sleeper->mailbox.eager) {
            atomic_fetch_add(&sleeper->wakers, 1);
            wake->queue = sleeper;
            return true;
        }
        sleeper->all_ended = !sleeper->mailbox.open;
        sleeper->lender = next_to_load(&sleeper->mailbox);
        tierce__peal_add(peal, &sleeper->listener);
    }
    return wake->semaphore;
}

/* Most steps are far shorter than a sleep and its wake-up, so a thread first waits awake.
 * Moving the core to another processor's cache costs as much as several steps. So threads that
 * keep meeting at the lock stay away for longer, and each gets a long turn. */
NOINLINE static int64_t lock_contested(pthread_mutex_t *lock, int64_t began) {
    static _Thread_local struct {
        int64_t pause, ended_at;
    } last __attribute__((tls_model("initial-exec")));
    bool again = began - last.ended_at < 4 * last.pause;
    last.pause = again ? min_i64(2 * last.pause, MOST_PAUSE) : LEAST_PAUSE;
    for (int64_t extra = 0; extra < TRYING; extra = 2 * extra + LEAST_PAUSE) {
        while ((last.ended_at = clock_now()) - began < last.pause + extra)
            continue;
        if (!pthread_mutex_trylock(lock))
            return last.ended_at;
    }
    pthread_mutex_lock(lock);
    return clock_now();
}

static void enter_at(tierce *cache, int64_t now) {
    if (UNLIKELY(pthread_mutex_trylock(&cache->lock)))
        now = lock_contested(&cache->lock, clock_now());
    core_begin(&cache->core, now);
}

void tierce__enter(tierce *cache) {
    enter_at(cache, clock_now());
}

NOINLINE static void leave_with_effects(tierce *cache, enum writer writer) {
    struct core *core = &cache->core;
    struct connection *writable[MOST_WRITES];
    struct wake wakes[MOST_WAKES];
    struct peal peal = {0};
    size_t writable_count = 0;
    size_t wake_count = 0;
    if (writer == EITHER_THREAD_WRITES && tierce__net_writes_soon(&cache->net))
        writer = IO_THREAD_WRITES;
    if (writer != IO_THREAD_WRITES && !list_empty(&core->hub.writable)) {
        writable_count = tierce__net_take_writable(&cache->net, writable, MOST_WRITES);
        tierce__core_settle(core); /* a link may have closed for lack of memory */
    }
    for (struct wake wake; next_wake(cache, &wake, &peal);) {
        if (wake_count < MOST_WAKES)
            wakes[wake_count++] = wake;
        else
            perform(wake);
    }
    if (core->notices.lines.size)
        pthread_cond_signal(&cache->has_notices);
    bool wakes_loop = tierce__net_plan(&cache->net);
    pthread_mutex_unlock(&cache->lock);

    for (size_t i = 0; i < writable_count; i++)
        tierce__connection_send(writable[i]);
    if (wakes_loop)
        tierce__net_wake(&cache->net);
    for (size_t i = 0; i < wake_count; i++)
        perform(wakes[i]);
    tierce__peal_ring(&peal);
}

static bool has_effects(const tierce *cache) {
    const struct core *core = &cache->core;
    return core->woken || !list_empty(&core->needs_worker) || core->notices.lines.size ||
           net_has_news(&cache->net);
}

static void leave_settled(tierce *cache, enum writer writer) {
    if (has_effects(cache))
        leave_with_effects(cache, writer);
    else
        pthread_mutex_unlock(&cache->lock);
}

void tierce__leave(tierce *cache, enum writer writer) {
    tierce__core_settle(&cache->core);
    leave_settled(cache, writer);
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

void tierce__enter_blocking(tierce *cache, struct sleeper *sleeper, struct read *reads,
                            size_t count) {
    sleeper->reads = reads;
    sleeper->deadline = 0;
    sleeper->read_count = count;
    sleeper->mailbox = (struct mailbox){0};
    list_init(&sleeper->mailbox.ended);
    tierce__enter(cache);
    cache->calls_begun++;
}

/* An exception is taking the calls' stack frame away. Their loads go on without them, except the
 * one whose loader threw. */
COLD static void unwind(struct read *lender, struct job *thrown) {
    tierce *cache = CONTAINER_OF(lender->call.core, tierce, core);
    struct sleeper *sleeper = CONTAINER_OF(lender->call.mailbox, struct sleeper, mailbox);
    tierce__enter(cache);
    for (size_t i = 0; i < sleeper->read_count; i++)
        tierce__cancel(&sleeper->reads[i].call);
    thrown->lender = NULL;
    for (struct read *other; (other = next_to_load(&sleeper->mailbox));) {
        other->job->lender = NULL;
        tierce__load_complete(other->job->loads[0], OUTCOME_ABANDONED, bytes_of(""));
        tierce__job_returned(other->job, TIERCE_OK);
    }
    tierce__job_fail(thrown, "the loader threw an exception");
    tierce__job_returned(thrown, TIERCE_ELOAD);
    tierce__leave(cache, IO_THREAD_WRITES);
    for (size_t i = 0; i < sleeper->read_count; i++)
        tierce__read_finish(&sleeper->reads[i]);
    atomic_fetch_add_explicit(&cache->calls_ended, 1, memory_order_release);
}

struct lending {
    struct read *read; /* NULL once the loader has returned */
    struct job *job;
};

static void unwind_unless_returned(const struct lending *lending) {
    if (UNLIKELY(lending->read))
        unwind(lending->read, lending->job);
}

/* Begins outside a step, and ends inside one. */
static void load_here(tierce *cache, struct read *read, tierce_loader loader, void *user) {
    struct job *job = read->job;
    AT_EXIT(unwind_unless_returned) struct lending lending = {read, job};
    tierce_loader own = read->role == ROLE_LEND ? loader : NULL;
    if (job->parent && job->parent->origin == job->origin)
        job->thread_data = job->parent->thread_data;
    int result = tierce__run_job(job, own, user);
    lending.read = NULL;
    /* A load that went well has just read the precise clock. */
    bool done = result >= 0 && result != TIERCE_PENDING;
    enter_at(cache, clock_read(done ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC));
    tierce__job_returned(job, result);
}

NOINLINE static void carry(tierce *cache, struct mailbox *mailbox) {
    struct spare *spare = mailbox->borrowed;
    mailbox->borrowed = NULL;
    for (int64_t until = core_now(&cache->core) + cache->core.hub.timeout, before = 0;
         until > max_i64(before, core_now(&cache->core)) && !list_empty(&spare->link.expected);
         before = until, until = min_i64(server_busy_until(spare->server), mailbox->borrowed_until))
        tierce__net_carry(&cache->net, &spare->link, until);
    tierce__server_give_back(spare);
}

static bool is_lone_caller(const tierce *cache) {
    return cache->calls_begun ==
           atomic_load_explicit(&cache->calls_ended, memory_order_relaxed) + 1;
}

/* Nothing wakes it if another thread ends its calls, so it stops well before any time runs out. */
NOINLINE static bool stand_in(tierce *cache, const struct sleeper *sleeper) {
    const struct core *core = &cache->core;
    int64_t until = min_i64(sleeper->deadline, core_now(core) + core->hub.timeout / 4);
    return is_lone_caller(cache) && core_now(core) < until &&
           tierce__net_stand_in(&cache->net, &sleeper->mailbox.open, until);
}

NOINLINE static void leave_and_sleep(tierce *cache, struct sleeper *sleeper, enum writer writer) {
    bool awaits_worker = !list_empty(&cache->core.needs_worker) && is_lone_caller(cache);
    tierce__listener_init(&sleeper->listener);
    sleeper->mailbox.asleep = true;
    tierce__leave(cache, writer);
    if (awaits_worker)
        tierce__listener_linger(&sleeper->listener);
    tierce__listener_wait(&sleeper->listener);
}

FLATTEN NOINLINE void tierce__await(tierce *cache, struct sleeper *sleeper, enum writer writer,
                                    tierce_loader loader, void *user) {
    struct mailbox *mailbox = &sleeper->mailbox;
    for (;;) {
        if (mailbox->borrowed) {
            carry(cache, mailbox);
            writer = EITHER_THREAD_WRITES;
            continue;
        }
        tierce__core_settle(&cache->core);
        struct read *lender = next_to_load(mailbox);
        if (!lender && !mailbox->open && !has_effects(cache)) {
            cache->calls_begun--; /* it has nothing left to do outside the lock */
            pthread_mutex_unlock(&cache->lock);
            return;
        }
        if (lender || !mailbox->open) {
            leave_settled(cache, writer);
            if (!lender)
                break;
        } else if (sleeper->deadline && stand_in(cache, sleeper)) {
            continue;
        } else {
            leave_and_sleep(cache, sleeper, writer);
            if (sleeper->all_ended)
                break;
            lender = sleeper->lender;
        }
        if (lender)
            load_here(cache, lender, loader, user);
        else
            tierce__enter(cache);
    }
    atomic_fetch_add_explicit(&cache->calls_ended, 1, memory_order_release);
}

int tierce__result_of(const struct call *call) {
    bool explained =
        call->result < 0 ||
        ((call->result == TIERCE_QUEUED || call->result == TIERCE_BUSY) && call->error[0]);
    return explained ? tierce__fail(call->result, "%s", call->error) : call->result;
}
