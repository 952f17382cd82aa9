/* For a program that reads a database's changes and invalidates followed spaces with them.
 * tierce-sql.h has such a feed for PostgreSQL, so most programs never need this.
 *
 * Every node may stand for a feed, and one leads it. The leader sends each change once loads can
 * see it. A few times a second it vouches that it has sent all commits up to some time. A followed
 * space is fresh for max_lag after the last such time, on every node.
 * SPDX-License-Identifier: MIT */
#ifndef TIERCE_FEED_H
#define TIERCE_FEED_H

#include "tierce.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define TIERCE_MAX_POSITION 1024 /* bytes, with the NUL */

/* One thread at a time uses a feed. */
typedef struct tierce_feed tierce_feed;

/* The spaces are open, and their option `followed` is set. From now on only this feed counts for
 * them, on whichever node it is led. `node` is what to call this one when it leads. */
int tierce_feed_open(tierce_feed **feed, tierce *cache, const char *const *spaces,
                     size_t space_count, const char *node);

/* Before tierce_close. It gives up the lead, which may take redis_timeout. */
void tierce_feed_close(tierce_feed *feed);

/* `source` is a hash of the database and of the rules. Nodes with the same one share a feed.
 * `stands` says whether this node is to lead that when no other does. */
void tierce_feed_join(tierce_feed *feed, uint64_t source, bool stands);

/* Start from TIERCE_INIT. Times are nanoseconds of CLOCK_MONOTONIC. */
typedef struct tierce_feed_state {
    size_t size;
    int64_t now;
    int64_t interval; /* at which the leader is to vouch */
    int64_t asked_at; /* a sync waits until it vouches for this time */
    bool leads;
    bool in_touch;  /* Redis has lately said who leads */
    bool confirmed; /* every space is, on this node */
    char leader[TIERCE_MAX_NAME + 1];
    /* The last that a leader gave, once Redis has had all changes before it. Or "". */
    char position[TIERCE_MAX_POSITION];
} tierce_feed_state;

int tierce_feed_look(tierce_feed *feed, tierce_feed_state *state);

/* Readable until the next look, once any of that but the time has changed. */
int tierce_feed_fd(const tierce_feed *feed);

typedef enum { TIERCE_FEED_KEY, TIERCE_FEED_PREFIX, TIERCE_FEED_SPACE } tierce_feed_scope;

typedef struct tierce_feed_change {
    size_t space; /* its index among the feed's */
    tierce_feed_scope kind;
    tierce_id id; /* or the first parts of one */
} tierce_feed_change;

/* Invalidates, and does not wait for Redis. Returns how many it took, or an error. If it took fewer
 * than all, send the rest, after a millisecond if it took none. */
int tierce_feed_send(tierce_feed *feed, const tierce_feed_change *changes, size_t count);

/* Says that every commit which loads could see at `as_of` has been sent. `position` is any text
 * that tells a later leader where to resume. `left_out` is NULL, or true for each space of which
 * that does not hold. Clear such a space before you vouch for it again. */
int tierce_feed_vouch(tierce_feed *feed, int64_t as_of, const char *position, const bool *left_out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
