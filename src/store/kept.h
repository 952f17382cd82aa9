/* Objects that a language has decoded from values, each kept beside its entry. They count against
 * the budget. When an entry goes, its object waits in the keeper until the language can free it.
 *
 * An object that a reader has found stays valid until the keeper is next emptied. So readers and
 * whoever empties it need a lock of their own, such as an interpreter's. */
#ifndef TIERCE_KEPT_H
#define TIERCE_KEPT_H

#include <stdatomic.h>

#include "base/bytes.h"
#include "store/store.h"

/* In place of an object: the value must be decoded at each hit. */
#define KEPT_NOTHING ((uintptr_t)1)

/* From {0}. Use it under the writer's lock, or after the store is freed, which releases all. */
struct keeper {
    atomic_bool needs_owner; /* set with each release, and cleared by the owner */
    uintptr_t *released;     /* the owner frees it */
    size_t released_count, held, capacity;
};

/* While the store is empty. */
void tierce__store_set_keeper(struct store *store, struct keeper *keeper);

/* True if the store has taken the object, which holds `bytes` of memory. It does so only if the
 * key's entry still has the `value` that the object was made from, and keeps no other. */
bool tierce__store_keep(struct store *store, const struct key *key, struct bytes value,
                        uintptr_t object, size_t bytes);

#endif
