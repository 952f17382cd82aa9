#include "sql/connect/address.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct kept_text {
    struct kept_text *next;
    char text[];
};

void tierce__sql_address_free(struct address *address) {
    while (address->texts) {
        struct kept_text *next = address->texts->next;
        free(address->texts);
        address->texts = next;
    }
    tierce__buffer_free(&address->unused);
}

char *tierce__sql_keep(struct address *address, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    struct kept_text *kept = malloc(sizeof *kept + size);
    if (!kept) {
        address->out_of_memory = true;
        address->no_text[0] = '\0';
        return address->no_text;
    }
    va_start(arguments, format);
    vsnprintf(kept->text, size, format, arguments);
    va_end(arguments);
    kept->next = address->texts;
    address->texts = kept;
    return kept->text;
}

const char *tierce__sql_anchor(struct address *address, const char *folder, const char *path) {
    return !*path || *path == '/' ? path : tierce__sql_keep(address, "%s/%s", folder, path);
}

static size_t find(const struct pairs *pairs, const char *name) {
    size_t index = 0;
    while (index < pairs->count && strcmp(pairs->names[index], name) != 0)
        index++;
    return index;
}

void tierce__sql_pairs_set(struct pairs *pairs, const char *name, const char *value) {
    size_t index = find(pairs, name);
    if (index == MOST_PAIRS)
        return;
    pairs->count += index == pairs->count;
    pairs->names[index] = name;
    pairs->values[index] = value;
}

const char *tierce__sql_pairs_get(const struct pairs *pairs, const char *name) {
    return pairs->values[find(pairs, name)];
}
