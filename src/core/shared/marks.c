#include "core/shared/marks.h"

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
    mark_raise(&space->cleared, again, ++space->core->generation);
    raise_floor(space);
}

bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy) {
    const struct terms *terms = &copy->terms;
    return mark_voids(&space->cleared, terms->written, terms->generation) ||
           (copy->tag_count &&
            tierce__tags_are_marked(space->core, &space->core->tag_marks, copy->tags,
                                    copy->tag_count, terms->written, terms->generation));
}
