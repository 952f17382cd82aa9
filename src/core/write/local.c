/* Changes in a cache without Redis, where L1 holds the only copy. */
#include "core/read/read.h"
#include "core/write/private.h"

/* False without memory. The value and the tags may lie in the entry that this replaces. */
static bool keep(tierce_space *space, const struct key *key, const struct draft *draft,
                 const struct copy *earlier) {
    struct core *core = space->core;
    char text[KEY_SIZE];
    struct tag_ref refs[MOST_TAG_MARKS];
    struct buffer value = {0};
    if (!buffer_reserve(&value, draft->value.size + 1))
        return false;
    buffer_append(&value, draft->value.data, draft->value.size);
    struct copy copy = {.terms = {.generation = core->generation,
                                  .expires_at = core_now_ms(core) + draft->left_ms,
                                  .life_ms = draft->life_ms,
                                  .written = draft->written,
                                  .exact_life = draft->exact_life && draft->written},
                        .value = value.data,
                        .value_size = value.size,
                        .tags = refs,
                        .tag_count = earlier->tag_count,
                        .version = draft->version};
    if (draft->tags)
        copy.tag_count =
            tierce__tag_refs(refs, space, key_name(core, redis_key(text, space, key_id(key))),
                             (struct bytes){draft->tags->data, draft->tags->size}, 0);
    else if (earlier->tag_count)
        memcpy(refs, earlier->tags, earlier->tag_count * sizeof *refs);
    tierce__set_checks(space, &copy.terms);
    tierce__forget_key(space, key_id(key), false);
    tierce__store_put(core->store, key, &copy);
    tierce__buffer_free(&value);
    return true;
}

void tierce__change_locally(struct change *change) {
    tierce_space *space = change->space;
    struct core *core = space->core;
    struct key key = space_key(space, change->id);
    const struct entry *entry = tierce__store_find(core->store, &key);
    struct copy copy = entry ? tierce__entry_copy(entry) : (struct copy){0};
    int64_t left_ms = copy.terms.expires_at - core_now_ms(core);
    char number[LONGEST_FLOAT], text[KEY_SIZE];
    struct draft draft = {.present = entry && left_ms > 0 && !copy.terms.absent &&
                                     !tierce__copy_is_void(space, &copy),
                          .written = copy.terms.written,
                          .exact_life = copy.terms.exact_life,
                          .life_ms = copy.terms.life_ms,
                          .left_ms = left_ms,
                          .version = copy.version,
                          .value = {copy.value, copy.value_size},
                          .number = number};
    tierce__draft_change(&draft, change);
    if (draft.deleted)
        tierce__log_invalidate(
            core, NULL, space,
            &(struct invalidation){.target = TARGET_KEY,
                                   .name = key_name(core, redis_key(text, space, change->id))});
    else if (draft.changed && !keep(space, &key, &draft, &copy))
        change->outcome = TIERCE_ENOMEM;
    tierce__change_conclude(change);
}
