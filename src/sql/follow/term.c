#include "sql/follow/term.h"

#include <stdio.h>

enum { PROBLEM_SIZE = sizeof((tierce_sql_feed_info){0}.problem) };

/* ---- The rules ---- */

static enum outcome derive(struct connection *loads, void *user) {
    struct leader *leader = user;
    struct rulebook *book;
    enum outcome outcome = leader->driver->derive(loads, leader->node->brief, &book);
    if (outcome != SQL_DONE)
        return outcome;
    struct rulebook *old = leader->book;
    leader->batch.book = leader->book = book;
    leader->doubts_catalog = false;
    if (leader->driver->adopt)
        leader->driver->adopt(leader->stream, book);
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

void tierce__term_show_refusals(const struct leader *leader) {
    char problem[PROBLEM_SIZE];
    describe_refusals(leader, problem);
    tierce__watch_problem(&leader->node->watch, problem);
}

bool tierce__term_renew_rules(struct leader *leader) {
    char problem[PROBLEM_SIZE];
    if (!check(leader, tierce__follow_ask_loads(leader->node->brief, derive, leader)))
        return false;
    if (describe_refusals(leader, problem) < leader->node->brief->space_count)
        return true;
    tierce_error_set(TIERCE_ELOAD, problem);
    return check(leader, SQL_FAILED);
}

/* ---- The primary ---- */

bool tierce__term_acknowledge(struct leader *leader, bool wants_progress) {
    const char *position = leader->node->state.position;
    memcpy(leader->acknowledged, position, sizeof leader->acknowledged);
    return !leader->driver->acknowledge ||
           check(leader,
                 leader->driver->acknowledge(leader->stream, place_in(position), wants_progress));
}

/* A forgotten slot would fill the primary's disk, and a clear costs only reloads. */
bool tierce__term_sample_primary(struct leader *leader, struct sample *sample) {
    struct feed_node *node = leader->node;
    leader->sampled_at = clock_now();
    if (!check(leader, leader->driver->sample(leader->stream, sample)))
        return false;
    if (sample->has_gap)
        tierce__batch_clear_all(&leader->batch, TIERCE_SQL_CAUSE_UNKNOWN);
    node->watch.draft.wal_held_bytes = sample->held_bytes;
    if (!leader->stream->is_temporary ||
        sample->unacknowledged_bytes < (uint64_t)node->brief->max_wal_bytes)
        return true;
    tierce__sql_fail(TIERCE_ELOAD, "it dropped its slot, since more than max_wal was "
                                   "unacknowledged: Redis is away, or the feed is behind");
    return check(leader, SQL_FAILED);
}
