/* What each thread keeps for each space that it reads, so that hits write nothing shared.
 * Threads are numbered, and a lane passes to the next thread that gets its number. */
#ifndef TIERCE_LANES_H
#define TIERCE_LANES_H

#include "runtime/cache.h"
#include "store/hot.h"
#include "store/reader.h"

struct lane {
    _Alignas(CACHE_LINE) struct reader *reader;
    _Atomic uint64_t hits, absent;
    struct sampler sampler;
    uint32_t busy_in; /* the last second in which its sampler was */
    uint32_t owed;    /* reads that were sampled, but not yet counted */
};

/* A space's lanes, by thread number. A longer array replaces it, and keeps it until the end. */
struct lanes {
    size_t count;
    struct lanes *shorter;
    struct hot_keys *hot_keys; /* NULL if there was no room for them */
    struct lane *of[];
};

/* 0 until the thread first reads. In the child of a fork no number has a lane in an
 * inherited cache, so a hit needs no other check for that. */
extern _Thread_local uint32_t tierce__thread_number __attribute__((tls_model("initial-exec")));

static inline struct lane *lane_of(const tierce_space *space) {
    const struct lanes *lanes = atomic_load_explicit(&space->lanes, memory_order_acquire);
    size_t number = tierce__thread_number;
    return UNLIKELY(!lanes || number >= lanes->count) ? NULL : lanes->of[number];
}

/* Only its thread writes a lane's counters. */
static inline void lane_count(_Atomic uint64_t *counter) {
    uint64_t count = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, count + 1, memory_order_relaxed);
}

static inline uint64_t lane_hits(const struct lane *lane) {
    return atomic_load_explicit(&lane->hits, memory_order_relaxed);
}

/* Outside a step. NULL if memory is short: the thread's reads then take the lock. */
struct lane *tierce__lane_open(tierce_space *space);

/* hot.c. The first two run inside a step. */
struct hot_keys *tierce__hot_keys_new(tierce *cache);
void tierce__hot_keys_free(struct hot_keys *hot_keys);
void tierce__sample(const tierce_space *space, struct lane *lane, const struct key *key,
                    int64_t now_ms);

#endif
