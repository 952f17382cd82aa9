/* Hashing, and a seeded generator for jitter and tokens. */
#ifndef TIERCE_HASH_H
#define TIERCE_HASH_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* XXH3, whose results are the same in every release: stored formats rely on it. */
static inline uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

/* The same on machines of either byte order. */
static inline uint64_t hash_number(uint64_t number, uint64_t seed) {
    number = htole64(number);
    return hash_bytes(&number, sizeof number, seed);
}

/* With its NUL, so that NULL differs from "". */
static inline uint64_t hash_text(const char *text, uint64_t seed) {
    return hash_bytes(text ? text : "", text ? strlen(text) + 1 : 0, seed);
}

static inline uint64_t random_next(uint64_t *state) {
    ++*state;
    return hash_bytes(state, sizeof *state, 0);
}

#endif
