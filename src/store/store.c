/* Putting and removing entries within the budget. What the table, the history, kept objects and
 * the owner's charges leave of the budget is the arena's room. Live entries may fill all of it but
 * a margin:
 *
 *   | live entries | holes, retired entries | drift | table, history, charges |
 *   0              capacity                 limit   room                      budget
 *
 * Blocks are allocated below the limit. Charges come and go, so the arena is cut
 * back to the limit only once it is resident beyond the room. */
#include <assert.h>
#include <stdlib.h>

#include "store/parts.h"

#define DRIFT_DIVISOR 64    /* this part of the budget lets charges grow without a compaction */
#define HOLES_DIVISOR 24    /* this part of the arena stays free, so that new entries find a gap */
#define RETIRED_DIVISOR 128 /* retired entries are freed once they take this part of the budget */
#define RETIRED_BATCH 256   /* or once this many can share the cost of one barrier */
#define COMPACTION_TRIES 3

/* A budget of this size can afford a partly used huge page at the end of three regions. */
#define ALL_HUGE_BUDGET (128 * HUGE_PAGE)
#define MOST_BUDGET ((size_t)1 << (sizeof(size_t) > 4 ? 44 : 30))

enum { FIRST_USED, BUCKETS, OVERFLOW, HISTORY, ARENA, REGIONS };

static size_t minus_or_zero(size_t bytes, size_t taken) {
    return bytes > taken ? bytes - taken : 0;
}

static size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static void prefer_huge_pages(struct store *store, const struct region *regions, size_t budget) {
    if (budget < ALL_HUGE_BUDGET) {
        tierce__region_prefer_huge(regions[ARENA], budget / 4 * 3);
        return;
    }
    tierce__region_prefer_huge(regions[ARENA], regions[ARENA].size);
    tierce__region_prefer_huge(regions[BUCKETS], regions[BUCKETS].size);
    tierce__region_prefer_huge(regions[HISTORY], regions[HISTORY].size);
    store->fixed_bytes += 3 * HUGE_PAGE;
}

struct store *tierce__store_new(const struct store_config *config) {
    struct store_config bounded = *config;
    size_t budget = bounded.memory_bytes = min_size(config->memory_bytes, MOST_BUDGET);
    size_t most = min_size(budget / sizeof(struct entry) + 1, UINT32_MAX);
    if (config->max_entries)
        most = min_size(most, config->max_entries);
    bounded.max_entries = most;

    struct region regions[REGIONS] = {[FIRST_USED].size = tierce__arena_first_used_size(budget),
                                      [BUCKETS].size = tierce__table_buckets_size(most),
                                      [OVERFLOW].size = tierce__table_overflow_size(most),
                                      [HISTORY].size = tierce__history_size(most),
                                      [ARENA].size = budget};
    struct store *store = aligned_alloc(_Alignof(struct store), sizeof *store);
    if (!store)
        return NULL;
    *store = (struct store){.fixed_bytes = sizeof *store, .random = config->seed};
    if (!tierce__regions_map(&store->mapping, regions, REGIONS)) {
        free(store);
        return NULL;
    }
    prefer_huge_pages(store, regions, budget);
    tierce__arena_init(&store->arena, regions[ARENA], regions[FIRST_USED]);
    tierce__table_init(&store->table, regions[BUCKETS], regions[OVERFLOW], store->arena.map,
                       config->seed);
    tierce__policy_init(&store->policy, &bounded, &store->arena, regions[HISTORY]);
    tierce__readers_init(&store->readers);
    store->fixed_bytes += regions[FIRST_USED].size;
    return store;
}

static void release_all_kept(struct store *store) {
    for (enum place place = PLACE_WINDOW; place <= PLACE_MAIN; place++) {
        const struct entry *entry = store->policy.queues[place].head;
        for (size_t left = store->policy.queues[place].weight.entries; left; left--) {
            tierce__store_release_kept(store, entry);
            entry = arena_at(store->arena.map, entry->next);
        }
    }
}

void tierce__store_free(struct store *store) {
    if (!store)
        return;
    if (store->kept_bytes)
        release_all_kept(store);
    tierce__readers_destroy(&store->readers);
    tierce__arena_destroy(&store->arena);
    tierce__regions_unmap(store->mapping);
    free(store);
}

