/* What a playing measured: whole numbers in a JSON object, each with its unit in its key. */
#ifndef TIERCE_DRILL_FIGURES_H
#define TIERCE_DRILL_FIGURES_H

#include <jansson.h>
#include <stdint.h>

static inline void figure(json_t *figures, const char *key, int64_t value) {
    json_object_set_new(figures, key, json_integer(value));
}

static inline int64_t per_million(int64_t part, int64_t whole) {
    return whole ? part * 1000000 / whole : 0;
}

/* Side by side; `plain` may be NULL. */
void figures_print(const json_t *plain, const json_t *tierce);

#endif
