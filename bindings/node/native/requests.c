/* Calls that wait, and the loads that they may bring. The event loop watches the cache's queue, and
 * is kept alive only while a call waits. */
#include "native.h"

#include <sched.h>

struct request {
    struct cache *cache;
    const struct space *space;
    uint32_t number;
    enum operation operation;
    tierce_request *pending;
    tierce_load *load;
};

static struct request **all_requests(const struct cache *cache) {
    return (struct request **)cache->requests.data;
}

static size_t request_count(const struct cache *cache) {
    return cache->requests.size / sizeof(struct request *);
}

/* ---- Waiting ---- */

/* The loop goes round and serves all its other work meanwhile. */
static void on_idle(uv_idle_t *lingerer) {
    struct cache *cache = lingerer->data;
    if (cache->pending_count && lingering_goes_on(&cache->lingering)) {
        sched_yield();
        return;
    }
    uv_idle_stop(lingerer);
    lingering_end(&cache->lingering, !cache->pending_count);
}

static void begin_waiting(struct cache *cache) {
    uv_ref((uv_handle_t *)&cache->watcher);
    if (lingering_begin(&cache->lingering))
        uv_idle_start(&cache->lingerer, on_idle);
}

static void end_waiting(struct cache *cache) {
    uv_unref((uv_handle_t *)&cache->watcher);
    if (uv_is_active((uv_handle_t *)&cache->lingerer))
        on_idle(&cache->lingerer);
}

/* ---- Replies ---- */

static napi_value page_of(napi_env env, const tierce_reply *reply) {
    napi_value page = NULL, cursor = NULL;
    napi_create_array(env, &page);
    napi_create_bigint_int64(env, (int64_t)reply->cursor, &cursor);
    napi_set_element(env, page, 0, cursor);
    tierce_id id;
    size_t at = 0;
    for (uint32_t i = 1; tierce_list_next(&reply->value, &at, &id); i++)
        napi_set_element(env, page, i, id_of(env, (struct bytes){id.data, id.size}));
    return page;
}

static napi_value content_of(const struct request *request, const tierce_reply *reply) {
    napi_env env = request->cache->env;
    napi_value nothing = NULL;
    if (reply->result < 0)
        return text_of(env, reply->error ? reply->error : tierce_error());
    if (reply->result == TIERCE_OK && request->operation == OP_LIST)
        return page_of(env, reply);
    if (reply->result == TIERCE_OK && request->operation <= OP_FETCH_NESTED)
        return data_of(request->space, (struct bytes){reply->value.data, reply->value.size});
    napi_get_undefined(env, &nothing);
    return nothing;
}

static void tell(const struct request *request, const tierce_reply *reply, bool is_from_loop) {
    napi_env env = request->cache->env;
    napi_value has_load = NULL, stale = NULL, age = NULL;
    napi_get_boolean(env, reply->load != NULL, &has_load);
    napi_get_boolean(env, reply->value.stale, &stale);
    napi_create_int64(env, reply->value.age_ms, &age);
    napi_value arguments[] = {number_of(env, (int32_t)request->number),
                              number_of(env, reply->result),
                              content_of(request, reply),
                              has_load,
                              number_of(env, (int32_t)reply->value.source),
                              stale,
                              age};
    size_t count = COUNT_OF(arguments);
    if (is_from_loop)
        call_hook_from_loop(request->cache, HOOK_reply, count, arguments);
    else
        call_hook(request->cache, HOOK_reply, count, arguments);
}

/* The caller goes on inside the poll, so that its next reads are sent by the same one. */
static void on_reply(const tierce_reply *reply, void *user) {
    struct request *request = user;
    struct cache *cache = request->cache;
    request->pending = NULL;
    request->load = reply->load;
    if (!cache->queue)
        return;
    if (!--cache->pending_count)
        end_waiting(cache);
    napi_handle_scope scope = NULL;
    napi_open_handle_scope(cache->env, &scope);
    tell(request, reply, true);
    napi_close_handle_scope(cache->env, scope);
}

static void on_readable(uv_poll_t *watcher, int status, int events) {
    (void)status, (void)events;
    tierce_poll(((struct cache *)watcher->data)->queue);
}

int run_cache(struct cache *cache) {
    if (LIKELY(cache->queue))
        return TIERCE_OK;
    tierce_queue *queue;
    int result = tierce__binding_run(cache->binding);
    if (result < 0 || (result = tierce_queue_open(&queue, cache->binding->cache)) < 0)
        return result;
    tierce__queue_of_interpreter(queue, true);
    if ((result = uv_poll_init(cache->scan_signal.loop, &cache->watcher, tierce_queue_fd(queue)))) {
        tierce_queue_close(queue);
        return tierce__fail(TIERCE_ESYSTEM, "cannot watch the queue: %s", uv_strerror(result));
    }
    cache->queue = queue;
    uv_idle_init(cache->watcher.loop, &cache->lingerer);
    cache->watcher.data = cache->lingerer.data = cache;
    uv_poll_start(&cache->watcher, UV_READABLE, on_readable);
    uv_unref((uv_handle_t *)&cache->watcher);
    return TIERCE_OK;
}

/* ---- Asking ---- */

