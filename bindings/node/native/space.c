/* A space, and its hits. An entry keeps a number, under which lib/ holds the decoded value. */
#include "native.h"

NOINLINE static napi_value undecoded(const struct space *space, tierce_value *value) {
    napi_value data = data_of(space, (struct bytes){value->data, value->size});
    tierce_value_free(value);
    return data;
}

/* NULL for a miss, and for a kept value, whose number goes into `*kept`. */
INLINE napi_value find(const struct space *space, const struct id_writer *id, bool would_fetch,
                       uintptr_t *kept) {
    if (UNLIKELY(binding_has_chores(space->binding->binding)))
        do_chores(space->cache);
    tierce_value value = {0};
    int result = binding_hit(space->binding, id_bytes(id), would_fetch, &value, kept);
    if (LIKELY(result == TIERCE_OK))
        return LIKELY(*kept) ? NULL : undecoded(space, &value);
    napi_value absent = NULL;
    if (result == TIERCE_ABSENT)
        napi_get_null(space->cache->env, &absent);
    return absent;
}

INLINE napi_value look_up(napi_env env, napi_callback_info info, size_t most_parts,
                          bool would_fetch) {
    napi_value parts[TIERCE_MAX_PARTS];
    const struct space *space = called(env, info, most_parts, parts);
    struct id_writer id;
    if (UNLIKELY(!write_id(space, parts, most_parts, &id)))
        return NULL;
    uintptr_t kept = 0;
    napi_value other = find(space, &id, would_fetch, &kept);
    return LIKELY(kept) ? number_of(env, (int32_t)kept) : other;
}

/* Node fills in each argument that is asked for, so a key of one part asks for one. */
static napi_value hit_by_one(napi_env env, napi_callback_info info) {
    return look_up(env, info, 1, true);
}

static napi_value hit(napi_env env, napi_callback_info info) {
    return look_up(env, info, TIERCE_MAX_PARTS, true);
}

/* Each value that passes through Node-API costs a tenth of a hit, so these pass through memory. */
static napi_value hit_by_numbers(napi_env env, napi_callback_info info) {
    void *data = NULL;
    napi_get_cb_info(env, info, NULL, NULL, NULL, &data);
    const struct space *space = data;
    int32_t *numbers = space->numbers;
    struct id_writer id;
    id_start(&id);
    int result = TIERCE_OK;
    for (size_t i = 0; result == TIERCE_OK && i < space->binding->part_count; i++)
        result = tierce__id_add_integer(&id, space->binding, numbers[1 + i]);
    uintptr_t kept = 0;
    napi_value other = LIKELY(result == TIERCE_OK) ? find(space, &id, true, &kept) : NULL;
    numbers[0] = (int32_t)kept;
    return other;
}

static napi_value look(napi_env env, napi_callback_info info) {
    return look_up(env, info, TIERCE_MAX_PARTS, false);
}

static napi_value keep(napi_env env, napi_callback_info info) {
    enum { ID, DATA, NUMBER, WEIGHT, COUNT };
    napi_value arguments[COUNT], answer = NULL;
    const struct space *space = called(env, info, COUNT, arguments);
    char id_room[NAME_SIZE];
    AT_EXIT(tierce__buffer_free) struct buffer room = {0};
    struct bytes data = data_in(env, arguments[DATA], &room);
    bool is_kept =
        data.data && tierce__binding_keep(space->binding, id_in(env, arguments[ID], id_room), data,
                                          (uintptr_t)integer_in(env, arguments[NUMBER]),
                                          (size_t)integer_in(env, arguments[WEIGHT]));
    napi_get_boolean(env, is_kept, &answer);
    return answer;
}

static napi_value object_of(struct space *space) {
    napi_env env = space->cache->env;
    const struct method methods[] = {{"hit", space->binding->part_count == 1 ? hit_by_one : hit},
                                     {"hitByNumbers", hit_by_numbers},
                                     {"look", look},
                                     {"keep", keep},
                                     {"id", space_id},
                                     {"parts", space_parts},
                                     {"start", space_start},
                                     {"complete", space_complete},
                                     {"fallBack", space_fall_back},
                                     {"scanIds", space_scan_ids},
                                     {"endScan", space_end_scan},
                                     {"stats", space_stats},
                                     {0}};
    napi_value object = object_with(env, methods, space), memory = NULL;
    napi_create_arraybuffer(env, (1 + TIERCE_MAX_PARTS) * sizeof *space->numbers,
                            (void **)&space->numbers, &memory);
    napi_set_named_property(env, object, "numbers", memory);
    napi_set_named_property(env, object, "maxBatch",
                            number_of(env, (int32_t)space->binding->max_batch));
    napi_set_named_property(env, object, "loadTimeoutMs",
                            number_of(env, (int32_t)space->binding->load_timeout_ms));
    return object;
}

napi_value cache_space(napi_env env, napi_callback_info info) {
    enum { NAMES, SETTINGS, TYPES, FALLBACK, IS_BINARY, SCANNER, COUNT };
    napi_value arguments[COUNT];
    struct cache *cache = called(env, info, COUNT, arguments);
    AT_EXIT(free_texts) struct texts names = {0};
    AT_EXIT(free_texts) struct texts settings = {0};
    AT_EXIT(free_texts) struct texts types = {0};
    int result;
    if ((result = read_texts(env, arguments[NAMES], &names)) < 0 ||
        (result = read_texts(env, arguments[SETTINGS], &settings)) < 0 ||
        (result = read_texts(env, arguments[TYPES], &types)) < 0)
        return fail(cache, result);
    struct space *space = calloc(1, sizeof *space);
    if (!space)
        return fail(cache, tierce__out_of_memory());
    space->cache = cache;
    bool is_scanned = napi_get_value_uint32(env, arguments[SCANNER], &space->scanner) == napi_ok;
    napi_get_value_bool(env, arguments[IS_BINARY], &space->is_binary);
    AT_EXIT(tierce__buffer_free) struct buffer fallback = {0};
    struct setting room[MOST_TEXTS / 2];
    struct space_plan plan = {.name = names.each[0],
                              .origin = names.each[1],
                              .settings = settings_in(&settings, room),
                              .part_count = types.count,
                              .fallback = data_in(env, arguments[FALLBACK], &fallback),
                              .scan = is_scanned ? scan_space : NULL,
                              .user = space};
    for (size_t i = 0; i < types.count && i < TIERCE_MAX_PARTS; i++)
        plan.types[i] = *types.each[i] ? types.each[i] : NULL;
    if ((result = tierce__binding_space(&space->binding, cache->binding, &plan)) < 0) {
        free(space);
        return fail(cache, result);
    }
    list_append(&cache->spaces, &space->node);
    return object_of(space);
}
