/* Opening and closing caches, spaces and origins; the I/O and log threads. */
#include "runtime/cache.h"

#include <sys/random.h>

#include "base/sized.h"
#include "base/thread.h"
#include "net/tls.h"
#include "options/options.h"
#include "runtime/hit.h"

static tierce *cache_of_net(struct net *net) {
    return CONTAINER_OF(net, tierce, net);
}

static void enter_for_net(struct net *net) {
    tierce__enter(cache_of_net(net));
}

static void leave_for_net(struct net *net) {
    tierce__leave(cache_of_net(net), IO_THREAD_WRITES);
}

static void run_timers(struct net *net) {
    struct core *core = &cache_of_net(net)->core;
    tierce__timers_run(&core->timers);
    tierce__core_settle(core);
}

static void *run_io(void *argument) {
    tierce *cache = argument;
    while (!atomic_load(&cache->stopping))
        tierce__net_turn(&cache->net, run_timers);
    return NULL;
}

static void *run_log(void *argument) {
    tierce *cache = argument;
    struct core *core = &cache->core;
    pthread_mutex_lock(&cache->lock);
    while (core->notices.lines.size || !cache->stopping) {
        struct buffer lines = core->notices.lines;
        if (!lines.size) {
            pthread_cond_wait(&cache->has_notices, &cache->lock);
            continue;
        }
        core->notices.lines = (struct buffer){0};
        pthread_mutex_unlock(&cache->lock);
        for (const char *line = lines.data; line < lines.data + lines.size;
             line += strlen(line + 1) + 2)
            core->options.log((tierce_log_level)line[0], line + 1, core->options.log_user);
        tierce__buffer_free(&lines);
        pthread_mutex_lock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

static int prepare(tierce *cache, const tierce_options *given) {
    struct core *core = &cache->core;
    const tierce_options *options = &core->options;
    uint64_t seed = 0;
    bool seeded = getrandom(&seed, sizeof seed, 0) == sizeof seed;
    cache->feed_worker = tierce__feed_worker;
    cache->net.enter = enter_for_net;
    cache->net.leave = leave_for_net;
    core_begin(core, clock_now());
    int started = tierce__core_start(core, given, seed);
    int result = tierce__net_init(&cache->net, &core->hub);
    if (result < 0 || (result = started) < 0 || (result = tierce__hits_start(cache)) < 0)
        return result;
    if (!seeded)
        return tierce__fail(TIERCE_ESYSTEM, "the system gives no random numbers");
    if (!tierce__log_uses_tls(core) && (options->tls_ca || options->tls_cert || options->tls_key))
        return tierce__fail(TIERCE_EINVAL,
                            "a TLS option is set, but the Redis URL does not start with rediss");
    if (tierce__log_uses_tls(core) && !(cache->net.tls = tierce__tls_context(options)))
        return TIERCE_EINVAL;
    return TIERCE_OK;
}

static int start_threads(tierce *cache) {
    int result;
    if (cache->core.options.log) {
        if ((result = tierce__thread_start(&cache->log_thread, "tierce-log", run_log, cache)) < 0)
            return result;
        cache->has_log_thread = true;
    }
    result = tierce__thread_start(&cache->io_thread, "tierce-io", run_io, cache);
    cache->has_io_thread = result == TIERCE_OK;
    return result;
}

void tierce__let_go(tierce *cache) {
    bool last = --cache->holders == 0;
    pthread_mutex_unlock(&cache->lock);
    if (!last)
        return;
    tierce__flights_free(&cache->core);
    pthread_cond_destroy(&cache->has_notices);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* Returns how many invalidations never reached Redis. */
static size_t destroy(tierce *cache) {
    pthread_mutex_lock(&cache->lock);
    cache->stopping = true;
    cache->core.notices.wanted = false;
    pthread_cond_signal(&cache->has_notices);
    pthread_mutex_unlock(&cache->lock);
    if (cache->has_io_thread) {
        tierce__net_wake(&cache->net);
        pthread_join(cache->io_thread, NULL);
    }
    if (cache->has_log_thread)
        pthread_join(cache->log_thread, NULL);
    pthread_mutex_lock(&cache->lock);
    size_t unsent = tierce__core_stop(&cache->core);
    tierce__net_free(&cache->net);
    tierce__hits_free(cache);
    tierce__core_free(&cache->core);
    tierce__let_go(cache);
    return unsent;
}

void tierce__discard(tierce *cache) {
    cache->holders = 1;
    destroy(cache);
}

int tierce__open_idle(tierce **opened, const tierce_options *options) {
    tierce *cache = aligned_alloc(CACHE_LINE, sizeof *cache);
    *opened = NULL;
    if (!cache)
        return tierce__out_of_memory();
    memset(cache, 0, sizeof *cache);
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->has_notices, NULL);
    int result = prepare(cache, options);
    if (result < 0)
        tierce__discard(cache);
    else
        *opened = cache;
    return result;
}

int tierce__start(tierce **cache) {
    int result = start_threads(*cache);
    if (result < 0) {
        tierce__discard(*cache);
        *cache = NULL;
    }
    return result;
}

int tierce_open(tierce **opened, const tierce_options *options) {
    if (!opened)
        return tierce__fail(TIERCE_EINVAL, "the place for the cache is NULL");
    int result = tierce__open_idle(opened, options);
    return result < 0 ? result : tierce__start(opened);
}

/* Waits for as long as Redis keeps taking the outbox, and otherwise for one redis_timeout. */
static void drain(tierce *cache, int64_t from) {
    struct core *core = &cache->core;
    int64_t patience = core->hub.timeout + 5 * MILLISECOND;
    from = max_i64(from, core_now(core));
    for (size_t least = tierce__log_unfinished(core).bytes;
         !tierce__core_drained(core) && core_now(core) < from + patience;) {
        tierce__pause(cache);
        if (tierce__log_unfinished(core).bytes < least) {
            least = tierce__log_unfinished(core).bytes;
            from = max_i64(from, core_now(core));
        }
    }
}

static void await_calls(tierce *cache) {
    while (atomic_load(&cache->calls_ended) != cache->calls_begun)
        tierce__pause(cache);
}

int tierce_close(tierce *cache) {
    int result = cache ? tierce__check_cache(cache) : TIERCE_OK;
    if (!cache || result < 0) /* a child must not touch its parent's sockets or locks */
        return result;
    if (tierce__current_job(&cache->core))
        return tierce__fail(TIERCE_EINVAL, "a loader cannot close its own cache");
    struct core *core = &cache->core;
    tierce__enter(cache);
    tierce__core_refuse(core);
    drain(cache, tierce__log_unfinished(core).last_due_at);
    await_calls(cache);
    tierce__leave(cache, THIS_THREAD_WRITES);
    tierce__join_workers(cache);
    tierce__enter(cache);
    cache->holders = 1 + tierce__abandon_loads(core);
    await_calls(cache);
    if (!tierce__log_unfinished(core).bytes)
        drain(cache, 0); /* what the last loaders fill */
    tierce__leave(cache, THIS_THREAD_WRITES);
    size_t unsent = destroy(cache);
    return unsent ? tierce__fail(TIERCE_QUEUED, "%zu invalidations never reached Redis", unsent)
                  : TIERCE_OK;
}

int tierce_origin_open(tierce_origin **origin, tierce *cache, const char *name,
                       const tierce_origin_options *options) {
    int result = tierce__check_cache(cache);
    if (result < 0 || !origin)
        return result < 0 ? result
                          : tierce__fail(TIERCE_EINVAL, "the place for the origin is NULL");
    *origin = NULL;
    tierce__enter(cache);
    result = tierce__origin_open(&cache->core, origin, name, options);
    tierce__leave(cache, IO_THREAD_WRITES);
    return result;
}

/* Outside a step, since it may ask a database. Bad options are left for the core to refuse. */
static uint64_t ask_for_dataset(const tierce_space_options *given) {
    tierce_space_options options;
    bool readable =
        sized_copy(&options, sizeof options, given, "tierce_space_options") == TIERCE_OK;
    return readable && options.dataset ? options.dataset(options.user) : 0;
}

int tierce_space_open(tierce_space **space, tierce *cache, const char *name,
                      const tierce_space_options *options) {
    int result = tierce__check_cache(cache);
    if (result < 0 || !space)
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the place for the space is NULL");
    *space = NULL;
    uint64_t dataset = cache->core.options.redis ? ask_for_dataset(options) : 0;
    tierce__enter(cache);
    result = tierce__space_open(&cache->core, space, name, options, dataset);
    tierce__leave(cache, IO_THREAD_WRITES);
    return result;
}

static int change_space(tierce_space *space, bool closes, const tierce_space_options *options) {
    int result = tierce__check_space(space);
    if (result < 0)
        return result;
    tierce *cache = cache_of(space);
    if (tierce__current_job(&cache->core))
        return tierce__fail(TIERCE_EINVAL, "a loader cannot update or close a space");
    uint64_t dataset = ask_for_dataset(options);
    tierce__enter(cache);
    if (closes)
        tierce__space_close(space);
    else
        result = tierce__space_update(space, options, dataset);
    while (result == TIERCE_OK && space->old_jobs)
        tierce__pause(cache);
    tierce__leave(cache, IO_THREAD_WRITES);
    return result;
}

int tierce_space_update(tierce_space *space, const tierce_space_options *options) {
    return change_space(space, false, options);
}

int tierce_space_close(tierce_space *space) {
    return change_space(space, true, NULL);
}

const char *tierce_space_name(const tierce_space *space) {
    return space->name;
}

const char *tierce_origin_name(const tierce_origin *origin) {
    return origin->name;
}

int tierce_set_mode(tierce *cache, tierce_mode mode, int64_t for_ms) {
    int result = tierce__check_cache(cache);
    if (result < 0)
        return result;
    tierce__enter(cache);
    result = tierce__set_mode(&cache->core, mode, for_ms);
    tierce__leave(cache, IO_THREAD_WRITES);
    return result;
}
