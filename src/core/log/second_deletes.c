/* This node's second deletes, which catch what a lagging replica let a load put back. */
#include "core/log/private.h"

enum { DEFAULT_SECOND_DELETE_MS = 1000 };
#define LEAST_LATENESS (5 * MILLISECOND)

static int64_t first_due_at(const struct space_writes *writes) {
    struct invalidation first;
    int64_t at = tierce__backlog_peek(&writes->second_deletes, &first);
    return writes->first_unlisted ? min_i64(at, writes->first_unlisted) : at;
}

/* Tags and modules span spaces, and wait as long as the slowest. */
static int64_t delay_ms(const struct core *core, const tierce_space *space) {
    if (space)
        return space->options.second_delete_ms;
    return core->space_count ? core->longest_second_delete_ms : DEFAULT_SECOND_DELETE_MS;
}

/* They go a little late, so that many share an entry. Redis sends each entry to every node, so in a
 * large fleet they wait for longer. */
static int64_t lateness_of(const struct space_writes *writes) {
    const struct core *core = writes->log->core;
    int64_t most =
        min_i64(from_ms(delay_ms(core, writes->space)) / 16, core->hub.poll_interval / 4);
    return max_i64(min_i64(writes->log->fleet_size * MILLISECOND, most), LEAST_LATENESS);
}

void tierce__await_second_delete(struct space_writes *writes) {
    struct core *core = writes->log->core;
    int64_t at = first_due_at(writes);
    if (at == NEVER)
        return;
    at += lateness_of(writes);
    timer_set_by(&core->timers, &writes->timer,
                 at > core_now(core) ? at
                                     : core_now(core) + 2 * MILLISECOND /* it waits for room */);
}

bool tierce__second_deletes_go_soon(const struct space_writes *writes) {
    return timer_armed(&writes->timer) &&
           writes->timer.at < core_now(writes->log->core) + lateness_of(writes) / 4;
}

int64_t tierce__plan_second_delete(struct log *log, tierce_space *space,
                                   const struct invalidation *invalidation) {
    struct space_writes *writes = writes_of(log, space);
    if (!delay_ms(log->core, space))
        return 0;
    int64_t due_at = core_now(log->core) + from_ms(delay_ms(log->core, space));
    log->last_due_at = max_i64(log->last_due_at, due_at);
    if (!tierce__backlog_push(log, &writes->second_deletes, due_at, invalidation)) {
        writes->last_unlisted = due_at;
        log->last_unlisted = max_i64(log->last_unlisted, due_at);
        if (!writes->first_unlisted)
            writes->first_unlisted = due_at;
    }
    tierce__await_second_delete(writes);
    return due_at;
}

bool tierce__has_second_deletes(const struct log *log, int64_t due_by) {
    LIST_EACH (struct space_writes, writes, &log->space_writes, node)
        if (first_due_at(writes) <= due_by)
            return true;
    return false;
}
