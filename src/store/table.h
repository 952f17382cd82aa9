/* The index from keys to entries. It grows and shrinks in place, one bucket at a
 * time (linear hashing), so nobody waits for a rehash. A bucket is a cache line:
 *
 *   | 12 tags, a byte of each hash; 0: free | overflow bucket | 12 refs; 0: free |
 *   0                                       12                16                 64
 *
 * Buckets are never unmapped, and a ref is only ever in one while its entry is
 * live. So a reader may lose its way while entries move, and miss, but whatever
 * it finds is current. */
#ifndef TIERCE_TABLE_H
#define TIERCE_TABLE_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "store/arena.h"
#include "store/entry.h"

#define BUCKET_SLOTS 12

struct bucket {
    _Atomic uint64_t head[2]; /* tags from the low byte up, then the overflow's number */
    _Atomic uint32_t refs[BUCKET_SLOTS];
};

/* The part of the table that readers use. Only `end` and `mask` ever change. */
struct table_index {
    /* Offsets in bytes: the end of the buckets, and the smallest mask that covers them.
     * Any mixture of old and new values leads to some bucket. */
    _Atomic size_t end, mask;
    struct bucket *buckets;
    struct bucket *overflow; /* numbered from 1 */
    struct arena_map entries;
    uint64_t seed;
};

struct table {
    _Alignas(CACHE_LINE) struct table_index index;
    _Alignas(CACHE_LINE) struct region buckets, overflow;
    size_t entries;
    uint32_t count, resident; /* how many buckets are in use, and how many have memory */
    uint32_t overflow_used, overflow_resident, overflow_free_list;
};

static inline unsigned table_tag(uint64_t hash) {
    unsigned tag = (unsigned)(hash >> 56);
    return tag + (tag < 1);
}

static inline struct bucket *table_home(const struct table_index *index, uint64_t hash) {
    size_t mask = atomic_load_explicit(&index->mask, memory_order_relaxed);
    size_t end = atomic_load_explicit(&index->end, memory_order_relaxed);
    size_t wide = hash & mask, narrow = hash & (mask >> 1 & mask);
    __asm__("" : "+r"(narrow)); /* keeps the compiler from a branch that cannot be predicted */
    return (struct bucket *)((char *)index->buckets + (wide < end ? wide : narrow));
}

static inline uint32_t bucket_overflow(const struct bucket *bucket) {
    return (uint32_t)(atomic_load_explicit(&bucket->head[1], memory_order_relaxed) >> 32);
}

static inline struct bucket *table_next(const struct table_index *index,
                                        const struct bucket *bucket) {
    uint32_t number = bucket_overflow(bucket);
    return number ? &index->overflow[number] : NULL;
}

/* One bit for each slot that has this tag. */
static inline unsigned bucket_matches(const struct bucket *bucket, unsigned tag) {
#if defined(__SSE2__) && !SANITIZED
    /* Tags are only hints, so this load need not be atomic. */
    __m128i tags = *(const volatile __m128i *)bucket->head;
    __m128i wanted = _mm_set1_epi32((int)(tag * 0x01010101U));
    unsigned matches = (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(tags, wanted));
#else
    uint64_t low = atomic_load_explicit(&bucket->head[0], memory_order_relaxed);
    uint64_t high = atomic_load_explicit(&bucket->head[1], memory_order_relaxed);
    const uint64_t ones = 0x0101010101010101, sevens = 0x7f * ones, gather = 0x0002040810204081;
    low ^= tag * ones;
    high ^= tag * ones;
    low = ~(((low & sevens) + sevens) | low | sevens); /* the top bit of each zero byte */
    high = ~(((high & sevens) + sevens) | high | sevens);
    unsigned matches = (unsigned)(low * gather >> 56 | high * gather >> 56 << 8);
#endif
    return matches & ((1U << BUCKET_SLOTS) - 1);
}

size_t tierce__table_buckets_size(size_t most_entries);
size_t tierce__table_overflow_size(size_t most_entries);
void tierce__table_init(struct table *table, struct region buckets, struct region overflow,
                        struct arena_map entries, uint64_t seed);

static inline size_t table_bytes(const struct table *table) {
    return ((size_t)table->resident + table->overflow_resident) * sizeof(struct bucket);
}

struct entry *tierce__table_find(const struct table *table, const struct key *key);

/* Resizes by a step if that is due. False if there is no room for another entry. */
bool tierce__table_prepare(struct table *table);

/* The key must not be there, and the table must be prepared. */
void tierce__table_insert(struct table *table, uint64_t hash, const struct entry *entry);
void tierce__table_replace(struct table *table, uint64_t hash, const struct entry *old,
                           const struct entry *entry);
void tierce__table_remove(struct table *table, uint64_t hash, const struct entry *entry);

#endif
