/* Which shards there are. The configured list only finds or founds the ring that the shards keep.
 * One shard decides on a change, by taking the first that reaches it. A node passes the newest ring
 * it knows to every shard, which then refuses appends under an older one. Nobody uses a ring before
 * all its members have had it, so two rings that share a member are never in use together. */
#ifndef TIERCE_MEMBERS_H
#define TIERCE_MEMBERS_H

#include "core/state.h"

int tierce__members_start(struct core *core, const char *urls);

/* The shard holds this ring, or none, in place of this node's, which it `had` at the last poll. */
void tierce__ring_seen(struct shard *shard, struct bytes text, bool had);

/* All members have had this node's ring. */
void tierce__ring_completed(struct core *core);

/* Founds, settles and finishes changes, as far as the shards' answers allow. */
void tierce__members_check(struct core *core);

#endif
