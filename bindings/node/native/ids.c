/* Ids from JavaScript's values. Strings and whole numbers never leave C. */
#include "native.h"

/* What Node writes in place of a lone surrogate, so two strings may look alike. */
#define REPLACEMENT "\xef\xbf\xbd"

/* What is cut to fit is still too long for an id. */
enum { PART_SIZE = TIERCE_MAX_ID + 8 };

#define LARGEST_WHOLE 0x1p62

static bool is_whole(double number) {
    return number > -LARGEST_WHOLE && number < LARGEST_WHOLE && (double)(int64_t)number == number;
}

static int add_form(const struct space *space, struct id_writer *id, napi_value form) {
    napi_env env = space->cache->env;
    napi_valuetype type = napi_undefined;
    napi_typeof(env, form, &type);
    if (type == napi_null)
        return tierce__id_add(id, space->binding, PART_NULL, bytes_of(""));
    bool truth = false;
    if (napi_get_value_bool(env, form, &truth) == napi_ok)
        return tierce__id_add(id, space->binding, truth ? PART_TRUE : PART_FALSE, bytes_of(""));
    AT_EXIT(tierce__buffer_free) struct buffer room = {0};
    struct bytes text = data_in(env, form, &room);
    return !text.data ? tierce__out_of_memory()
                      : tierce__id_add(id, space->binding,
                                       type == napi_string ? PART_TEXT : PART_OTHER, text);
}

NOINLINE static int add_unusual(const struct space *space, struct id_writer *id, napi_value part) {
    napi_env env = space->cache->env;
    napi_value arguments[] = {part, number_of(env, (int32_t)id->count),
                              text_of(env, space->binding->name)};
    napi_value form = call_hook(space->cache, HOOK_partOf, 3, arguments);
    return form ? add_form(space, id, form) : TIERCE_ECANCELED;
}

static int add_part(const struct space *space, struct id_writer *id, napi_value part) {
    napi_env env = space->cache->env;
    double number = 0;
    if (napi_get_value_double(env, part, &number) == napi_ok) {
        if (LIKELY(is_whole(number)))
            return tierce__id_add_integer(id, space->binding, (int64_t)number);
        return add_unusual(space, id, part);
    }
    char text[PART_SIZE];
    size_t size = 0;
    if (UNLIKELY(napi_get_value_string_utf8(env, part, text, sizeof text, &size) != napi_ok ||
                 (memchr(text, REPLACEMENT[0], size) && memmem(text, size, REPLACEMENT, 3))))
        return add_unusual(space, id, part);
    return tierce__id_add(id, space->binding, PART_TEXT, (struct bytes){text, size});
}

COLD static bool refuse_part(const struct space *space, size_t index, int result) {
    char why[ERROR_SIZE];
    snprintf(why, sizeof why, "%s", tierce_error());
    if (result != TIERCE_ECANCELED) /* or the hook has thrown */
        fail(space->cache, tierce__fail(result, "%s: part %zu of the key is refused: %s",
                                        space->binding->name, index + 1, why));
    return false;
}

bool write_id(const struct space *space, const napi_value *parts, size_t count,
              struct id_writer *id) {
    id_start(id);
    for (size_t i = 0; i < count && i < space->binding->part_count; i++) {
        int result = add_part(space, id, parts[i]);
        if (UNLIKELY(result < 0))
            return refuse_part(space, i, result);
    }
    return true;
}

/* Fewer parts than the space has give a prefix. */
napi_value space_id(napi_env env, napi_callback_info info) {
    napi_value parts[TIERCE_MAX_PARTS];
    size_t count = TIERCE_MAX_PARTS;
    void *space = NULL;
    napi_get_cb_info(env, info, &count, parts, NULL, &space);
    struct id_writer id;
    return write_id(space, parts, count, &id) ? id_of(env, id_bytes(&id)) : NULL;
}

napi_value space_parts(napi_env env, napi_callback_info info) {
    napi_value given, array = NULL, part = NULL;
    const struct space *space = called(env, info, 1, &given);
    char room[NAME_SIZE], text[TIERCE_MAX_ID];
    struct bytes id = id_in(env, given, room);
    tierce_id parts[TIERCE_MAX_PARTS];
    int count =
        tierce_id_split((tierce_id){id.data, id.size}, space->binding->part_count, parts, text);
    if (count < 0)
        return fail(space->cache, count);
    napi_create_array(env, &array);
    for (int i = 0; i < count; i++) {
        napi_create_string_utf8(env, parts[i].data, parts[i].size, &part);
        napi_set_element(env, array, (uint32_t)i, part);
    }
    return array;
}
