#include "server/json.h"

#include <stdlib.h>

json_t *text_to_json(const char *bytes, size_t size) {
    json_t *json = json_stringn(bytes, size);
    char *ascii = json ? NULL : malloc(size + 1);
    if (!ascii)
        return json;
    for (size_t i = 0; i < size; i++)
        ascii[i] = (char)(bytes[i] & 0x80 ? '?' : bytes[i]);
    json = json_stringn(ascii, size);
    free(ascii);
    return json;
}

json_t *json_with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_with_item(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}
