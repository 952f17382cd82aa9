/* The leader's order of work.
 *
 * It reads all that has come into a batch, waits until loads can see it, runs the look-ups and
 * invalidates. A change can come before a query sees it, and a load in that moment would cache the
 * old row for good.
 *
 * Beside that it makes rounds. A round notes the time and samples the primary's position. Once the
 * feed has passed that, and the catalog is still the one that the rules are for, the leader vouches
 * for that time. Only a place that Redis has stored is acknowledged to the database. */
#include "sql/follow/leader.h"

#include <inttypes.h>
#include <stdio.h>

#include "sql/fail.h"

#define FIRST_PAUSE (50 * MICROSECOND)
#define LAST_PAUSE (10 * MILLISECOND)
#define LONG_WAIT (2 * SECOND)          /* it is reported */
#define HURRIED_FLUSH (2 * MILLISECOND) /* for a sync; a busy primary flushes sooner by itself */

#define GATHERING (2 * MILLISECOND)

enum { BUSY_FROM_ROWS = 16 };

static int64_t longer(int64_t pause) {
    return min_i64(max_i64(pause * 3 / 2, FIRST_PAUSE), LAST_PAUSE);
}

/* ---- A batch ---- */

/* Sleeps a moment in a wait that may be long, and meanwhile keeps the feed alive and in bounds. */
static bool bide(struct leader *leader, int64_t pause) {
    struct feed_node *node = leader->node;
    struct sample sample;
    if (tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), -1, pause))
        tierce__node_look(node);
    if (clock_now() >= leader->sampled_at + node->state.interval &&
        tierce__term_sample_primary(leader, &sample) && tierce__term_acknowledge(leader, false)) {
        tierce__node_look(node);
        tierce__node_trace(node);
    }
    return goes_on(leader);
}

struct errand {
    struct leader *leader;
    struct horizon horizon;
    bool checks_catalog;
    bool sees;
    uint64_t fingerprint;
};

/* All on one connection, since another may lead to a replica that is further behind. */
static enum outcome run_errand(struct connection *loads, void *user) {
    struct errand *errand = user;
    struct leader *leader = errand->leader;
    const struct horizon *horizon = &errand->horizon;
    enum outcome outcome = SQL_DONE;
    errand->sees = true;
    if (horizon->count || horizon->up_to || leader->node->loads.is_replica ||
        leader->doubts_catalog)
        outcome = leader->driver->sees(loads, horizon, &errand->sees);
    if (outcome != SQL_DONE || !errand->sees)
        return outcome;
    if (leader->batch.lookups.size) {
        int64_t began_at = clock_now();
        outcome = tierce__batch_look_up(&leader->batch, loads);
        leader->lookup_time += clock_now() - began_at;
        leader->batch.avoids_lookups = leader->lookup_time > 2 * leader->node->state.interval;
    }
    if (outcome == SQL_DONE && errand->checks_catalog)
        outcome = leader->driver->fingerprint(loads, leader->book, &errand->fingerprint);
    return outcome;
}

/* While loads cannot be asked, the watermark stands still. That loses less than a new start. */
static bool await_loads(struct leader *leader, struct errand *errand) {
    struct feed_node *node = leader->node;
    int64_t began_at = clock_now();
    bool was_long = false;
    errand->horizon.stream = leader->stream;
    for (int64_t pause = longer(0);; pause = longer(pause)) {
        enum outcome outcome = tierce__follow_ask_loads(node->brief, run_errand, errand);
        if (outcome == SQL_DONE && errand->sees)
            break;
        if (clock_now() >= began_at + LONG_WAIT) {
            was_long = true;
            tierce__watch_problem(&node->watch,
                                  outcome != SQL_DONE ? tierce__sql_cause().text
                                  : node->loads.is_replica
                                      ? "it waits for the replica that loads go to"
                                      : "it waits for transactions to end, or for a synchronous "
                                        "replica to confirm a commit");
        }
        if (!bide(leader, outcome == SQL_DONE ? pause : node->state.interval / 2))
            return false;
    }
    if (was_long)
        tierce__term_show_refusals(leader);
    return true;
}

