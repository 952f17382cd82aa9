/* Lock-free reads. A reader names the entry that it uses in a hazard pointer, and
 * the writer frees no entry that is named. The barrier that this needs between
 * naming and checking is paid by the writer, with membarrier, once for a batch of
 * entries. Where the system refuses that call, both sides use atomic exchanges. */
#ifndef TIERCE_READER_H
#define TIERCE_READER_H

#include "store/table.h"

#define READER_DEPTH 4            /* entries that one thread may hold at once, in nested views */
#define READER_BRIEF READER_DEPTH /* the index of one more pin, held only while copying */
#define READER_PINS (READER_DEPTH + 1)

/* One thread's pins, which are its hazard pointers. */
struct reader {
    _Alignas(CACHE_LINE) _Atomic(const void *) pins[READER_PINS];
    struct arena_map entries;
    unsigned depth;
    atomic_bool fenced; /* membarrier is refused, so each pin needs a barrier of its own */
    const struct table_index *index;
    struct reader *next;
};

/* Call this under the writer's lock. NULL if memory is short. It is freed with the store. */
struct reader *tierce__reader_new(struct store *store);

/* A store begins with its index. */
static inline const struct table_index *store_index(const struct store *store) {
    return (const struct table_index *)store;
}

/* Afterwards, check that `block` can still be reached the way that it was found. */
static inline void reader_name(struct reader *reader, size_t depth, const void *block) {
    _Atomic(const void *) *pin = &reader->pins[depth];
    atomic_store_explicit(pin, block, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(atomic_load_explicit(&reader->fenced, memory_order_relaxed)))
        atomic_exchange(pin, block);
}

/* Pins the entry. False if the slot changed meanwhile, so that the entry may already be freed. */
static inline bool reader_hold(struct reader *reader, size_t depth, const struct entry *entry,
                               const _Atomic uint32_t *slot, uint32_t ref) {
    reader_name(reader, depth, entry);
    return atomic_load_explicit(slot, memory_order_acquire) == ref;
}

/* Leaves the key's entry in the pin at `depth`, which the caller clears whatever this returns.
 * `plain` passes over absent rows and very long lives, which saves a few instructions. */
static inline const struct entry *reader_find(struct reader *reader, size_t depth,
                                              const struct bucket *bucket, const struct key *key,
                                              bool plain) {
    unsigned tag = table_tag(key->hash), slots = bucket_matches(bucket, tag);
    for (;;) {
        while (UNLIKELY(!slots)) {
            if (!(bucket = table_next(reader->index, bucket)))
                return NULL;
            slots = bucket_matches(bucket, tag);
        }
        const _Atomic uint32_t *slot = bucket->refs + (unsigned)__builtin_ctz(slots);
        uint32_t ref = atomic_load_explicit(slot, memory_order_relaxed);
        const struct entry *entry = arena_at(reader->entries, ref);
        if (UNLIKELY(!reader_hold(reader, depth, entry, slot, ref)))
            continue; /* the slot has just changed, so read it again */
        if (LIKELY(ref) &&
            LIKELY(plain ? entry_is_plain_row_of(entry, key) : entry_has_key(entry, key)))
            return entry;
        slots &= slots - 1;
    }
}

static inline void reader_clear(struct reader *reader, size_t depth) {
    atomic_store_explicit(&reader->pins[depth], NULL, memory_order_release);
}

/* The key's entry, valid until the matching unpin. NULL, with nothing to unpin, if it
 * is not there, if the table is just resizing, or if READER_DEPTH pins are held. */
static inline const struct entry *tierce__reader_pin(struct reader *reader, const struct key *key) {
    if (reader->depth == READER_DEPTH)
        return NULL;
    const struct entry *entry =
        reader_find(reader, reader->depth, table_home(reader->index, key->hash), key, false);
    if (entry)
        reader->depth++;
    else
        reader_clear(reader, reader->depth);
    return entry;
}

/* Gives up the newest pin. */
static inline void tierce__reader_unpin(struct reader *reader) {
    reader_clear(reader, --reader->depth);
}

/* Starts to fetch the entry that reader_find would try first, as far as a short value goes. */
static inline void reader_prefetch_likely(const struct table_index *index,
                                          const struct bucket *home, uint64_t hash) {
    unsigned slots = bucket_matches(home, table_tag(hash));
    if (UNLIKELY(!slots)) {
        __builtin_prefetch(&index->overflow[bucket_overflow(home)]);
        return;
    }
    uint32_t ref = atomic_load_explicit(&home->refs[__builtin_ctz(slots)], memory_order_relaxed);
    const char *start = (char *)arena_at(index->entries, ref) + offsetof(struct entry, value_size);
    __builtin_prefetch(start);
    __builtin_prefetch(start + CACHE_LINE);
    __builtin_prefetch(start + (size_t)2 * CACHE_LINE);
    __builtin_prefetch(start + (size_t)5 * CACHE_LINE / 2);
}

/* ---- The writer's side ---- */

struct readers {
    struct reader *first;
    size_t count;
    const void **pinned; /* room for every pin */
    bool fenced;
};

void tierce__readers_init(struct readers *readers);
void tierce__readers_destroy(struct readers *readers);
struct reader *tierce__readers_add(struct readers *readers, const struct table_index *index);

static inline size_t readers_bytes(const struct readers *readers) {
    return readers->count * (sizeof(struct reader) + READER_PINS * sizeof(void *));
}

/* Fills `pinned` and returns its length. An entry that left the table before this
 * call and is not among them is out of every reader's reach. */
size_t tierce__readers_collect(struct readers *readers);

#endif
