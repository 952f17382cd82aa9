/* Second deletes that outlive their writer. The writer sends its own from memory. With each append
 * it also notes in Redis which part of the log it owes them for, and later settles that debt.
 * Any node that finds a debt overdue reads that part of the log, and sends them. */
#ifndef TIERCE_DEBTS_H
#define TIERCE_DEBTS_H

#include "core/state.h"

void tierce__debts_init(struct shard *shard);
void tierce__debts_free(struct shard *shard);

/* For a write that the next poll appends, and whose second delete is due at that time. */
void tierce__debts_incur(struct shard *shard, const tierce_space *space, struct bytes scope,
                         int64_t due_at);

/* Before a poll: lists what it is to note and to settle. */
void tierce__debts_list(struct shard *shard, struct sync_request *request);

/* After a poll that went well. */
void tierce__debts_polled(struct shard *shard, const struct arrears *arrears);

/* True while a node that has just started must not trust the shard's records. */
bool tierce__debts_hold_back(const struct shard *shard);

/* True once no node owes the shard a second delete that was due by then. Asks if need be. */
bool tierce__debts_are_paid(struct shard *shard, int64_t due_by);

/* The shard may have lost this node's debts, so nobody else would pay them. */
void tierce__debts_lost(struct shard *shard);

#endif
