#include "sql/follow/region.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void tierce__region_free(struct region *region) {
    for (EACH_ITEM(void *, block, region->blocks))
        free(*block);
    tierce__buffer_free(&region->blocks);
    *region = (struct region){0};
}

static void *adopt(struct region *region, void *block) {
    if (block && buffer_reserve(&region->blocks, sizeof block)) {
        memcpy(region->blocks.data + region->blocks.size, &block, sizeof block);
        region->blocks.size += sizeof block;
        return block;
    }
    free(block);
    region->failed = true;
    return NULL;
}

void *tierce__region_array(struct region *region, size_t count, size_t size) {
    return adopt(region, calloc(count ? count : 1, size));
}

const char *tierce__region_format(struct region *region, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = adopt(region, size < 0 ? NULL : text);
    return text ? text : "";
}

const char *tierce__region_take(struct region *region, struct buffer *text) {
    buffer_byte(text, '\0');
    if (text->failed)
        tierce__buffer_free(text);
    const char *kept = adopt(region, text->data);
    *text = (struct buffer){0};
    return kept ? kept : "";
}
