/* What each thread keeps for each space that it reads, so that hits write nothing shared.
 * Threads are numbered, and a state passes to the next thread that gets its number. */
#ifndef TIERCE_THREADS_H
#define TIERCE_THREADS_H

#include "runtime/cache.h"
#include "store/hot.h"
#include "store/reader.h"

struct thread_state {
    _Alignas(CACHE_LINE) struct reader *reader;
    _Atomic uint64_t hits, absent, stale, filtered;
    struct sampler sampler;
    uint32_t busy_in; /* the last second in which its sampler was */
    uint32_t owed;    /* reads that were sampled, but not yet counted */
};

/* A space's states, by thread number. A longer array replaces it, and keeps it until the end. */
struct thread_states {
    size_t count;
    struct thread_states *shorter;
    struct hot_keys *hot_keys; /* NULL if there was no room for them */
    struct thread_state *of[];
};

/* 0 until the thread first reads. In the child of a fork no number has a state in an
 * inherited cache, so a hit needs no other check for that. */
extern _Thread_local uint32_t tierce__thread_number __attribute__((tls_model("initial-exec")));

static inline struct thread_state *own_state(const tierce_space *space) {
    const struct thread_states *states =
        atomic_load_explicit(&space->threads, memory_order_acquire);
    size_t number = tierce__thread_number;
    return UNLIKELY(!states || number >= states->count) ? NULL : states->of[number];
}

/* Only its thread writes a state's counters. */
static inline void count_one(_Atomic uint64_t *counter) {
    uint64_t count = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, count + 1, memory_order_relaxed);
}

static inline uint64_t hits_counted(const struct thread_state *state) {
    return atomic_load_explicit(&state->hits, memory_order_relaxed);
}

/* Outside a step. NULL if memory is short: the thread's reads then take the lock. */
struct thread_state *tierce__thread_state_open(tierce_space *space);

/* hot.c. The first two run inside a step. */
struct hot_keys *tierce__hot_keys_new(tierce *cache);
void tierce__hot_keys_free(struct hot_keys *hot_keys);
void tierce__sample(const tierce_space *space, struct thread_state *state, const struct key *key,
                    int64_t now_ms);

#endif
