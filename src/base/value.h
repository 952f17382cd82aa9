/* Filling the buffer that a caller reads into. */
#ifndef TIERCE_VALUE_H
#define TIERCE_VALUE_H

#include "base/bytes.h"
#include "tierce.h"

/* False without memory. */
bool tierce__value_assign(tierce_value *value, struct bytes data);

/* Keeps its buffer. */
static inline void value_empty(tierce_value *value) {
    *value = (tierce_value){.data = value->data, .capacity = value->capacity};
    if (value->data)
        value->data[0] = '\0';
}

#endif
