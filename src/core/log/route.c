/* Which server holds a key, whether it is in use, and what a record from it is worth. */
#include "core/log/private.h"

#define DAY_MS INT64_C(86400000)
#define CLOCK_TOLERANCE_MS 1000 /* between a primary and its successor */

enum reach tierce__shard_reach(const struct shard *shard, const struct server *server) {
    const struct core *core = shard->core;
    const struct deployment *deployment = &shard->deployment;
    if (deployment->searching)
        return REACH_SOON;
    enum reach reach = server && !shard->doubted && !shard->log->ring_stalled
                           ? tierce__server_reach(server)
                           : REACH_DOWN;
    if (reach == REACH_DOWN || (shard->log->ring_settled && !shard->unread_slot_count &&
                                is_confirmed(core, &shard->trust)))
        return reach;
    bool vouched = deployment->vouched_at ? core_now(core) < deployment->vouched_at + core->max_lag
                                          : core_now(core) < shard->started_at + core->hub.timeout;
    return vouched && deployment->primary && tierce__server_reach(deployment->primary) != REACH_DOWN
               ? REACH_SOON
               : REACH_DOWN;
}

bool tierce__route_again(struct route *route) {
    route->server = deployment_server(&route->shard->deployment, route->slot);
    route->reach = tierce__shard_reach(route->shard, route->server);
    return route->reach == REACH_UP && route->ring_version == route->shard->log->ring->version;
}

struct route tierce__route_in(struct shard *shard, struct bytes key) {
    struct route route = {.shard = shard,
                          .trust = &shard->trust,
                          .ring_version = shard->log->ring->version,
                          .slot = deployment_slot(&shard->deployment, key)};
    tierce__route_again(&route);
    return route;
}

struct route tierce__route(const struct core *core, struct bytes key) {
    size_t index = tierce__ring_owner(core->log->ring, key_name(core, key));
    struct route route = tierce__route_in(core->log->members[index], key);
    route.index = (uint8_t)index;
    return route;
}

void tierce__route_note_stale_hits(const struct route *route) {
    route->shard->has_stale_hits = true;
}

struct route tierce__route_beside(const struct route *route, struct bytes key) {
    return tierce__route_in(route->shard, key);
}

uint64_t tierce__route_head(const struct route *route) {
    const struct shard *shard = route->shard;
    return shard->outbox.tags || shard->outbox.modules ? UINT64_MAX : shard->place.last_seen_entry;
}

uint64_t tierce__route_polls(const struct route *route) {
    return route->shard->polls;
}

/* ---- Records ---- */

/* In a Cluster the log cannot witness deletes on other primaries, so a record
 * also belongs to its own primary's history. */
static uint64_t era_of(const struct route *route) {
    return route->shard->era + (route->shard->deployment.slots ? route->server->history : 0);
}

/* Records of the first format version belong to their primary's master_replid. */
static bool has_era(const struct route *route, const struct record *record) {
    uint64_t replication_id = route->shard->deployment.slots ? route->server->replication_id : 0;
    return record->era == era_of(route) ||
           (replication_id && record->era == route->shard->era + replication_id);
}

struct record tierce__record_now(const struct route *route, uint64_t schema) {
    return (struct record){.ring_version = route->shard->log->ring->version,
                           .era = era_of(route),
                           .schema = schema,
                           .stamp = route->shard->place.cursor};
}

struct record tierce__lease_now(const struct route *route, uint64_t schema, uint64_t token,
                                int64_t lease_ms) {
    struct record lease = tierce__record_now(route, schema);
    lease.kind = RECORD_LEASE;
    lease.lease_token = token;
    lease.lease_ms = lease_ms;
    lease.lease_end = server_latest_ms(route->server) + lease_ms;
    return lease;
}

/* In a Cluster without INFO, a record can outlive the log entry that its stamp names with nobody to
 * say so, and new marks would then pass for older ones. It shows by a stamp from after its birth.
 */
static bool has_lost_stamp(const struct route *route, const struct record *record) {
    const struct shard *shard = route->shard;
    return shard->deployment.slots && record->kind != RECORD_LEASE &&
           record->stamp > shard->first_head &&
           record->end - record->life_ms <
               (shard->first_head_at + route->server->least_offset) / MILLISECOND;
}

bool tierce__record_is_ours(const struct route *route, uint64_t schema,
                            const struct record *record) {
    return has_era(route, record) && record->schema == schema &&
           record->ring_version >= route->shard->log->ring->floor &&
           record->ring_version >= route->shard->added_in_version && !has_lost_stamp(route, record);
}

int64_t tierce__lease_left_ms(const struct route *route, const struct record *record) {
    /* One that ends further off than its length was taken under another clock. */
    if (!record->lease_token ||
        record->lease_end - server_latest_ms(route->server) > 2 * record->lease_ms)
        return 0;
    return max_i64(record->lease_end - server_earliest_ms(route->server), 0);
}

int64_t tierce__life_left_ms(const struct route *route, const struct record *record) {
    int64_t left_ms = record->end - server_latest_ms(route->server);
    /* The server's clock has gone back since, so the record's age is unknown. */
    if (left_ms > record->life_ms + CLOCK_TOLERANCE_MS)
        return 0;
    return min_i64(left_ms, record->life_ms);
}

int64_t tierce__keep_ms(const tierce_space *space, const struct record *record) {
    int64_t window_ms =
        record->kind == RECORD_ABSENT || record->exact_life ? 0 : tierce__stale_window_ms(space);
    return record->life_ms + (window_ms == TIERCE_FOREVER ? DAY_MS : window_ms);
}

struct copy tierce__record_copy(const struct route *route, const tierce_space *space,
                                const struct record *record, struct tag_ref refs[MOST_TAG_MARKS]) {
    int64_t left_ms = tierce__life_left_ms(route, record);
    struct copy copy = {
        .terms = {.expires_at = max_i64(core_now_ms(space->core) + left_ms, 0),
                  .life_ms = record->life_ms,
                  .load_ms = TERMS_NOT_LOADED_HERE,
                  .absent = record->kind == RECORD_ABSENT,
                  .written = record->kind == RECORD_WRITTEN,
                  .exact_life = record->exact_life},
        .value = record->value.data,
        .value_size = record->value.size,
        .tags = refs,
        .tag_count = tierce__tag_refs(refs, space, key_name(space->core, record->key), record->tags,
                                      record->families),
        .version = record->version,
    };
    tierce__set_checks(space, &copy.terms);
    return copy;
}
