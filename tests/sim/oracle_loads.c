/* P4 and P5: the loads that were under way together. */
#include "court.h"

static bool is_counted(const struct event *call, int64_t begin, enum counted_writes counted) {
    if (call->kind != EVENT_SET || call->result == TIERCE_QUEUED || call->result < 0)
        return true;
    return counted == ALL_WRITES || (counted == LATER_WRITES && call->begin != begin) ||
           (counted == ALL_BUT_VERSIONED_SETS && !call->versioned);
}

static bool came_between(const struct court *court, const writes *list, const struct event *load,
                         int64_t begin, int64_t end, enum counted_writes counted) {
    const struct key *key = key_of(court, load);
    int64_t delay = court->limits->prompt_ms ? from_ms(court->limits->prompt_ms) : court->max_lag;
    for (size_t i = 0; i < list->count && list->at[i].call->begin <= end; i++) {
        const struct write *write = &list->at[i];
        bool concerns = write->call->kind != EVENT_TAG;
        for (size_t j = 0; !concerns && j < key->commits.count; j++)
            concerns = commit_has_tag(key->commits.at[j], write->call->name);
        if (!concerns || write->covers > end || !is_counted(write->call, begin, counted) ||
            (write->call->kind == EVENT_CLEAR && !is_under(key->space.name, write->call->name)))
            continue;
        int64_t heard = court_reached_for(court, write, end) + delay;
        /* What a writer had not settled when it went away gets a second delete from another. */
        heard = max_i64(heard,
                        court_troubled_until(court, TROUBLE | KIND(FAULT_STOP), write->call->node,
                                             write->call->begin, write->call->end + LATEST_TAKEOVER,
                                             LATEST_TAKEOVER));
        heard = max_i64(heard, court_troubled_until(court, TROUBLE, load->node, write->covers,
                                                    heard, from_ms(court->limits->recovery_ms)));
        if (heard + court->slack >= begin)
            return true;
    }
    return false;
}

bool court_was_written(const struct court *court, const struct event *event, int64_t begin,
                       int64_t end, enum counted_writes counted) {
    return came_between(court, &key_of(court, event)->writes, event, begin, end, counted) ||
           came_between(court, &court->marks, event, begin, end, counted);
}

int64_t court_began(const struct court *court, const struct event *event) {
    int64_t timeout = from_ms(key_of(court, event)->space.load_timeout_ms);
    if (event->kind == EVENT_READ) /* it may have joined a flight that was about to end */
        return event->begin - (event->source == TIERCE_SOURCE_ORIGIN ? timeout : 0);
    return event->kind == EVENT_LOAD && event->deadline ? event->deadline - timeout : event->begin;
}

/* A node that starts after others have stopped may first have to send their second deletes. Its
 * reads do not wait longer than redis_timeout for that. */
static bool was_paying_debts(const struct court *court, const struct event *load) {
    int64_t began = court_began(court, load);
    return court_troubled_until(court, KIND(FAULT_START), load->node, began, began,
                                2 * from_ms(court->limits->redis_timeout_ms)) &&
           court_troubled_until(court, KIND(FAULT_STOP), 0, began, began, LATEST_TAKEOVER);
}

static void judge_overlap(struct court *court, const struct event *first,
                          const struct event *second) {
    const struct key *key = key_of(court, first);
    int64_t timeout = from_ms(key->space.load_timeout_ms);
    int64_t overdue = first->deadline ? first->deadline : first->begin + timeout;
    int64_t started = min_i64(overdue, second->deadline ? second->deadline : NEVER) - timeout -
                      from_ms(court->limits->redis_timeout_ms);
    if (second->begin + court->slack >= overdue ||
        court_troubled_until(court, KIND(FAULT_BYPASS) | SPLITS, 0, started, second->begin, 0))
        return;
    int64_t recovery = from_ms(court->limits->recovery_ms);
    /* A step of the server's clock ends leases, and makes second deletes overdue. */
    if (court_troubled_until(court, KIND(FAULT_CLOCK), 0, started, second->begin, recovery))
        return;
    /* Across nodes it rests on the lease, which is in Redis. */
    for (int i = 0; first->node != second->node && i < 2; i++) {
        const struct event *load = i ? first : second;
        if (court_troubled_until(court, TROUBLE, load->node, started, second->begin, recovery) ||
            was_paying_debts(court, load))
            return;
    }
    if (!court_was_written(court, first, started, second->begin, ALL_WRITES) &&
        !court_may_clear_for_lost_keys(court, started, second->begin))
        court_convict(court, "P4", "a key was loaded twice at once", second, first);
}

bool court_share_permits(const struct court *court, const struct event *a, const struct event *b) {
    const struct space_rules *one = &key_of(court, a)->space, *other = &key_of(court, b)->space;
    return a->node == b->node &&
           (one->name == other->name || (one->origin && one->origin == other->origin));
}

void court_judge_loads(struct court *court) {
    const events *loads = &court->all[EVENT_LOAD];
    events running = {0};
    for (size_t i = 0; i < loads->count; i++) {
        const struct event *load = loads->at[i];
        int64_t permits = 1, of_its_key = 1;
        size_t kept = 0;
        for (size_t j = 0; j < running.count; j++) {
            const struct event *other = running.at[j];
            if (other->end <= load->begin)
                continue;
            running.at[kept++] = other;
            permits += !other->free && court_share_permits(court, other, load);
            of_its_key += other->name == load->name && other->node == load->node;
            if (other->name == load->name && !key_of(court, load)->space.followed)
                judge_overlap(court, other, load);
        }
        running.count = kept;
        *PUSH(running) = load;
        if (of_its_key > 2 && court->limits->complete &&
            !court_troubled_until(court, KIND(FAULT_BYPASS), load->node,
                                  court_began(court, load) - 2 * SECOND, load->begin, 0))
            court_convict(court, "P9", "a node ran three loads of one key", load, NULL);
        if (!load->free && permits > key_of(court, load)->space.max_loads)
            court_convict(court, "P5", "the origin had more than max_loads calls", load, NULL);
    }
    free(running.at);
}
