/* A compact queue of invalidations, each with the time at which it falls due. */
#ifndef TIERCE_BACKLOG_H
#define TIERCE_BACKLOG_H

#include "core/state.h"

bool tierce__backlog_push(struct core *core, struct backlog *backlog, int64_t due_at,
                          const struct invalidation *invalidation);

/* The first one's time, or NEVER. Its name stays valid until it is popped. */
int64_t tierce__backlog_peek(const struct backlog *backlog, struct invalidation *invalidation);
void tierce__backlog_pop(struct core *core, struct backlog *backlog);

void tierce__backlog_free(struct core *core, struct backlog *backlog);

#endif
