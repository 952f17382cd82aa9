/* The inside of a store, shared by store.c, which calls compact.c, and retire.c below both. */
#ifndef TIERCE_PARTS_H
#define TIERCE_PARTS_H

#include "store/kept.h"
#include "store/policy.h"
#include "store/reader.h"

struct store {
    struct table table;
    struct policy policy;
    struct readers readers;
    struct region mapping;
    struct keeper *keeper; /* NULL if it keeps no objects */
    size_t fixed_bytes, charged_bytes, kept_bytes;
    size_t overhead, room; /* the budget is their sum, as drawn in store.c */
    uint32_t arena_limit;
    uint64_t evictions;
    uint64_t random;

    /* Entries that have left the table, and that readers may still hold. */
    uint32_t retired; /* a list through `next` */
    size_t retired_bytes;
    struct weight newly_retired; /* since the last attempt to free them */
    const char *incoming_value;  /* the value being put; a retired entry that holds it is kept */

    struct arena arena;
};

_Static_assert(offsetof(struct store, table.index) == 0, "store_index casts a store to its index");

/* Frees the retired entries that nobody holds. */
void tierce__store_reclaim(struct store *store);

/* Gives the object that an entry keeps, if any, back to the keeper. */
void tierce__store_release_kept(struct store *store, const struct entry *entry);

/* Takes an entry out of the table and the policy, and retires it. */
void tierce__store_drop(struct store *store, struct entry *entry, uint64_t hash);

/* Makes an entry in the block `ref` and puts it in the table, in place of `old` if given. */
void tierce__store_fill(struct store *store, uint32_t ref, struct entry *old, const struct key *key,
                        const struct copy *copy);

/* Tries to free `size` granules in a row below `limit`. */
void tierce__compact_for(struct store *store, uint32_t size, uint32_t limit);

/* Tries to bring the arena's top down to `limit`. */
void tierce__compact_below(struct store *store, uint32_t limit);

#endif
