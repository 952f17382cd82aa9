/* An entry is one cached copy, in one block of the arena:
 *
 *   | the writer's links | terms and sizes | id | value | tags      | version | kept object |
 *   0                    12                53            if any      if any    see kept.h
 *
 * Once it is in the table, readers see only the atomic fields change. */
#ifndef TIERCE_ENTRY_H
#define TIERCE_ENTRY_H

#include <stdatomic.h>
#include <string.h>

#include "base/compiler.h"
#include "base/hash.h"
#include "store/store.h"

#define ENTRY_MOST_HITS 3
#define ENTRY_COARSE_LIFE_SHIFT 4 /* a life of over 49 days is kept in units of 16 ms */

struct entry {
    uint8_t arena_flags;
    uint8_t place : 7; /* an enum place */
    uint8_t may_keep : 1;
    uint16_t load_ms;
    uint32_t prev, next; /* in the queue of its place */

    uint32_t value_size;
    _Atomic int64_t recheck_at;
    _Atomic uint64_t generation;
    uint64_t tag_count : 7, exact_life : 1, written : 1, versioned : 1, look_at_high : 12,
        expires_at : 42;
    union {
        struct {
            uint16_t id_len : 14, absent : 1, coarse_life : 1;
            uint16_t space;
        };
        uint32_t label; /* those four as one word, for a quick comparison */
    };
    uint32_t life;
    uint32_t look_at_low;
    _Atomic uint8_t hits;
    char bytes[];
};

struct kept {
    _Atomic uintptr_t object; /* 0: none */
    size_t bytes;
};

static inline uint64_t space_seed(uint64_t store_seed, uint16_t space) {
    return store_seed + space * UINT64_C(0x9e3779b97f4a7c15);
}

static inline struct key key_make(uint64_t seed, uint16_t space, const char *id, size_t id_len) {
    uint64_t hash = hash_bytes(id, id_len, space_seed(seed, space));
    return (struct key){.id = id, .hash = hash, .id_len = (uint16_t)id_len, .space = space};
}

static inline uint64_t entry_hash(const struct entry *entry, uint64_t seed) {
    return key_make(seed, entry->space, entry->bytes, entry->id_len).hash;
}

static inline uint64_t word_at(const char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static inline bool same_ends(const char *a, const char *b, size_t size, size_t word) {
    return word_at(a, word) == word_at(b, word) &&
           word_at(a + size - word, word) == word_at(b + size - word, word);
}

typedef uint64_t word_pair __attribute__((vector_size(16)));

static inline word_pair differ(const char *a, const char *b) {
    word_pair first, second;
    memcpy(&first, a, sizeof first);
    memcpy(&second, b, sizeof second);
    return first ^ second;
}

/* Most ids are short, and a few overlapping words compare them without a call. */
static inline bool same_bytes(const char *a, const char *b, size_t size) {
    if (size > 8 && size <= 16)
        return same_ends(a, b, size, 8);
    if (size >= 4 && size <= 8)
        return same_ends(a, b, size, 4);
    if (size > 16 && size <= 48) {
        size_t middle = size / 2 - 8;
        word_pair differences =
            differ(a, b) | differ(a + middle, b + middle) | differ(a + size - 16, b + size - 16);
        return !(differences[0] | differences[1]);
    }
    return size == 0 || memcmp(a, b, size) == 0;
}

static inline bool entry_has_key(const struct entry *entry, const struct key *key) {
    return entry->id_len == key->id_len && entry->space == key->space &&
           same_bytes(entry->bytes, key->id, key->id_len);
}

/* Like entry_has_key, but false also if `absent` or `coarse_life` is set. One comparison of the
 * label checks both flags, the space and the id's length. */
static inline bool entry_is_plain_row_of(const struct entry *entry, const struct key *key) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    uint32_t label = (uint32_t)key->space << 16 | key->id_len;
#else
    uint32_t label = (uint32_t)key->id_len << 18 | key->space;
#endif
    return entry->label == label && same_bytes(entry->bytes, key->id, key->id_len);
}

static inline int64_t entry_look_at(const struct entry *entry) {
    return (int64_t)entry->look_at_high << 32 | entry->look_at_low;
}

static inline const char *entry_value(const struct entry *entry) {
    return entry->bytes + entry->id_len;
}

static inline int64_t entry_life_ms(const struct entry *entry) {
    return (int64_t)entry->life << (entry->coarse_life ? ENTRY_COARSE_LIFE_SHIFT : 0);
}

static inline int64_t entry_recheck_at(const struct entry *entry) {
    return atomic_load_explicit(&entry->recheck_at, memory_order_acquire);
}

static inline uint64_t entry_generation(const struct entry *entry) {
    return atomic_load_explicit(&entry->generation, memory_order_acquire);
}

static inline unsigned entry_hits(const struct entry *entry) {
    return atomic_load_explicit(&entry->hits, memory_order_relaxed);
}

static inline void entry_set_hits(struct entry *entry, unsigned hits) {
    atomic_store_explicit(&entry->hits, (uint8_t)hits, memory_order_relaxed);
}

/* Counts a hit, which a race may lose. An entry at the most hits is not written, so its cache line
 * stays shared between processors. */
static inline void entry_touch(const struct entry *entry) {
    unsigned hits = entry_hits(entry);
    if (UNLIKELY(hits < ENTRY_MOST_HITS))
        entry_set_hits((struct entry *)entry, hits + 1);
}

static inline size_t entry_size_for(size_t id_len, size_t value_size, size_t tag_count,
                                    bool versioned) {
    size_t through_value = offsetof(struct entry, bytes) + id_len + value_size;
    return through_value + through_value % sizeof(uint16_t) + tag_count * sizeof(struct tag_ref) +
           (versioned ? sizeof(uint64_t) : 0);
}

static inline size_t entry_copy_size(const struct entry *entry) {
    return entry_size_for(entry->id_len, entry->value_size, entry->tag_count, entry->versioned);
}

static inline size_t entry_size_with_kept(size_t copy_size) {
    return copy_size + -copy_size % _Alignof(struct kept) + sizeof(struct kept);
}

static inline size_t entry_size(const struct entry *entry) {
    return entry->may_keep ? entry_size_with_kept(entry_copy_size(entry)) : entry_copy_size(entry);
}

/* In a store with a keeper, every entry but an absent row has one. */
static inline struct kept *entry_kept(const struct entry *entry) {
    return (struct kept *)((char *)entry + entry_size_with_kept(entry_copy_size(entry))) - 1;
}

static inline const struct tag_ref *entry_tags(const struct entry *entry) {
    size_t offset = entry_size_for(entry->id_len, entry->value_size, 0, false);
    return (const struct tag_ref *)((const char *)entry + offset);
}

/* Sets every field but `arena_flags`, `place`, `may_keep`, `prev` and `next`. */
void tierce__entry_init(struct entry *entry, const struct key *key, const struct copy *copy);

#endif
