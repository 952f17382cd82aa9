#include "trace.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "cli/lines.h"
#include "drill/traffic.h"
#include "tierce-sql.h"

enum { MOST_READS = 50000000, MOST_KEYS = 2000000 };

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const struct product *)a)->key, ((const struct product *)b)->key);
}

static struct product *add_product(struct trace *trace, const tierce_sql_id *key) {
    struct product *product = malloc(sizeof *product + key->size + 1);
    if (product)
        *product = (struct product){.key = memcpy(product + 1, key->data, key->size + 1),
                                    .key_size = key->size};
    if (!product || !tsearch(product, &trace->by_key, compare_keys)) {
        free(product);
        return NULL;
    }
    buffer_append(&trace->products, &product, sizeof(struct product *));
    return product;
}

static int add_read(struct trace *trace, const char *text, size_t size) {
    tierce_sql_id key;
    int result = tierce_sql_normalize(TIERCE_SQL_TEXT, text, size, &key);
    if (result == TIERCE_ABSENT)
        return tierce__fail(TIERCE_EINVAL, "this is not UTF-8 text");
    if (result != TIERCE_OK)
        return result;
    struct product **known =
        tfind(&(struct product){.key = key.data}, &trace->by_key, compare_keys);
    if (product_count(&trace->reads) == MOST_READS ||
        (!known && product_count(&trace->products) == MOST_KEYS))
        return tierce__fail(TIERCE_ETOOBIG, "the demo takes up to %d reads of %d keys", MOST_READS,
                            MOST_KEYS);
    struct product *product = known ? *known : add_product(trace, &key);
    buffer_append(&trace->reads, &product, sizeof(struct product *));
    return product && !trace->reads.failed && !trace->products.failed ? TIERCE_OK
                                                                      : tierce__out_of_memory();
}

bool trace_read(struct trace *trace, const char *path) {
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    struct lines lines;
    int result = lines_read(&lines, path);
    if (result == TIERCE_OK && !lines.count)
        result = tierce__fail(TIERCE_EINVAL, "%s has no keys; a trace has one on each line", name);
    for (size_t i = 0; i < lines.count && result == TIERCE_OK; i++) {
        result = add_read(trace, lines.items[i].data, lines.items[i].size);
        if (result != TIERCE_OK)
            tierce__fail(result, "%s:%zu: %s", name, lines_number(&lines, i), tierce_error());
    }
    lines_free(&lines);
    return result == TIERCE_OK;
}

bool trace_invent(struct trace *trace) {
    enum { READS = 500000, PRODUCTS = 5000 };
    for (int64_t i = 0; i < READS; i++) {
        char key[32];
        int size = snprintf(key, sizeof key, "sku-%d", (int)pick_popular(i, PRODUCTS));
        if (add_read(trace, key, (size_t)size) != TIERCE_OK)
            return false;
    }
    return true;
}

static void free_product(void *product) {
    free(((struct product *)product)->row);
    free(product);
}

void trace_free(struct trace *trace) {
    tdestroy(trace->by_key, free_product);
    tierce__buffer_free(&trace->products);
    tierce__buffer_free(&trace->reads);
}