struct key tierce__store_key(const struct store *store, uint16_t space, const char *id,
                             size_t id_len) {
    return key_make(store->table.index.seed, space, id, id_len);
}

struct entry *tierce__store_find(struct store *store, const struct key *key) {
    return tierce__table_find(&store->table, key);
}

struct reader *tierce__reader_new(struct store *store) {
    return tierce__readers_add(&store->readers, &store->table.index);
}

static size_t budget_of(const struct store *store) {
    return store->policy.config.memory_bytes;
}

static size_t overhead(const struct store *store) {
    return store->fixed_bytes + store->charged_bytes + store->kept_bytes +
           table_bytes(&store->table) + store->policy.history.bytes +
           readers_bytes(&store->readers);
}

COLD static void divide_budget(struct store *store) {
    const struct arena *arena = &store->arena;
    store->overhead = overhead(store);
    store->room = minus_or_zero(budget_of(store), store->overhead);
    size_t granules =
        minus_or_zero(store->room, budget_of(store) / DRIFT_DIVISOR) >> arena->map.shift;
    store->arena_limit = granules ? (uint32_t)granules : 1;
    size_t bytes = arena_bytes(arena, store->arena_limit - 1);
    tierce__policy_set_limit(&store->policy, (struct weight){store->policy.config.max_entries,
                                                             bytes - bytes / HOLES_DIVISOR});
}

/* Call this after anything that may have resized the table, the history or the charges. */
static void redivide_if_needed(struct store *store) {
    if (store->overhead != overhead(store))
        divide_budget(store);
}

static void reclaim_if_due(struct store *store) {
    if (store->newly_retired.entries >= RETIRED_BATCH ||
        store->newly_retired.bytes > budget_of(store) / RETIRED_DIVISOR)
        tierce__store_reclaim(store);
}

static void evict_for(struct store *store, struct demand demand) {
    for (struct victim victim; (victim = tierce__policy_victim(&store->policy, &demand)).entry;) {
        tierce__store_drop(store, victim.entry, victim.hash);
        store->evictions++;
        redivide_if_needed(store);
    }
    reclaim_if_due(store);
}

static void shrink_to_room(struct store *store) {
    struct arena *arena = &store->arena;
    if (LIKELY(arena_bytes(arena, arena->resident - 1) <= store->room))
        return;
    tierce__store_reclaim(store);
    tierce__compact_below(store, store->arena_limit);
    if (arena->top < arena->resident)
        tierce__arena_trim(arena);
    redivide_if_needed(store);
}

COLD static uint32_t allocate_after_compacting(struct store *store, uint32_t size) {
    uint32_t limit = store->arena_limit, ref = 0;
    for (int tries = 0; !ref && size < limit && tries <= COMPACTION_TRIES; tries++) {
        if (tries == 0)
            tierce__store_reclaim(store);
        else
            tierce__compact_for(store, size, limit);
        ref = tierce__arena_alloc(&store->arena, size, limit);
    }
    return ref;
}

/* Makes room for a new value in place of `old`, and returns that entry. NULL if it was evicted for
 * that, or dropped because only one of the two is an absent row. */
NOINLINE static struct entry *prepare_to_replace(struct store *store, struct entry *old,
                                                 const struct key *key,
                                                 const struct demand *demand) {
    if (old->absent != (demand->place == PLACE_ABSENT)) {
        tierce__store_drop(store, old, key->hash);
        if (demand->place != PLACE_ABSENT)
            tierce__policy_note_miss(&store->policy, key->hash);
        return NULL;
    }
    struct weight growth = {0,
                            minus_or_zero(demand->coming.bytes, block_bytes(&store->arena, old))};
    evict_for(store, (struct demand){.coming = growth, .place = old->place});
    return tierce__store_find(store, key);
}

