#include "base/value.h"
#include "core/filter/filter.h"
#include "core/read/read.h"
#include "core/write/private.h"

enum { DEFAULT_FLUSH_MS = 10000, MOST_KEYS_AT_ONCE = 512 };

void tierce__apply_here(struct core *core, const struct invalidation *invalidation) {
    struct bytes name = invalidation->name;
    if (invalidation->target == TARGET_KEY) {
        tierce_space *space = tierce__space_of(core, name);
        if (space && id_in_name(space, name).size <= TIERCE_MAX_ID)
            tierce__forget_key(space, id_in_name(space, name), invalidation->again);
    } else if (invalidation->target == TARGET_TAG) {
        struct tag_reach reach = tierce__tag_reach(name);
        tierce__mark_tag(core, &core->tag_marks, &reach, invalidation->again, ++core->generation);
        const tierce_space *space = tierce__space_of(core, reach.key_prefix);
        if (space && space->filter) /* rows may have been inserted under the prefix */
            tierce__filter_add(space->filter, id_in_name(space, reach.key_prefix));
    } else {
        for (size_t i = 0; i < core->space_count; i++)
            if (module_contains(name, space_name(core->spaces[i]))) {
                tierce__mark_space(core->spaces[i], invalidation->again);
                tierce__filter_lose(core->spaces[i]);
            }
    }
}

static void await_redis(struct write *write, bool is_queued, bool reachable) {
    if (is_queued)
        tierce__log_await(write, reachable);
    else
        tierce__call_fail(&write->call, TIERCE_ENOMEM,
                          "out of memory: the invalidation holds only on this node");
}

static void invalidate(struct write *write, tierce_space *space, enum target target,
                       struct bytes name, bool reachable) {
    struct invalidation invalidation = {.target = target, .name = name};
    await_redis(write, tierce__log_invalidate(write->call.core, write, space, &invalidation),
                reachable);
}

static void invalidate_key(struct write *write, tierce_space *space, struct bytes key) {
    const struct core *core = write->call.core;
    invalidate(write, space, TARGET_KEY, key_name(core, key), tierce__log_can_reach(core, key));
}

/* Takes as many keys as there is room for, perhaps none. While Redis is away nothing would make
 * room. */
static void invalidate_some(struct write *write, tierce_space *space, struct id_list *keys) {
    struct core *core = space->core;
    bool all_reachable = true, all_queued = true;
    size_t taken = 0;
    for (; keys->count && taken < MOST_KEYS_AT_ONCE; taken++, keys->ids++, keys->count--) {
        char text[KEY_SIZE];
        struct bytes key = redis_key(text, space, (struct bytes){keys->ids->data, keys->ids->size});
        struct invalidation invalidation = {.target = TARGET_KEY, .name = key_name(core, key)};
        bool reachable = tierce__log_can_reach(core, key);
        if (reachable && tierce__log_holds_back(space, invalidation.name.size))
            break;
        all_reachable &= reachable;
        all_queued &= tierce__log_invalidate(core, write, space, &invalidation);
    }
    space->stats.invalidations += taken;
    if (!taken)
        tierce__call_end(&write->call, TIERCE_OK);
    else
        await_redis(write, all_queued, all_reachable);
}

static void mark(struct write *write, tierce_space *space, enum target target, struct bytes name) {
    invalidate(write, space, target, name, tierce__log_can_reach(write->call.core, bytes_of("")));
}

static void invalidate_prefix(struct write *write, struct bytes prefix) {
    tierce_space *space = tierce__space_of(write->call.core, prefix);
    struct tag_name name;
    if (space && !space->closed && !prefix_count(space)) {
        tierce__call_fail(&write->call, TIERCE_EINVAL,
                          "the ids of %s have no parts to make a prefix of", space->name);
        return;
    }
    if (space)
        space->stats.invalidations++;
    mark(write, NULL, TARGET_TAG, tierce__key_prefix_name(&name, prefix));
}

static int set_in_l1(tierce_space *space, struct bytes name, const struct pending_set *set) {
    struct core *core = space->core;
    struct bytes id = id_in_name(space, name);
    struct key key = space_key(space, id);
    if (set->version && set->version < tierce__version_held(space, &key))
        return TIERCE_OVERTAKEN;
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = {
        .terms = {.generation = core->generation,
                  .expires_at = core_now_ms(core) + set->ttl_ms,
                  .life_ms = set->ttl_ms,
                  .written = true,
                  .exact_life = set->exact_life},
        .value = set->value,
        .value_size = set->size,
        .tags = refs,
        .tag_count =
            tierce__tag_refs(refs, space, name, (struct bytes){set->tags.data, set->tags.size}, 0),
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
                                   : set_in_l1(space, key_name(core, key), set);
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

static size_t bytes_of_change(const struct change *change) {
    return malloc_usable_size(change->set) + change->set->tags.capacity;
}

static void on_change_end(struct call *call, int result) {
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (result < 0 && change->value)
        value_empty(change->value);
    call->core->held_bytes -= bytes_of_change(change);
    tierce__pending_set_free(change->set);
}

static void start_change(struct change *change, const struct write_order *order) {
    tierce_space *space = change->space = order->space;
    struct pending_set *set = change->set = order->set;
    change->action = order->checked.action;
    change->only_if = order->checked.only_if;
    change->keeps_ttl = order->checked.keeps_ttl;
    change->by = order->checked.by;
    change->id = (struct bytes){set->value + set->size, order->name.size};
    change->value = order->result;
    change->call.on_end = on_change_end;
    space->core->held_bytes += bytes_of_change(change);
    if (!set->ttl_ms)
        set->ttl_ms = tierce__draw_life_ms(space, false);
    ++*(change->action == TIERCE_ACTION_DELETE ? &space->stats.invalidations : &space->stats.sets);
    if (space->core->has_redis)
        tierce__swaps_add(change);
    else
        tierce__change_locally(change);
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
    switch (order->kind) {
    case WRITE_KEY:
        space->stats.invalidations++;
        invalidate_key(&call->write, space, redis_key(text, space, order->name));
        break;
    case WRITE_SET:
        space->stats.sets++;
        set_value(&call->write, space, order->name, order->set);
        break;
    case WRITE_KEYS:
        invalidate_some(&call->write, space, order->keys);
        break;
    case WRITE_CHANGE:
        start_change(&call->change, order);
        break;
    case WRITE_LIST:
        tierce__listing_start(&call->listing, order);
        break;
    case WRITE_SPACE:
        space->stats.invalidations++;
        mark(&call->write, space, TARGET_MODULE, space_name(space));
        break;
    case WRITE_WHOLE_KEY:
        invalidate_key(&call->write, tierce__space_of(core, order->name),
                       key_of_name(text, core, order->name));
        break;
    case WRITE_TAG:
        mark(&call->write, NULL, TARGET_TAG, tierce__tag_name(&tag, order->name));
        break;
    case WRITE_PREFIX:
        invalidate_prefix(&call->write, order->name);
        break;
    case WRITE_MODULE:
        mark(&call->write, NULL, TARGET_MODULE, bytes_of(order->name.data));
        break;
    case WRITE_SYNC:
        tierce__sync(&call->sync, from_ms(order->timeout_ms));
        break;
    case WRITE_FLUSH:
        tierce__flush(&call->flush,
                      from_ms(order->timeout_ms ? order->timeout_ms : DEFAULT_FLUSH_MS));
        break;
    }
}
