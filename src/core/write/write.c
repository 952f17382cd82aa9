#include "core/write/write.h"

#include "core/filter/filter.h"
#include "core/read/read.h"
#include "options/options.h"

enum { DEFAULT_FLUSH_MS = 10000 };

void tierce__apply_here(struct core *core, const struct invalidation *invalidation) {
    struct bytes name = invalidation->name;
    if (invalidation->target == TARGET_KEY) {
        tierce_space *space = tierce__space_of(core, name);
        if (space && id_in_name(space, name).size <= TIERCE_MAX_ID)
            tierce__forget_key(space, id_in_name(space, name), invalidation->again);
    } else if (invalidation->target == TARGET_TAG) {
        tierce__mark_tag(core, core->tag_marks, name, invalidation->again, ++core->generation);
    } else {
        for (size_t i = 0; i < core->space_count; i++)
            if (module_contains(name, space_name(core->spaces[i]))) {
                tierce__mark_space(core->spaces[i], invalidation->again);
                tierce__filter_lose(core->spaces[i]);
            }
    }
}

static void invalidate(struct write *write, tierce_space *space, enum target target,
                       struct bytes name, bool reachable) {
    if (tierce__log_invalidate(write->call.core, write, space,
                               &(struct invalidation){.target = target, .name = name}))
        tierce__log_await(write, reachable);
    else
        tierce__call_fail(&write->call, TIERCE_ENOMEM,
                          "out of memory: the invalidation holds only on this node");
}

static void invalidate_key(struct write *write, tierce_space *space, struct bytes key) {
    const struct core *core = write->call.core;
    invalidate(write, space, TARGET_KEY, key_name(core, key), tierce__log_can_reach(core, key));
}

static void mark(struct write *write, tierce_space *space, enum target target, struct bytes name) {
    invalidate(write, space, target, name, tierce__log_can_reach(write->call.core, bytes_of("")));
}

static int set_in_l1(tierce_space *space, struct bytes id, const struct pending_set *set) {
    struct core *core = space->core;
    struct key key = space_key(space, id);
    if (set->version && set->version < tierce__version_held(space, &key))
        return TIERCE_OVERTAKEN;
    uint16_t slots[MOST_TAG_MARKS];
    struct copy copy = {
        .terms = {.generation = core->generation,
                  .expires_at = core_now_ms(core) + set->ttl_ms,
                  .life_ms = set->ttl_ms,
                  .written = true,
                  .exact_life = set->exact_life},
        .value = set->value,
        .value_size = set->size,
        .tag_slots = slots,
        .tag_count =
            tierce__tag_slots(core, slots, (struct bytes){set->tags.data, set->tags.size}, 0),
        .version = set->version,
    };
    tierce__set_checks(space, &copy.terms);
    tierce__forget_key(space, id, false);
    tierce__store_put(core->store, &key, &copy);
    return TIERCE_OK;
}

/* A value that cannot go to Redis becomes an invalidation, which can wait for it. */
static void set_value(struct write *write, tierce_space *space, struct bytes id,
                      struct pending_set *set) {
    struct core *core = space->core;
    char text[KEY_SIZE];
    struct bytes key = redis_key(text, space, id);
    if (!set->ttl_ms)
        set->ttl_ms = tierce__draw_life_ms(space, false);
    bool reachable = tierce__log_can_reach(core, key);
    int result = reachable         ? tierce__log_set(write, space, key_name(core, key), set)
                 : core->has_redis ? TIERCE_QUEUED
                                   : set_in_l1(space, id, set);
    if (reachable && result == TIERCE_OK) {
        tierce__forget_key(space, id, false);
        tierce__log_await(write, true);
        return;
    }
    tierce__pending_set_free(set);
    if (reachable && result == TIERCE_QUEUED)
        strcpy(write->call.error, "more writes wait for Redis than `memory` has room for");
    if (result == TIERCE_QUEUED)
        invalidate(write, space, TARGET_KEY, key_name(core, key), false);
    else
        tierce__call_end(&write->call, result);
}

void tierce__write(union write_call *call, struct core *core, const struct write_order *order) {
    tierce_space *space = order->space;
    char text[KEY_SIZE];
    struct tag_name tag;
    if (!tierce__call_begin(&call->call, core, space)) {
        if (order->set)
            tierce__pending_set_free(order->set);
        return;
    }
    if (space)
        ++*(order->set ? &space->stats.sets : &space->stats.invalidations);
    switch (order->kind) {
    case WRITE_KEY:
        invalidate_key(&call->write, space, redis_key(text, space, order->name));
        break;
    case WRITE_SET:
        set_value(&call->write, space, order->name, order->set);
        break;
    case WRITE_SPACE:
        mark(&call->write, space, TARGET_MODULE, space_name(space));
        break;
    case WRITE_WHOLE_KEY:
        space = tierce__space_of(core, order->name);
        if (tierce__check_whole_key(order->name, space) < 0)
            tierce__call_fail(&call->call, TIERCE_EINVAL, "%s", tierce_error());
        else
            invalidate_key(&call->write, space, key_of_name(text, core, order->name));
        break;
    case WRITE_TAG:
        mark(&call->write, NULL, TARGET_TAG, tierce__tag_name(&tag, order->name));
        break;
    case WRITE_MODULE:
        mark(&call->write, NULL, TARGET_MODULE, bytes_of(order->name.data));
        break;
    case WRITE_FLUSH:
        tierce__flush(&call->flush,
                      from_ms(order->timeout_ms ? order->timeout_ms : DEFAULT_FLUSH_MS));
        break;
    }
}
