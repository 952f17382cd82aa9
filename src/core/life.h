/* The cache as a state machine, with no I/O, no clock and no lock. Whoever
 * drives it (the runtime, or the simulation) takes each step in the same way:
 *
 *   1. core_begin, with the time.
 *   2. Any of the functions below, of read/read.h, write/write.h or the transport side of
 *      redis/link.h, or tierce__timers_run.
 *   3. tierce__core_settle.
 *   4. The effects: `hub.changed` and `hub.writable` (links), `woken`
 *      (mailboxes), `needs_worker` (origins), `notices`, and
 *      the next step no later than timers_next.
 *
 * Only core/hit.h works outside a step. */
#ifndef TIERCE_LIFE_H
#define TIERCE_LIFE_H

#include "core/read/read.h"
#include "core/write/write.h"

static inline void core_begin(struct core *core, int64_t now) {
    core->timers.now = max_i64(core->timers.now, now);
    core->now_ms = core->timers.now / MILLISECOND;
}

void tierce__core_settle(struct core *core);

static inline bool core_has_loads_to_start(const struct core *core) {
    return !list_empty(&core->needs_dispatch) && !timer_armed(&core->gathering);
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

/* Closes every link, and returns how many invalidations never reached Redis. */
size_t tierce__core_stop(struct core *core);

/* Call tierce__flights_free later, once every abandoned load has been completed. */
void tierce__core_free(struct core *core);

int tierce__origin_open(struct core *core, tierce_origin **origin, const char *name,
                        const tierce_origin_options *options);
/* `dataset` is what the option of that name gave, or 0. */
int tierce__space_open(struct core *core, tierce_space **space, const char *name,
                       const tierce_space_options *options, uint64_t dataset);

/* After these two, the old callbacks are in use until `space->old_jobs` is 0. */
int tierce__space_update(tierce_space *space, const tierce_space_options *options,
                         uint64_t dataset);
void tierce__space_close(tierce_space *space);

int tierce__set_mode(struct core *core, tierce_mode mode, int64_t for_ms);

/* Both add to the snapshot. */
void tierce__stats_of_space(const tierce_space *space, tierce_snapshot *snapshot);
void tierce__stats_of_cache(const struct core *core, tierce_snapshot *snapshot);

#endif
