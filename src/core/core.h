/* The cache as a state machine, with no I/O, no clock and no lock. Whoever
 * drives it (the runtime, or the simulation) takes each step in the same way:
 *
 *   1. core_begin, with the time.
 *   2. Any of the functions below, of redis/link.h's transport side, or
 *      tierce__timers_run.
 *   3. tierce__core_settle.
 *   4. The effects: `hub.changed` and `hub.writable` (links), `woken`
 *      (mailboxes), `hungry` (origins with jobs for workers), `notices`, and
 *      the next step no later than timers_next.
 *
 * Only core/hit.h works outside a step. */
#ifndef TIERCE_CORE_H
#define TIERCE_CORE_H

#include "core/state.h"

static inline void core_begin(struct core *core, int64_t now) {
    core->timers.now = max_i64(core->timers.now, now);
    core->now_ms = core->timers.now / MILLISECOND;
}

void tierce__core_settle(struct core *core);

static inline bool core_has_loads_to_start(const struct core *core) {
    return !list_empty(&core->restless) && !timer_armed(&core->gathering);
}

/* Takes a mailbox off `woken`, which is not empty. */
static inline struct mailbox *core_take_woken(struct core *core) {
    struct mailbox *mailbox = core->woken;
    core->woken = mailbox->next_woken;
    mailbox->woken = false;
    return mailbox;
}

/* ---- Life. After a failed start, still stop and free it. ---- */

/* `core` is zeroed, and has had core_begin. */
int tierce__core_start(struct core *core, const tierce_options *options, uint64_t seed);

/* Fails every waiting call and refuses new ones. The outbox works on. */
void tierce__core_refuse(struct core *core);

/* True once nothing is left to send. */
bool tierce__core_drained(const struct core *core);

/* Once no loader is running: gives up the loads that were fetched or put off, and are not
 * completed. Returns how many there are. Their owners may look at them until core_free_loads. */
size_t tierce__core_abandon_loads(struct core *core);

/* Closes every link, and returns how many invalidations never reached Redis. */
size_t tierce__core_stop(struct core *core);

void tierce__core_free(struct core *core);
void tierce__core_free_loads(struct core *core);

int tierce__origin_open(struct core *core, tierce_origin **origin, const char *name,
                        const tierce_origin_options *options);
/* `dataset` is what the option of that name gave, or 0. */
int tierce__space_open(struct core *core, tierce_space **space, const char *name,
                       const tierce_space_options *options, uint64_t dataset);

/* After these two, the old callbacks are in use until `space->old_jobs` is 0. */
int tierce__space_update(tierce_space *space, const tierce_space_options *options,
                         uint64_t dataset);
void tierce__space_close(tierce_space *space);

/* ---- Calls. Each ends in its mailbox, maybe at once. Arguments are already checked. ---- */

/* Set `space` and `key` first, and what else the read wants. */
void tierce__read(struct call *call, int64_t timeout);

void tierce__invalidate(struct call *call, tierce_space *space, struct bytes id);
void tierce__invalidate_key(struct call *call, struct core *core, struct bytes name);
void tierce__invalidate_tag(struct call *call, struct core *core, struct bytes tag);
void tierce__clear(struct call *call, tierce_space *space);
void tierce__clear_module(struct call *call, struct core *core, struct bytes module);
void tierce__flush(struct call *call, struct core *core, int64_t timeout);

struct setting;
/* Checks and copies the arguments of `set`, outside a step. NULL with `*result` set. */
struct setting *tierce__setting_new(const tierce_space *space, struct bytes value,
                                    const tierce_set_options *options, int *result);
void tierce__set(struct call *call, tierce_space *space, struct bytes id, struct setting *setting);

/* Ends a call that has not ended, with TIERCE_ECANCELED. */
void tierce__cancel(struct call *call);

int tierce__warm(tierce_space *space, const tierce_id *ids, size_t count);
int tierce__set_mode(struct core *core, tierce_mode mode, int64_t for_ms);

/* Set `space` and `key` first. */
void tierce__inspect(struct call *call, tierce_key_info *info);

/* One of `added` and `removed` is NULL. The call ends once every shard has the new ring. */
void tierce__change_ring(struct call *call, struct core *core, const char *added,
                         const char *removed);

/* ---- Loads ----
 * A job comes from an origin's `ready` list, or with a call that ended in
 * TIERCE_LOAD. Run its loader and report the return, except for a fetch. A
 * call that lent its thread then ends a second time, with the answer. */

enum outcome { OUTCOME_VALUE, OUTCOME_ABSENT, OUTCOME_FAILED, OUTCOME_REJECTED, OUTCOME_ABANDONED };

/* `data` is the value or the cause. An abandoned load passes to the next waiter. */
int tierce__load_complete(tierce_load *load, enum outcome outcome, struct bytes data);
/* Fails the loads that are not completed. Still report the return. */
void tierce__job_fail(struct job *job, const char *why);
void tierce__job_returned(struct job *job, int result);

/* ---- Watching. These add to the snapshot. ---- */

void tierce__stats_of_space(const tierce_space *space, tierce_snapshot *snapshot);
void tierce__stats_of_origin(const tierce_origin *origin, tierce_snapshot *snapshot);
void tierce__stats_of_shard(const struct shard *shard, tierce_snapshot *snapshot);
void tierce__stats_of_cache(const struct core *core, tierce_snapshot *snapshot);
void tierce__describe_shard(const struct core *core, size_t index, tierce_shard_info *info);

#endif
