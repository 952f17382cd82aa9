/* What the packages for other languages use of the runtime, beside tierce.h. */
#ifndef TIERCE_HOSTED_H
#define TIERCE_HOSTED_H

#include "tierce.h"

/* The times that this process has been the child of a fork. */
extern unsigned tierce__forks;

/* hit.c. For a cache with a keeper: as tierce_try, for a caller that would then fetch, or else
 * peek. On TIERCE_OK `*object` is what the entry keeps. Only if that is 0 or KEPT_NOTHING are the
 * bytes of `value` set. */
int tierce__hit_kept(tierce_space *space, const char *id, size_t id_len, bool would_fetch,
                     tierce_value *value, uintptr_t *object);

/* async.c. Before the poll that starts it: the fetch loads on a permit that its caller holds. */
void tierce__nest(tierce_request *fetch);

/* async.c. An interpreter's calls come too far apart to share a write, so its queue sends a lone
 * one itself. Its event loop counts as busy at far fewer calls, and then reads the replies too. */
void tierce__queue_of_interpreter(tierce_queue *queue, bool has_event_loop);

/* loads.c. Completes a load without an outcome: the next waiter gets the turn. */
int tierce__load_abandon(tierce_load *load);

#endif
