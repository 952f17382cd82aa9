/* The first thing that a public function does. */
#include "runtime/cache.h"

unsigned tierce__forks;

int tierce__check_cache(const tierce *cache) {
    if (!cache)
        return tierce__fail(TIERCE_EINVAL, "the cache is NULL");
    if (cache->forks != tierce__forks)
        return tierce__fail(TIERCE_EFORKED,
                            "the cache was opened before a fork: open one in the child");
    return TIERCE_OK;
}

int tierce__check_space(const tierce_space *space) {
    return space ? tierce__check_cache(cache_of(space))
                 : tierce__fail(TIERCE_EINVAL, "the space is NULL");
}

int tierce__check_key(const tierce_space *space, const char *id, size_t id_len) {
    int result = tierce__check_space(space);
    return result < 0 ? result : tierce__check_id_of(space, (struct bytes){id, id_len});
}
