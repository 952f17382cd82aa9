/* The test for a plain hit, which takes no lock. Whatever it turns down, tierce__read judges. */
#ifndef TIERCE_CORE_HIT_H
#define TIERCE_CORE_HIT_H

#include "core/shared/core.h"
#include "store/reader.h"

struct gate {
    int64_t now_ms;
    uint64_t floor;
    bool open;
};

/* Read it after the clock and before the entry is found: the confirmation is published
 * after the evictions that it vouches for. */
static inline struct gate core_gate(const tierce_space *space, int64_t now_ms) {
    int64_t until = atomic_load_explicit(&space->core->confirmed_until_ms, memory_order_acquire);
    uint64_t floor = atomic_load_explicit(&space->floor, memory_order_acquire);
    return (struct gate){now_ms, floor, now_ms < until};
}

/* Whether an entry, found behind an open gate, is fresh and needs no refresh. */
static inline bool core_is_fresh(const tierce_space *space, const struct entry *entry,
                                 struct gate gate) {
    uint64_t generation = entry_generation(entry);
    if (UNLIKELY(gate.now_ms >= entry_recheck_at(entry) || generation < gate.floor))
        return false;
    for (size_t i = entry->tag_count; UNLIKELY(i); i--) {
        const struct mark *mark = &space->core->tag_marks[entry_tag_slots(entry)[i - 1]];
        if (generation < atomic_load_explicit(&mark->loaded, memory_order_acquire))
            return false;
    }
    return true;
}

/* The key's entry, pinned, if it is fresh at `now_ms`. */
static inline const struct entry *core_pin_fresh(const tierce_space *space, struct reader *reader,
                                                 const struct key *key, int64_t now_ms) {
    struct gate gate = core_gate(space, now_ms);
    const struct entry *entry = gate.open ? tierce__reader_pin(reader, key) : NULL;
    if (!entry || core_is_fresh(space, entry, gate))
        return entry;
    tierce__reader_unpin(reader);
    return NULL;
}

#endif
