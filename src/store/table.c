#include "store/table.h"

#include <assert.h>

/* Limits on the mean number of entries in a bucket. One not yet split holds up to twice as many. */
#define SPLIT_ABOVE 6
#define MERGE_BELOW 4

size_t tierce__table_buckets_size(size_t most_entries) {
    return (most_entries / SPLIT_ABOVE + 2) * sizeof(struct bucket);
}

size_t tierce__table_overflow_size(size_t most_entries) {
    return (most_entries / BUCKET_SLOTS + 8) * sizeof(struct bucket);
}

static void set_count(struct table *table, uint32_t count) {
    size_t mask = count > 1 ? UINT32_MAX >> __builtin_clz(count - 1) : 0;
    atomic_store_explicit(&table->index.mask, mask * sizeof(struct bucket), memory_order_relaxed);
    atomic_store_explicit(&table->index.end, count * sizeof(struct bucket), memory_order_relaxed);
    table->count = count;
    if (table->resident < count)
        table->resident = count;
}

void tierce__table_init(struct table *table, struct region buckets, struct region overflow,
                        struct arena_map entries, uint64_t seed) {
    *table = (struct table){.index = {.buckets = (struct bucket *)buckets.start,
                                      .overflow = (struct bucket *)overflow.start,
                                      .entries = entries,
                                      .seed = seed},
                            .buckets = buckets,
                            .overflow = overflow};
    set_count(table, 1);
}

static void set_bits(_Atomic uint64_t *word, unsigned shift, uint64_t mask, uint64_t bits) {
    uint64_t others = atomic_load_explicit(word, memory_order_relaxed) & ~(mask << shift);
    atomic_store_explicit(word, others | bits << shift, memory_order_relaxed);
}

static void set_overflow(struct bucket *bucket, uint32_t number) {
    set_bits(&bucket->head[1], 32, UINT32_MAX, number);
}

static void set_slot(struct bucket *bucket, unsigned slot, unsigned tag, uint32_t ref) {
    atomic_store_explicit(&bucket->refs[slot], ref, memory_order_release);
    set_bits(&bucket->head[slot / 8], slot % 8 * 8, UINT8_MAX, tag);
}

static uint32_t ref_in(const struct bucket *bucket, unsigned slot) {
    return atomic_load_explicit(&bucket->refs[slot], memory_order_relaxed);
}

static uint32_t take_overflow(struct table *table) {
    assert(table->overflow_used + 1 < table->overflow.size / sizeof(struct bucket));
    table->overflow_used++;
    uint32_t number = table->overflow_free_list;
    if (!number)
        return ++table->overflow_resident;
    table->overflow_free_list = bucket_overflow(&table->index.overflow[number]);
    set_overflow(&table->index.overflow[number], 0);
    return number;
}

static void give_overflow(struct table *table, struct bucket *empty) {
    set_overflow(empty, table->overflow_free_list);
    table->overflow_free_list = (uint32_t)(empty - table->index.overflow);
    table->overflow_used--;
}

static void place(struct table *table, uint64_t hash, uint32_t ref) {
    struct bucket *bucket = table_home(&table->index, hash);
    unsigned free_slots;
    while (!(free_slots = bucket_matches(bucket, 0))) {
        if (!bucket_overflow(bucket))
            set_overflow(bucket, take_overflow(table));
        bucket = table_next(&table->index, bucket);
    }
    set_slot(bucket, (unsigned)__builtin_ctz(free_slots), table_tag(hash), ref);
}

