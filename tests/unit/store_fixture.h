/* Numbered keys, and values that can be checked from their key and their own bytes. */
#ifndef TIERCE_STORE_FIXTURE_H
#define TIERCE_STORE_FIXTURE_H

#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "store/reader.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct name {
    char id[48];
    struct key key;
};

/* Ids of 1 to 40 bytes, each in three spaces. */
static inline const struct key *name_of(struct name *name, const struct store *store, unsigned n) {
    int size = snprintf(name->id, sizeof name->id, "%0*u", (int)(n / 3 % 41), n / 3);
    name->key = tierce__store_key(store, (uint16_t)(n % 3 * 2047), name->id, (size_t)size);
    return &name->key;
}

#define KEY(store, n) name_of(&(struct name){0}, store, n)

static inline struct store *new_store(size_t memory_bytes, size_t max_entries) {
    struct store *store = tierce__store_new(&(struct store_config){
        .memory_bytes = memory_bytes, .max_entries = max_entries, .seed = 1});
    assert_non_null(store);
    return store;
}

static inline char filler(unsigned n, uint64_t version) {
    return (char)(n * UINT64_C(31) + version);
}

static inline bool put_version(struct store *store, unsigned n, size_t size, uint64_t version) {
    char *value = malloc(size + 1);
    assert_non_null(value);
    memset(value, filler(n, version), size);
    struct copy copy = {.value = value, .value_size = size, .version = version};
    bool kept = tierce__store_put(store, KEY(store, n), &copy);
    free(value);
    return kept;
}

static inline bool put(struct store *store, unsigned n, size_t size) {
    return put_version(store, n, size, 0);
}

static inline bool put_absent(struct store *store, unsigned n) {
    return tierce__store_put(store, KEY(store, n), &(struct copy){.terms.absent = true});
}

static inline bool is_intact(const struct entry *entry, unsigned n) {
    struct copy copy = tierce__entry_copy(entry);
    return !copy.value_size || (copy.value[0] == filler(n, copy.version) &&
                                memcmp(copy.value, copy.value + 1, copy.value_size - 1) == 0);
}

static inline unsigned count_held(struct store *store, unsigned from, unsigned to) {
    unsigned held = 0;
    for (unsigned n = from; n < to; n++)
        held += tierce__store_find(store, KEY(store, n)) != NULL;
    return held;
}

/* A read through the store. True for a hit. */
static inline bool read_through(struct store *store, unsigned n, size_t size) {
    struct entry *entry = tierce__store_find(store, KEY(store, n));
    if (entry)
        entry_touch(entry);
    else
        put(store, n, size);
    return entry != NULL;
}

#endif
