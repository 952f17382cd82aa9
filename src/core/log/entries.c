/* What an entry of the log does to this node. */
#include "base/histogram.h"
#include "core/log/private.h"

static void apply(struct shard *shard, const struct invalidation *invalidation, uint64_t position) {
    struct bytes name = invalidation->name;
    shard->stats.log_applied++;
    shard->log->events->invalidated(shard->core, invalidation);
    if (invalidation->target != TARGET_KEY) {
        tierce__mark_shard(shard, invalidation, position);
    } else if (UNLIKELY(name.size && *name.data == '{')) {
        tierce__feeds_hear_bell(shard->log, name);
    } else if (shard->outbox.sets_sent) {
        const struct item *item = tierce__outbox_find(shard, TARGET_KEY, name);
        if (item && item->dispatch)
            item->dispatch->overtaken = true;
    }
}

bool tierce__apply_entry(struct shard *shard, const struct log_entry *entry, int64_t server_time) {
    struct bytes batch = entry->batch;
    if (!tierce__batch_open(&batch))
        return false;
    for (struct invalidation each; tierce__batch_next(&batch, &each);)
        apply(shard, &each, entry->position);
    int64_t lag_us = server_time - max_i64(entry->time, 0);
    histogram_add(&shard->stats.invalidation_lag,
                  min_i64(max_i64(lag_us, 0), NEVER / SECOND) * MICROSECOND);
    return true;
}
