/* What hits are told of the shards. A copy is fresh for max_lag after its shard's confirmation, and
 * in a followed space also after its watermark. */
#include "core/log/private.h"

static void on_lapse(struct timer *timer) {
    tierce__publish_confirmation(CONTAINER_OF(timer, struct log, lapse));
}

/* A hit cannot tell which copies have lapsed, so each is judged under the lock once. */
static void recheck_copies(struct core *core) {
    core->recheck_generation = ++core->generation;
    tierce__raise_floors(core);
}

/* Hits wait only for the watermarks that have not run out, as with shards. */
static void review_watermarks(struct log *log) {
    struct core *core = log->core;
    uint64_t newly_lapsed = 0, recovered = 0;
    log->covered_since = log->covered_until = NEVER;
    LIST_EACH (struct coverage, coverage, &log->coverages, node) {
        uint64_t lapsed = 0;
        for (size_t i = 0; i < watermark_count(log); i++) {
            int64_t at = coverage->at[i];
            log->covered_since = min_i64(log->covered_since, at);
            if (at && core_now(core) < at + core->max_lag)
                log->covered_until = min_i64(log->covered_until, at + core->max_lag);
            else
                lapsed |= UINT64_C(1) << i;
        }
        newly_lapsed |= lapsed & ~coverage->lapsed;
        recovered |= coverage->lapsed & ~lapsed;
        coverage->lapsed = lapsed;
        coverage->space->has_lapsed = lapsed != 0;
    }
    if (newly_lapsed)
        recheck_copies(core);
    else if (recovered)
        tierce__end_stale_hits(core);
    core->needs_recheck |= newly_lapsed != 0;
}

void tierce__publish_confirmation(struct log *log) {
    struct core *core = log->core;
    if (core_now(core) >= log->covered_until)
        review_watermarks(log);
    int64_t all_until = log->covered_until, hits_until = log->covered_until;
    core->shards_set_aside = 0;
    for (size_t i = 0; i < member_count(log); i++) {
        struct trust *trust = &log->members[i]->trust;
        int64_t until = trust->confirmed_at ? trust->confirmed_at + core->max_lag : 0;
        bool has_lapsed = until <= core_now(core);
        if (has_lapsed && !trust->set_aside)
            recheck_copies(core);
        trust->set_aside = has_lapsed;
        core->shards_set_aside += has_lapsed;
        all_until = min_i64(all_until, until);
        hits_until = has_lapsed ? hits_until : min_i64(hits_until, until);
    }
    atomic_store_explicit(&core->confirmed_until_ms, all_until / MILLISECOND, memory_order_release);
    atomic_store_explicit(&core->hits_until_ms, hits_until / MILLISECOND, memory_order_release);
    log->lapse.fire = on_lapse;
    if (hits_until < NEVER)
        timer_set_by(&core->timers, &log->lapse, hits_until);
}

void tierce__confirm(struct shard *shard) {
    int64_t at = min_i64(shard->caught_up_at, shard->deployment.vouched_at);
    if (at <= shard->trust.confirmed_at || !shard->log->ring_complete ||
        tierce__debts_hold_back(shard))
        return;
    if (shard->has_stale_hits)
        tierce__end_stale_hits(shard->core);
    shard->has_stale_hits = false;
    shard->trust.confirmed_at = at;
    tierce__publish_confirmation(shard->log);
}
