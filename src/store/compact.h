/* Moves entries out of a range of the arena, when free memory is in the wrong place.
 * To a reader, a move is a replacement by an equal copy. An entry that fits nowhere
 * else is evicted, and one that is pinned keeps its block until it is let go. */
#ifndef TIERCE_COMPACT_H
#define TIERCE_COMPACT_H

#include "store/parts.h"

/* Tries to free `size` granules in a row below `limit`. */
void tierce__compact_for(struct store *store, uint32_t size, uint32_t limit);

/* Tries to bring the arena's top down to `limit`. */
void tierce__compact_below(struct store *store, uint32_t limit);

#endif
