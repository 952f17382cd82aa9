/* What the log does for writes that change a record by themselves, since they depend on it. */
#include "core/log/private.h"

uint64_t tierce__route_sync(const struct route *route) {
    shard_needs_poll(route->shard);
    return ++route->shard->log->sync_count;
}

bool tierce__route_is_synced(const struct route *route, uint64_t number) {
    const struct shard *shard = route->shard;
    return shard->syncs_served >= number && shard->place.cursor == shard->place.last_seen_entry;
}

bool tierce__route_keeps_order(const struct route *route) {
    return !deployment_is_sharded(&route->shard->deployment);
}

bool tierce__record_has_value(const struct route *route, const tierce_space *space,
                              const struct record *record) {
    return (record->kind == RECORD_WRITTEN || record->kind == RECORD_LOADED) &&
           record->value.size <= (size_t)space->core->options.max_value_bytes &&
           tierce__record_is_ours(route, space->schema, record) &&
           tierce__life_left_ms(route, record) > 0 &&
           !tierce__record_is_void(route, space, record) &&
           !tierce__has_unsent_tag(route, space, record);
}

uint64_t tierce__log_announce(tierce_space *space, struct bytes name, const struct swap *swap) {
    struct log *log = space->core->log;
    struct invalidation invalidation = {.target = TARGET_KEY, .name = name};
    if (swap->deletes)
        invalidation.again_at = tierce__plan_second_delete(log, space, &invalidation);
    if (tierce__outbox_announce(shard_of(log, name), space, &invalidation, swap))
        log->events->invalidated(log->core, &invalidation);
    else
        tierce__publish(log, NULL, &invalidation);
    return log->write_count;
}

/* A Cluster's primaries are in the order of their first slots, on which all nodes agree. */
static size_t count_primaries(struct shard *shard, size_t wanted, struct route *route) {
    const struct deployment *deployment = &shard->deployment;
    size_t count = 0;
    const struct server *before = NULL;
    for (size_t slot = 0; slot < (deployment->slots ? CLUSTER_SLOTS : 1); slot++) {
        const struct server *server = deployment_server(deployment, (uint16_t)slot);
        bool is_new = !slot || server != before;
        for (size_t earlier = 0; is_new && earlier < slot; earlier++)
            is_new = deployment->slots[earlier] != server;
        before = server;
        if (is_new && count++ == wanted) {
            *route = tierce__route_in(shard, bytes_of(""));
            route->slot = (uint16_t)slot;
            tierce__route_again(route);
        }
    }
    return count;
}

size_t tierce__route_to_primary(const struct core *core, size_t index, struct route *route) {
    size_t count = 0;
    for (size_t i = 0; i < member_count(core->log); i++)
        count += count_primaries(core->log->members[i], index - count, route);
    return count;
}
