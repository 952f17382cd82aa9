/* One term of this node as the leader: its state, its rules, and its dealings with the primary. */
#ifndef TIERCE_SQL_TERM_H
#define TIERCE_SQL_TERM_H

#include "sql/fail.h"
#include "sql/follow/batch.h"
#include "sql/follow/node.h"

struct round {
    bool is_open;
    int64_t as_of;
    char place[PLACE_SIZE]; /* of the position at that time */
    /* A look-up also sees later commits, and misses a row that one of them has moved. That commit
     * reaches the row's key, perhaps by a shorter look-up. So after look-ups the feed must also
     * pass a later position, once for each table that a look-up joins. */
    uint64_t target;
    size_t extensions;
    bool has_new_rules;
    int64_t sampled_at, prods_at, pause;
    bool needs_flush;
};

struct leader {
    struct feed_node *node;
    const struct feed_driver *driver;
    uint64_t source;
    struct stream *stream;
    struct rulebook *book;
    bool *left_out; /* for each space */
    struct batch batch;
    uint64_t read_to;
    bool doubts_catalog; /* it may have changed since the rules were derived */
    struct round round;
    uint64_t lookups_passed; /* the count of look-ups when the last target was passed */
    int64_t lookup_time;     /* spent on them in this round */
    int64_t sampled_at, looked_at, vouched_for;
    char vouched[TIERCE_MAX_POSITION], acknowledged[TIERCE_MAX_POSITION];
    bool has_failed;
    struct cause failure;
};

/* False if it has failed. */
static inline bool check(struct leader *leader, enum outcome outcome) {
    if (outcome != SQL_DONE && !leader->has_failed)
        leader->failure = tierce__sql_cause();
    leader->has_failed |= outcome != SQL_DONE;
    return outcome == SQL_DONE;
}

static inline bool goes_on(const struct leader *leader) {
    const struct feed_node *node = leader->node;
    return !leader->has_failed && node->state.leads && node->source == leader->source &&
           !node->watch.is_stopping;
}

/* A position is the fingerprint of the rules, a space and the driver's place. */
static inline const char *place_in(const char *position) {
    enum { FINGERPRINT_DIGITS = 16 };
    return strlen(position) > FINGERPRINT_DIGITS ? position + FINGERPRINT_DIGITS + 1 : "";
}

/* It fails if no space can be followed. */
bool tierce__term_renew_rules(struct leader *leader);
/* Once the feed runs, the spaces that it cannot follow are its only problem. */
void tierce__term_show_refusals(const struct leader *leader);

/* Tells the primary of the position that Redis has stored. */
bool tierce__term_acknowledge(struct leader *leader, bool wants_progress);
bool tierce__term_sample_primary(struct leader *leader, struct sample *sample);

#endif
