#include "core/shared/marks.h"

void tierce__mark_raise(struct mark *mark, bool again, uint64_t to) {
    if (to > atomic_load_explicit(&mark->loaded, memory_order_relaxed))
        atomic_store_explicit(&mark->loaded, to, memory_order_release);
    if (!again && to > mark->written)
        mark->written = to;
}

size_t tierce__tag_slots(const struct core *core, uint16_t slots[MOST_TAG_MARKS], struct bytes tags,
                         uint64_t families) {
    size_t count = 0;
    /* A small cache has fewer slots than the log names, so more of them collide. */
    while (tags.size)
        slots[count++] = tierce__tag_slot(tags_next(&tags)) & core->tag_mask;
    if (families == ALL_FAMILIES)
        slots[count++] = (uint16_t)(tag_mark_count(core) - 1);
    else
        for (; families; families &= families - 1)
            slots[count++] = (uint16_t)(core->tag_mask + 1 + (size_t)__builtin_ctzll(families));
    return count;
}

void tierce__mark_tag(const struct core *core, struct mark *table, struct bytes name, bool again,
                      uint64_t to) {
    struct tag_reach reach = tierce__tag_reach(name);
    if (reach.has_slot)
        tierce__mark_raise(&table[reach.slot & core->tag_mask], again, to);
    for (uint64_t rest = reach.families; rest; rest &= rest - 1)
        tierce__mark_raise(&table[core->tag_mask + 1 + (size_t)__builtin_ctzll(rest)], again, to);
    tierce__mark_raise(&table[tag_mark_count(core) - 1], again, to);
}

static void raise_floor(tierce_space *space) {
    const struct core *core = space->core;
    uint64_t cleared = atomic_load_explicit(&space->cleared.loaded, memory_order_relaxed);
    uint64_t floor = cleared > core->recheck_generation ? cleared : core->recheck_generation;
    bool has_hits = !space->closed && !core->closing && core->mode != TIERCE_MODE_BYPASS;
    atomic_store(&space->floor, has_hits ? floor : UINT64_MAX);
}

void tierce__end_stale_hits(struct core *core) {
    atomic_store(&core->stale_floor, ++core->generation);
}

void tierce__raise_floors(struct core *core) {
    tierce__end_stale_hits(core);
    for (size_t i = 0; i < core->space_count; i++)
        raise_floor(core->spaces[i]);
}

void tierce__mark_space(tierce_space *space, bool again) {
    tierce__mark_raise(&space->cleared, again, ++space->core->generation);
    raise_floor(space);
}

bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy) {
    const struct core *core = space->core;
    const struct terms *terms = &copy->terms;
    for (size_t i = 0; i < copy->tag_count; i++)
        if (mark_voids(&core->tag_marks[copy->tag_slots[i]], terms->written, terms->generation))
            return true;
    return mark_voids(&space->cleared, terms->written, terms->generation);
}
