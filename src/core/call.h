/* Ending calls. */
#ifndef TIERCE_CALL_H
#define TIERCE_CALL_H

#include "base/value.h"
#include "core/state.h"

/* False if the call has ended already, because the cache or the space is closed. */
bool tierce__call_begin(struct call *call, struct core *core, const tierce_space *space);

void tierce__call_end(struct call *call, int result);
COLD void tierce__call_fail(struct call *call, int result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Ends a read with this copy, and counts it. */
void tierce__call_answer(struct call *call, const struct copy *copy, tierce_source source,
                         bool stale);

/* Ends a read that has no value, and counts it. */
void tierce__call_miss(struct call *call, int result);

/* The same for an id that the key filter refused. */
void tierce__call_refuse(struct call *call);

static inline bool call_brings_loader(const struct call *call) {
    return call->role == ROLE_LEND || call->role == ROLE_FETCH;
}

static inline struct call *call_at(struct list *node) {
    return CONTAINER_OF(node, struct call, node);
}

#endif
