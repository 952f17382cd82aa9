/* Waiting until this node has applied every invalidation that Redis had when the call began. */
#include "core/log/private.h"

/* The first shard that has not been read to its end by a poll sent after the call, or NULL. */
static const struct shard *shard_behind(const struct log *log, const struct sync *sync) {
    for (size_t i = 0; i < member_count(log); i++)
        if (!log->ring_settled || log->members[i]->syncs_served < sync->number ||
            !is_confirmed(log->core, &log->members[i]->trust))
            return log->members[i];
    return NULL;
}

void tierce__check_syncs(struct log *log) {
    LIST_EACH (struct sync, sync, &log->syncs, call.node) {
        const struct shard *behind = shard_behind(log, sync);
        if (!behind)
            tierce__call_end(&sync->call, TIERCE_OK);
        else if (tierce__shard_reach(behind, behind->deployment.primary) == REACH_DOWN)
            tierce__call_fail(&sync->call, TIERCE_EREDIS,
                              "%s is not in use, so its log cannot be read",
                              behind->deployment.url.name);
    }
}

static void on_timeout(struct timer *timer) {
    tierce__call_fail(call_of_timer(timer), TIERCE_ETIMEDOUT,
                      "the log of invalidations was not read to its end in time");
}

void tierce__sync(struct sync *sync, int64_t timeout) {
    struct log *log = sync->call.core->log;
    sync->number = ++log->sync_count;
    tierce__call_wait(&sync->call, &log->syncs, timeout ? timeout : log->core->hub.timeout,
                      on_timeout);
    for (size_t i = 0; i < member_count(log); i++)
        shard_needs_poll(log->members[i]);
    log->core->needs_recheck = true;
}
