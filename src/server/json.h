/* Making and reading JSON. */
#ifndef TIERCE_SERVER_JSON_H
#define TIERCE_SERVER_JSON_H

#include <jansson.h>
#include <string.h>

/* If the bytes are not UTF-8, those outside ASCII become question marks. NULL without memory. */
json_t *text_to_json(const char *bytes, size_t size);

static inline json_t *json_of_text(const char *text) {
    return text_to_json(text, strlen(text));
}

/* Both take the value, and give the container back; or free both and give NULL, if either is NULL
 * or memory is short. So a document is checked once, at its end. */
json_t *json_with(json_t *object, const char *key, json_t *value);
json_t *json_with_item(json_t *array, json_t *value);

/* These give "" and 0 if the member is missing. */
static inline const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

#endif
