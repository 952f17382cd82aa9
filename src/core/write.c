#include "core/write.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sized.h"
#include "core/call.h"
#include "core/core.h"
#include "core/flight.h"
#include "core/marks.h"
#include "core/outbox.h"
#include "options/options.h"

tierce_space *tierce__space_of(const struct core *core, struct bytes name) {
    tierce_space *closed = NULL;
    for (size_t size = 1; size < name.size && size <= TIERCE_MAX_NAME; size++) {
        if (name.data[size] != ':')
            continue;
        struct map_node *node = map_first(&core->spaces_by_name, hash_bytes(name.data, size, 0));
        for (; node; node = map_next(node)) {
            tierce_space *space = CONTAINER_OF(node, tierce_space, node);
            if (!bytes_equal(space_name(space), (struct bytes){name.data, size}))
                continue;
            if (!space->closed)
                return space;
            closed = space;
        }
    }
    return closed;
}

void tierce__apply_here(struct core *core, const struct invalidation *invalidation) {
    if (invalidation->target != TARGET_KEY) {
        tierce__mark_here(core, invalidation);
        return;
    }
    tierce_space *space = tierce__space_of(core, invalidation->name);
    if (space && invalidation->name.size - space->name_size - 1 <= TIERCE_MAX_ID)
        tierce__forget_key(space, bytes_after(invalidation->name, space->name_size + 1),
                           invalidation->again);
}

static bool send_to(struct shard *shard, struct call *call, tierce_space *space,
                    const struct invalidation *invalidation) {
    struct item *item = tierce__outbox_add(shard, space, invalidation);
    if (item && call)
        tierce__outbox_wait(item, call);
    return item;
}

bool tierce__publish(struct core *core, struct call *call, tierce_space *space,
                     const struct invalidation *invalidation) {
    tierce__apply_here(core, invalidation);
    if (!core->ring)
        return true;
    if (invalidation->target == TARGET_KEY)
        return send_to(shard_of(core, invalidation->name), call, space, invalidation);
    bool queued = true;
    for (size_t i = 0; i < core->ring->count; i++)
        queued &= send_to(core->members[i], call, NULL, invalidation);
    return queued;
}

static void on_timeout(struct timer *timer) {
    tierce__write_end(CONTAINER_OF(timer, struct call, timer), TIERCE_QUEUED);
}

static void await_redis(struct call *call, bool reachable) {
    struct core *core = call->core;
    if (!call->tickets_open || !reachable) {
        if (!call->error[0])
            strcpy(call->error, "Redis is away");
        tierce__write_end(call, core->ring ? TIERCE_QUEUED : TIERCE_OK);
        return;
    }
    call->timer.fire = on_timeout;
    tierce__timer_set(&core->timers, &call->timer, core_now(core) + core->hub.timeout);
    list_append(&core->writes, &call->node);
}

static void write_out(struct call *call, tierce_space *space, struct invalidation *invalidation,
                      bool reachable) {
    invalidation->again_at = tierce__repeat_later(call->core, space, invalidation);
    if (tierce__publish(call->core, call, invalidation->target == TARGET_KEY ? space : NULL,
                        invalidation)) {
        await_redis(call, reachable);
    } else {
        strcpy(call->error, "out of memory: the invalidation holds only on this node");
        tierce__write_end(call, TIERCE_ENOMEM);
    }
}

static void write_mark(struct call *call, tierce_space *space, enum target target,
                       struct bytes name) {
    const struct core *core = call->core;
    bool reachable = true;
    for (size_t i = 0; core->ring && i < core->ring->count; i++)
        reachable &= !deployment_is_down(&core->members[i]->deployment);
    write_out(call, space, &(struct invalidation){.target = target, .name = name}, reachable);
}

static bool key_is_reachable(const struct core *core, struct bytes key) {
    if (!core->ring)
        return false;
    struct route route = tierce__route(core, key);
    return route.reach != REACH_DOWN && !deployment_is_down(&route.shard->deployment);
}

static void write_key(struct call *call, tierce_space *space, struct bytes key, bool reachable) {
    write_out(call, space,
              &(struct invalidation){.target = TARGET_KEY, .name = key_name(call->core, key)},
              reachable);
}

void tierce__invalidate(struct call *call, tierce_space *space, struct bytes id) {
    if (!tierce__call_begin(call, space->core, space))
        return;
    char text[KEY_SIZE];
    struct bytes key = redis_key(text, space, id);
    space->stats.invalidations++;
    write_key(call, space, key, key_is_reachable(space->core, key));
}

void tierce__invalidate_key(struct call *call, struct core *core, struct bytes name) {
    if (!tierce__call_begin(call, core, NULL))
        return;
    char text[KEY_SIZE];
    struct bytes key = key_of_name(text, core, name);
    write_key(call, tierce__space_of(core, name), key, key_is_reachable(core, key));
}

void tierce__invalidate_tag(struct call *call, struct core *core, struct bytes tag) {
    struct tag_name name;
    if (tierce__call_begin(call, core, NULL))
        write_mark(call, NULL, TARGET_TAG, tierce__tag_name(&name, tag));
}

