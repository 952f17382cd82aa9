/* Walking the table in parts, while it grows and shrinks between them. The cursor is the low bits
 * of a hash, and counts with its bits reversed: then both halves of a split bucket are behind it,
 * or both ahead. */
#include "store/parts.h"

static uint64_t next_cursor(uint64_t cursor, uint64_t mask) {
    for (uint64_t bit = (mask + 1) / 2; bit; bit /= 2)
        if ((cursor ^= bit) & bit)
            break;
    return cursor;
}

uint64_t tierce__store_visit(const struct store *store, uint64_t cursor, size_t count,
                             void (*visit)(const struct entry *entry, void *user), void *user) {
    const struct table_index *index = &store->table.index;
    uint64_t mask = index->mask / sizeof(struct bucket);
    size_t seen = 0;
    cursor &= mask;
    do {
        for (const struct bucket *bucket = table_home(index, cursor * sizeof *bucket); bucket;
             bucket = table_next(index, bucket))
            for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++) {
                uint32_t ref = bucket->refs[slot];
                const struct entry *entry = ref ? arena_at(index->entries, ref) : NULL;
                /* A bucket that is not yet split stands for two cursors. */
                if (entry && (entry_hash(entry, index->seed) / sizeof *bucket & mask) == cursor) {
                    visit(entry, user);
                    seen++;
                }
            }
    } while ((cursor = next_cursor(cursor, mask)) && seen < count);
    return cursor;
}
