/* The test for a plain hit, which takes no lock. Whatever it turns down, tierce__read judges. */
#ifndef TIERCE_CORE_HIT_H
#define TIERCE_CORE_HIT_H

#include "core/state.h"
#include "store/reader.h"

/* The key's entry, pinned, if it is fresh at `now_ms` and needs no refresh.
 * The confirmation is read before the entry is found: it is published after the
 * evictions that it vouches for. */
static inline const struct entry *core_pin_fresh(const tierce_space *space, struct reader *reader,
                                                 const struct key *key, int64_t now_ms) {
    const struct core *core = space->core;
    if (now_ms >= atomic_load_explicit(&core->confirmed_until_ms, memory_order_acquire))
        return NULL;
    uint64_t floor = atomic_load_explicit(&space->floor, memory_order_acquire);
    const struct entry *entry = tierce__reader_pin(reader, key);
    if (!entry)
        return NULL;
    struct copy copy = tierce__entry_copy(entry);
    bool fresh = now_ms < copy.terms.recheck_at && copy.terms.generation >= floor;
    for (size_t i = 0; i < copy.tag_count; i++)
        fresh &= copy.terms.generation >=
                 atomic_load_explicit(&core->tag_marks[copy.tag_slots[i] & core->tag_mask].loaded,
                                      memory_order_acquire);
    if (fresh)
        return entry;
    tierce__reader_unpin(reader);
    return NULL;
}

#endif
