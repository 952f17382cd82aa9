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
#include <stdlib.h>

#include "sql/fail.h"
#include "sql/follow/batch.h"

#define FIRST_PAUSE (50 * MICROSECOND)
#define LAST_PAUSE (10 * MILLISECOND)
#define LONG_WAIT (2 * SECOND)          /* it is reported */
#define HURRIED_FLUSH (2 * MILLISECOND) /* for a sync; a busy primary flushes sooner by itself */

enum { FINGERPRINT_DIGITS = 16, PROBLEM_SIZE = sizeof((tierce_sql_feed_info){0}.problem) };

struct round {
    bool is_open;
    int64_t as_of;
    uint64_t position; /* at that time */
    /* A look-up also sees later commits, and misses a row that one of them has moved. That commit
     * reaches the row's key, perhaps by a shorter look-up. So after look-ups the feed must also
     * pass a later position, once for each table that a look-up joins. */
    uint64_t target;
    size_t extensions;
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
    struct round round;
    uint64_t lookups_passed; /* the count of look-ups when the last target was passed */
    int64_t lookup_time;     /* spent on them in this round */
    int64_t sampled_at, looked_at, vouched_for;
    char acknowledged[TIERCE_MAX_POSITION];
    bool has_failed;
    struct cause failure;
};

/* False if it has failed. */
static bool check(struct leader *leader, enum outcome outcome) {
    if (outcome != SQL_DONE && !leader->has_failed)
        leader->failure = tierce__sql_cause();
    leader->has_failed |= outcome != SQL_DONE;
    return outcome == SQL_DONE;
}

static bool goes_on(const struct leader *leader) {
    const struct feed_node *node = leader->node;
    return !leader->has_failed && node->state.leads && node->source == leader->source &&
           !node->watch.is_stopping;
}

static int64_t longer(int64_t pause) {
    return min_i64(max_i64(pause * 3 / 2, FIRST_PAUSE), LAST_PAUSE);
}

/* ---- The rules ---- */

static enum outcome derive(struct connection *loads, void *user) {
    struct leader *leader = user;
    struct rulebook *book;
    enum outcome outcome = leader->driver->derive(loads, leader->node->brief, &book);
    if (outcome != SQL_DONE)
        return outcome;
    struct rulebook *old = leader->book;
    leader->batch.book = leader->book = book;
    if (old) {
        tierce__batch_clear_altered(&leader->batch, old);
        tierce__rulebook_free(old);
    }
    return SQL_DONE;
}

/* Says in words which spaces cannot be followed, and returns how many. */
static size_t describe_refusals(const struct leader *leader, char problem[PROBLEM_SIZE]) {
    const struct brief *brief = leader->node->brief;
    size_t count = 0, first = 0;
    for (size_t i = brief->space_count; i--;)
        if ((leader->left_out[i] = leader->book->refusals[i])) {
            first = i;
            count++;
        }
    *problem = '\0';
    if (count)
        snprintf(problem, PROBLEM_SIZE, "it cannot follow the space %s%s: %s",
                 brief->spaces[first].name, count > 1 ? " and others (run tierce check)" : "",
                 leader->book->refusals[first]);
    return count;
}

/* Once the feed runs, those are its only problem. */
static void show_refusals(const struct leader *leader) {
    char problem[PROBLEM_SIZE];
    describe_refusals(leader, problem);
    tierce__watch_problem(&leader->node->watch, problem);
}

/* It fails if no space can be followed. */
static bool renew_rules(struct leader *leader) {
    char problem[PROBLEM_SIZE];
    if (!check(leader, tierce__node_ask_loads(leader->node, derive, leader)))
        return false;
    if (describe_refusals(leader, problem) < leader->node->brief->space_count)
        return true;
    tierce_error_set(TIERCE_ELOAD, problem);
    return check(leader, SQL_FAILED);
}

/* ---- The primary ---- */

static const char *place_in(const char *position) {
    return strlen(position) > FINGERPRINT_DIGITS ? position + FINGERPRINT_DIGITS + 1 : "";
}

static bool acknowledge(struct leader *leader, bool wants_progress) {
    const char *position = leader->node->state.position;
    memcpy(leader->acknowledged, position, sizeof leader->acknowledged);
    return check(leader,
                 leader->driver->acknowledge(leader->stream, place_in(position), wants_progress));
}

/* A forgotten slot would fill the primary's disk, and a clear costs only reloads. */
static bool sample_primary(struct leader *leader, struct sample *sample) {
    struct feed_node *node = leader->node;
    leader->sampled_at = clock_now();
    if (!check(leader, leader->driver->sample(leader->stream, sample)))
        return false;
    node->watch.draft.wal_held_bytes = sample->held_bytes;
    if (!leader->stream->is_temporary ||
        sample->unacknowledged_bytes < (uint64_t)node->brief->max_wal_bytes)
        return true;
    tierce__sql_fail(TIERCE_ELOAD, "it dropped its slot, since more than max_wal was "
                                   "unacknowledged: Redis is away, or the feed is behind");
    return check(leader, SQL_FAILED);
}

/* ---- A batch ---- */

/* Sleeps a moment in a wait that may be long, and meanwhile keeps the feed alive and in bounds. */
static bool bide(struct leader *leader, int64_t pause) {
    struct feed_node *node = leader->node;
    struct sample sample;
    if (tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), -1, pause))
        tierce__node_look(node);
    if (clock_now() >= leader->sampled_at + node->state.interval &&
        sample_primary(leader, &sample) && acknowledge(leader, false)) {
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
    if (horizon->count || horizon->up_to || leader->node->loads.is_replica)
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
    for (int64_t pause = longer(0);; pause = longer(pause)) {
        enum outcome outcome = tierce__node_ask_loads(node, run_errand, errand);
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
        show_refusals(leader);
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
        tierce__batch_take(&leader->batch, &message);
    }
    return true;
}

