/* What the addon exports: constants, the table of options, and the opening of a cache. */
#include "native.h"

static napi_value cache_origin(napi_env env, napi_callback_info info) {
    napi_value arguments[2];
    struct cache *cache = called(env, info, 2, arguments);
    AT_EXIT(free_texts) struct texts name = {0};
    AT_EXIT(free_texts) struct texts settings = {0};
    struct setting room[MOST_TEXTS / 2];
    int result;
    if ((result = read_texts(env, arguments[0], &name)) < 0 ||
        (result = read_texts(env, arguments[1], &settings)) < 0 ||
        (result = tierce__binding_origin(cache->binding, name.each[0],
                                         settings_in(&settings, room))) < 0)
        return fail(cache, result);
    return NULL;
}

static napi_value cache_set_mode(napi_env env, napi_callback_info info) {
    napi_value arguments[2];
    struct cache *cache = called(env, info, 2, arguments);
    char name[NAME_SIZE];
    int result = run_cache(cache);
    if (result == TIERCE_OK)
        result = tierce__binding_set_mode(cache->binding, id_in(env, arguments[0], name).data,
                                          integer_in(env, arguments[1]));
    return result < 0 ? fail(cache, result) : NULL;
}

static napi_value cache_do_chores(napi_env env, napi_callback_info info) {
    do_chores(called(env, info, 0, NULL));
    return NULL;
}

static void take_hooks(struct cache *cache, napi_value hooks) {
#define HOOK_NAME(name) #name,
    static const char *const names[] = {HOOKS(HOOK_NAME)};
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        napi_value function = NULL;
        napi_get_named_property(cache->env, hooks, names[hook], &function);
        napi_create_reference(cache->env, function, 1, &cache->hooks[hook]);
    }
    napi_async_init(cache->env, hooks, text_of(cache->env, "tierce"), &cache->context);
}

static napi_value refuse(napi_env env) {
    napi_throw_type_error(env, "TIERCE_EINVAL", tierce_error());
    return NULL;
}

static napi_value open_cache(napi_env env, napi_callback_info info) {
    static const struct method methods[] = {{"origin", cache_origin},
                                            {"space", cache_space},
                                            {"start", cache_start},
                                            {"giveUp", cache_give_up},
                                            {"doChores", cache_do_chores},
                                            {"setMode", cache_set_mode},
                                            {"stats", cache_stats},
                                            {"prometheus", cache_prometheus},
                                            {"close", cache_close},
                                            {"closeNow", cache_close_now},
                                            {0}};
    napi_value arguments[2];
    called(env, info, 2, arguments);
    AT_EXIT(free_texts) struct texts settings = {0};
    struct setting room[MOST_TEXTS / 2];
    struct cache *cache = calloc(1, sizeof *cache);
    int result = cache ? read_texts(env, arguments[0], &settings) : tierce__out_of_memory();
    if (result < 0 || tierce__binding_open(&cache->binding, settings_in(&settings, room)) < 0) {
        free(cache);
        return refuse(env);
    }
    uv_loop_t *loop = NULL;
    napi_get_uv_event_loop(env, &loop);
    cache->env = env;
    list_init(&cache->spaces);
    take_hooks(cache, arguments[1]);
    open_scans(cache, loop);
    napi_value object = object_with(env, methods, cache);
    hold_cache(cache, object);
    return object;
}

static napi_value parse_duration(napi_env env, napi_callback_info info) {
    napi_value given, number = NULL;
    called(env, info, 1, &given);
    AT_EXIT(free_texts) struct texts text = {0};
    int64_t ms = 0;
    if (read_texts(env, given, &text) < 0 || tierce_parse_duration(text.each[0], &ms) < 0)
        return refuse(env);
    napi_create_int64(env, ms, &number);
    return number;
}

/* Each option's field in C, for those of the cache or for all others. */
static napi_value options_of(napi_env env, bool of_cache) {
    napi_value fields = NULL;
    napi_create_object(env, &fields);
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++)
        if ((option->scope == TIERCE_SCOPE_CACHE) == of_cache)
            napi_set_named_property(env, fields, option->name, text_of(env, option->field));
    return fields;
}

NAPI_MODULE_INIT() {
    (void)exports;
    static const struct method methods[] = {
        {"open", open_cache}, {"parseDuration", parse_duration}, {0}};
#define RESULT(name, number, text) {#name, number},
#define OPERATION(name) {"OP_" #name, OP_##name},
    static const struct {
        const char *name;
        int64_t number;
    } constants[] = {TIERCE_RESULTS(RESULT) OPERATIONS(OPERATION){"MAX_ID", TIERCE_MAX_ID},
                     {"MAX_NAME", TIERCE_MAX_NAME},
                     {"MAX_PARTS", TIERCE_MAX_PARTS},
                     {"MAX_TTL_MS", TIERCE_MAX_TTL_MS}};
    napi_value addon = object_with(env, methods, NULL), numbers = NULL, number = NULL;
    napi_create_object(env, &numbers);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        napi_create_int64(env, constants[i].number, &number);
        napi_set_named_property(env, numbers, constants[i].name, number);
    }
    napi_set_named_property(env, addon, "constants", numbers);
    napi_set_named_property(env, addon, "cacheOptions", options_of(env, true));
    napi_set_named_property(env, addon, "spaceOptions", options_of(env, false));
    napi_set_named_property(env, addon, "version", text_of(env, TIERCE_VERSION));
    return addon;
}
