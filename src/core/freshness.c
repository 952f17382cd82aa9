#include "core/freshness.h"

#include "base/hash.h"
#include "core/marks.h"

#define DAY_MS INT64_C(86400000)
#define CLOCK_TOLERANCE_MS 1000 /* between a primary and its successor */

enum reach tierce__shard_reach(const struct shard *shard, const struct server *server) {
    const struct core *core = shard->core;
    const struct deployment *deployment = &shard->deployment;
    if (deployment->searching)
        return REACH_SOON;
    enum reach reach = server && !shard->doubted && !core->ring_stalled
                           ? tierce__server_reach(server)
                           : REACH_DOWN;
    if (reach == REACH_DOWN || (core->ring_settled && shard_confirmed(shard)))
        return reach;
    bool vouched = deployment->vouched_at ? core_now(core) < deployment->vouched_at + core->max_lag
                                          : core_now(core) < shard->started_at + core->hub.timeout;
    return vouched && deployment->primary && tierce__server_reach(deployment->primary) != REACH_DOWN
               ? REACH_SOON
               : REACH_DOWN;
}

struct route tierce__route(const struct core *core, struct bytes key) {
    struct route route = {.shard = shard_of(core, key_name(core, key))};
    route.slot = deployment_slot(&route.shard->deployment, key);
    route.server = deployment_server(&route.shard->deployment, route.slot);
    route.reach = tierce__shard_reach(route.shard, route.server);
    return route;
}

static bool within(int64_t now_ms, int64_t since_ms, int64_t window_ms) {
    return window_ms && now_ms - since_ms < window_ms;
}

/* The time up to which this node knows that the copy was not invalidated. */
static int64_t confirmed_at_ms(const struct shard *shard, const struct terms *terms, bool gap) {
    int64_t born_at = terms->expires_at - terms->life_ms;
    int64_t at = terms->load_ms == TERMS_NOT_LOADED_HERE ? 0 : born_at - terms->load_ms;
    if (!gap)
        return max_i64(at, shard->confirmed_at / MILLISECOND);
    if (!at)
        at = born_at - shard->core->options.max_lag_ms;
    if (terms->generation >= shard->previous_gap_generation)
        return max_i64(at, shard->confirmed_before_gap / MILLISECOND);
    return at;
}

APART static struct verdict judge_entry(tierce_space *space, const struct key *key,
                                        struct entry *entry) {
    struct core *core = space->core;
    struct verdict verdict = {.entry = entry, .copy = tierce__entry_copy(entry), .key = *key};
    verdict.key.id = entry->bytes;
    if (tierce__copy_is_void(space, &verdict.copy)) {
        verdict.standing = COPY_VOID;
        return verdict;
    }
    const struct terms *terms = &verdict.copy.terms;
    int64_t now = core_now_ms(core);
    int64_t stale_since = terms->expires_at;
    verdict.standing = now < terms->expires_at ? COPY_FRESH : COPY_EXPIRED;
    if (core->ring) {
        char text[KEY_SIZE];
        struct route route = tierce__route(core, redis_key(text, space, key_id(key)));
        bool gap = terms->generation < route.shard->gap_generation;
        int64_t trusted_until = confirmed_at_ms(route.shard, terms, gap) + core->options.max_lag_ms;
        verdict.outage = route.reach == REACH_DOWN;
        verdict.before_era = terms->generation < route.shard->era_generation;
        if (gap || now >= trusted_until) {
            verdict.standing = COPY_UNCONFIRMED;
            stale_since = min_i64(stale_since, trusted_until);
        } else if (verdict.standing == COPY_FRESH && now >= terms->look_at && !verdict.outage) {
            verdict.standing = COPY_UNCHECKED;
        }
    }
    verdict.expired = now >= terms->expires_at;
    if (terms->absent || verdict.standing == COPY_FRESH || (verdict.expired && terms->exact_life))
        return verdict;
    int64_t if_error_ms = space->options.stale_if_error_ms;
    int64_t while_refresh_ms = space->options.stale_while_refresh_ms;
    if (core->mode == TIERCE_MODE_CACHE_ONLY && if_error_ms)
        if_error_ms = TIERCE_FOREVER;
    verdict.while_refresh =
        verdict.standing == COPY_EXPIRED && within(now, stale_since, while_refresh_ms);
    verdict.if_error = verdict.while_refresh || within(now, stale_since, if_error_ms);
    return verdict;
}

