/* A cache closes by close(), at exit, or when its thread is terminated. It is freed once that has
 * ended and JavaScript has dropped its object, in either order. */
#include "native.h"

static void free_if_unused(struct cache *cache) {
    if (cache->has_object || cache->cleanup)
        return;
    LIST_EACH (struct space, space, &cache->spaces, node)
        free(space);
    free_requests(cache);
    tierce__binding_free(cache->binding);
    free(cache);
}

static void on_object_gone(napi_env env, void *data, void *hint) {
    (void)env, (void)hint;
    struct cache *cache = data;
    cache->has_object = false;
    free_if_unused(cache);
}

/* The environment does not end before the last step has. */
static void end_step(struct cache *cache) {
    if (--cache->steps_left)
        return;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        napi_delete_reference(cache->env, cache->hooks[hook]);
        cache->hooks[hook] = NULL;
    }
    napi_async_destroy(cache->env, cache->context);
    napi_async_cleanup_hook_handle cleanup = cache->cleanup;
    cache->cleanup = NULL;
    free_if_unused(cache);
    napi_remove_async_cleanup_hook(cleanup);
}

static void on_handle_closed(uv_handle_t *handle) {
    end_step(handle->data);
}

static void close_handle(struct cache *cache, void *handle) {
    cache->steps_left++;
    uv_close(handle, on_handle_closed);
}

/* The part that does not wait. False if closing has begun before. */
static bool begin_closing(struct cache *cache) {
    if (tierce__binding_refuse(cache->binding) < 0)
        return false;
    end_scans(cache);
    close_handle(cache, &cache->scan_signal);
    if (cache->queue) {
        close_handle(cache, &cache->watcher);
        close_handle(cache, &cache->lingerer);
    }
    end_requests(cache);
    return true;
}

/* Waits for Redis to take the queued invalidations. */
static void finish_closing(napi_env env, void *data) {
    (void)env;
    struct cache *cache = data;
    if (tierce__binding_close(cache->binding) == TIERCE_QUEUED)
        snprintf(cache->loss, sizeof cache->loss, "%s", tierce_error());
}

static void on_closed(napi_env env, napi_status status, void *data) {
    (void)status;
    struct cache *cache = data;
    do_chores(cache);
    napi_resolve_deferred(env, cache->closed, text_of(env, cache->loss));
    napi_delete_async_work(env, cache->closing);
    end_step(cache);
}

napi_value cache_close(napi_env env, napi_callback_info info) {
    struct cache *cache = called(env, info, 0, NULL);
    napi_value promise = NULL;
    if (napi_create_promise(env, &cache->closed, &promise) != napi_ok || !begin_closing(cache))
        return NULL;
    cache->steps_left++;
    napi_create_async_work(env, NULL, text_of(env, "tierce.close"), finish_closing, on_closed,
                           cache, &cache->closing);
    napi_queue_async_work(env, cache->closing);
    return promise;
}

napi_value cache_close_now(napi_env env, napi_callback_info info) {
    struct cache *cache = called(env, info, 0, NULL);
    if (!begin_closing(cache))
        return NULL;
    finish_closing(env, cache);
    return text_of(env, cache->loss);
}

static void on_environment_ending(napi_async_cleanup_hook_handle handle, void *data) {
    (void)handle;
    if (begin_closing(data))
        finish_closing(NULL, data);
}

void hold_cache(struct cache *cache, napi_value object) {
    cache->has_object =
        napi_add_finalizer(cache->env, object, cache, on_object_gone, NULL, NULL) == napi_ok;
    napi_add_async_cleanup_hook(cache->env, on_environment_ending, cache, &cache->cleanup);
}