/* ---- A round ---- */

static bool aim_round(struct leader *leader) {
    struct round *round = &leader->round;
    struct sample sample;
    if (!sample_primary(leader, &sample))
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
        round->position = round->target;
}

static void vouch(struct leader *leader) {
    struct round *round = &leader->round;
    char place[PLACE_SIZE], position[TIERCE_MAX_POSITION];
    leader->driver->name_place(leader->stream, round->position, place);
    snprintf(position, sizeof position, "%016" PRIx64 " %s", leader->book->fingerprint, place);
    tierce_feed_vouch(leader->node->feed, round->as_of, position, leader->left_out);
    leader->vouched_for = round->as_of;
    round->is_open = false;
}

/* Once the feed has passed the target. */
static void close_round(struct leader *leader) {
    struct round *round = &leader->round;
    struct errand errand = {leader, tierce__batch_horizon(&leader->batch), .checks_catalog = true};
    if (errand.horizon.position < round->target)
        errand.horizon.position = round->target;
    if (!await_loads(leader, &errand) || !send_batch(leader, true))
        return;
    if (errand.fingerprint != leader->book->fingerprint) {
        if (!renew_rules(leader))
            return;
        show_refusals(leader);
        if (!send_batch(leader, true))
            return;
    }
    uint64_t lookups = leader->node->watch.draft.lookups;
    bool extends =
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
    if (now >= leader->sampled_at + state->interval && !sample_primary(leader, &sample))
        return;
    acknowledge(leader, true);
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

/* ---- From start to end ---- */

static bool keeps_waiting(const char *why, void *user) {
    struct leader *leader = user;
    if (*why)
        tierce__watch_problem(&leader->node->watch, why);
    tierce__node_look(leader->node);
    return goes_on(leader);
}

static bool start(struct leader *leader) {
    struct feed_node *node = leader->node;
    tierce_sql_feed_info *info = &node->watch.draft;
    char position[TIERCE_MAX_POSITION];
    memcpy(position, node->state.position, sizeof position);
    struct stream_order order = {node->brief,        leader->source, &node->loads,
                                 place_in(position), keeps_waiting,  leader};
    if (!check(leader, leader->driver->connect(&leader->stream, &order)) || !renew_rules(leader) ||
        !check(leader, leader->driver->start(leader->stream, &order)))
        return false;
    show_refusals(leader);
    const struct stream *stream = leader->stream;
    memcpy(info->slot, stream->slot, sizeof info->slot);
    info->slot_is_temporary = stream->is_temporary;
    tierce__watch_log(&node->watch, TIERCE_LOG_INFO, "is led by this node, %s the %s slot %s",
                      stream->has_resumed ? "which resumes from" : "with",
                      stream->is_temporary ? "temporary" : "persistent", stream->slot);
    leader->lookups_passed = info->lookups;
    if (!stream->has_resumed) {
        if (!await_loads(leader, &(struct errand){leader, .horizon = stream->skipped}))
            return false;
        tierce__batch_clear_all(&leader->batch, TIERCE_SQL_CAUSE_START);
    } else if (strtoull(position, NULL, 16) != leader->book->fingerprint) {
        tierce__batch_clear_all(&leader->batch, TIERCE_SQL_CAUSE_SCHEMA);
    }
    return send_batch(leader, true);
}

static void take_turn(struct leader *leader) {
    struct feed_node *node = leader->node;
    bool has_more = fill_batch(leader);
    if (goes_on(leader) && tierce__batch_due_at(&leader->batch) <= clock_now())
        settle_batch(leader);
    if (!goes_on(leader))
        return;
    int64_t next_at = min_i64(tend_round(leader), tierce__batch_due_at(&leader->batch));
    if (goes_on(leader) && strcmp(leader->acknowledged, node->state.position) != 0)
        acknowledge(leader, false);
    if (goes_on(leader) && clock_now() >= leader->looked_at + node->state.interval) {
        leader->looked_at = clock_now();
        acknowledge(leader, false); /* the primary ends a feed that is silent */
        tierce__node_look(node);
        tierce__node_trace(node);
    }
    if (goes_on(leader) &&
        tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), leader->stream->fd,
                            has_more ? 0 : next_at - clock_now()))
        tierce__node_look(node);
}

bool tierce__lead(struct feed_node *node) {
    struct leader leader = {.node = node,
                            .driver = node->driver,
                            .source = node->source,
                            .left_out = calloc(node->brief->space_count, sizeof(bool))};
    bool has_memory = tierce__batch_init(&leader.batch, &node->watch) && leader.left_out;
    if (check(&leader, has_memory ? SQL_DONE : tierce__sql_no_memory()) && start(&leader))
        while (goes_on(&leader))
            take_turn(&leader);
    if (leader.stream)
        leader.driver->close(leader.stream);
    if (leader.book)
        tierce__rulebook_free(leader.book);
    tierce__batch_free(&leader.batch);
    free(leader.left_out);
    node->watch.draft.slot[0] = '\0';
    node->watch.draft.wal_held_bytes = 0;
    tierce_error_set(TIERCE_ELOAD, leader.failure.text);
    return !leader.has_failed || node->watch.is_stopping;
}