struct verdict tierce__judge(tierce_space *space, const struct key *key) {
    struct entry *entry = tierce__store_find(space->core->store, key);
    return entry ? judge_entry(space, key, entry) : (struct verdict){0};
}

static int64_t stale_window_ms(const tierce_space *space) {
    return max_i64(space->options.stale_if_error_ms, space->options.stale_while_refresh_ms);
}

FLATTEN bool tierce__entry_is_dead(const struct entry *entry, void *core) {
    const tierce_space *space = ((struct core *)core)->spaces[tierce__entry_space(entry)];
    if (LIKELY(!entry->tag_count && entry_generation(entry) >= space->cleared.loaded &&
               core_now(core) < (int64_t)entry->expires_at * MILLISECOND))
        return false;
    struct copy copy = tierce__entry_copy(entry);
    int64_t window_ms = copy.terms.absent || copy.terms.exact_life    ? 0
                        : space->core->mode == TIERCE_MODE_CACHE_ONLY ? TIERCE_FOREVER
                                                                      : stale_window_ms(space);
    return tierce__copy_is_void(space, &copy) ||
           core_now_ms(core) - copy.terms.expires_at >= window_ms;
}

int64_t tierce__keep_ms(const tierce_space *space, const struct record *record) {
    int64_t window_ms =
        record->kind == RECORD_ABSENT || record->exact_life ? 0 : stale_window_ms(space);
    return record->life_ms + (window_ms == TIERCE_FOREVER ? DAY_MS : window_ms);
}

int64_t tierce__draw_life_ms(tierce_space *space, bool absent) {
    int64_t life_ms = absent ? space->options.absent_ttl_ms : space->options.ttl_ms;
    int64_t spread_ms = life_ms * space->options.jitter_percent / 100;
    return life_ms - ((int64_t)(random_next(&space->core->random) >> 40) * (spread_ms + 1) >> 24);
}

static int64_t refresh_at(const tierce_space *space, const struct terms *terms) {
    int64_t percent =
        terms->absent || !space_has_loader(space) ? 0 : space->options.refresh_ahead_percent;
    return terms->expires_at - terms->life_ms * percent / 100;
}

bool tierce__wants_refresh(const tierce_space *space, const struct terms *terms) {
    return core_now_ms(space->core) >= refresh_at(space, terms);
}

int64_t tierce__next_recheck(const tierce_space *space, const struct terms *terms) {
    int64_t now = core_now_ms(space->core);
    int64_t at = refresh_at(space, terms);
    if (now >= at) /* a refresh is under way; if it fails, try a few more times */
        at = now + 1 + (terms->expires_at - at) / 4;
    return min_i64(at, terms->look_at);
}

void tierce__set_checks(const tierce_space *space, struct terms *terms) {
    int64_t l1_ttl_ms = space->core->ring ? space->options.l1_ttl_ms : 0;
    terms->look_at = terms->expires_at;
    if (l1_ttl_ms)
        terms->look_at = min_i64(terms->look_at, core_now_ms(space->core) + l1_ttl_ms);
    terms->recheck_at = tierce__next_recheck(space, terms);
}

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
    return (struct record){.ring_version = route->shard->core->ring->version,
                           .era = era_of(route),
                           .schema = schema,
                           .stamp = route->shard->place.cursor};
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
    const struct core *core = route->shard->core;
    return has_era(route, record) && record->schema == schema &&
           record->ring_version >= core->ring->floor &&
           record->ring_version >= route->shard->added && !has_lost_stamp(route, record);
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

struct copy tierce__record_copy(const struct route *route, const tierce_space *space,
                                const struct record *record, uint16_t slots[MOST_TAG_MARKS]) {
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
        .tag_slots = slots,
        .tag_count = tierce__tag_slots(space->core, slots, record->tags, record->families),
        .version = record->version,
    };
    tierce__set_checks(space, &copy.terms);
    return copy;
}
