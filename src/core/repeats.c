/* Second deletes, which catch what a lagging replica let a load put back; and
 * flushes, which wait for them. */
#include "core/backlog.h"
#include "core/call.h"
#include "core/core.h"
#include "core/debts.h"
#include "core/freshness.h"
#include "core/outbox.h"
#include "core/write.h"

enum { DEFAULT_SECOND_DELETE_MS = 1000, MOST_OUTBOX_BYTES = 512 * 1024 };

static void arm(struct repeats *repeats) {
    struct invalidation first;
    int64_t at = tierce__backlog_peek(&repeats->backlog, &first);
    if (repeats->first_unlisted)
        at = min_i64(at, repeats->first_unlisted);
    if (at < NEVER) /* a little late, so that many go in one batch */
        timer_set_by(&repeats->core->timers, &repeats->timer,
                     max_i64(at, core_now(repeats->core)) + 2 * MILLISECOND);
}

static bool hears_log(const struct core *core) {
    for (size_t i = 0; core->ring && i < core->ring->count; i++)
        if (deployment_is_down(&core->members[i]->deployment))
            return false;
    return core->ring;
}

/* Those of a bulk job fall due faster than Redis takes them, and would overflow the outbox. */
static bool must_wait_for_room(const struct repeats *repeats, int64_t due_at) {
    const struct core *core = repeats->core;
    size_t bytes = repeats->space ? repeats->space->item_bytes : core->spaceless_item_bytes;
    return (bytes > core->share / 8 || bytes > MOST_OUTBOX_BYTES) && hears_log(core) &&
           core_now(core) < due_at + core->max_lag;
}

/* For second deletes that did not fit in memory. Normally they are sent from the log. */
static void clear_in_their_place(struct repeats *repeats) {
    struct core *core = repeats->core;
    struct invalidation clear = {.target = TARGET_MODULE,
                                 .again = true,
                                 .name =
                                     repeats->space ? space_name(repeats->space) : bytes_of("")};
    if (repeats->first_unlisted <= core->unshared_until)
        tierce__publish(core, NULL, NULL, &clear);
    else if (!hears_log(core))
        tierce__apply_here(core, &clear);
}

static void on_due(struct timer *timer) {
    struct repeats *repeats = CONTAINER_OF(timer, struct repeats, timer);
    struct core *core = repeats->core;
    struct invalidation due;
    if (core->closing && !tierce__repeats_pending(core, core->unshared_until))
        return; /* other nodes will send the rest */
    for (int64_t at; (at = tierce__backlog_peek(&repeats->backlog, &due)) <= core_now(core) &&
                     !must_wait_for_room(repeats, at);) {
        due.again = true;
        tierce__publish(core, NULL, due.target == TARGET_KEY ? repeats->space : NULL, &due);
        tierce__backlog_pop(core, &repeats->backlog);
    }
    if (repeats->first_unlisted && repeats->first_unlisted <= core_now(core)) {
        clear_in_their_place(repeats);
        repeats->first_unlisted =
            repeats->last_unlisted > core_now(core) ? repeats->last_unlisted : 0;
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

int64_t tierce__repeat_later(struct core *core, tierce_space *space,
                             const struct invalidation *invalidation) {
    struct repeats *repeats = space ? &space->repeats : &core->repeats;
    if (!delay_ms(core, space))
        return 0;
    int64_t due_at = core_now(core) + from_ms(delay_ms(core, space));
    core->last_repeat_at = max_i64(core->last_repeat_at, due_at);
    if (!tierce__backlog_push(core, &repeats->backlog, due_at, invalidation)) {
        repeats->last_unlisted = due_at;
        core->last_unlisted = max_i64(core->last_unlisted, due_at);
        if (!repeats->first_unlisted)
            repeats->first_unlisted = due_at;
    }
    arm(repeats);
    return due_at;
}

bool tierce__repeats_overflowed(const struct core *core, const tierce_space *space, int64_t since) {
    return (space ? space->repeats.last_unlisted : core->last_unlisted) >= since;
}

void tierce__repeats_init(struct repeats *repeats, struct core *core, tierce_space *space) {
    *repeats = (struct repeats){.core = core, .space = space, .timer.fire = on_due};
    list_init(&repeats->backlog.chunks);
}

void tierce__repeats_free(struct repeats *repeats) {
    repeats->first_unlisted = 0;
    tierce__timer_stop(&repeats->timer);
    tierce__backlog_free(repeats->core, &repeats->backlog);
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
    bool flushed = !outboxes_hold(core, call->barrier - 1);
    /* Those that did not fit in memory are sent from the log, by any node. */
    int64_t unlisted = min_i64(core->last_unlisted, call->deadline);
    for (size_t i = 0; flushed && unlisted && core->ring && i < core->ring->count; i++)
        flushed = tierce__debts_are_paid(core->members[i], unlisted + core->hub.timeout);
    return flushed;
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
