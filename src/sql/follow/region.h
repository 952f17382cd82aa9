/* Memory that is freed all at once. Start from {0}. A failed allocation sets `failed`. */
#ifndef TIERCE_SQL_REGION_H
#define TIERCE_SQL_REGION_H

#include "base/buffer.h"

struct region {
    struct buffer blocks; /* a pointer to each */
    bool failed;
};

void tierce__region_free(struct region *region);

/* Zeroed, or NULL. */
void *tierce__region_array(struct region *region, size_t count, size_t size);
#define REGION_NEW(region, type, count) ((type *)tierce__region_array(region, count, sizeof(type)))

/* Without memory these give "". */
const char *tierce__region_format(struct region *region, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
/* Takes the buffer's text, and leaves it empty. */
const char *tierce__region_take(struct region *region, struct buffer *text)
    __attribute__((returns_nonnull));

/* A buffer as an array. EACH_ITEM goes in the brackets of a `for`. */
#define ITEM_COUNT(buffer, type) ((buffer).size / sizeof(type))
#define ITEM(buffer, type, index) (((type *)(buffer).data)[index])
#define EACH_ITEM(type, item, buffer)                                                              \
    __typeof__(type) *item = (type *)(buffer).data;                                                \
    (buffer).size && (char *)(item) < (buffer).data + (buffer).size;                               \
    (item)++

#endif
