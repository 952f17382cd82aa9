/* Hashing, and a seeded generator for jitter and tokens. */
#ifndef TIERCE_HASH_H
#define TIERCE_HASH_H

#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* XXH3, whose results are the same in every release: stored formats rely on it. */
static inline uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

static inline uint64_t random_next(uint64_t *state) {
    ++*state;
    return hash_bytes(state, sizeof *state, 0);
}

#endif