/* Readers go on finding the key's older entry until the new one takes its slot. */
static bool keep(struct store *store, const struct key *key, const struct copy *copy) {
    if (copy->value_size > min_size(budget_of(store) / 4 * 3, UINT32_MAX) ||
        !tierce__table_prepare(&store->table))
        return false;
    size_t bytes = entry_size_for(key->id_len, copy->value_size, copy->tag_count, copy->version);
    if (store->keeper && !copy->terms.absent)
        bytes = entry_size_with_kept(bytes);
    uint32_t size = arena_granules(&store->arena, bytes);
    struct demand demand = {.coming = {1, arena_bytes(&store->arena, size)},
                            .place = copy->terms.absent ? PLACE_ABSENT : PLACE_WINDOW};
    redivide_if_needed(store);
    if (!tierce__policy_accepts(&store->policy, &demand))
        return false;

    struct entry *old = tierce__store_find(store, key);
    if (old)
        old = prepare_to_replace(store, old, key, &demand);
    else if (!copy->terms.absent)
        tierce__policy_note_miss(&store->policy, key->hash);
    if (!old)
        evict_for(store, demand);
    shrink_to_room(store);
    uint32_t ref = tierce__arena_alloc(&store->arena, size, store->arena_limit);
    if (!ref && !(ref = allocate_after_compacting(store, size)))
        return false;
    /* Compaction may have moved the older entry. */
    tierce__store_fill(store, ref, old ? tierce__store_find(store, key) : NULL, key, copy);
    return true;
}

FLATTEN NOINLINE void tierce__store_expect(struct store *store, const struct key *key) {
    struct policy *policy = &store->policy;
    if (!policy->history.entries) /* the cache has never been full */
        return;
    tierce__history_prefetch(&policy->history, key->hash);
    for (enum place place = PLACE_WINDOW; place <= PLACE_MAIN; place++) {
        const struct queue *queue = &policy->queues[place];
        if (queue->hashed.entry == queue->head)
            continue;
        uint64_t hash = tierce__policy_head(policy, place).hash;
        tierce__history_prefetch(&policy->history, hash);
        __builtin_prefetch(table_home(&store->table.index, hash), 1);
    }
}

FLATTEN NOINLINE bool tierce__store_put(struct store *store, const struct key *key,
                                        const struct copy *copy) {
    store->incoming_value = copy->value;
    bool kept = keep(store, key, copy);
    if (!kept)
        tierce__store_remove(store, key);
    store->incoming_value = NULL;
    return kept;
}

NOINLINE void tierce__store_remove(struct store *store, const struct key *key) {
    struct entry *entry = tierce__store_find(store, key);
    if (!entry)
        return;
    tierce__store_drop(store, entry, key->hash);
    reclaim_if_due(store);
}

static void yield_to_overhead(struct store *store) {
    redivide_if_needed(store);
    if (store->policy.held.bytes > store->policy.limit.bytes)
        evict_for(store, (struct demand){0});
    shrink_to_room(store);
}

NOINLINE void tierce__store_charge(struct store *store, ptrdiff_t bytes) {
    assert(bytes >= 0 || (size_t)-bytes <= store->charged_bytes);
    store->charged_bytes += (size_t)bytes;
    if (bytes > 0)
        yield_to_overhead(store);
}

void tierce__store_set_keeper(struct store *store, struct keeper *keeper) {
    assert(!store->policy.held.entries);
    store->keeper = keeper;
}

/* Room is made now, so that releasing an object cannot fail. */
static bool reserve_release(struct keeper *keeper) {
    if (keeper->held + keeper->released_count < keeper->capacity)
        return true;
    size_t capacity = keeper->capacity * 2 + RETIRED_BATCH;
    uintptr_t *released = realloc(keeper->released, capacity * sizeof *released);
    if (released) {
        keeper->released = released;
        keeper->capacity = capacity;
    }
    return released;
}

bool tierce__store_keep(struct store *store, const struct key *key, struct bytes value,
                        uintptr_t object, size_t bytes) {
    struct entry *entry = tierce__store_find(store, key);
    if (!entry || !entry->may_keep || entry_kept(entry)->object ||
        !bytes_equal((struct bytes){entry_value(entry), entry->value_size}, value))
        return false;
    bool takes =
        object != KEPT_NOTHING && bytes <= budget_of(store) / 4 && reserve_release(store->keeper);
    atomic_store_explicit(&entry_kept(entry)->object, takes ? object : KEPT_NOTHING,
                          memory_order_relaxed);
    if (!takes)
        return false;
    store->keeper->held++;
    store->kept_bytes += entry_kept(entry)->bytes = bytes + sizeof object;
    yield_to_overhead(store);
    return true;
}

struct store_usage tierce__store_usage(const struct store *store) {
    struct weight live = store->policy.held;
    return (struct store_usage){.entries = live.entries,
                                .evictions = store->evictions,
                                .bytes = overhead(store) + live.bytes + store->retired_bytes,
                                .charged_bytes = store->charged_bytes};
}
