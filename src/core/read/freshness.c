/* The freshness rule: whether a copy in L1 may be served, as fresh or as stale. */
#include "core/read/private.h"

static bool within(int64_t now_ms, int64_t since_ms, int64_t window_ms) {
    return window_ms && now_ms - since_ms < window_ms;
}

/* The time up to which this node knows that the copy was not invalidated. */
static int64_t confirmed_at_ms(const struct core *core, const struct trust *trust,
                               const struct terms *terms) {
    int64_t born_at = terms->expires_at - terms->life_ms;
    int64_t at = terms->load_ms == TERMS_NOT_LOADED_HERE ? 0 : born_at - terms->load_ms;
    if (terms->generation >= trust->gap_generation)
        return max_i64(at, trust->confirmed_at / MILLISECOND);
    if (!at)
        at = born_at - core->options.max_lag_ms;
    if (terms->generation >= trust->previous_gap_generation)
        return max_i64(at, trust->confirmed_before_gap / MILLISECOND);
    return at;
}

NOINLINE static struct verdict judge_entry(tierce_space *space, const struct key *key,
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
    if (core->has_redis) {
        char text[KEY_SIZE];
        struct route route = tierce__route(core, redis_key(text, space, key_id(key)));
        bool gap = terms->generation < route.trust->gap_generation;
        int64_t trusted_until =
            confirmed_at_ms(core, route.trust, terms) + core->options.max_lag_ms;
        verdict.outage = route.reach == REACH_DOWN;
        verdict.before_era = terms->generation < route.trust->era_generation;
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

uint64_t tierce__version_held(tierce_space *space, const struct key *key) {
    struct verdict held = tierce__judge(space, key);
    return held.standing == COPY_VOID ? 0 : held.copy.version;
}

FLATTEN bool tierce__entry_is_dead(const struct entry *entry, void *core) {
    const tierce_space *space = ((struct core *)core)->spaces[entry->space];
    if (LIKELY(!entry->tag_count && entry_generation(entry) >= space->cleared.loaded &&
               core_now(core) < (int64_t)entry->expires_at * MILLISECOND))
        return false;
    struct copy copy = tierce__entry_copy(entry);
    int64_t window_ms = copy.terms.absent || copy.terms.exact_life ? 0
                        : space->core->mode == TIERCE_MODE_CACHE_ONLY
                            ? TIERCE_FOREVER
                            : tierce__stale_window_ms(space);
    return tierce__copy_is_void(space, &copy) ||
           core_now_ms(core) - copy.terms.expires_at >= window_ms;
}
