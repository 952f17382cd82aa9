/* The way of an invalidation, and later of its second delete, into L1 and the outboxes. */
#include "core/log/private.h"

enum { MOST_OUTBOX_BYTES = 512 * 1024, LOG_BYTES_OF_A_KEY = 4 /* beside its name */ };

bool tierce__publish(struct log *log, struct write *write,
                     const struct invalidation *invalidation) {
    log->events->invalidated(log->core, invalidation);
    if (log->ring && invalidation->target == TARGET_KEY)
        return tierce__outbox_add(shard_of(log, invalidation->name), write,
                                  tierce__space_of(log->core, invalidation->name), invalidation);
    bool queued = true;
    for (size_t i = 0; i < member_count(log); i++)
        queued &= tierce__outbox_add(log->members[i], write, NULL, invalidation);
    return queued;
}

bool tierce__log_can_reach(const struct core *core, struct bytes key) {
    const struct log *log = core->log;
    if (log->ring && key.size) {
        struct route route = tierce__route(core, key);
        return route.reach != REACH_DOWN && !deployment_is_down(&route.shard->deployment);
    }
    for (size_t i = 0; i < member_count(log); i++)
        if (deployment_is_down(&log->members[i]->deployment))
            return false;
    return log->ring;
}

/* It leaves most of the outbox to other writes. And the log must still have its keys when their
 * second deletes are due, since memory may have no room for those. So a job may fill a quarter of
 * the log at once, and another in each such span. Its second deletes take as much again. */
bool tierce__log_holds_back(tierce_space *space, size_t name_size) {
    struct space_writes *writes = space->writes;
    const struct core *core = space->core;
    int64_t delay_ms = space->options.second_delete_ms;
    int64_t span = delay_ms ? from_ms(delay_ms) + SECOND : 0;
    writes->bulk_paid_at = max_i64(writes->bulk_paid_at, core_now(core));
    if ((writes->item_bytes && writes->item_bytes + writes->log->item_bytes > core->share / 4) ||
        writes->bulk_paid_at > core_now(core) + span)
        return true;
    writes->bulk_paid_at +=
        (int64_t)(name_size + LOG_BYTES_OF_A_KEY) * span / (core->options.log_size_bytes / 4);
    return false;
}

static void on_write_timeout(struct timer *timer) {
    tierce__call_end(call_of_timer(timer), TIERCE_QUEUED);
}

void tierce__log_await(struct write *write, bool reachable) {
    struct call *call = &write->call;
    if (write->tickets_open && reachable) {
        tierce__call_wait(call, &call->core->log->writes, call->core->hub.timeout,
                          on_write_timeout);
        return;
    }
    if (!call->error[0])
        strcpy(call->error, "Redis is away");
    tierce__call_end(call, call->core->has_redis ? TIERCE_QUEUED : TIERCE_OK);
}

/* ---- Second deletes ---- */

/* Those of a bulk job fall due faster than Redis takes them, and would overflow the outbox. */
static bool must_wait_for_room(const struct space_writes *writes, int64_t due_at) {
    const struct core *core = writes->log->core;
    return (writes->item_bytes > core->share / 8 || writes->item_bytes > MOST_OUTBOX_BYTES) &&
           tierce__log_can_reach(core, bytes_of("")) && core_now(core) < due_at + core->max_lag;
}

/* For second deletes that did not fit in memory. Normally they are sent from the log. */
static void clear_in_their_place(struct space_writes *writes) {
    struct log *log = writes->log;
    struct invalidation clear = {.target = TARGET_MODULE,
                                 .again = true,
                                 .name = writes->space ? space_name(writes->space) : bytes_of("")};
    if (writes->first_unlisted <= log->unshared_until)
        tierce__publish(log, NULL, &clear);
    else if (!tierce__log_can_reach(log->core, bytes_of("")))
        log->events->invalidated(log->core, &clear);
    writes->first_unlisted =
        writes->last_unlisted > core_now(log->core) ? writes->last_unlisted : 0;
}

static void publish_due(struct space_writes *writes) {
    struct log *log = writes->log;
    int64_t now = core_now(log->core);
    struct invalidation due;
    tierce__timer_stop(&writes->timer);
    if (log->core->closing && !tierce__has_second_deletes(log, log->unshared_until))
        return; /* other nodes will send the rest */
    for (int64_t at; (at = tierce__backlog_peek(&writes->second_deletes, &due)) <= now &&
                     !must_wait_for_room(writes, at);) {
        due.again = true;
        tierce__publish(log, NULL, &due);
        tierce__backlog_pop(log, &writes->second_deletes);
    }
    if (writes->first_unlisted && writes->first_unlisted <= now)
        clear_in_their_place(writes);
    log->core->needs_recheck = true;
    tierce__await_second_delete(writes);
}

static void on_due(struct timer *timer) {
    publish_due(CONTAINER_OF(timer, struct space_writes, timer));
}

bool tierce__log_invalidate(struct core *core, struct write *write, tierce_space *space,
                            struct invalidation *invalidation) {
    struct space_writes *writes = writes_of(core->log, space);
    if (tierce__second_deletes_go_soon(writes)) /* they can share this one's entry */
        publish_due(writes);
    invalidation->again_at = tierce__plan_second_delete(core->log, space, invalidation);
    return tierce__publish(core->log, write, invalidation);
}

struct space_writes *tierce__space_writes_new(struct log *log, tierce_space *space) {
    struct space_writes *writes = core_allocate(log->core, sizeof *writes);
    if (!writes)
        return NULL;
    *writes = (struct space_writes){.log = log, .space = space, .timer.fire = on_due};
    list_init(&writes->second_deletes.chunks);
    list_append(&log->space_writes, &writes->node);
    return writes;
}
