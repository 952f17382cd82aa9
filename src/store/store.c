/* The budget. What the table, the history and the owner's charges leave of it is the
 * arena's room, of which live entries may fill all but a margin:
 *
 *   | live entries | holes, retired entries | drift | table, history, charges |
 *   0              capacity                 limit   room                      budget
 *
 * Blocks are allocated below the limit. Charges come and go, so the arena is cut
 * back to the limit only once it is resident beyond the room. */
#include <assert.h>
#include <stdlib.h>

#include "store/parts.h"

#define DRIFT_DIVISOR 64
#define HOLES_DIVISOR 24
#define RETIRED_DIVISOR 128 /* of the budget, before they are freed */
#define RETIRED_BATCH 256   /* entries that share the cost of one barrier */
#define COMPACTION_TRIES 3

/* From this budget on, it can spare the unused ends of three huge pages. */
#define ALL_HUGE_BUDGET (128 * HUGE_PAGE)
#define MOST_BUDGET ((size_t)1 << (sizeof(size_t) > 4 ? 44 : 30))

enum { LANDMARKS, BUCKETS, OVERFLOW, HISTORY, ARENA, REGIONS };

static size_t less(size_t bytes, size_t taken) {
    return bytes > taken ? bytes - taken : 0;
}

static size_t least(size_t a, size_t b) {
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
    size_t budget = bounded.memory_bytes = least(config->memory_bytes, MOST_BUDGET);
    size_t most = least(budget / sizeof(struct entry) + 1, UINT32_MAX);
    if (config->max_entries)
        most = least(most, config->max_entries);
    bounded.max_entries = most;

    struct region regions[REGIONS] = {[LANDMARKS].size = tierce__arena_landmarks_size(budget),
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
    tierce__arena_init(&store->arena, regions[ARENA], regions[LANDMARKS]);
    tierce__table_init(&store->table, regions[BUCKETS], regions[OVERFLOW], store->arena.map,
                       config->seed);
    tierce__policy_init(&store->policy, &bounded, &store->arena, regions[HISTORY]);
    tierce__readers_init(&store->readers);
    store->fixed_bytes += regions[LANDMARKS].size;
    return store;
}

void tierce__store_free(struct store *store) {
    if (!store)
        return;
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
    return store->fixed_bytes + store->charged_bytes + table_bytes(&store->table) +
           store->policy.history.bytes + readers_bytes(&store->readers);
}

COLD static void divide_budget(struct store *store) {
    const struct arena *arena = &store->arena;
    store->overhead = overhead(store);
    store->room = less(budget_of(store), store->overhead);
    size_t granules = less(store->room, budget_of(store) / DRIFT_DIVISOR) >> arena->map.shift;
    store->arena_limit = granules ? (uint32_t)granules : 1;
    size_t bytes = arena_bytes(arena, store->arena_limit - 1);
    tierce__policy_set_limit(&store->policy, (struct weight){store->policy.config.max_entries,
                                                             bytes - bytes / HOLES_DIVISOR});
}

/* After anything that may have resized the table, the history or the charges. */
static void follow_overhead(struct store *store) {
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
        follow_overhead(store);
    }
    reclaim_if_due(store);
}

static void shrink_to_room(struct store *store) {
    struct arena *arena = &store->arena;
    if (LIKELY(arena_bytes(arena, arena->touched - 1) <= store->room))
        return;
    tierce__store_reclaim(store);
    tierce__compact_below(store, store->arena_limit);
    if (arena->top < arena->touched)
        tierce__arena_trim(arena);
    follow_overhead(store);
}

COLD static uint32_t allocate_with_effort(struct store *store, uint32_t size) {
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

/* Makes room for the entry to grow. NULL if it has had to go, or is of the other kind. */
APART static struct entry *prepare_to_replace(struct store *store, struct entry *old,
                                              const struct key *key, const struct demand *demand) {
    if (old->absent != (demand->place == PLACE_ABSENT)) {
        tierce__store_drop(store, old, key->hash);
        if (demand->place != PLACE_ABSENT)
            tierce__policy_note_miss(&store->policy, key->hash);
        return NULL;
    }
    struct weight growth = {0, less(demand->coming.bytes, block_bytes(&store->arena, old))};
    evict_for(store, (struct demand){.coming = growth, .place = old->place});
    return tierce__store_find(store, key);
}

/* Readers go on finding the key's older entry until the new one takes its slot. */
static bool keep(struct store *store, const struct key *key, const struct copy *copy) {
    if (copy->value_size > least(budget_of(store) / 4 * 3, UINT32_MAX) ||
        !tierce__table_prepare(&store->table))
        return false;
    size_t bytes = entry_size_for(key->id_len, copy->value_size, copy->tag_count, copy->version);
    uint32_t size = arena_granules(&store->arena, bytes);
    struct demand demand = {.coming = {1, arena_bytes(&store->arena, size)},
                            .place = copy->terms.absent ? PLACE_ABSENT : PLACE_WINDOW};
    follow_overhead(store);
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
    if (!ref && !(ref = allocate_with_effort(store, size)))
        return false;
    /* Compaction may have moved the older entry. */
    tierce__store_fill(store, ref, old ? tierce__store_find(store, key) : NULL, key, copy);
    return true;
}

FLATTEN APART void tierce__store_expect(struct store *store, const struct key *key) {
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

FLATTEN APART bool tierce__store_put(struct store *store, const struct key *key,
                                     const struct copy *copy) {
    store->lent = copy->value;
    bool kept = keep(store, key, copy);
    if (!kept)
        tierce__store_remove(store, key);
    store->lent = NULL;
    return kept;
}

APART void tierce__store_remove(struct store *store, const struct key *key) {
    struct entry *entry = tierce__store_find(store, key);
    if (!entry)
        return;
    tierce__store_drop(store, entry, key->hash);
    reclaim_if_due(store);
}

APART void tierce__store_charge(struct store *store, ptrdiff_t bytes) {
    assert(bytes >= 0 || (size_t)-bytes <= store->charged_bytes);
    store->charged_bytes += (size_t)bytes;
    if (bytes <= 0)
        return;
    follow_overhead(store);
    if (store->policy.held.bytes > store->policy.limit.bytes)
        evict_for(store, (struct demand){0});
    shrink_to_room(store);
}

struct store_usage tierce__store_usage(const struct store *store) {
    struct weight live = store->policy.held;
    return (struct store_usage){.entries = live.entries,
                                .evictions = store->evictions,
                                .bytes = overhead(store) + live.bytes + store->retired_bytes,
                                .charged_bytes = store->charged_bytes};
}
