/* JavaScript's values to C's, and back. */
#include "native.h"

/* The first byte of what node:v8 writes, and of no UTF-8. */
#define V8_MARK '\xff'

napi_value text_of(napi_env env, const char *text) {
    napi_value value = NULL;
    napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value);
    return value;
}

napi_value id_of(napi_env env, struct bytes id) {
    napi_value value = NULL;
    napi_create_string_latin1(env, id.data, id.size, &value);
    return value;
}

napi_value data_of(const struct space *space, struct bytes data) {
    napi_value value = NULL;
    const char *start = data.size ? data.data : "";
    if (space->is_binary || *start == V8_MARK)
        napi_create_buffer_copy(space->cache->env, data.size, start, NULL, &value);
    else
        napi_create_string_utf8(space->cache->env, start, data.size, &value);
    return value;
}

napi_value item(napi_env env, napi_value array, uint32_t index) {
    napi_value value = NULL;
    napi_get_element(env, array, index, &value);
    return value;
}

uint32_t length_of(napi_env env, napi_value array) {
    uint32_t length = 0;
    napi_get_array_length(env, array, &length);
    return length;
}

int64_t integer_in(napi_env env, napi_value number) {
    int64_t integer = 0;
    if (napi_get_value_int64(env, number, &integer) != napi_ok)
        napi_get_value_bigint_int64(env, number, &integer, &(bool){false});
    return integer;
}

/* Leaves a NUL after it, outside `size`. False if it is no string, or there is no memory. */
static bool append_text(napi_env env, napi_value text, struct buffer *room) {
    enum { MOST_BYTES_OF_A_UNIT = 3 };
    size_t units = 0, size = 0;
    if (napi_get_value_string_utf16(env, text, NULL, 0, &units) != napi_ok ||
        !buffer_reserve(room, units * MOST_BYTES_OF_A_UNIT + 1))
        return false;
    napi_get_value_string_utf8(env, text, room->data + room->size, units * MOST_BYTES_OF_A_UNIT + 1,
                               &size);
    room->size += size;
    return true;
}

struct bytes data_in(napi_env env, napi_value value, struct buffer *room) {
    if (append_text(env, value, room))
        return (struct bytes){room->data, room->size};
    bool is_buffer = false;
    void *data = NULL;
    size_t size = 0;
    napi_is_buffer(env, value, &is_buffer);
    if (!is_buffer || napi_get_buffer_info(env, value, &data, &size) != napi_ok)
        return (struct bytes){0};
    return (struct bytes){size ? data : "", size};
}

struct bytes id_in(napi_env env, napi_value id, char room[NAME_SIZE]) {
    size_t size = 0;
    room[0] = '\0';
    napi_get_value_string_latin1(env, id, room, NAME_SIZE, &size);
    return (struct bytes){room, size};
}

int read_texts(napi_env env, napi_value array, struct texts *texts) {
    size_t starts[MOST_TEXTS];
    size_t count = (size_t)min_i64(length_of(env, array), MOST_TEXTS);
    for (size_t i = 0; i < count; i++) {
        starts[i] = texts->room.size;
        append_text(env, item(env, array, (uint32_t)i), &texts->room);
        buffer_byte(&texts->room, '\0');
    }
    if (texts->room.failed)
        return tierce__out_of_memory();
    for (texts->count = 0; texts->count < count; texts->count++)
        texts->each[texts->count] = texts->room.data + starts[texts->count];
    return TIERCE_OK;
}

void free_texts(struct texts *texts) {
    tierce__buffer_free(&texts->room);
}

struct settings settings_in(const struct texts *texts, struct setting room[MOST_TEXTS / 2]) {
    for (size_t i = 0; i < texts->count / 2; i++)
        room[i] = (struct setting){texts->each[2 * i], texts->each[2 * i + 1]};
    return (struct settings){room, texts->count / 2};
}

napi_value object_with(napi_env env, const struct method *methods, void *data) {
    napi_value object = NULL, function = NULL;
    napi_create_object(env, &object);
    for (; methods->name; methods++) {
        napi_create_function(env, methods->name, NAPI_AUTO_LENGTH, methods->call, data, &function);
        napi_set_named_property(env, object, methods->name, function);
    }
    return object;
}