static bool send_batch(struct leader *leader, bool is_urgent) {
    int result;
    while ((result = tierce__batch_send(&leader->batch, leader->node->feed, is_urgent)) ==
           TIERCE_BUSY)
        if (!bide(leader, MILLISECOND))
            return false;
    return check(leader, result == TIERCE_OK ? SQL_DONE : SQL_FAILED);
}

static bool settle_batch(struct leader *leader) {
    struct errand errand = {leader, .horizon = tierce__batch_horizon(&leader->batch)};
    return await_loads(leader, &errand) && send_batch(leader, false);
}

/* True if it has stopped only because the batch is full. */
static bool fill_batch(struct leader *leader) {
    enum { MOST_MESSAGES = 16384 }; /* so that changes which make no work hold no round up */
    struct message message;
    for (int count = 0; count < MOST_MESSAGES && !tierce__batch_is_full(&leader->batch); count++) {
        if (!check(leader, leader->driver->read(leader->stream, &message)) ||
            message.kind == MESSAGE_NONE)
            return false;
        if (message.kind == MESSAGE_PROGRESS && message.position > leader->read_to)
            leader->read_to = message.position;
        leader->doubts_catalog |= message.kind == MESSAGE_ALTERED;
        tierce__batch_take(&leader->batch, &message);
    }
    return true;
}

/* ---- A round ---- */

static bool aim_round(struct leader *leader) {
    struct round *round = &leader->round;
    struct sample sample;
    if (!tierce__term_sample_primary(leader, &sample))
        return false;
    round->target = sample.position;
    round->needs_flush = !sample.is_flushed;
    round->sampled_at = round->prods_at = clock_now();
    round->pause = MILLISECOND / 2;
    return true;
}

static void open_round(struct leader *leader) {
    struct round *round = &leader->round;
    *round = (struct round){.is_open = true, .as_of = clock_now()};
    leader->lookup_time = 0;
    leader->batch.avoids_lookups = false;
    if (aim_round(leader))
        leader->driver->name_place(leader->stream, round->target, round->place);
}

static void vouch(struct leader *leader) {
    struct round *round = &leader->round;
    snprintf(leader->vouched, sizeof leader->vouched, "%016" PRIx64 " %s",
             leader->book->fingerprint, round->place);
    tierce__watch_show(&leader->node->watch, false); /* a sync's reply must find the counts new */
    tierce_feed_vouch(leader->node->feed, round->as_of, leader->vouched, leader->left_out);
    leader->node->read[0] = '\0';
    leader->vouched_for = round->as_of;
    round->is_open = false;
}

/* Once the feed has passed the target. */
static void close_round(struct leader *leader) {
    struct round *round = &leader->round;
    struct errand errand = {leader, tierce__batch_horizon(&leader->batch),
                            .checks_catalog = leader->driver->fingerprint};
    if (errand.horizon.position < round->target)
        errand.horizon.position = round->target;
    if (!await_loads(leader, &errand) || !send_batch(leader, true))
        return;
    /* Rows may have been read by a catalog that was since altered back. The feed then tells of that
     * before a later position. */
    bool extends = leader->doubts_catalog && !round->has_new_rules;
    round->has_new_rules |= extends;
    if (errand.checks_catalog ? errand.fingerprint != leader->book->fingerprint
                              : leader->doubts_catalog) {
        if (!tierce__term_renew_rules(leader))
            return;
        tierce__term_show_refusals(leader);
        if (!send_batch(leader, true))
            return;
    }
    uint64_t lookups = leader->node->watch.draft.lookups;
    extends |=
        lookups != leader->lookups_passed && round->extensions++ < leader->book->lookup_depth;
    if (extends) {
        leader->lookups_passed = lookups;
        aim_round(leader);
    } else {
        vouch(leader);
    }
}

