/* state_dir: what outlives the process. A thread of its own does the disk's work, and syncs once
 * for all the invalidations that arrived meanwhile. */
#ifndef TIERCE_SERVER_STATE_H
#define TIERCE_SERVER_STATE_H

#include "server/catalog.h"
#include "server/mailbox.h"
#include "server/state/record.h"

struct state;

struct state_entry {
    struct mail mail;
    struct journal_record record;
    struct worker_inbox *reply_to;
    void (*saved)(struct mail *mail);
    int error; /* out: an errno value, if it is not on the disk */
    struct state *state;
};

/* Makes the folder, locks it and reads it. */
int state_open(struct state **state, const char *folder, const struct log *log);

/* Repeats the invalidations that were left, restores the mode and warms the hot keys. */
int state_start(struct state *state, tierce *cache, const struct catalog *catalog);

/* Keeps an invalidation that the cache has queued, until Redis has it. From any thread. */
void state_save(struct state *state, struct state_entry *entry);

/* tierce_set_mode, kept across restarts. Blocks on the disk. If it cannot be saved, the mode is
 * set all the same, and the result is TIERCE_ESYSTEM. For one thread. */
int state_set_mode(struct state *state, tierce_mode mode, int64_t for_ms);

/* Saves the hot keys and lets go of the cache. */
void state_stop(struct state *state);

/* `delivered`: Redis has every invalidation. */
void state_close(struct state *state, bool delivered);

#endif
