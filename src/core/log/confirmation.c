/* What hits are told of the shards. A copy is fresh for max_lag after its shard's confirmation. */
#include "core/log/private.h"

static void on_lapse(struct timer *timer) {
    tierce__publish_confirmation(CONTAINER_OF(timer, struct log, lapse));
}

void tierce__publish_confirmation(struct log *log) {
    struct core *core = log->core;
    int64_t all_until = NEVER, hits_until = NEVER;
    core->shards_set_aside = 0;
    for (size_t i = 0; i < member_count(log); i++) {
        struct trust *trust = &log->members[i]->trust;
        int64_t until = trust->confirmed_at ? trust->confirmed_at + core->max_lag : 0;
        bool has_lapsed = until <= core_now(core);
        if (has_lapsed && !trust->set_aside) { /* a hit cannot tell which copies are that shard's */
            core->recheck_generation = ++core->generation;
            tierce__raise_floors(core);
        }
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
