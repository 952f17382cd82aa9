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
    if (shard->module_marks.count * sizeof *module > shard->core->share / 4 ||
        !(module = core_allocate(shard->core, sizeof *module)))
        return NULL;
    module->core = shard->core;
    tierce__map_add(&shard->module_marks, &module->node, hash_bytes(name.data, name.size, 0));
    return &module->mark;
}

static void mark_tag(struct shard *shard, const struct tag_reach *reach, bool again,
                     uint64_t position) {
    if (shard->tag_marks.newest || tierce__tag_marks_start(shard->core, &shard->tag_marks))
        tierce__mark_tag(shard->core, &shard->tag_marks, reach, again, position);
    else if (position > shard->void_before)
        shard->void_before = position;
}

void tierce__mark_shard(struct shard *shard, const struct invalidation *mark, uint64_t position) {
    struct mark *module;
    if (mark->target == TARGET_TAG) {
        struct tag_reach reach = tierce__tag_reach(mark->name);
        mark_tag(shard, &reach, mark->again, position);
    } else if ((module = make_module_mark(shard, mark->name))) {
        mark_raise(module, mark->again, position);
    } else if (position > shard->void_before) {
        shard->void_before = position;
    }
}

/* ---- After a gap ---- */

static void set_unread(struct shard *shard, size_t slot, bool is_unread) {
    uint64_t *word = &shard->unread_slots[slot / 64], bit = UINT64_C(1) << slot % 64;
    shard->unread_slot_count += (size_t)is_unread - (size_t)((*word & bit) != 0);
    *word = is_unread ? *word | bit : *word & ~bit;
}

void tierce__mark_shard_from_state(struct shard *shard, const struct invalidation *mark,
                                   uint64_t position) {
    struct tag_reach reach = tierce__tag_reach(mark->name);
    if (mark->target == TARGET_TAG && reach.has_slot && !reach.families)
        set_unread(shard, reach.hash.slot, true);
    else
        tierce__mark_shard(shard, mark, position);
}

size_t tierce__list_unread_slots(const struct shard *shard, uint16_t slots[MOST_SLOTS_READ]) {
    size_t count = 0;
    for (size_t slot = 0; count < shard->unread_slot_count && count < MOST_SLOTS_READ; slot++)
        if (shard->unread_slots[slot / 64] >> slot % 64 & 1)
            slots[count++] = (uint16_t)slot;
    return count;
}

void tierce__take_exact_marks(struct shard *shard, const redisReply *lists) {
    uint16_t slots[MOST_SLOTS_READ];
    size_t count = tierce__list_unread_slots(shard, slots);
    for (size_t i = 0; i < count && i < reply_count(lists); i++) {
        struct bytes list = reply_bytes(lists->element[i]);
        struct exact_mark_entry entry = {.reach = {.has_slot = true, .hash.slot = slots[i]}};
        while (tierce__exact_marks_next(&list, &entry)) {
            mark_tag(shard, &entry.reach, false, entry.first);
            mark_tag(shard, &entry.reach, true, entry.again);
        }
        set_unread(shard, slots[i], false);
    }
}

static void drop_module(struct map_node *node) {
    struct module_mark *module = CONTAINER_OF(node, struct module_mark, node);
    core_release(module->core, module);
}

void tierce__forget_marks(struct shard *shard) {
    tierce__tag_marks_free(shard->core, &shard->tag_marks);
    memset(shard->unread_slots, 0, sizeof shard->unread_slots);
    shard->unread_slot_count = 0;
    shard->void_before = 0;
    tierce__map_free(&shard->module_marks, drop_module);
}

bool tierce__record_is_void(const struct route *route, const tierce_space *space,
                            const struct record *record) {
    const struct shard *shard = route->shard;
    bool written = record->kind == RECORD_WRITTEN;
    struct tag_ref refs[MOST_TAG_MARKS];
    size_t count = shard->tag_marks.newest
                       ? tierce__tag_refs(refs, space, key_name(shard->core, record->key),
                                          record->tags, record->families)
                       : 0;
    if (count && tierce__tags_are_marked(shard->core, &shard->tag_marks, refs, count, written,
                                         record->stamp))
        return true;
    struct bytes name = space_name(space);
    for (bool more = shard->module_marks.count; more; more = module_above(&name)) {
        const struct module_mark *module = find_module(shard, name);
        if (module && mark_voids(&module->mark, written, record->stamp))
            return true;
    }
    return record->stamp < shard->void_before;
}
