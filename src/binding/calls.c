/* The library's calls, in the forms in which a language asks for them. */
#include "binding/binding.h"

static int store(const struct binding_call *call, tierce_async *async) {
    const tierce_set_options *options =
        TIERCE_SET_OPTIONS(.ttl_ms = call->duration_ms, .version = (uint64_t)*call->amount,
                           .tags = call->tags, .tag_count = call->tag_count);
    return (call->operation == OP_ADD ? tierce_add_async : tierce_set_async)(
        call->space->space, call->name.data, call->name.size, call->data.data, call->data.size,
        options, async);
}

static int ask_space(const struct binding_call *call, tierce_async *async) {
    tierce_space *space = call->space->space;
    struct bytes id = call->name;
    switch (call->operation) {
    case OP_PEEK:
        return tierce_peek_async(space, id.data, id.size, call->value, async);
    case OP_FETCH:
    case OP_FETCH_NESTED:
        return tierce_fetch_ahead_async(space, id.data, id.size, call->value, async);
    case OP_INCREMENT:
        return tierce_increment_existing_async(space, id.data, id.size, *call->amount, call->amount,
                                               async);
    case OP_EXPIRE:
        return tierce_expire_async(space, id.data, id.size, call->duration_ms, async);
    case OP_DELETE:
        return tierce_delete_async(space, id.data, id.size, async);
    case OP_INVALIDATE:
        return tierce_invalidate_async(space, id.data, id.size, async);
    case OP_LIST:
        return tierce_list_async(space, NULL, 0, (size_t)call->space->max_batch,
                                 (uint64_t *)call->amount, call->value, async);
    case OP_CLEAR:
        return tierce_clear_async(space, async);
    default:
        return store(call, async);
    }
}

static int ask_cache(tierce *cache, const struct binding_call *call, tierce_async *async) {
    struct bytes name = call->name;
    switch (call->operation) {
    case OP_INVALIDATE_KEY:
        return tierce_invalidate_key_async(cache, name.data, name.size, async);
    case OP_INVALIDATE_PREFIX:
        return tierce_invalidate_prefix_async(cache, name.data, name.size, async);
    case OP_INVALIDATE_TAG:
        return tierce_invalidate_tag_async(cache, name.data, name.size, async);
    case OP_CLEAR_MODULE:
        return tierce_clear_module_async(cache, name.data, async);
    case OP_FLUSH:
        return tierce_flush_async(cache, async);
    default:
        return tierce_sync_async(cache, async);
    }
}

int tierce__binding_start(const struct binding *binding, const struct binding_call *call,
                          tierce_async *async) {
    if (call->tag_count > TIERCE_MAX_TAGS)
        return tierce__fail(TIERCE_EINVAL, "a value has at most %d tags", TIERCE_MAX_TAGS);
    bool is_lifetime = call->operation >= OP_SET && call->operation <= OP_EXPIRE;
    async->timeout_ms = is_lifetime ? 0 : call->duration_ms;
    int result = call->space ? ask_space(call, async) : ask_cache(binding->cache, call, async);
    if (result == TIERCE_PENDING && call->operation == OP_FETCH_NESTED)
        tierce__nest(async->request);
    return result;
}

int tierce__binding_complete(tierce_load **held, const struct binding_call *call) {
    tierce_load *load = *held;
    if (call->tag_count > TIERCE_MAX_TAGS)
        return tierce__fail(TIERCE_EINVAL, "a value has at most %d tags", TIERCE_MAX_TAGS);
    int result = call->duration_ms ? tierce_load_ttl(load, call->duration_ms) : TIERCE_OK;
    for (size_t i = 0; result == TIERCE_OK && i < call->tag_count; i++)
        result = tierce_load_tag(load, call->tags[i], strlen(call->tags[i]));
    if (result < 0)
        return result;
    tierce_load_version(load, (uint64_t)*call->amount);
    bool is_late = !tierce_load_time_left_ms(load);
    *held = NULL;
    result = call->data.data ? tierce_load_value(load, call->data.data, call->data.size)
                             : tierce_load_absent(load);
    return is_late && result == TIERCE_OVERTAKEN ? TIERCE_OVERTAKEN : TIERCE_OK;
}

int tierce__binding_set_mode(const struct binding *binding, const char *name, int64_t for_ms) {
    for (tierce_mode mode = TIERCE_MODE_NORMAL; tierce_mode_name(mode); mode++)
        if (!strcmp(tierce_mode_name(mode), name))
            return tierce_set_mode(binding->cache, mode, for_ms);
    return tierce__fail(TIERCE_EINVAL, "the mode %s is not normal, degraded, cache-only or bypass",
                        tierce__quote(name, strlen(name)).text);
}