/* lib/ uses the lowest numbers, and each again once its reply and its load have ended. */
static struct request *request_at(struct cache *cache, napi_value given) {
    uint32_t number = (uint32_t)integer_in(cache->env, given);
    for (size_t count; (count = request_count(cache)) <= number;) {
        struct request *request =
            buffer_reserve(&cache->requests, sizeof request) ? malloc(sizeof *request) : NULL;
        cache->requests.failed = false; /* a later call may try again */
        if (!request)
            return NULL;
        *request = (struct request){.cache = cache, .number = (uint32_t)count};
        all_requests(cache)[count] = request;
        cache->requests.size += sizeof request;
    }
    return all_requests(cache)[number];
}

enum { NUMBER, DURATION, DATA, TAGS, AMOUNT, OPERATION, NAME, ARGUMENTS };

/* What a call points into. */
struct call_room {
    struct buffer data;
    struct texts tags;
    int64_t amount;
    tierce_value value;
};

static void free_call_room(struct call_room *room) {
    tierce__buffer_free(&room->data);
    free_texts(&room->tags);
    tierce_value_free(&room->value);
}

static int read_call(napi_env env, const napi_value *arguments, struct call_room *room,
                     struct binding_call *call) {
    int result = read_texts(env, arguments[TAGS], &room->tags);
    room->amount = integer_in(env, arguments[AMOUNT]);
    *call = (struct binding_call){.data = data_in(env, arguments[DATA], &room->data),
                                  .duration_ms = integer_in(env, arguments[DURATION]),
                                  .amount = &room->amount,
                                  .value = &room->value,
                                  .tags = room->tags.each,
                                  .tag_count = room->tags.count};
    return room->data.failed ? tierce__out_of_memory() : result;
}

static napi_value start(struct cache *cache, const struct space *space,
                        const napi_value *arguments) {
    napi_env env = cache->env;
    if (binding_has_chores(cache->binding))
        do_chores(cache);
    struct request *request = request_at(cache, arguments[NUMBER]);
    if (!request)
        return fail(cache, tierce__out_of_memory());
    AT_EXIT(free_call_room) struct call_room room = {0};
    struct binding_call call;
    char name[NAME_SIZE];
    int result = run_cache(cache);
    if (result < 0 || (result = read_call(env, arguments, &room, &call)) < 0)
        return fail(cache, result);
    call.operation = request->operation = (enum operation)integer_in(env, arguments[OPERATION]);
    call.space = space ? space->binding : NULL;
    call.name = id_in(env, arguments[NAME], name);
    request->space = space;
    tierce_async async = {.queue = cache->queue, .callback = on_reply, .user = request};
    result = tierce__binding_start(cache->binding, &call, &async);
    if (result != TIERCE_PENDING) {
        tell(
            request,
            &(tierce_reply){.result = result, .value = room.value, .cursor = (uint64_t)room.amount},
            false);
        return NULL;
    }
    request->pending = async.request;
    if (!cache->pending_count++)
        begin_waiting(cache);
    return NULL;
}

napi_value cache_start(napi_env env, napi_callback_info info) {
    napi_value arguments[ARGUMENTS];
    return start(called(env, info, ARGUMENTS, arguments), NULL, arguments);
}

napi_value space_start(napi_env env, napi_callback_info info) {
    napi_value arguments[ARGUMENTS];
    const struct space *space = called(env, info, ARGUMENTS, arguments);
    return start(space->cache, space, arguments);
}

/* ---- Loads. After the cache has closed there are none, and these do nothing. ---- */

static tierce_load *take_load(struct request *request) {
    tierce_load *load = request->load;
    request->load = NULL;
    return load;
}

napi_value space_complete(napi_env env, napi_callback_info info) {
    napi_value arguments[ARGUMENTS];
    const struct space *space = called(env, info, ARGUMENTS, arguments);
    struct request *request = request_at(space->cache, arguments[NUMBER]);
    if (!request || !request->load)
        return NULL;
    AT_EXIT(free_call_room) struct call_room room = {0};
    struct binding_call call;
    int result = read_call(env, arguments, &room, &call);
    if (result < 0 || (result = tierce__binding_complete(&request->load, &call)) < 0)
        return fail(space->cache, result);
    return number_of(env, result);
}

napi_value space_fall_back(napi_env env, napi_callback_info info) {
    napi_value arguments[2];
    const struct space *space = called(env, info, 2, arguments);
    struct request *request = request_at(space->cache, arguments[NUMBER]);
    if (!request || !request->load)
        return NULL;
    char why[ERROR_SIZE] = "";
    napi_get_value_string_utf8(env, arguments[1], why, sizeof why, NULL);
    AT_EXIT(tierce_value_free) tierce_value value = {0};
    int result = tierce_load_fall_back(take_load(request), why, &value);
    tell(request, &(tierce_reply){.result = result, .value = value}, false);
    return NULL;
}

static void give_up(struct request *request) {
    if (request->pending)
        tierce_cancel(request->pending);
    if (request->load)
        tierce__load_abandon(take_load(request));
}

napi_value cache_give_up(napi_env env, napi_callback_info info) {
    napi_value number;
    struct cache *cache = called(env, info, 1, &number);
    struct request *request = request_at(cache, number);
    if (request)
        give_up(request);
    return NULL;
}

void end_requests(struct cache *cache) {
    tierce_queue *queue = cache->queue;
    cache->queue = NULL;
    tierce_queue_close(queue);
    for (size_t i = 0; i < request_count(cache); i++)
        give_up(all_requests(cache)[i]);
}

void free_requests(struct cache *cache) {
    for (size_t i = 0; i < request_count(cache); i++)
        free(all_requests(cache)[i]);
    tierce__buffer_free(&cache->requests);
}
