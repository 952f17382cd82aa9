/* Waiting until every earlier write and its second delete have reached Redis. */
#include "core/log/private.h"

bool tierce__outboxes_hold(const struct core *core, uint64_t number) {
    LIST_EACH (struct shard, shard, &core->log->shards, node)
        if (tierce__outbox_holds(shard, number))
            return true;
    return false;
}

/* It waits for the writes, since a `set` among them may yet become an invalidation. Then it waits
 * until the last second delete is in the outbox, and then for that. */
static bool is_flushed(struct log *log, struct flush *flush) {
    if (flush->last_due_at == NEVER) {
        if (tierce__outboxes_hold(log->core, flush->last_write))
            return false;
        flush->last_due_at = log->last_due_at;
        flush->last_write = 0;
    }
    if (!flush->last_write) {
        if (core_now(log->core) < flush->last_due_at ||
            tierce__has_second_deletes(log, flush->last_due_at))
            return false;
        flush->last_write = ++log->write_count;
    }
    bool flushed = !tierce__outboxes_hold(log->core, flush->last_write);
    /* Those that did not fit in memory are sent from the log, by any node. */
    int64_t unlisted = min_i64(log->last_unlisted, flush->last_due_at);
    for (size_t i = 0; flushed && unlisted && i < member_count(log); i++)
        flushed = tierce__debts_are_paid(log->members[i],
                                         tierce__debts_due_by(log->members[i], unlisted));
    return flushed;
}

void tierce__check_flushes(struct log *log) {
    LIST_EACH (struct flush, flush, &log->flushes, call.node)
        if (is_flushed(log, flush))
            tierce__call_end(&flush->call, TIERCE_OK);
}

static void on_timeout(struct timer *timer) {
    tierce__call_end(call_of_timer(timer), TIERCE_QUEUED);
}

void tierce__flush(struct flush *flush, int64_t timeout) {
    struct core *core = flush->call.core;
    flush->last_write = core->log->write_count;
    flush->last_due_at = NEVER;
    tierce__call_wait(&flush->call, &core->log->flushes, timeout, on_timeout);
    core->needs_recheck = true;
}
