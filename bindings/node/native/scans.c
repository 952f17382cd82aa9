/* The ids for a key filter. A worker of the library asks for them, and sleeps while the event loop
 * gives them. */
#include "native.h"

static bool is_asked(const struct space *space) {
    return space->scan && !space->is_scan_over && !space->cache->refuses_scans;
}

static bool take_announcement(struct space *space) {
    pthread_mutex_lock(&space->cache->scan_lock);
    bool is_new = is_asked(space) && !space->is_scan_announced;
    space->is_scan_announced |= is_new;
    pthread_mutex_unlock(&space->cache->scan_lock);
    return is_new;
}

static void on_signal(uv_async_t *signal) {
    struct cache *cache = signal->data;
    napi_handle_scope scope = NULL;
    napi_open_handle_scope(cache->env, &scope);
    LIST_EACH (struct space, space, &cache->spaces, node)
        if (take_announcement(space))
            call_hook_from_loop(cache, HOOK_scan, 1,
                                (napi_value[]){number_of(cache->env, (int32_t)space->scanner)});
    napi_close_handle_scope(cache->env, scope);
}

void open_scans(struct cache *cache, uv_loop_t *loop) {
    pthread_mutex_init(&cache->scan_lock, NULL);
    pthread_cond_init(&cache->scan_ended, NULL);
    uv_async_init(loop, &cache->scan_signal, on_signal);
    cache->scan_signal.data = cache;
    uv_unref((uv_handle_t *)&cache->scan_signal);
}

void end_scans(struct cache *cache) {
    pthread_mutex_lock(&cache->scan_lock);
    cache->refuses_scans = true;
    pthread_cond_broadcast(&cache->scan_ended);
    pthread_mutex_unlock(&cache->scan_lock);
}

/* On a worker. */
int scan_space(tierce_scan *scan, void *user) {
    struct space *space = user;
    struct cache *cache = space->cache;
    pthread_mutex_lock(&cache->scan_lock);
    while (space->scan) /* an earlier one, which is no longer needed */
        pthread_cond_wait(&cache->scan_ended, &cache->scan_lock);
    space->scan = scan;
    space->is_scan_announced = space->is_scan_over = false;
    if (is_asked(space))
        uv_async_send(&cache->scan_signal);
    while (is_asked(space))
        pthread_cond_wait(&cache->scan_ended, &cache->scan_lock);
    int result =
        space->is_scan_over ? space->scan_result : tierce_scan_fail(scan, "the cache is closing");
    space->scan = NULL;
    pthread_cond_broadcast(&cache->scan_ended);
    pthread_mutex_unlock(&cache->scan_lock);
    return result;
}

/* False if the scan wants no more. */
napi_value space_scan_ids(napi_env env, napi_callback_info info) {
    napi_value ids, goes_on = NULL;
    struct space *space = called(env, info, 1, &ids);
    pthread_mutex_lock(&space->cache->scan_lock);
    int result = is_asked(space) ? TIERCE_OK : TIERCE_ECLOSED;
    for (uint32_t i = 0, count = length_of(env, ids); result == TIERCE_OK && i < count; i++) {
        char room[NAME_SIZE];
        struct bytes id = id_in(env, item(env, ids, i), room);
        result = tierce_scan_id(space->scan, id.data, id.size);
    }
    pthread_mutex_unlock(&space->cache->scan_lock);
    napi_get_boolean(env, result == TIERCE_OK, &goes_on);
    return goes_on;
}

/* With a text if it failed. */
napi_value space_end_scan(napi_env env, napi_callback_info info) {
    napi_value failure;
    struct space *space = called(env, info, 1, &failure);
    char why[ERROR_SIZE];
    bool has_failed = napi_get_value_string_utf8(env, failure, why, sizeof why, NULL) == napi_ok;
    pthread_mutex_lock(&space->cache->scan_lock);
    if (is_asked(space)) {
        space->scan_result = has_failed ? tierce_scan_fail(space->scan, why) : TIERCE_OK;
        space->is_scan_over = true;
        pthread_cond_broadcast(&space->cache->scan_ended);
    }
    pthread_mutex_unlock(&space->cache->scan_lock);
    return NULL;
}
