/* How entries enter and leave the table, and when their blocks are free again. */
#include <assert.h>

#include <time.h>

#include "store/parts.h"

static void retire(struct store *store, struct entry *entry) {
    size_t bytes = block_bytes(&store->arena, entry);
    /* Freeing it will look at the next block, and soon a new entry will be written here. */
    __builtin_prefetch((char *)entry + bytes, 1);
    __builtin_prefetch((char *)entry + bytes - CACHE_LINE, 1);
    __builtin_prefetch((char *)entry + CACHE_LINE, 1);
    entry->place = PLACE_RETIRED;
    entry->next = store->retired;
    store->retired = arena_ref(store->arena.map, entry);
    store->retired_bytes += bytes;
    store->newly_retired.entries++;
    store->newly_retired.bytes += bytes;
}

void tierce__store_release_kept(struct store *store, const struct entry *entry) {
    if (LIKELY(!entry->may_keep) || !entry_kept(entry)->bytes)
        return;
    struct keeper *keeper = store->keeper;
    assert(keeper->held && keeper->released_count < keeper->capacity);
    store->kept_bytes -= entry_kept(entry)->bytes;
    keeper->held--;
    keeper->released[keeper->released_count++] = entry_kept(entry)->object;
    atomic_store_explicit(&keeper->needs_owner, true, memory_order_relaxed);
}

/* An object outlives a move of its entry, and a look at L2 that finds the same value. */
NOINLINE static void inherit_kept(struct store *store, struct entry *entry,
                                  const struct entry *old) {
    bool is_same = old && old->may_keep && old->value_size == entry->value_size &&
                   entry_kept(old)->object &&
                   !memcmp(entry_value(old), entry_value(entry), entry->value_size);
    atomic_init(&entry_kept(entry)->object, is_same ? entry_kept(old)->object : 0);
    entry_kept(entry)->bytes = is_same ? entry_kept(old)->bytes : 0;
    if (old && !is_same)
        tierce__store_release_kept(store, old);
}

void tierce__store_drop(struct store *store, struct entry *entry, uint64_t hash) {
    tierce__table_remove(&store->table, hash, entry);
    tierce__store_release_kept(store, entry);
    tierce__policy_remove(&store->policy, entry);
    retire(store, entry);
}

void tierce__store_fill(struct store *store, uint32_t ref, struct entry *old, const struct key *key,
                        const struct copy *copy) {
    struct entry *entry = arena_at(store->arena.map, ref);
    tierce__entry_init(entry, key, copy);
    entry->may_keep = store->keeper && !copy->terms.absent;
    if (UNLIKELY(entry->may_keep))
        inherit_kept(store, entry, old);
    if (old) {
        tierce__policy_replace(&store->policy, old, entry);
        tierce__table_replace(&store->table, key->hash, old, entry);
        retire(store, old);
    } else {
        tierce__policy_add(&store->policy, entry, entry->absent ? PLACE_ABSENT : PLACE_WINDOW);
        tierce__table_insert(&store->table, key->hash, entry);
    }
}

static bool is_pinned(const struct store *store, const void *block, size_t pins) {
    for (size_t i = 0; i < pins; i++)
        if (store->readers.pinned[i] == block)
            return true;
    return false;
}

/* Such a pin lasts nanoseconds, unless its thread has just lost its processor. */
void tierce__store_await_readers(struct store *store, const void *block) {
    while (is_pinned(store, block, tierce__readers_collect(&store->readers)))
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
}

FLATTEN NOINLINE void tierce__store_reclaim(struct store *store) {
    if (!store->retired)
        return;
    size_t pins = tierce__readers_collect(&store->readers);
    for (uint32_t *link = &store->retired; *link;) {
        uint32_t ref = *link;
        struct entry *entry = arena_at(store->arena.map, ref);
        assert(entry->place == PLACE_RETIRED);
        if (is_pinned(store, entry, pins) || store->incoming_value == entry_value(entry)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        uint32_t size = arena_granules(&store->arena, entry_size(entry));
        store->retired_bytes -= arena_bytes(&store->arena, size);
        tierce__arena_free(&store->arena, ref, size);
    }
    store->newly_retired = (struct weight){0};
}
