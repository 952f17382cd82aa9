#include "base/value.h"

#include <stdlib.h>

bool tierce__value_assign(tierce_value *value, struct bytes data) {
    if (data.size >= value->capacity) {
        size_t capacity = (data.size | 63) + 1;
        char *grown = malloc(capacity);
        if (!grown)
            return false;
        free(value->data);
        value->data = grown;
        value->capacity = capacity;
    }
    if (data.size)
        memcpy(value->data, data.data, data.size);
    value->data[data.size] = '\0';
    value->size = data.size;
    return true;
}

void tierce_value_free(tierce_value *value) {
    if (!value)
        return;
    free(value->data);
    *value = (tierce_value){0};
}