void tierce__clear(struct call *call, tierce_space *space) {
    if (!tierce__call_begin(call, space->core, space))
        return;
    space->stats.invalidations++;
    write_mark(call, space, TARGET_MODULE, space_name(space));
}

void tierce__clear_module(struct call *call, struct core *core, struct bytes module) {
    if (tierce__call_begin(call, core, NULL))
        write_mark(call, NULL, TARGET_MODULE, module);
}

/* ---- set ---- */

struct setting *tierce__setting_new(const tierce_space *space, struct bytes value,
                                    const tierce_set_options *given, int *result) {
    tierce_set_options options;
    size_t max_value = (size_t)space->core->options.max_value_bytes;
    *result = sized_copy(&options, sizeof options, given, "tierce_set_options");
    if (*result == TIERCE_OK && options.ttl_ms)
        *result = tierce__check_ttl(options.ttl_ms);
    if (*result == TIERCE_OK && value.size > max_value)
        *result = tierce__fail(TIERCE_ETOOBIG, "the value has %zu bytes, and max_value is %zu",
                               value.size, max_value);
    if (*result == TIERCE_OK &&
        ((value.size && !value.data) || (options.tag_count && !options.tags)))
        *result = tierce__fail(TIERCE_EINVAL, "the value or the list of tags is NULL");
    struct buffer tags = {0};
    for (size_t i = 0; *result == TIERCE_OK && i < options.tag_count; i++)
        *result = tierce__tags_add(&tags, bytes_of(options.tags[i] ? options.tags[i] : ""));
    struct setting *setting = *result == TIERCE_OK ? malloc(sizeof *setting + value.size) : NULL;
    if (!setting) {
        *result = *result < 0 ? *result : tierce__out_of_memory();
        free(tags.data);
        return NULL;
    }
    *setting = (struct setting){.ttl_ms = options.ttl_ms,
                                .exact_life = options.ttl_ms != 0,
                                .version = options.version,
                                .tags = tags,
                                .size = value.size};
    if (value.size)
        memcpy(setting->value, value.data, value.size);
    return setting;
}

static bool is_lower(uint64_t version, uint64_t other) {
    return version && version < other;
}

static int set_in_l1(tierce_space *space, struct bytes id, const struct setting *setting) {
    struct core *core = space->core;
    struct key key = space_key(space, id);
    struct verdict held = tierce__judge(space, &key);
    if (held.entry && held.standing != COPY_VOID && is_lower(setting->version, held.copy.version))
        return TIERCE_OVERTAKEN;
    uint16_t slots[MOST_TAG_MARKS];
    struct copy copy = {
        .terms = {.generation = core->generation,
                  .expires_at = core_now_ms(core) + setting->ttl_ms,
                  .life_ms = setting->ttl_ms,
                  .written = true,
                  .exact_life = setting->exact_life},
        .value = setting->value,
        .value_size = setting->size,
        .tag_slots = slots,
        .tag_count = tierce__tag_slots(core, slots,
                                       (struct bytes){setting->tags.data, setting->tags.size}, 0),
        .version = setting->version,
    };
    tierce__set_checks(space, &copy.terms);
    tierce__forget_key(space, id, false);
    tierce__store_put(core->store, &key, &copy);
    return TIERCE_OK;
}

/* False if the item already carries a higher version. */
static bool take_setting(struct item *item, struct call *call, struct setting *setting) {
    struct core *core = call->core;
    struct setting *earlier = item->next.setting;
    if (earlier && is_lower(setting->version, earlier->version))
        return false;
    if (earlier) {
        /* That one would have replaced the record, whatever its version. */
        item->next.first |= !earlier->version && setting->version;
        tierce__setting_free(core, earlier);
    }
    setting->call = call;
    setting->item = item;
    setting->deadline = core_now(core) + core->hub.timeout;
    setting->generation = core->generation;
    core->other_bytes += sizeof *setting + setting->size;
    item->next.setting = call->setting = setting;
    return true;
}

void tierce__set(struct call *call, tierce_space *space, struct bytes id, struct setting *setting) {
    struct core *core = space->core;
    if (!tierce__call_begin(call, core, space)) {
        tierce__setting_free(core, setting);
        return;
    }
    char text[KEY_SIZE];
    struct bytes key = redis_key(text, space, id);
    struct bytes name = key_name(core, key);
    space->stats.sets++;
    if (!setting->ttl_ms)
        setting->ttl_ms = tierce__draw_life_ms(space, false);
    bool reachable = key_is_reachable(core, key);
    struct item *item = reachable ? tierce__outbox_open(shard_of(core, name), space, name) : NULL;
    if (reachable && !item)
        strcpy(call->error, "more writes wait for Redis than `memory` has room for");
    if (item && take_setting(item, call, setting)) {
        tierce__forget_key(space, id, false);
        tierce__outbox_wait(item, call);
        await_redis(call, true);
        return;
    }
    if (item)
        tierce__call_end(call, TIERCE_OVERTAKEN);
    else if (core->ring)
        write_key(call, space, key, false);
    else
        tierce__call_end(call, set_in_l1(space, id, setting));
    tierce__setting_free(core, setting);
}
