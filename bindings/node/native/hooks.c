/* Calls from the addon into lib/. */
#include "native.h"

static napi_value function_of(const struct cache *cache, enum hook hook) {
    napi_value function = NULL;
    if (cache->hooks[hook])
        napi_get_reference_value(cache->env, cache->hooks[hook], &function);
    return function;
}

napi_value call_hook(const struct cache *cache, enum hook hook, size_t count,
                     const napi_value *arguments) {
    napi_value function = function_of(cache, hook), result = NULL;
    if (function)
        napi_call_function(cache->env, function, function, count, arguments, &result);
    return result;
}

void call_hook_from_loop(const struct cache *cache, enum hook hook, size_t count,
                         const napi_value *arguments) {
    napi_env env = cache->env;
    napi_value function = function_of(cache, hook), result = NULL;
    if (!function || napi_make_callback(env, cache->context, function, function, count, arguments,
                                        &result) != napi_pending_exception)
        return;
    /* No JavaScript is below this call. In a thread that is being terminated, this does nothing. */
    napi_get_and_clear_last_exception(env, &result);
    napi_fatal_exception(env, result);
}

napi_value fail(const struct cache *cache, int result) {
    napi_env env = cache->env;
    napi_value arguments[] = {number_of(env, result), text_of(env, tierce_error())};
    napi_value error = call_hook(cache, HOOK_errorFor, 2, arguments);
    if (error)
        napi_throw(env, error);
    else
        napi_throw_error(env, NULL, tierce_error());
    return NULL;
}

void do_chores(const struct cache *cache) {
    napi_env env = cache->env;
    napi_handle_scope scope = NULL;
    for (struct chores chores; tierce__binding_take_chores(cache->binding, &chores);) {
        napi_open_handle_scope(env, &scope);
        napi_value released[MOST_CHORES];
        for (size_t i = 0; i < chores.released_count; i++)
            released[i] = number_of(env, (int32_t)chores.released[i]);
        call_hook(cache, HOOK_release, chores.released_count, released);
        const struct buffer *lines = &chores.lines;
        for (size_t at = 0; at < lines->size; at += strlen(lines->data + at + 1) + 2)
            call_hook(cache, HOOK_log, 2,
                      (napi_value[]){number_of(env, lines->data[at]),
                                     text_of(env, lines->data + at + 1)});
        tierce__buffer_free(&chores.lines);
        napi_close_handle_scope(env, scope);
    }
}
