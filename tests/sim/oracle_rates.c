/* The limits on how often a node calls an origin. Only a complete history can be judged so. */
#include "court.h"

/* A rate that allows a tenth of a second's worth at once, and is given `leeway` besides. */
struct allowance {
    int64_t per_second, leeway;
    int64_t next_at;
};

static bool is_allowed(struct allowance *allowance, int64_t time) {
    bool allowed = time >= allowance->next_at - SECOND / 10 - allowance->leeway;
    allowance->next_at = max_i64(allowance->next_at, time) + SECOND / allowance->per_second;
    return allowed;
}

static void judge_load_rate(struct court *court, const events *loads,
                            const struct space_rules *space) {
    struct allowance allowance = {space->max_load_rate, MILLISECOND, 0};
    for (size_t i = 0; space->max_load_rate && i < loads->count; i++)
        if (!loads->at[i]->free && !is_allowed(&allowance, loads->at[i]->begin))
            court_convict(court, "max_load_rate", "loads began too often", loads->at[i], NULL);
}

/* The tries of one load have one deadline. */
static bool is_retry(const events *loads, const struct event *load) {
    for (size_t i = 0; i < loads->count && loads->at[i] != load; i++)
        if (loads->at[i]->name == load->name && loads->at[i]->deadline == load->deadline)
            return true;
    return false;
}

/* A failure counts once it will not be tried again: on a second try, or on a reader's thread. */
static bool is_final(const struct court *court, const events *loads, const struct event *load) {
    const events *reads = &key_of(court, load)->reads;
    for (size_t i = 0; i < reads->count; i++)
        if (reads->at[i]->lent && reads->at[i]->node == load->node &&
            reads->at[i]->begin < load->end && reads->at[i]->end > load->end &&
            reads->at[i]->end < load->end + MICROSECOND)
            return true;
    return is_retry(loads, load);
}

static int by_end(const void *a, const void *b) {
    int64_t one = (*(const struct event *const *)a)->end;
    int64_t other = (*(const struct event *const *)b)->end;
    return (one > other) - (one < other);
}

/* One trial may have been let through before the breaker opened. */
static void judge_trials(struct court *court, const events *loads, const struct event *opener,
                         int64_t closed_at, int64_t pause) {
    int64_t trials = 0;
    for (size_t i = 0; i < loads->count && loads->at[i]->begin < closed_at; i++)
        if (!loads->at[i]->free && court_began(court, loads->at[i]) > opener->end &&
            loads->at[i]->begin < opener->end + trials++ * pause - MILLISECOND)
            court_convict(court, "breaker", "a failing origin was called again at once",
                          loads->at[i], opener);
}

/* The origin's breaker counts the loads that could not reach it, and a space's the other failures.
 */
static void judge_breaker(struct court *court, const events *loads, const struct space_rules *space,
                          bool of_origin) {
    const struct event **ended = must(calloc(loads->count, sizeof(struct event *)));
    memcpy((void *)ended, (const void *)loads->at, loads->count * sizeof(struct event *));
    qsort((void *)ended, loads->count, sizeof(struct event *), by_end);
    int64_t failures = 0, pause = from_ms(space->breaker_pause_ms);
    const struct event *last_failed = NULL, *opener = NULL;
    for (size_t i = 0; space->breaker_failures && i < loads->count; i++) {
        const struct event *load = ended[i];
        if (load->result >= 0) {
            if (opener)
                judge_trials(court, loads, opener, load->end, pause);
            failures = 0;
            last_failed = opener = NULL;
        } else if (load->unreachable == of_origin && load->end < load->deadline &&
                   is_final(court, loads, load) &&
                   (!last_failed || last_failed->name != load->name)) {
            last_failed = load;
            opener = ++failures == space->breaker_failures ? load : opener;
        }
    }
    if (opener)
        judge_trials(court, loads, opener, NEVER, pause);
    free((void *)ended);
}

static void judge_breakers_of_spaces(struct court *court, const events *all) {
    for (size_t i = 0; i < court->history->spaces.count; i++) {
        const struct space_rules *space = &court->history->spaces.at[i];
        events loads = {0};
        for (size_t j = 0; j < all->count; j++)
            if (key_of(court, all->at[j])->space.name == space->name)
                *PUSH(loads) = all->at[j];
        if (loads.count)
            judge_breaker(court, &loads, space, false);
        free((void *)loads.at);
    }
}

/* True if the load's node had a copy that it could have served stale. */
static bool had_copy(const struct court *court, const struct event *load) {
    const struct key *key = key_of(court, load);
    const struct event *last = NULL;
    for (size_t i = 0; i < key->reads.count; i++)
        if (key->reads.at[i]->node == load->node && key->reads.at[i]->source == TIERCE_SOURCE_L1 &&
            key->reads.at[i]->result == TIERCE_OK && !key->reads.at[i]->stale &&
            key->reads.at[i]->end < court_began(court, load))
            last = key->reads.at[i];
    for (size_t i = 0; last && i < key->loads.count; i++)
        if (!key->loads.at[i]->version && key->loads.at[i]->end > last->begin)
            return false;
    return last &&
           key->space.if_error_ms > (load->begin - last->begin + court->max_lag) / MILLISECOND &&
           !court_was_written(court, load, last->begin, load->begin, ALL_WRITES);
}

static bool is_in_outage(const struct court *court, const struct event *load) {
    const events *faults = &court->all[EVENT_FAULT];
    int64_t began = court_began(court, load);
    for (size_t i = 0; i < faults->count; i++)
        if (faults->at[i]->fault == FAULT_OUTAGE && faults->at[i]->node == load->node &&
            faults->at[i]->begin + from_ms(court->limits->prompt_ms) < began &&
            load->begin < faults->at[i]->end)
            return !court_troubled_until(court, KIND(FAULT_BYPASS) | KIND(FAULT_PAUSE), load->node,
                                         faults->at[i]->begin, load->begin, 0);
    return false;
}

static void judge_outage_reloads(struct court *court, const events *loads,
                                 const struct space_rules *space) {
    struct allowance allowance = {space->outage_reloads,
                                  2 * from_ms(court->limits->redis_timeout_ms), 0};
    for (size_t i = 0; space->outage_reloads && court->limits->l1_holds_all && i < loads->count;
         i++) {
        const struct event *load = loads->at[i];
        if (is_in_outage(court, load) && !is_retry(loads, load) && had_copy(court, load) &&
            !is_allowed(&allowance, court_began(court, load)))
            court_convict(court, "outage_reloads", "usable copies were reloaded too often", load,
                          NULL);
    }
}

void court_judge_rates(struct court *court) {
    const events *all = &court->all[EVENT_LOAD];
    bool *judged = must(calloc(all->count + 1, sizeof *judged));
    for (size_t first = 0; first < all->count; first++) {
        events loads = {0}; /* of one node at one origin */
        for (size_t i = first; !judged[first] && i < all->count; i++)
            if (court_share_permits(court, all->at[first], all->at[i])) {
                *PUSH(loads) = all->at[i];
                judged[i] = i != first;
            }
        if (!loads.count)
            continue;
        const struct space_rules *space = &key_of(court, loads.at[0])->space;
        judge_load_rate(court, &loads, space);
        judge_breaker(court, &loads, space, true);
        judge_breakers_of_spaces(court, &loads);
        judge_outage_reloads(court, &loads, space);
        free((void *)loads.at);
    }
    free(judged);
}
