/* A Bloom filter. Its bits are shared through Redis, so the probes are a stored format. */
#ifndef TIERCE_BLOOM_H
#define TIERCE_BLOOM_H

#include <math.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/hash.h"

struct bloom {
    uint8_t *bits; /* NULL: there is none */
    uint64_t size; /* in bytes */
    uint32_t probes;
    int64_t ends_at;
    uint64_t room; /* for this many more ids at the promised error rate */
};

static inline uint64_t bloom_hash(struct bytes id) {
    return hash_bytes(id.data, id.size, 0);
}

/* The shape for that many ids and a tenth more, without its bits. */
static inline struct bloom bloom_plan(uint64_t ids, int64_t error_ppm) {
    uint64_t room = ids + ids / 10 + 1000;
    double halvings = log2(1e6 / (double)error_ppm);
    return (struct bloom){.size = (uint64_t)((double)room * halvings / M_LN2 / 8) + 1,
                          .probes = (uint32_t)lround(halvings),
                          .room = room};
}

static inline uint64_t bloom_bit(const struct bloom *bloom, uint64_t hash, uint32_t probe) {
    return (hash + probe * ((hash >> 32 | hash << 32) | 1)) % (bloom->size * 8);
}

/* Hits read the bits while ids are added. */
static inline unsigned bloom_test(const struct bloom *bloom, uint64_t bit) {
    return __atomic_load_n(&bloom->bits[bit / 8], __ATOMIC_RELAXED) >> bit % 8 & 1;
}

/* Half the bits are set, so a branch after each probe would be guessed wrong half the time. */
static inline bool bloom_has(const struct bloom *bloom, uint64_t hash) {
    unsigned has = 1;
    for (uint32_t probe = 0; probe < bloom->probes; probe++) {
        has &= bloom_test(bloom, bloom_bit(bloom, hash, probe));
        if (probe % 4 == 3 && !has)
            break;
    }
    return has;
}

static inline void bloom_add(struct bloom *bloom, uint64_t hash) {
    bool is_new = false;
    for (uint32_t probe = 0; probe < bloom->probes; probe++) {
        uint64_t bit = bloom_bit(bloom, hash, probe);
        is_new |= !bloom_test(bloom, bit);
        __atomic_store_n(&bloom->bits[bit / 8], bloom->bits[bit / 8] | 1U << bit % 8,
                         __ATOMIC_RELAXED);
    }
    bloom->room -= is_new && bloom->room;
}

/* `hashes` holds them back to back. */
static inline void bloom_add_all(struct bloom *bloom, const char *hashes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        bloom_add(bloom, load_le(hashes + at, sizeof(uint64_t)));
}

#endif
