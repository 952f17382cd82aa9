/* Waiting until this node has applied every invalidation that Redis had when the call began, and
 * those of every commit before it to a followed space. */
#include "core/log/private.h"

#define LONGEST_WAIT_FOR_FEEDS SECOND /* unless the caller says */

/* The first shard that has not been read to its end by a poll sent after the call, or NULL. */
static const struct shard *shard_behind(const struct log *log, const struct sync *sync) {
    for (size_t i = 0; i < member_count(log); i++)
        if (!log->ring_settled || log->members[i]->syncs_served < sync->number ||
            !is_confirmed(log->core, &log->members[i]->trust))
            return log->members[i];
    return NULL;
}

/* A feed that has been silent for max_lag is not worth waiting for. One that is starting is. */
static void fail_if_lapsed(const struct log *log, struct sync *sync) {
    LIST_EACH (struct coverage, coverage, &log->coverages, node) {
        if (!coverage->lapsed || core_now(log->core) < coverage->began_at + log->core->max_lag)
            continue;
        char why[ERROR_SIZE];
        tierce__explain_lapse(coverage, why);
        tierce__call_fail(&sync->call, TIERCE_ETIMEDOUT, "%s", why);
        return;
    }
}

void tierce__check_syncs(struct log *log) {
    bool is_answered_in_vain = false;
    LIST_EACH (struct sync, sync, &log->syncs, call.node) {
        const struct shard *behind = shard_behind(log, sync);
        is_answered_in_vain |=
            log->covered_since > log->asked_under && log->covered_since < sync->began_at;
        if (!behind && log->covered_since >= sync->began_at)
            tierce__call_end(&sync->call, TIERCE_OK);
        else if (!behind)
            fail_if_lapsed(log, sync);
        else if (tierce__shard_reach(behind, behind->deployment.primary) == REACH_DOWN)
            tierce__call_fail(&sync->call, TIERCE_EREDIS,
                              "%s is not in use, so its log cannot be read",
                              behind->deployment.url.name);
    }
    if (!list_empty(&log->syncs) && log->was_told)
        log_needs_hearing(log);
    /* Times lose a little on their way through Redis's clock, and a leader may have changed. */
    if (!list_empty(&log->syncs) && is_answered_in_vain)
        tierce__feeds_ask(log);
    log->was_told = false;
}

static void on_timeout(struct timer *timer) {
    struct sync *sync = CONTAINER_OF(timer, struct sync, call.timer);
    tierce__call_fail(&sync->call, TIERCE_ETIMEDOUT, "%s",
                      shard_behind(sync->call.core->log, sync)
                          ? "the log of invalidations was not read to its end in time"
                          : "the database's feed did not catch up in time");
}

void tierce__sync(struct sync *sync, int64_t timeout) {
    struct log *log = sync->call.core->log;
    bool has_feeds = !list_empty(&log->coverages);
    if (!timeout)
        timeout = log->core->hub.timeout + (has_feeds ? LONGEST_WAIT_FOR_FEEDS : 0);
    sync->number = ++log->sync_count;
    sync->began_at = core_now(log->core);
    tierce__call_wait(&sync->call, &log->syncs, timeout, on_timeout);
    for (size_t i = 0; i < member_count(log); i++)
        shard_needs_poll(log->members[i]);
    if (has_feeds)
        tierce__feeds_ask(log);
    log->core->needs_recheck = true;
}
