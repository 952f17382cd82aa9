/* The public functions of a feed. */
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/sized.h"
#include "runtime/cache.h"

struct tierce_feed {
    struct sleeper sleeper;
    tierce *cache;
    struct feed *feed;
};

int tierce_feed_open(tierce_feed **opened, tierce *cache, const char *const *spaces,
                     size_t space_count, const char *node) {
    int result = tierce__check_cache(cache);
    if (result < 0 || !opened)
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the place for the feed is NULL");
    *opened = NULL;
    tierce_feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return tierce__out_of_memory();
    feed->cache = cache;
    feed->sleeper.mailbox.eager = true;
    if ((feed->sleeper.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0) {
        free(feed);
        return tierce__fail(TIERCE_ESYSTEM, "cannot make a descriptor for the feed: %m");
    }
    tierce__enter(cache);
    result = tierce__feed_open(&cache->core, &feed->feed, &feed->sleeper.mailbox, spaces,
                               space_count, node);
    tierce__leave(cache, IO_THREAD_WRITES);
    if (result == TIERCE_OK)
        *opened = feed;
    else
        tierce_feed_close(feed);
    return result;
}

static void leave_the_core(tierce_feed *feed) {
    tierce *cache = feed->cache;
    tierce__enter(cache);
    feed->sleeper.mailbox.asleep = false;
    int64_t deadline = core_now(&cache->core) + cache->core.hub.timeout;
    while (!tierce__feed_resign(feed->feed) && core_now(&cache->core) < deadline)
        tierce__pause(cache);
    tierce__feed_free(feed->feed);
    tierce__leave(cache, IO_THREAD_WRITES);
    while (atomic_load(&feed->sleeper.wakers))
        sched_yield();
}

void tierce_feed_close(tierce_feed *feed) {
    if (!feed || tierce__check_cache(feed->cache) < 0)
        return;
    if (feed->feed)
        leave_the_core(feed);
    close(feed->sleeper.fd);
    free(feed);
}

int tierce_feed_fd(const tierce_feed *feed) {
    return feed->sleeper.fd;
}

static int enter(const tierce_feed *feed) {
    int result =
        feed ? tierce__check_cache(feed->cache) : tierce__fail(TIERCE_EINVAL, "the feed is NULL");
    if (result == TIERCE_OK)
        tierce__enter(feed->cache);
    return result;
}

/* This thread writes, which saves waking another. */
static int leave(const tierce_feed *feed, int result) {
    tierce__leave(feed->cache, THIS_THREAD_WRITES);
    return result;
}

void tierce_feed_join(tierce_feed *feed, uint64_t source, bool stands) {
    if (enter(feed) < 0)
        return;
    tierce__feed_join(feed->feed, source, stands);
    leave(feed, TIERCE_OK);
}

int tierce_feed_look(tierce_feed *feed, tierce_feed_state *state) {
    if (!state || state->size < sizeof *state)
        return sized_refuse("tierce_feed_state", ".size is not set: start from TIERCE_INIT");
    eventfd_t wakes;
    if (feed)
        eventfd_read(feed->sleeper.fd, &wakes);
    int result = enter(feed);
    if (result < 0)
        return result;
    tierce__feed_look(feed->feed, state);
    return leave(feed, TIERCE_OK);
}

int tierce_feed_send(tierce_feed *feed, const tierce_feed_change *changes, size_t count) {
    int result =
        count && !changes ? tierce__fail(TIERCE_EINVAL, "the changes are NULL") : enter(feed);
    return result < 0 ? result : leave(feed, tierce__feed_send(feed->feed, changes, count));
}

int tierce_feed_vouch(tierce_feed *feed, int64_t as_of, const char *position,
                      const bool *left_out) {
    int result = enter(feed);
    return result < 0 ? result
                      : leave(feed, tierce__feed_vouch(feed->feed, as_of, position, left_out));
}