/* The primary says how far it has sent when it is asked, and sends only what it has flushed. */
static void prod(struct leader *leader, int64_t now) {
    struct round *round = &leader->round;
    const tierce_feed_state *state = &leader->node->state;
    int64_t patience = state->asked_at > leader->vouched_for ? HURRIED_FLUSH : state->interval / 2;
    if (round->needs_flush && now >= round->sampled_at + patience) {
        round->needs_flush = false;
        round->pause = MILLISECOND / 2;
        if (!check(leader, leader->driver->flush(leader->stream)))
            return;
    }
    struct sample sample;
    if (now >= leader->sampled_at + state->interval &&
        !tierce__term_sample_primary(leader, &sample))
        return;
    tierce__term_acknowledge(leader, true);
    round->pause = longer(round->pause);
    round->prods_at = clock_now() + round->pause;
}

/* Returns when it next needs a turn. */
static int64_t tend_round(struct leader *leader) {
    struct round *round = &leader->round;
    const tierce_feed_state *state = &leader->node->state;
    int64_t due_at = state->asked_at > round->as_of ? 0 : round->as_of + state->interval;
    if (!round->is_open && clock_now() < due_at)
        return due_at;
    if (!round->is_open)
        open_round(leader);
    if (leader->has_failed)
        return 0;
    if (leader->read_to >= round->target) {
        close_round(leader);
        return 0;
    }
    if (clock_now() >= round->prods_at)
        prod(leader, clock_now());
    return round->prods_at;
}

/* ---- The first turn, and each later one ---- */

bool tierce__leader_catch_up(struct leader *leader, uint64_t fingerprint) {
    const struct stream *stream = leader->stream;
    leader->lookups_passed = leader->node->watch.draft.lookups;
    /* The rules may be older than the place where the stream begins. */
    leader->doubts_catalog = !leader->driver->fingerprint;
    if (!stream->has_resumed) {
        if (!await_loads(leader, &(struct errand){leader, .horizon = stream->skipped}))
            return false;
        tierce__batch_clear_all(&leader->batch, TIERCE_SQL_CAUSE_START);
    } else if (fingerprint != leader->book->fingerprint) {
        tierce__batch_clear_all(&leader->batch, TIERCE_SQL_CAUSE_SCHEMA);
    }
    return send_batch(leader, true);
}

void tierce__leader_take_turn(struct leader *leader) {
    struct feed_node *node = leader->node;
    const tierce_sql_feed_info *info = &node->watch.draft;
    int64_t began_at = clock_now();
    uint64_t rows_before = info->rows;
    bool has_more = fill_batch(leader);
    if (goes_on(leader) && tierce__batch_due_at(&leader->batch) <= clock_now())
        settle_batch(leader);
    if (!goes_on(leader))
        return;
    int64_t next_at = min_i64(tend_round(leader), tierce__batch_due_at(&leader->batch));
    if (goes_on(leader) && strcmp(leader->acknowledged, node->state.position) != 0)
        tierce__term_acknowledge(leader, false);
    if (goes_on(leader) && clock_now() >= leader->looked_at + node->state.interval) {
        leader->looked_at = clock_now();
        tierce__term_acknowledge(leader, false); /* the primary ends a feed that is silent */
        tierce__node_look(node);
        tierce__node_trace(node);
    }
    /* A reader that wakes for each message slows a busy primary down, and makes small batches. */
    bool gathers = info->rows >= rows_before + BUSY_FROM_ROWS;
    if (gathers)
        next_at = min_i64(next_at, began_at + GATHERING);
    if (goes_on(leader) &&
        tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed),
                            gathers ? -1 : leader->stream->fd,
                            has_more || leader->stream->has_unread ? 0 : next_at - clock_now()))
        tierce__node_look(node);
}
