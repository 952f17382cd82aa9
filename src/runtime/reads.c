/* The blocking reads, apart from those that hit.c has whole. */
#include "runtime/hit.h"

static int read_key(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                    const struct read_order *order) {
    struct key key;
    int result = tierce__hit(space, id, id_len, order->role, value, &key);
    return result == TIERCE_MISS ? tierce__read_missed(space, &key, value, order) : result;
}

int tierce_get_within(tierce_space *space, const char *id, size_t id_len, int64_t timeout_ms,
                      tierce_value *value) {
    if (timeout_ms < 0)
        return tierce__fail(TIERCE_EINVAL, "timeout_ms is negative");
    return read_key(space, id, id_len, value,
                    &(struct read_order){.role = ROLE_GET, .timeout_ms = timeout_ms});
}

int tierce_try(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    return tierce__hit(space, id, id_len, ROLE_FETCH, value, &(struct key){0});
}

int tierce_peek(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    return read_key(space, id, id_len, value, &(struct read_order){.role = ROLE_PEEK});
}

static int fetch(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                 const struct read_order *order) {
    if (!order->load || order->timeout_ms < TIERCE_OFF)
        return tierce__fail(TIERCE_EINVAL,
                            "the place for the load is NULL, or wait_ms is negative");
    *order->load = NULL;
    return read_key(space, id, id_len, value, order);
}

int tierce_fetch(tierce_space *space, const char *id, size_t id_len, int64_t wait_ms,
                 tierce_value *value, tierce_load **load) {
    return fetch(space, id, id_len, value, &(struct read_order){ROLE_FETCH, wait_ms, .load = load});
}

int tierce_fetch_ahead(tierce_space *space, const char *id, size_t id_len, int64_t wait_ms,
                       tierce_value *value, tierce_load **load) {
    return fetch(space, id, id_len, value,
                 &(struct read_order){ROLE_FETCH, wait_ms, .load = load, .refreshes = true});
}

int tierce_warm(tierce_space *space, const tierce_id *ids, size_t count) {
    int result = tierce__check_space(space);
    if (result < 0 || (count && !ids))
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the ids are NULL");
    tierce__enter(cache_of(space));
    result = tierce__warm(space, ids, count);
    tierce__leave(cache_of(space), IO_THREAD_WRITES);
    return result;
}
