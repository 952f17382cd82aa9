/* The marks of tags. Each slot remembers its last few tags exactly. An older one is folded into a
 * mark that voids the whole slot, so none is ever forgotten. */
#include "core/shared/marks.h"

enum { GROWTH = 4 };

struct exact_mark {
    uint32_t check;
    struct mark mark;
};

struct slot_marks {
    struct mark folded;
    uint32_t count, room;
    struct exact_mark exact[];
};

static size_t mark_of_all_tags(const struct core *core) {
    return core->tag_mask + 1 + TAG_FAMILIES;
}

bool tierce__tag_marks_start(struct core *core, struct tag_marks *marks) {
    return (marks->newest =
                core_allocate(core, (mark_of_all_tags(core) + 1) * sizeof(struct mark)));
}

static void release_slot(struct core *core, struct slot_marks *slot) {
    core->exact_bytes -= malloc_usable_size(slot);
    core_release(core, slot);
}

void tierce__tag_marks_free(struct core *core, struct tag_marks *marks) {
    for (size_t i = 0; marks->exact && i <= core->tag_mask; i++)
        release_slot(core, marks->exact[i]);
    core_release(core, (void *)marks->exact);
    core_release(core, marks->newest);
    *marks = (struct tag_marks){0};
}

static void fold(struct mark *folded, const struct mark *mark) {
    mark_raise(folded, true, mark->loaded);
    mark_raise(folded, false, mark->written);
}

/* All tables together get a quarter of `memory`, or of a small one a sixteenth. */
static bool has_room(const struct core *core) {
    size_t memory = (size_t)core->options.memory_bytes;
    return core->exact_bytes < memory / (core->tag_mask + 1 == TAG_SLOTS ? 4 : 16);
}

static void grow(struct core *core, struct tag_marks *marks, size_t index) {
    struct slot_marks *old = marks->exact[index];
    uint32_t room = (uint32_t)min_i64((old ? old->room : 0) + GROWTH, MOST_EXACT_MARKS);
    struct slot_marks *slot = (old && old->room == room) || !has_room(core)
                                  ? NULL
                                  : core_allocate(core, sizeof *slot + room * sizeof *slot->exact);
    if (!slot)
        return;
    if (old)
        memcpy(slot, old, sizeof *old + old->count * sizeof *old->exact);
    else
        fold(&slot->folded, &marks->newest[index]);
    slot->room = room;
    core->exact_bytes += malloc_usable_size(slot);
    release_slot(core, old);
    marks->exact[index] = slot;
}

/* The mark to raise for this check, or NULL if only the slot's newest can be kept. */
static struct mark *make_exact(struct core *core, struct tag_marks *marks, size_t index,
                               uint32_t check) {
    if (!marks->exact &&
        !(marks->exact = core_allocate(core, (core->tag_mask + 1) * sizeof(void *))))
        return NULL;
    struct slot_marks *slot = marks->exact[index];
    struct exact_mark *oldest = NULL;
    for (size_t i = 0; slot && i < slot->count; i++) {
        if (slot->exact[i].check == check)
            return &slot->exact[i].mark;
        oldest =
            !oldest || slot->exact[i].mark.loaded < oldest->mark.loaded ? &slot->exact[i] : oldest;
    }
    if (!slot || slot->count == slot->room)
        grow(core, marks, index);
    if (!(slot = marks->exact[index]))
        return NULL;
    struct exact_mark *taken =
        oldest && slot->count == slot->room ? oldest : &slot->exact[slot->count++];
    fold(&slot->folded, &taken->mark);
    *taken = (struct exact_mark){.check = check};
    return &taken->mark;
}

void tierce__mark_tag(struct core *core, struct tag_marks *marks, const struct tag_reach *reach,
                      bool again, uint64_t to) {
    /* A small cache has fewer slots than the log names. */
    size_t index = reach->hash.slot & core->tag_mask;
    if (reach->has_slot) {
        struct mark *exact =
            reach->has_check ? make_exact(core, marks, index, reach->hash.check) : NULL;
        if (exact || (marks->exact && marks->exact[index]))
            mark_raise(exact ? exact : &marks->exact[index]->folded, again, to);
        mark_raise(&marks->newest[index], again, to);
    }
    for (uint64_t rest = reach->families; rest; rest &= rest - 1)
        mark_raise(&marks->newest[core->tag_mask + 1 + (size_t)__builtin_ctzll(rest)], again, to);
    if (reach->families)
        mark_raise(&marks->newest[mark_of_all_tags(core)], again, to);
}

/* ---- A value's tags ---- */

static uint32_t check_of(const struct tag_ref *ref) {
    return (uint32_t)ref->check[1] << 16 | ref->check[0];
}

static bool is_marked(const struct core *core, const struct tag_marks *marks,
                      const struct tag_ref *tag, bool written, uint64_t began) {
    if (!mark_voids(&marks->newest[tag->slot], written, began))
        return false;
    const struct slot_marks *slot =
        marks->exact && tag->slot <= core->tag_mask ? marks->exact[tag->slot] : NULL;
    if (!slot || mark_voids(&slot->folded, written, began))
        return true;
    for (size_t i = 0; i < slot->count; i++)
        if (slot->exact[i].check == check_of(tag))
            return mark_voids(&slot->exact[i].mark, written, began);
    return false;
}

bool tierce__tags_are_marked(const struct core *core, const struct tag_marks *marks,
                             const struct tag_ref *tags, size_t count, bool written,
                             uint64_t began) {
    for (size_t i = 0; i < count; i++)
        if (is_marked(core, marks, &tags[i], written, began))
            return true;
    return false;
}

static struct tag_ref ref_of(const struct core *core, struct tag_hash hash) {
    return (struct tag_ref){hash.slot & core->tag_mask, {(uint16_t)hash.check, hash.check >> 16}};
}

size_t tierce__tag_refs(struct tag_ref refs[MOST_TAG_MARKS], const tierce_space *space,
                        struct bytes name, struct bytes tags, uint64_t families) {
    const struct core *core = space->core;
    size_t count = 0;
    while (tags.size)
        refs[count++] = ref_of(core, tierce__tag_hash(tags_next(&tags)));
    for (int64_t parts = 1; parts <= prefix_count(space); parts++)
        refs[count++] = ref_of(core, tierce__key_prefix_hash(key_prefix(space, name, parts)));
    if (families == ALL_FAMILIES)
        refs[count++] = (struct tag_ref){.slot = (uint16_t)mark_of_all_tags(core)};
    else
        for (; families; families &= families - 1)
            refs[count++] = (struct tag_ref){
                .slot = (uint16_t)(core->tag_mask + 1 + (size_t)__builtin_ctzll(families))};
    return count;
}
