/* Invalidations: their effect on this node, their way out, and their second deletes. */
#ifndef TIERCE_WRITE_H
#define TIERCE_WRITE_H

#include "core/state.h"

/* The open or closed space that a key's name begins with, or NULL. */
tierce_space *tierce__space_of(const struct core *core, struct bytes name);

void tierce__apply_here(struct core *core, const struct invalidation *invalidation);

/* Applies it and queues it for its shards. `call` and `space` may be NULL. */
bool tierce__publish(struct core *core, struct call *call, tierce_space *space,
                     const struct invalidation *invalidation);

/* repeats.c */
void tierce__repeats_init(struct repeats *repeats, struct core *core, tierce_space *space);
/* Returns when it is due, or 0. */
int64_t tierce__repeat_later(struct core *core, tierce_space *space,
                             const struct invalidation *invalidation);
bool tierce__repeats_pending(const struct core *core, int64_t due_by);
/* True if one that was due at that time or later did not fit in memory. */
bool tierce__repeats_overflowed(const struct core *core, const tierce_space *space, int64_t since);
void tierce__repeats_free(struct repeats *repeats);

/* Ends the flushes that have nothing left to wait for. */
void tierce__check_flushes(struct core *core);

#endif
