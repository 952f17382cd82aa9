/* The public writes. */
#include "options/options.h"
#include "runtime/write_plan.h"

enum { DEFAULT_FLUSH_MS = 10000 };

int tierce__write_check(struct write_plan *plan) {
    bool of_space = plan->kind == WRITE_KEY || plan->kind == WRITE_SET || plan->kind == WRITE_SPACE;
    int result = of_space ? tierce__check_space(plan->space) : tierce__check_cache(plan->cache);
    if (result < 0)
        return result;
    if (of_space)
        plan->cache = cache_of(plan->space);
    switch (plan->kind) {
    case WRITE_KEY:
        return tierce__check_id(plan->name.data, plan->name.size);
    case WRITE_WHOLE_KEY:
        return tierce__check_whole_key(plan->name);
    case WRITE_TAG:
        return tierce__check_tag(plan->name);
    case WRITE_MODULE:
        return tierce__check_name("module name", plan->name.data);
    case WRITE_FLUSH:
        return plan->timeout_ms < 0 ? tierce__fail(TIERCE_EINVAL, "timeout_ms is negative")
                                    : TIERCE_OK;
    case WRITE_SET:
        if ((result = tierce__check_id(plan->name.data, plan->name.size)) == TIERCE_OK)
            plan->setting = tierce__setting_new(plan->space, plan->value, plan->options, &result);
        break;
    case WRITE_SPACE:
        break;
    }
    return result;
}

void tierce__write_start(const struct write_plan *plan, struct call *call) {
    struct core *core = &plan->cache->core;
    switch (plan->kind) {
    case WRITE_KEY:
        tierce__invalidate(call, plan->space, plan->name);
        break;
    case WRITE_WHOLE_KEY:
        tierce__invalidate_key(call, core, plan->name);
        break;
    case WRITE_TAG:
        tierce__invalidate_tag(call, core, plan->name);
        break;
    case WRITE_SPACE:
        tierce__clear(call, plan->space);
        break;
    case WRITE_MODULE:
        tierce__clear_module(call, core, bytes_of(plan->name.data));
        break;
    case WRITE_SET:
        tierce__set(call, plan->space, plan->name, plan->setting);
        break;
    case WRITE_FLUSH:
        tierce__flush(call, core, from_ms(plan->timeout_ms ? plan->timeout_ms : DEFAULT_FLUSH_MS));
        break;
    }
}

static int write_blocking(struct write_plan *plan) {
    int result = tierce__write_check(plan);
    if (result < 0)
        return result;
    struct sleeper sleeper;
    struct call call;
    call_init(&call, &sleeper.mailbox, ROLE_WRITE);
    tierce__enter_blocking(plan->cache, &sleeper, &call, 1);
    tierce__write_start(plan, &call);
    tierce__await(plan->cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    return tierce__result_of(&call);
}

int tierce_invalidate(tierce_space *space, const char *id, size_t id_len) {
    return write_blocking(
        &(struct write_plan){.kind = WRITE_KEY, .space = space, .name = {id, id_len}});
}

int tierce_invalidate_async(tierce_space *space, const char *id, size_t id_len,
                            tierce_async *async) {
    return tierce__write_async(
        &(struct write_plan){.kind = WRITE_KEY, .space = space, .name = {id, id_len}}, async);
}

int tierce_invalidate_key(tierce *cache, const char *key, size_t key_len) {
    return write_blocking(
        &(struct write_plan){.kind = WRITE_WHOLE_KEY, .cache = cache, .name = {key, key_len}});
}

int tierce_invalidate_key_async(tierce *cache, const char *key, size_t key_len,
                                tierce_async *async) {
    return tierce__write_async(
        &(struct write_plan){.kind = WRITE_WHOLE_KEY, .cache = cache, .name = {key, key_len}},
        async);
}

int tierce_invalidate_tag(tierce *cache, const char *tag, size_t tag_len) {
    return write_blocking(
        &(struct write_plan){.kind = WRITE_TAG, .cache = cache, .name = {tag, tag_len}});
}

int tierce_invalidate_tag_async(tierce *cache, const char *tag, size_t tag_len,
                                tierce_async *async) {
    return tierce__write_async(
        &(struct write_plan){.kind = WRITE_TAG, .cache = cache, .name = {tag, tag_len}}, async);
}

int tierce_clear(tierce_space *space) {
    return write_blocking(&(struct write_plan){.kind = WRITE_SPACE, .space = space});
}

int tierce_clear_async(tierce_space *space, tierce_async *async) {
    return tierce__write_async(&(struct write_plan){.kind = WRITE_SPACE, .space = space}, async);
}

int tierce_clear_module(tierce *cache, const char *module) {
    return write_blocking(
        &(struct write_plan){.kind = WRITE_MODULE, .cache = cache, .name.data = module});
}

int tierce_clear_module_async(tierce *cache, const char *module, tierce_async *async) {
    return tierce__write_async(
        &(struct write_plan){.kind = WRITE_MODULE, .cache = cache, .name.data = module}, async);
}

int tierce_set(tierce_space *space, const char *id, size_t id_len, const void *data, size_t size,
               const tierce_set_options *options) {
    return write_blocking(&(struct write_plan){.kind = WRITE_SET,
                                               .space = space,
                                               .name = {id, id_len},
                                               .value = {data, size},
                                               .options = options});
}

int tierce_set_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                     size_t size, const tierce_set_options *options, tierce_async *async) {
    return tierce__write_async(&(struct write_plan){.kind = WRITE_SET,
                                                    .space = space,
                                                    .name = {id, id_len},
                                                    .value = {data, size},
                                                    .options = options},
                               async);
}

int tierce_flush(tierce *cache, int64_t timeout_ms) {
    return write_blocking(
        &(struct write_plan){.kind = WRITE_FLUSH, .cache = cache, .timeout_ms = timeout_ms});
}

int tierce_flush_async(tierce *cache, tierce_async *async) {
    return tierce__write_async(&(struct write_plan){.kind = WRITE_FLUSH,
                                                    .cache = cache,
                                                    .timeout_ms = async ? async->timeout_ms : 0},
                               async);
}

static int change_ring(tierce *cache, const char *added, const char *removed) {
    int result = tierce__check_cache(cache);
    if (result < 0 || (!added && !removed))
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the URL is NULL");
    struct sleeper sleeper;
    struct call call;
    call_init(&call, &sleeper.mailbox, ROLE_WRITE);
    tierce__enter_blocking(cache, &sleeper, &call, 1);
    tierce__change_ring(&call, &cache->core, added, removed);
    tierce__await(cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    return tierce__result_of(&call);
}

int tierce_ring_add(tierce *cache, const char *url) {
    return change_ring(cache, url, NULL);
}

int tierce_ring_remove(tierce *cache, const char *member) {
    return change_ring(cache, NULL, member);
}
