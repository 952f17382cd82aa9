#include "sql/follow/rules.h"

#include <stdlib.h>

static int compare_with_table(const void *id, const void *table) {
    uint64_t wanted = *(const uint64_t *)id, found = ((const struct table_rules *)table)->id;
    return (wanted > found) - (wanted < found);
}

const struct table_rules *tierce__rules_of(const struct rulebook *book, uint64_t id) {
    return bsearch(&id, book->tables, book->table_count, sizeof *book->tables, compare_with_table);
}

void tierce__rulebook_free(struct rulebook *book) {
    if (book)
        tierce__region_free(&book->region);
    free(book);
}
