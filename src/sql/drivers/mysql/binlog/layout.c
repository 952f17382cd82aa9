#include "sql/drivers/mysql/binlog/layout.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sql/text.h"

static uint64_t hash_name(struct bytes name, bool folds_case, uint64_t seed) {
    char lower[UINT8_MAX];
    if (!folds_case || name.size > sizeof lower)
        return hash_bytes(name.data, name.size, seed);
    for (size_t i = 0; i < name.size; i++)
        lower[i] = ascii_lower(name.data[i]);
    return hash_bytes(lower, name.size, seed);
}

uint64_t tierce__mysql_table_id(struct bytes schema, struct bytes name, bool folds_case) {
    return hash_name(name, folds_case, hash_name(schema, folds_case, 0));
}

static int compare_with_layout(const void *id, const void *layout) {
    uint64_t wanted = *(const uint64_t *)id, found = ((const struct layout *)layout)->id;
    return (wanted > found) - (wanted < found);
}

const struct layout *tierce__mysql_layout(const struct layouts *layouts, uint64_t id) {
    return bsearch(&id, layouts->tables, layouts->count, sizeof *layouts->tables,
                   compare_with_layout);
}
