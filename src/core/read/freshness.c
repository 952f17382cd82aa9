/* The freshness rule: whether a copy in L1 may be served, as fresh or as stale. */
#include "core/read/private.h"

static int64_t window_end(int64_t since_ms, int64_t window_ms) {
    return window_ms ? since_ms + min_i64(window_ms, NEVER - since_ms) : 0;
}

/* When this node began to load the copy, or 0 if another did. */
static int64_t load_began_ms(const struct terms *terms) {
    int64_t born_at = terms->expires_at - terms->life_ms;
    return terms->load_ms == TERMS_NOT_LOADED_HERE ? 0 : born_at - terms->load_ms;
}

/* A copy from elsewhere that nobody vouches for has been unconfirmed since it was made. */
static int64_t never_confirmed_ms(const struct core *core, const struct terms *terms) {
    return terms->expires_at - terms->life_ms - core->options.max_lag_ms;
}

/* The time up to which this node knows that the copy was not invalidated. */
static int64_t confirmed_at_ms(const struct core *core, const struct trust *trust,
                               const struct terms *terms) {
    int64_t at = load_began_ms(terms);
    if (terms->generation >= trust->gap_generation)
        return max_i64(at, trust->confirmed_at / MILLISECOND);
    if (!at)
        at = never_confirmed_ms(core, terms);
    if (terms->generation >= trust->previous_gap_generation)
        return max_i64(at, trust->confirmed_before_gap / MILLISECOND);
    return at;
}

/* A feed that has lapsed is an outage for its space: an invalidation may not have been sent. */
NOINLINE static void judge_uncovered(const tierce_space *space, struct verdict *verdict) {
    const struct core *core = space->core;
    const struct terms *terms = &verdict->copy.terms;
    int64_t at = load_began_ms(terms) ? load_began_ms(terms) : never_confirmed_ms(core, terms);
    at = max_i64(at, tierce__covered_at(space, verdict->route.index) / MILLISECOND);
    verdict->trusted_until = min_i64(verdict->trusted_until, at + core->options.max_lag_ms);
    verdict->outage = verdict->uncovered = true;
    if (core_now_ms(core) >= verdict->trusted_until)
        verdict->standing = COPY_UNCONFIRMED;
    else if (verdict->standing == COPY_UNCHECKED)
        verdict->standing = COPY_FRESH;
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
    verdict.expired = now >= terms->expires_at;
    verdict.standing = verdict.expired ? COPY_EXPIRED : COPY_FRESH;
    verdict.trusted_until = NEVER;
    if (core->has_redis) {
        char text[KEY_SIZE];
        verdict.route = tierce__route(core, redis_key(text, space, key_id(key)));
        const struct trust *trust = verdict.route.trust;
        verdict.trusted_until = confirmed_at_ms(core, trust, terms) + core->options.max_lag_ms;
        verdict.outage = verdict.route.reach == REACH_DOWN;
        verdict.before_era = terms->generation < trust->era_generation;
        if (terms->generation < trust->gap_generation || now >= verdict.trusted_until)
            verdict.standing = COPY_UNCONFIRMED;
        else if (!verdict.expired && now >= terms->look_at && !verdict.outage)
            verdict.standing = COPY_UNCHECKED;
    }
    if (is_uncovered(space, verdict.route.index))
        judge_uncovered(space, &verdict);
    if (terms->absent || verdict.standing == COPY_FRESH)
        return verdict;
    int64_t stale_since = min_i64(terms->expires_at, verdict.trusted_until);
    int64_t last_ms = terms->exact_life ? terms->expires_at : NEVER;
    int64_t if_error_ms = space->options.stale_if_error_ms;
    if (core->mode == TIERCE_MODE_CACHE_ONLY && if_error_ms)
        if_error_ms = TIERCE_FOREVER;
    if (verdict.standing == COPY_EXPIRED)
        verdict.while_refresh =
            now < min_i64(window_end(stale_since, space->options.stale_while_refresh_ms), last_ms);
    verdict.stale_until = min_i64(window_end(stale_since, if_error_ms), last_ms);
    verdict.if_error = verdict.while_refresh || now < verdict.stale_until;
    return verdict;
}

struct verdict tierce__judge(tierce_space *space, const struct key *key) {
    struct entry *entry = tierce__store_find(space->core->store, key);
    return entry ? judge_entry(space, key, entry) : (struct verdict){0};
}

/* The copy has survived every mark so far. With the present generation, hits need not ask again. */
void tierce__allow_fresh_hits(tierce_space *space, const struct verdict *verdict, bool is_due) {
    struct terms terms = verdict->copy.terms;
    if (verdict->outage) /* L2 cannot be looked at */
        terms.look_at = max_i64(terms.look_at, min_i64(terms.expires_at, verdict->trusted_until));
    int64_t until = is_due ? tierce__next_recheck(space, &terms) : max_i64(terms.recheck_at, 0);
    if (verdict->uncovered || (verdict->route.trust && verdict->route.trust->set_aside))
        until = min_i64(until, verdict->trusted_until);
    tierce__entry_renew(verdict->entry, until, space->core->generation);
}

/* Not for a copy that was held across a gap, which only its old generation shows. */
void tierce__allow_stale_hits(tierce_space *space, const struct verdict *verdict) {
    const struct trust *trust = verdict->route.trust;
    if (!verdict->outage || (trust && verdict->copy.terms.generation < trust->gap_generation))
        return;
    if (verdict->route.reach == REACH_DOWN)
        tierce__route_note_stale_hits(&verdict->route);
    tierce__entry_renew(verdict->entry, -verdict->stale_until, space->core->generation);
}

uint64_t tierce__version_held(tierce_space *space, const struct key *key) {
    struct verdict held = tierce__judge(space, key);
    return held.standing == COPY_VOID ? 0 : held.copy.version;
}

FLATTEN bool tierce__entry_is_dead(const struct entry *entry, void *core) {
    const tierce_space *space = ((struct core *)core)->spaces[entry->space % TIERCE_MAX_SPACES];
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
