/* Following a shard's log. A blocking XREAD only wakes the node; the truth is
 * the poll, which also carries the outbox's appends. */
#ifndef TIERCE_FOLLOWER_H
#define TIERCE_FOLLOWER_H

#include "core/state.h"

#define DOUBT                                                                                      \
    "it was restarted or replaced, and its records are not used unless a node vouches for them "   \
    "within max_lag"

/* NULL with an error set. */
struct shard *tierce__shard_start(struct core *core, const struct url *url);
void tierce__shard_stop(struct shard *shard);
void tierce__shard_free(struct shard *shard);

/* Sends the polls that are wanted. */
void tierce__sync_shards(struct core *core);

/* What this node holds from the shard is unconfirmed for good. */
void tierce__shard_lose_track(struct shard *shard, bool new_era);

/* Tells hits how long every shard stays confirmed. */
void tierce__publish_confirmation(struct core *core);

/* listeners.c: the connections that only listen. */
void tierce__listeners_init(struct shard *shard);
void tierce__listeners_tend(struct shard *shard);
void tierce__listeners_stop(struct shard *shard);

static inline struct shard *shard_at(const struct list *node) {
    return CONTAINER_OF(node, struct shard, node);
}

#endif