/* Places the entries of a bucket and of its overflow anew, after the count changed. */
static void scatter(struct table *table, struct bucket *first) {
    const struct table_index *index = &table->index;
    struct bucket *next;
    for (struct bucket *bucket = first; bucket; bucket = next) {
        uint32_t refs[BUCKET_SLOTS];
        uint64_t hashes[BUCKET_SLOTS];
        size_t moving = 0;
        for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
            __builtin_prefetch((char *)arena_at(index->entries, ref_in(bucket, slot)) +
                               offsetof(struct entry, bytes));
        for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++) {
            refs[moving] = ref_in(bucket, slot);
            if (!refs[moving])
                continue;
            hashes[moving] = entry_hash(arena_at(index->entries, refs[moving]), index->seed);
            if (table_home(index, hashes[moving]) != bucket) {
                set_slot(bucket, slot, 0, 0);
                moving++;
            }
        }
        next = table_next(index, bucket);
        if (bucket == first)
            set_overflow(bucket, 0);
        else
            give_overflow(table, bucket);
        for (size_t i = 0; i < moving; i++)
            place(table, hashes[i], refs[i]);
    }
}

NOINLINE static void split(struct table *table) {
    uint32_t added = table->count;
    assert(added < table->buckets.size / sizeof(struct bucket));
    set_count(table, added + 1);
    scatter(table, &table->index.buckets[added ^ 1U << (31 - __builtin_clz(added))]);
}

NOINLINE static void merge(struct table *table) {
    set_count(table, table->count - 1);
    scatter(table, &table->index.buckets[table->count]);
    if (table->count < table->resident - table->resident / 8) {
        tierce__region_release(table->buckets, table->count * sizeof(struct bucket),
                               table->buckets.size);
        table->resident = table->count;
    }
}

/* A merge takes at most one more overflow bucket, and so does an insertion. */
static bool has_spare_overflow(const struct table *table) {
    return table->overflow_used + 3 < table->overflow.size / sizeof(struct bucket);
}

bool tierce__table_prepare(struct table *table) {
    if (table->entries >= (size_t)table->count * SPLIT_ABOVE && has_spare_overflow(table))
        split(table);
    return has_spare_overflow(table);
}

struct entry *tierce__table_find(const struct table *table, const struct key *key) {
    const struct table_index *index = &table->index;
    for (struct bucket *at = table_home(index, key->hash); at; at = table_next(index, at))
        for (unsigned slots = bucket_matches(at, table_tag(key->hash)); slots; slots &= slots - 1) {
            uint32_t ref = ref_in(at, (unsigned)__builtin_ctz(slots));
            struct entry *entry = arena_at(index->entries, ref);
            if (entry_has_key(entry, key))
                return entry;
        }
    return NULL;
}

void tierce__table_insert(struct table *table, uint64_t hash, const struct entry *entry) {
    place(table, hash, arena_ref(table->index.entries, entry));
    table->entries++;
}

struct position {
    struct bucket *before, *bucket;
    unsigned slot;
};

static struct position position_of(const struct table *table, uint64_t hash,
                                   const struct entry *entry) {
    uint32_t ref = arena_ref(table->index.entries, entry);
    struct position at = {.bucket = table_home(&table->index, hash)};
    for (;; at.before = at.bucket, at.bucket = &table->index.overflow[bucket_overflow(at.bucket)]) {
        for (unsigned slots = bucket_matches(at.bucket, table_tag(hash)); slots;
             slots &= slots - 1) {
            at.slot = (unsigned)__builtin_ctz(slots);
            if (ref_in(at.bucket, at.slot) == ref)
                return at;
        }
        assert(bucket_overflow(at.bucket) && "the entry is in the table");
    }
}

void tierce__table_replace(struct table *table, uint64_t hash, const struct entry *old,
                           const struct entry *entry) {
    struct position at = position_of(table, hash, old);
    set_slot(at.bucket, at.slot, table_tag(hash), arena_ref(table->index.entries, entry));
}

void tierce__table_remove(struct table *table, uint64_t hash, const struct entry *entry) {
    struct position at = position_of(table, hash, entry);
    set_slot(at.bucket, at.slot, 0, 0);
    if (at.before && bucket_matches(at.bucket, 0) == (1U << BUCKET_SLOTS) - 1) {
        set_overflow(at.before, bucket_overflow(at.bucket));
        give_overflow(table, at.bucket);
    }
    table->entries--;
    if (table->entries < (size_t)(table->count - 1) * MERGE_BELOW && has_spare_overflow(table))
        merge(table);
}
