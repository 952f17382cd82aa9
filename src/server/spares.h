/* Calls and tasks that a worker keeps for reuse, with their small buffers. Allocating them anew
 * would be a third of the cost of a read from Redis. */
#ifndef TIERCE_SERVER_SPARES_H
#define TIERCE_SERVER_SPARES_H

#include "server/pipeline.h"

/* With empty buffers and no tasks. NULL without memory. */
struct invocation *spares_take_invocation(struct worker *worker);
struct task *spares_take_task(struct worker *worker);

void spares_give_invocation(struct worker *worker, struct invocation *invocation);
void spares_give_task(struct worker *worker, struct task *task);

/* Empties a buffer, and frees it unless it is small. */
void spares_empty(struct buffer *buffer);

void spares_free(struct worker *worker);

#endif
