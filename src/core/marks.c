#include "core/marks.h"

#include <stdlib.h>

#include "base/hash.h"
#include "core/filter.h"

struct module_mark {
    struct map_node node;
    struct mark mark;
    struct core *core;
};

static void raise_mark(struct mark *mark, bool again, uint64_t to) {
    if (to > atomic_load_explicit(&mark->loaded, memory_order_relaxed))
        atomic_store_explicit(&mark->loaded, to, memory_order_release);
    if (!again && to > mark->written)
        mark->written = to;
}

static bool voids(const struct mark *mark, bool written, uint64_t older) {
    return older <
           (written ? mark->written : atomic_load_explicit(&mark->loaded, memory_order_relaxed));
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

static void raise_tag_marks(const struct core *core, struct mark *marks,
                            const struct invalidation *tag, uint64_t to) {
    struct tag_reach reach = tierce__tag_reach(tag->name);
    if (reach.has_slot)
        raise_mark(&marks[reach.slot & core->tag_mask], tag->again, to);
    for (uint64_t rest = reach.families; rest; rest &= rest - 1)
        raise_mark(&marks[core->tag_mask + 1 + (size_t)__builtin_ctzll(rest)], tag->again, to);
    raise_mark(&marks[tag_mark_count(core) - 1], tag->again, to);
}

void tierce__raise_floor(tierce_space *space) {
    struct core *core = space->core;
    uint64_t floor = atomic_load_explicit(&space->cleared.loaded, memory_order_relaxed);
    for (size_t i = 0; core->ring && i < core->ring->count; i++)
        if (core->members[i]->gap_generation > floor)
            floor = core->members[i]->gap_generation;
    if (space->closed || core->closing || core->mode == TIERCE_MODE_BYPASS)
        floor = UINT64_MAX;
    atomic_store(&space->floor, floor);
}

void tierce__raise_floors(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++)
        tierce__raise_floor(core->spaces[i]);
}

void tierce__mark_here(struct core *core, const struct invalidation *mark) {
    uint64_t generation = ++core->generation;
    if (mark->target == TARGET_TAG) {
        raise_tag_marks(core, core->tag_marks, mark, generation);
        return;
    }
    for (size_t i = 0; i < core->space_count; i++) {
        tierce_space *space = core->spaces[i];
        if (!module_contains(mark->name, space_name(space)))
            continue;
        raise_mark(&space->cleared, mark->again, generation);
        tierce__raise_floor(space);
        tierce__filter_lose(space);
    }
}

/* Only the hash of a name is kept: a collision costs a reload. */
static struct module_mark *find_module(const struct shard *shard, struct bytes name) {
    struct map_node *node = map_first(&shard->module_marks, hash_bytes(name.data, name.size, 0));
    return node ? CONTAINER_OF(node, struct module_mark, node) : NULL;
}

static struct mark *make_module_mark(struct shard *shard, struct bytes name) {
    struct module_mark *module = find_module(shard, name);
    if (module)
        return &module->mark;
    if (shard->module_marks.count > shard->core->tag_mask || !(module = calloc(1, sizeof *module)))
        return NULL;
    module->core = shard->core;
    module->core->other_bytes += sizeof *module;
    tierce__map_add(&shard->module_marks, &module->node, hash_bytes(name.data, name.size, 0));
    return &module->mark;
}

static struct mark *make_tag_marks(struct shard *shard) {
    size_t count = tag_mark_count(shard->core);
    if (!shard->tag_marks && (shard->tag_marks = calloc(count, sizeof(struct mark))))
        shard->core->other_bytes += count * sizeof(struct mark);
    return shard->tag_marks;
}

void tierce__mark_shard(struct shard *shard, const struct invalidation *mark, uint64_t position) {
    bool is_tag = mark->target == TARGET_TAG;
    struct mark *kept = is_tag ? make_tag_marks(shard) : make_module_mark(shard, mark->name);
    if (kept && is_tag)
        raise_tag_marks(shard->core, kept, mark, position);
    else if (kept)
        raise_mark(kept, mark->again, position);
    else if (position > shard->void_before)
        shard->void_before = position;
}

static void drop_module(struct map_node *node) {
    struct module_mark *module = CONTAINER_OF(node, struct module_mark, node);
    module->core->other_bytes -= sizeof *module;
    free(module);
}

void tierce__forget_marks(struct shard *shard) {
    if (shard->tag_marks)
        shard->core->other_bytes -= tag_mark_count(shard->core) * sizeof(struct mark);
    free(shard->tag_marks);
    shard->tag_marks = NULL;
    shard->void_before = 0;
    tierce__map_free(&shard->module_marks, drop_module);
}

bool tierce__copy_is_void(const tierce_space *space, const struct copy *copy) {
    const struct core *core = space->core;
    const struct terms *terms = &copy->terms;
    for (size_t i = 0; i < copy->tag_count; i++)
        if (voids(&core->tag_marks[copy->tag_slots[i]], terms->written, terms->generation))
            return true;
    return voids(&space->cleared, terms->written, terms->generation);
}

bool tierce__record_is_void(const struct shard *shard, const tierce_space *space,
                            const struct record *record) {
    bool written = record->kind == RECORD_WRITTEN;
    uint16_t slots[MOST_TAG_MARKS];
    size_t count = shard->tag_marks
                       ? tierce__tag_slots(shard->core, slots, record->tags, record->families)
                       : 0;
    for (size_t i = 0; i < count; i++)
        if (voids(&shard->tag_marks[slots[i]], written, record->stamp))
            return true;
    struct bytes name = space_name(space);
    for (bool more = shard->module_marks.count; more; more = module_above(&name)) {
        const struct module_mark *module = find_module(shard, name);
        if (module && voids(&module->mark, written, record->stamp))
            return true;
    }
    return record->stamp < shard->void_before;
}
