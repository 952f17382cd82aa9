/* Handing decoded objects to L1, and taking them back together with the log's lines. */
#include "binding/binding.h"
#include "runtime/cache.h"

bool tierce__binding_keep(const struct binding_space *space, struct bytes id, struct bytes value,
                          uintptr_t object, size_t bytes) {
    if (!binding_is_running(space->binding)) /* the decoder may have closed it, or forked */
        return false;
    tierce *cache = space->binding->cache;
    struct key key = space_key(space->space, id);
    tierce__enter(cache);
    bool is_kept = tierce__store_keep(cache->core.store, &key, value, object, bytes);
    tierce__leave(cache, IO_THREAD_WRITES);
    return is_kept;
}

static void take_released(struct keeper *keeper, struct chores *chores) {
    while (keeper->released_count && chores->released_count < MOST_CHORES)
        chores->released[chores->released_count++] = keeper->released[--keeper->released_count];
    if (keeper->released_count)
        keeper->needs_owner = true;
}

bool tierce__binding_take_chores(struct binding *binding, struct chores *chores) {
    bool is_running = binding_is_running(binding);
    chores->released_count = 0;
    chores->lines = (struct buffer){0};
    if (!is_running && (binding->state != BINDING_CLOSED || binding->forks != tierce__forks))
        return false;
    binding->keeper.needs_owner = false;
    if (is_running)
        pthread_mutex_lock(&binding->cache->lock);
    take_released(&binding->keeper, chores);
    if (is_running)
        pthread_mutex_unlock(&binding->cache->lock);
    pthread_mutex_lock(&binding->notices_lock);
    chores->lines = binding->notices.lines;
    binding->notices.lines = (struct buffer){0};
    pthread_mutex_unlock(&binding->notices_lock);
    return chores->released_count || chores->lines.data;
}
