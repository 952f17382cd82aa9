/* L1: a table of copies inside a byte budget, and the policy that evicts them.
 * One writer at a time (the owner holds a lock) and any number of readers that
 * take none. It reads no clock; times are milliseconds of the owner's. */
#ifndef TIERCE_STORE_H
#define TIERCE_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct store;
struct entry;

struct key {
    const char *id;
    uint64_t hash; /* from tierce__store_key */
    uint16_t id_len;
    uint16_t space; /* the owner's number for it */
};

#define TERMS_NOT_LOADED_HERE UINT16_MAX

/* The terms on which a copy may be served. Times are in [0, 2^42). */
struct terms {
    uint64_t generation; /* a clear or a tag with a later one voids the copy; below 2^48 */
    int64_t recheck_at;  /* until then a hit is fresh; if negative, stale until its opposite */
    int64_t look_at;     /* when it must be compared with L2; at most expires_at */
    int64_t expires_at;
    int64_t life_ms;  /* from its birth to expires_at; at most TIERCE_MAX_TTL_MS */
    uint16_t load_ms; /* how long before its birth this node began to load it */
    bool absent;      /* "no such row": these share a tenth of the budget */
    bool written;     /* it was stored by `set`, not loaded */
    bool exact_life;  /* never served past expires_at */
};

/* Names the marks that can void a copy. Tags that share a slot differ in their check. */
struct tag_ref {
    uint16_t slot;
    uint16_t check[2];
};

struct copy {
    struct terms terms;
    const char *value;
    size_t value_size;
    const struct tag_ref *tags;
    size_t tag_count; /* below 128 */
    uint64_t version; /* 0: none */
};

struct store_config {
    size_t memory_bytes;
    size_t max_entries; /* 0: no limit */
    uint64_t seed;
    /* True if the entry can never be served again. Eviction then drops it, whatever its hits. */
    bool (*is_dead)(const struct entry *entry, void *owner);
    void *owner;
};

struct store_usage {
    uint64_t entries, evictions;
    uint64_t bytes;         /* everything that counts against the budget */
    uint64_t charged_bytes; /* the part of that which the owner holds */
};

struct store *tierce__store_new(const struct store_config *config);
void tierce__store_free(struct store *store);

struct key tierce__store_key(const struct store *store, uint16_t space, const char *id,
                             size_t id_len);

/* Only the writer may call this. An entry stays valid until the next put, remove or charge. */
struct entry *tierce__store_find(struct store *store, const struct key *key);

/* A hint that the key will soon be put: starts to fetch the memory that this will need. */
void tierce__store_expect(struct store *store, const struct key *key);

/* The key's older entry goes in any case. False if the copy was not kept. */
bool tierce__store_put(struct store *store, const struct key *key, const struct copy *copy);
void tierce__store_remove(struct store *store, const struct key *key);

/* Visits about `count` entries and returns the next cursor, which is 0 at the start and the end. */
uint64_t tierce__store_visit(const struct store *store, uint64_t cursor, size_t count,
                             void (*visit)(const struct entry *entry, void *user), void *user);

/* Counts memory that the owner holds elsewhere against the budget, or gives it back. */
void tierce__store_charge(struct store *store, ptrdiff_t bytes);
struct store_usage tierce__store_usage(const struct store *store);

/* Returns once no reader names this block of the owner's, which readers can no longer find. */
void tierce__store_await_readers(struct store *store, const void *block);

struct copy tierce__entry_copy(const struct entry *entry);

/* Changes the only two terms that may change in place. Readers may see either change first. */
void tierce__entry_renew(struct entry *entry, int64_t recheck_at, uint64_t generation);

#endif
