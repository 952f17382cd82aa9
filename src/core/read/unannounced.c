/* Finds the invalidations that an application forgets. A reload that finds another value than the
 * one that is cached makes its key a suspect. An invalidation follows its commit, so it may still
 * be on its way: the change counts only if none has come a while later. */
#include "core/read/private.h"

#define GRACE (2 * SECOND)
#define REVIEW_INTERVAL (SECOND / 2)

struct suspect {
    struct map_node node;
    struct list link;
    tierce_space *space;
    struct key key; /* its id lies after the tags */
    int64_t found_at;
    uint64_t generation;
    size_t size, tag_count;
    struct tag_ref tags[]; /* of both values */
};

static void release(struct core *core, struct suspect *suspect) {
    struct suspects *suspects = &core->flights->suspects;
    tierce__map_remove(&suspects->by_key, &suspect->node);
    list_remove(&suspect->link);
    suspects->bytes -= suspect->size;
    core_release(core, suspect);
}

static struct suspect *find(const struct core *core, const struct key *key) {
    struct map_node *node = map_first(&core->flights->suspects.by_key, key->hash);
    while (node && !keys_equal(&CONTAINER_OF(node, struct suspect, node)->key, key))
        node = map_next(node);
    return node ? CONTAINER_OF(node, struct suspect, node) : NULL;
}

void tierce__acquit_key(struct core *core, const struct key *key) {
    for (struct suspect *suspect; (suspect = find(core, key));)
        release(core, suspect);
}

enum judgement { UNDECIDED, ACQUITTED, UNANNOUNCED };

static enum judgement judge(const struct suspect *suspect) {
    const tierce_space *space = suspect->space;
    const struct core *core = space->core;
    int64_t heard_until = core_now(core);
    struct route route = {0};
    if (heard_until < suspect->found_at + GRACE)
        return UNDECIDED;
    if (core->closing ||
        tierce__copy_is_void(space, &(struct copy){.terms.generation = suspect->generation,
                                                   .tags = suspect->tags,
                                                   .tag_count = suspect->tag_count}))
        return ACQUITTED;
    if (core->has_redis) {
        char text[KEY_SIZE];
        route = tierce__route(core, redis_key(text, space, key_id(&suspect->key)));
        if (suspect->generation < route.trust->gap_generation) /* one may have been missed */
            return ACQUITTED;
        heard_until = route.trust->confirmed_at;
    }
    if (heard_until >= suspect->found_at + GRACE &&
        (!space->coverage || tierce__covered_at(space, route.index) >= suspect->found_at))
        return UNANNOUNCED;
    return core_now(core) < suspect->found_at + GRACE + core->max_lag ? UNDECIDED : ACQUITTED;
}

static void plan_review(struct core *core) {
    struct suspects *suspects = &core->flights->suspects;
    if (suspects->bytes)
        timer_set_by(&core->timers, &suspects->timer, core_now(core) + REVIEW_INTERVAL);
}

static void on_review(struct timer *timer) {
    struct suspects *suspects = CONTAINER_OF(timer, struct suspects, timer);
    struct core *core = NULL;
    LIST_EACH (struct suspect, suspect, &suspects->all, link) {
        enum judgement judgement = judge(suspect);
        core = suspect->space->core;
        if (judgement == UNANNOUNCED)
            tierce__count_unannounced(suspect->space->account, key_id(&suspect->key));
        if (judgement != UNDECIDED)
            release(core, suspect);
    }
    if (core)
        plan_review(core);
}

static void add_tags(struct suspect *suspect, const struct copy *copy) {
    for (size_t i = 0; i < copy->tag_count; i++)
        suspect->tags[suspect->tag_count++] = copy->tags[i];
}

static void add_suspect(const struct flight *flight, const struct copy *earlier,
                        const struct copy *loaded) {
    struct core *core = flight->core;
    struct suspects *suspects = &core->flights->suspects;
    size_t size = sizeof(struct suspect) + flight->key.id_len +
                  (earlier->tag_count + loaded->tag_count) * sizeof(struct tag_ref);
    struct suspect *suspect = core_allocate(core, size);
    if (!suspect)
        return;
    *suspect = (struct suspect){.space = flight->space,
                                .key = flight->key,
                                .found_at = core_now(core),
                                .generation = core->generation,
                                .size = size};
    add_tags(suspect, earlier);
    add_tags(suspect, loaded);
    suspect->key.id =
        memcpy(suspect->tags + suspect->tag_count, flight->key.id, flight->key.id_len);
    tierce__map_add(&suspects->by_key, &suspect->node, flight->key.hash);
    list_append(&suspects->all, &suspect->link);
    suspects->bytes += size;
    plan_review(core);
}

NOINLINE void tierce__compare_reload(const struct flight *flight, const struct copy *loaded) {
    const struct core *core = flight->core;
    /* Equal values are passed over too, so that the share of changes stays true. */
    if (core->flights->suspects.bytes > core->share / 16)
        return;
    struct verdict held = tierce__judge(flight->space, &flight->key);
    const struct copy *earlier = &held.copy;
    /* A value that was set need not be spelled as the loader spells it. */
    if (held.standing == COPY_NONE || held.standing == COPY_VOID ||
        held.standing == COPY_UNCONFIRMED || held.outage || earlier->terms.written)
        return;
    if (earlier->terms.absent == loaded->terms.absent &&
        (loaded->terms.absent || bytes_equal((struct bytes){earlier->value, earlier->value_size},
                                             (struct bytes){loaded->value, loaded->value_size})))
        tierce__count_reload(flight->space->account);
    else
        add_suspect(flight, earlier, loaded);
}

void tierce__suspects_start(struct core *core) {
    struct suspects *suspects = &core->flights->suspects;
    suspects->by_key.tally = &core->held_bytes;
    suspects->timer.fire = on_review;
    list_init(&suspects->all);
}

void tierce__suspects_free(struct core *core) {
    LIST_EACH (struct suspect, suspect, &core->flights->suspects.all, link)
        release(core, suspect);
    tierce__map_free(&core->flights->suspects.by_key, NULL);
}
