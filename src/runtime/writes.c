/* The public writes. */
#include "runtime/cache.h"

#define ORDER(...) (&(struct write_order){.kind = __VA_ARGS__})

/* Of `cache` and the order's space, one is given. Only a blocking write has no `async`. */
static int start(tierce *cache, struct write_order *order, tierce_async *const *async) {
    int result =
        order->kind <= WRITE_SPACE ? tierce__check_space(order->space) : tierce__check_cache(cache);
    if (result < 0 || (result = tierce__write_check(order)) < 0)
        return result;
    cache = order->space ? cache_of(order->space) : cache;
    if (async)
        return tierce__write_async(cache, order, *async);
    struct sleeper sleeper;
    union write_call write;
    call_init(&write.call, sizeof write, &sleeper.mailbox);
    tierce__enter_blocking(cache, &sleeper, NULL, 0);
    tierce__write(&write, &cache->core, order);
    sleeper.deadline = write.call.timer.at;
    tierce__await(cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    return write_result(&write, order);
}

int tierce__start_write(struct write_order *order, tierce_async *const *async) {
    return start(NULL, order, async);
}

int tierce_invalidate(tierce_space *space, const char *id, size_t id_len) {
    return start(NULL, ORDER(WRITE_KEY, space, {id, id_len}), NULL);
}

int tierce_invalidate_async(tierce_space *space, const char *id, size_t id_len,
                            tierce_async *async) {
    return start(NULL, ORDER(WRITE_KEY, space, {id, id_len}), &async);
}

int tierce_invalidate_many(tierce_space *space, const tierce_id *ids, size_t count) {
    int result = count && !ids ? tierce__fail(TIERCE_EINVAL, "the ids are NULL")
                               : tierce__check_space(space);
    for (size_t i = 0; result == TIERCE_OK && i < count; i++)
        result = tierce__check_key(space, ids[i].data, ids[i].size);
    for (struct id_list keys = {ids, count}; result >= 0 && keys.count;) {
        size_t before = keys.count;
        int part = start(NULL, ORDER(WRITE_KEYS, space, .keys = &keys), NULL);
        result = part == TIERCE_OK ? result : part;
        if (keys.count == before)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    return result;
}

int tierce_invalidate_key(tierce *cache, const char *key, size_t key_len) {
    return start(cache, ORDER(WRITE_WHOLE_KEY, .name = {key, key_len}), NULL);
}

int tierce_invalidate_key_async(tierce *cache, const char *key, size_t key_len,
                                tierce_async *async) {
    return start(cache, ORDER(WRITE_WHOLE_KEY, .name = {key, key_len}), &async);
}

int tierce_invalidate_prefix(tierce *cache, const char *prefix, size_t prefix_len) {
    return start(cache, ORDER(WRITE_PREFIX, .name = {prefix, prefix_len}), NULL);
}

int tierce_invalidate_prefix_async(tierce *cache, const char *prefix, size_t prefix_len,
                                   tierce_async *async) {
    return start(cache, ORDER(WRITE_PREFIX, .name = {prefix, prefix_len}), &async);
}

int tierce_invalidate_tag(tierce *cache, const char *tag, size_t tag_len) {
    return start(cache, ORDER(WRITE_TAG, .name = {tag, tag_len}), NULL);
}

int tierce_invalidate_tag_async(tierce *cache, const char *tag, size_t tag_len,
                                tierce_async *async) {
    return start(cache, ORDER(WRITE_TAG, .name = {tag, tag_len}), &async);
}

int tierce_clear(tierce_space *space) {
    return start(NULL, ORDER(WRITE_SPACE, space), NULL);
}

int tierce_clear_async(tierce_space *space, tierce_async *async) {
    return start(NULL, ORDER(WRITE_SPACE, space), &async);
}

int tierce_clear_module(tierce *cache, const char *module) {
    return start(cache, ORDER(WRITE_MODULE, .name.data = module), NULL);
}

int tierce_clear_module_async(tierce *cache, const char *module, tierce_async *async) {
    return start(cache, ORDER(WRITE_MODULE, .name.data = module), &async);
}

int tierce_set(tierce_space *space, const char *id, size_t id_len, const void *data, size_t size,
               const tierce_set_options *options) {
    return start(NULL, ORDER(WRITE_SET, space, {id, id_len}, {data, size}, options), NULL);
}

int tierce_set_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                     size_t size, const tierce_set_options *options, tierce_async *async) {
    return start(NULL, ORDER(WRITE_SET, space, {id, id_len}, {data, size}, options), &async);
}

int tierce_flush(tierce *cache, int64_t timeout_ms) {
    return start(cache, ORDER(WRITE_FLUSH, .timeout_ms = timeout_ms), NULL);
}

int tierce_flush_async(tierce *cache, tierce_async *async) {
    return start(cache, ORDER(WRITE_FLUSH, .timeout_ms = async ? async->timeout_ms : 0), &async);
}

int tierce_sync(tierce *cache, int64_t timeout_ms) {
    return start(cache, ORDER(WRITE_SYNC, .timeout_ms = timeout_ms), NULL);
}

int tierce_sync_async(tierce *cache, tierce_async *async) {
    return start(cache, ORDER(WRITE_SYNC, .timeout_ms = async ? async->timeout_ms : 0), &async);
}

static int change_ring(tierce *cache, const char *added, const char *removed) {
    int result = tierce__check_cache(cache);
    if (result < 0 || (!added && !removed))
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the URL is NULL");
    struct sleeper sleeper;
    struct ring_change change = {
        .call.mailbox = &sleeper.mailbox, .added = added, .removed = removed};
    tierce__enter_blocking(cache, &sleeper, NULL, 0);
    tierce__change_ring(&change, &cache->core);
    tierce__await(cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    return tierce__result_of(&change.call);
}

int tierce_ring_add(tierce *cache, const char *url) {
    return change_ring(cache, url, NULL);
}

int tierce_ring_remove(tierce *cache, const char *member) {
    return change_ring(cache, NULL, member);
}
