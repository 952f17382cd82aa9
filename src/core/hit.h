/* What a read can be answered with, without the lock. Whatever this turns down, tierce__read
 * judges. */
#ifndef TIERCE_CORE_HIT_H
#define TIERCE_CORE_HIT_H

#include "core/filter/filter.h"
#include "core/read/read.h"
#include "store/reader.h"

struct gate {
    int64_t now_ms;
    uint64_t floor;
    bool open;
};

/* Read it after the clock and before the entry is found: the confirmation is published
 * after the evictions that it vouches for. */
static inline struct gate core_gate(const tierce_space *space, int64_t now_ms) {
    int64_t until = atomic_load_explicit(&space->core->hits_until_ms, memory_order_acquire);
    uint64_t floor = atomic_load_explicit(&space->floor, memory_order_acquire);
    return (struct gate){now_ms, floor, now_ms < until};
}

static inline bool is_unmarked(const tierce_space *space, const struct entry *entry,
                               uint64_t generation, struct gate gate) {
    if (UNLIKELY(generation < gate.floor))
        return false;
    for (size_t i = entry->tag_count; UNLIKELY(i); i--) {
        const struct mark *mark = &space->core->tag_marks.newest[entry_tags(entry)[i - 1].slot];
        if (generation < atomic_load_explicit(&mark->loaded, memory_order_acquire))
            return false;
    }
    return true;
}

/* Whether an entry, found behind an open gate, is fresh and needs no refresh. The generation is
 * read first, since a renewal writes it last. */
static inline bool core_is_fresh(const tierce_space *space, const struct entry *entry,
                                 struct gate gate) {
    uint64_t generation = entry_generation(entry);
    return LIKELY(gate.now_ms < entry_recheck_at(entry)) &&
           is_unmarked(space, entry, generation, gate);
}

/* Whether it is served stale: its shard is away, and this read would not reload it. */
static inline bool core_serves_stale(const tierce_space *space, const struct entry *entry,
                                     struct gate gate, enum role role) {
    uint64_t generation = entry_generation(entry);
    const tierce_origin *origin = atomic_load_explicit(&space->origin, memory_order_acquire);
    return gate.now_ms < -entry_recheck_at(entry) && is_unmarked(space, entry, generation, gate) &&
           generation >= atomic_load_explicit(&space->core->stale_floor, memory_order_acquire) &&
           (role_can_load(role, space)
                ? atomic_load_explicit(&origin->reloads_spent, memory_order_relaxed)
                : gate.now_ms < (int64_t)entry->expires_at);
}

/* Whether the key filter refuses an id that is not in L1. */
static inline bool core_refuses(const tierce_space *space, struct reader *reader,
                                const struct key *key, struct gate gate, enum role role) {
    const struct bloom *bloom = atomic_load_explicit(&space->refusing, memory_order_relaxed);
    if (!bloom || role == ROLE_PEEK || gate.floor == UINT64_MAX ||
        gate.now_ms >=
            atomic_load_explicit(&space->core->confirmed_until_ms, memory_order_acquire) ||
        atomic_load_explicit(&space->has_lapsed, memory_order_relaxed))
        return false;
    reader_name(reader, READER_BRIEF, bloom);
    bool refuses = atomic_load_explicit(&space->refusing, memory_order_acquire) &&
                   gate.now_ms * MILLISECOND < bloom->ends_at &&
                   !filter_passes(space, bloom, key_id(key));
    reader_clear(reader, READER_BRIEF);
    return refuses;
}

#endif
