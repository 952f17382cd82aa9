/* How long a value lives, and when it is refreshed or compared with Redis. */
#include "core/shared/core.h"

int64_t tierce__draw_life_ms(tierce_space *space, bool absent) {
    int64_t life_ms = absent ? space->options.absent_ttl_ms : space->options.ttl_ms;
    int64_t spread_ms = life_ms * space->options.jitter_percent / 100;
    return life_ms - ((int64_t)(random_next(&space->core->random) >> 40) * (spread_ms + 1) >> 24);
}

int64_t tierce__stale_window_ms(const tierce_space *space) {
    return max_i64(space->options.stale_if_error_ms, space->options.stale_while_refresh_ms);
}

static int64_t refresh_at(const tierce_space *space, const struct terms *terms) {
    int64_t percent = terms->absent || !(space_has_loader(space) || space->has_fetchers)
                          ? 0
                          : space->options.refresh_ahead_percent;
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
    int64_t l1_ttl_ms = space->core->has_redis ? space->options.l1_ttl_ms : 0;
    /* A reader knows an endless value by a time left that no other can have. */
    if (UNLIKELY(terms->life_ms == TIERCE_MAX_TTL_MS) &&
        terms->expires_at > core_now_ms(space->core) &&
        life_is_endless(terms->written, terms->exact_life, terms->life_ms)) {
        terms->life_ms += TIERCE_MAX_TTL_MS;
        terms->expires_at += TIERCE_MAX_TTL_MS;
    }
    terms->look_at = terms->expires_at;
    if (l1_ttl_ms)
        terms->look_at = min_i64(terms->look_at, core_now_ms(space->core) + l1_ttl_ms);
    /* It may be of a shard that is set aside. Its first read then finds out how long it holds. */
    bool is_in_doubt = space->core->shards_set_aside || space->has_lapsed;
    terms->recheck_at = is_in_doubt ? 0 : tierce__next_recheck(space, terms);
}
