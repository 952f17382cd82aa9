/* The work that some transactions make: keys to invalidate, look-ups to run and spaces to clear.
 * None of it may be done before loads can see those transactions. */
#ifndef TIERCE_SQL_BATCH_H
#define TIERCE_SQL_BATCH_H

#include "sql/follow/feed_driver.h"
#include "sql/follow/watch.h"
#include "tierce-feed.h"

/* What is noted for one space. */
struct space_work {
    uint64_t transaction; /* the last that concerned it, by their count */
    size_t cost;          /* of that one, in keys */
    bool is_to_clear;
    int64_t cleared_at;
    int64_t logged_at[TIERCE_SQL_CAUSES];
};

struct batch {
    struct watch *watch;
    const struct rulebook *book;
    struct space_work *spaces;
    size_t spaces_to_clear;
    bool avoids_lookups; /* they have taken too long, so their spaces are cleared */

    /* Empty once they are visible. */
    struct buffer transactions;
    uint64_t position;

    struct buffer lookups, changes, texts;
    size_t changes_sent;
};

bool tierce__batch_init(struct batch *batch, struct watch *watch); /* false without memory */
void tierce__batch_free(struct batch *batch);

void tierce__batch_take(struct batch *batch, const struct message *message);
void tierce__batch_clear_all(struct batch *batch, tierce_sql_cause cause);
/* The spaces for which the catalog is not as it was for those rules. */
void tierce__batch_clear_altered(struct batch *batch, const struct rulebook *old);

bool tierce__batch_is_full(const struct batch *batch);

/* When it next has something to send: now, NEVER, or when a clear is due. */
int64_t tierce__batch_due_at(const struct batch *batch);

struct horizon tierce__batch_horizon(const struct batch *batch);

/* On a connection that sees the horizon. It may be repeated after a failure. */
enum outcome tierce__batch_look_up(struct batch *batch, struct connection *loads);

/* Then this, until it gives TIERCE_OK or an error. TIERCE_BUSY: try again in a moment. Clears of a
 * space come no faster than ten a second, unless it `is_urgent`. */
int tierce__batch_send(struct batch *batch, tierce_feed *feed, bool is_urgent);

#endif
