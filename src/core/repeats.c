/* Second deletes, which catch what a lagging replica let a load put back; and
 * flushes, which wait for them. */
#include "core/backlog.h"
#include "core/call.h"
#include "core/core.h"
#include "core/outbox.h"
#include "core/write.h"

enum { DEFAULT_SECOND_DELETE_MS = 1000 };

static void arm(struct repeats *repeats) {
    struct invalidation first;
    int64_t at = tierce__backlog_peek(&repeats->backlog, &first);
    if (repeats->first_unlisted)
        at = min_i64(at, repeats->first_unlisted);
    if (at < NEVER) /* a little late, so that many go in one batch */
        timer_set_by(&repeats->core->timers, &repeats->timer, at + 2 * MILLISECOND);
}

static void on_due(struct timer *timer) {
    struct repeats *repeats = CONTAINER_OF(timer, struct repeats, timer);
    struct core *core = repeats->core;
    struct invalidation due;
    while (tierce__backlog_peek(&repeats->backlog, &due) <= core_now(core)) {
        due.again = true;
        tierce__publish(core, NULL, due.target == TARGET_KEY ? repeats->space : NULL, &due);
        tierce__backlog_pop(core, &repeats->backlog);
    }
    if (repeats->first_unlisted && repeats->first_unlisted <= core_now(core)) {
        repeats->first_unlisted =
            repeats->last_unlisted > core_now(core) ? repeats->last_unlisted : 0;
        due = (struct invalidation){TARGET_MODULE, true,
                                    repeats->space ? space_name(repeats->space) : bytes_of("")};
        tierce__publish(core, NULL, NULL, &due);
    }
    core->stirred = true;
    arm(repeats);
}

/* Tags and modules span spaces, and wait as long as the slowest. */
static int64_t delay_ms(const struct core *core, const tierce_space *space) {
    if (space)
        return space->options.second_delete_ms;
    return core->space_count ? core->longest_second_delete_ms : DEFAULT_SECOND_DELETE_MS;
}

void tierce__repeat_later(struct core *core, tierce_space *space,
                          const struct invalidation *invalidation) {
    struct repeats *repeats = space ? &space->repeats : &core->repeats;
    if (!delay_ms(core, space))
        return;
    int64_t due_at = core_now(core) + from_ms(delay_ms(core, space));
    core->last_repeat_at = max_i64(core->last_repeat_at, due_at);
    if (!tierce__backlog_push(core, &repeats->backlog, due_at, invalidation)) {
        /* A second clear will stand for all that do not fit. */
        repeats->last_unlisted = due_at;
        if (!repeats->first_unlisted)
            repeats->first_unlisted = due_at;
    }
    arm(repeats);
}

void tierce__repeats_init(struct repeats *repeats, struct core *core, tierce_space *space) {
    *repeats = (struct repeats){.core = core, .space = space, .timer.fire = on_due};
    list_init(&repeats->backlog.chunks);
}

size_t tierce__repeats_free(struct repeats *repeats) {
    size_t unlisted = repeats->first_unlisted != 0;
    repeats->first_unlisted = 0;
    tierce__timer_stop(&repeats->timer);
    return unlisted + tierce__backlog_free(repeats->core, &repeats->backlog);
}

static bool any_due_by(const struct repeats *repeats, int64_t time) {
    struct invalidation first;
    return tierce__backlog_peek(&repeats->backlog, &first) <= time ||
           (repeats->first_unlisted && repeats->first_unlisted <= time);
}

bool tierce__repeats_pending(const struct core *core, int64_t due_by) {
    for (size_t i = 0; i < core->space_count; i++)
        if (any_due_by(&core->spaces[i]->repeats, due_by))
            return true;
    return any_due_by(&core->repeats, due_by);
}

static bool outboxes_hold(const struct core *core, uint64_t number) {
    for (const struct list *node = core->shards.next; node != &core->shards; node = node->next)
        if (tierce__outbox_holds(CONTAINER_OF(node, struct shard, node), number))
            return true;
    return false;
}

/* It waits for the writes, since a `set` among them may yet become an invalidation. Then it waits
 * until the last second delete is in the outbox, and then for that. */
static bool is_flushed(struct call *call) {
    const struct core *core = call->core;
    if (call->deadline == NEVER) {
        if (outboxes_hold(core, call->barrier - 1))
            return false;
        call->deadline = core->last_repeat_at;
        call->barrier = 0;
    }
    if (!call->barrier) {
        if (core_now(core) < call->deadline || tierce__repeats_pending(core, call->deadline))
            return false;
        call->barrier = core->write_count + 1;
    }
    return !outboxes_hold(core, call->barrier - 1);
}

void tierce__check_flushes(struct core *core) {
    for (struct list *node = core->flushes.next, *next; node != &core->flushes; node = next) {
        next = node->next;
        if (is_flushed(call_at(node)))
            tierce__call_end(call_at(node), TIERCE_OK);
    }
}

static void on_flush_timeout(struct timer *timer) {
    tierce__call_end(CONTAINER_OF(timer, struct call, timer), TIERCE_QUEUED);
}

void tierce__flush(struct call *call, struct core *core, int64_t timeout) {
    if (!tierce__call_begin(call, core, NULL))
        return;
    call->deadline = NEVER;
    call->barrier = core->write_count + 1;
    call->timer.fire = on_flush_timeout;
    tierce__timer_set(&core->timers, &call->timer, core_now(core) + timeout);
    list_append(&core->flushes, &call->node);
    core->stirred = true;
}
