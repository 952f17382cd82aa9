/* A shard's marks: the positions in its log of the last clear of each module, and of each tag. */
#include "core/log/private.h"

struct module_mark {
    struct map_node node;
    struct mark mark;
    struct core *core;
};

/* Only the hash of a name is kept: a collision costs a reload. */
static struct module_mark *find_module(const struct shard *shard, struct bytes name) {
    struct map_node *node = map_first(&shard->module_marks, hash_bytes(name.data, name.size, 0));
    return node ? CONTAINER_OF(node, struct module_mark, node) : NULL;
}

static struct mark *make_module_mark(struct shard *shard, struct bytes name) {
    struct module_mark *module = find_module(shard, name);
    if (module)
        return &module->mark;
    if (shard->module_marks.count > shard->core->tag_mask ||
        !(module = core_allocate(shard->core, sizeof *module)))
        return NULL;
    module->core = shard->core;
    tierce__map_add(&shard->module_marks, &module->node, hash_bytes(name.data, name.size, 0));
    return &module->mark;
}

void tierce__mark_shard(struct shard *shard, const struct invalidation *mark, uint64_t position) {
    struct core *core = shard->core;
    bool is_tag = mark->target == TARGET_TAG;
    if (is_tag && !shard->tag_marks)
        shard->tag_marks = core_allocate(core, tag_mark_count(core) * sizeof(struct mark));
    struct mark *kept = is_tag ? shard->tag_marks : make_module_mark(shard, mark->name);
    if (kept && is_tag)
        tierce__mark_tag(core, kept, mark->name, mark->again, position);
    else if (kept)
        tierce__mark_raise(kept, mark->again, position);
    else if (position > shard->void_before)
        shard->void_before = position;
}

static void drop_module(struct map_node *node) {
    struct module_mark *module = CONTAINER_OF(node, struct module_mark, node);
    core_release(module->core, module);
}

void tierce__forget_marks(struct shard *shard) {
    core_release(shard->core, shard->tag_marks);
    shard->tag_marks = NULL;
    shard->void_before = 0;
    tierce__map_free(&shard->module_marks, drop_module);
}

bool tierce__record_is_void(const struct route *route, const tierce_space *space,
                            const struct record *record) {
    const struct shard *shard = route->shard;
    bool written = record->kind == RECORD_WRITTEN;
    uint16_t slots[MOST_TAG_MARKS];
    size_t count = shard->tag_marks
                       ? tierce__tag_slots(shard->core, slots, record->tags, record->families)
                       : 0;
    for (size_t i = 0; i < count; i++)
        if (mark_voids(&shard->tag_marks[slots[i]], written, record->stamp))
            return true;
    struct bytes name = space_name(space);
    for (bool more = shard->module_marks.count; more; more = module_above(&name)) {
        const struct module_mark *module = find_module(shard, name);
        if (module && mark_voids(&module->mark, written, record->stamp))
            return true;
    }
    return record->stamp < shard->void_before;
}
