/* When each write, and its second delete, holds on its node and in Redis. */
#include "court.h"

/* Second deletes wait this long for others, to go in one batch. */
#define BATCHING (6 * MILLISECOND)

/* A node that lives on owes Redis its queued writes soon after its trouble has ended. */
static int64_t owed_by(const struct court *court, int node, int64_t queued) {
    int64_t prompt = from_ms(court->limits->prompt_ms);
    int64_t recovery = from_ms(court->limits->recovery_ms);
    int64_t by =
        max_i64(queued + prompt, court_troubled_until(court, TROUBLE | KIND(FAULT_START), node,
                                                      queued, queued + prompt, recovery));
    bool stopped = court_troubled_until(court, KIND(FAULT_STOP), node, 0, by, 0);
    return court->limits->complete && !stopped ? by : NEVER;
}

/* The first time by which what the node had queued by `queued` has left it, or should have. */
static int64_t emptied_at(const struct court *court, const struct event *call, int64_t queued) {
    int64_t at = owed_by(court, call->node, queued);
    const events *drains = &court->all[EVENT_DRAINED], *flushes = &court->all[EVENT_FLUSH];
    for (size_t i = 0; i < drains->count && drains->at[i]->begin < at; i++)
        if (drains->at[i]->node == call->node && drains->at[i]->begin >= queued)
            at = min_i64(at, drains->at[i]->end);
    for (size_t i = 0; i < flushes->count && flushes->at[i]->begin < at; i++)
        if (flushes->at[i]->node == call->node && flushes->at[i]->result == TIERCE_OK &&
            flushes->at[i]->begin >= call->end)
            at = min_i64(at, flushes->at[i]->end);
    return at;
}

static int64_t second_delete_ms(const struct court *court, const struct event *call) {
    if (call->kind == EVENT_INVALIDATE || call->kind == EVENT_SET)
        return key_of(court, call)->space.second_delete_ms;
    int64_t longest = 0;
    for (size_t i = 0; i < court->history->spaces.count; i++) {
        const struct space_rules *space = &court->history->spaces.at[i];
        if (call->kind == EVENT_CLEAR && space->name == call->name)
            return space->second_delete_ms;
        longest = max_i64(longest, space->second_delete_ms);
    }
    return longest;
}

/* A debt serves the writes of a while, has a grace, and is then found by the next poll. */
static int64_t taken_over_by(const struct court *court, int64_t due, int64_t delay) {
    int64_t poll = min_i64(250 * MILLISECOND, court->max_lag / 4);
    int64_t grace = poll + from_ms(court->limits->redis_timeout_ms);
    return !court->limits->complete || !court->limits->has_redis || due >= NEVER / 2
               ? 0
               : due + max_i64(poll, delay / 4) + grace + poll +
                     8 * from_ms(court->limits->prompt_ms);
}

void court_note_write(struct court *court, const struct event *call, writes *list) {
    bool holds = call->result >= 0;
    struct write first = {call, call->begin, holds ? call->end : NEVER, call->end, 0};
    if (call->result != TIERCE_OK)
        first.reached = holds ? emptied_at(court, call, call->end) : NEVER;
    if (call->at_once)
        first.here = call->begin;
    *PUSH(*list) = first;

    int64_t delay = from_ms(second_delete_ms(court, call));
    if (!delay || (call->kind == EVENT_SET && call->result == TIERCE_OK))
        return;
    /* A `set` gets a second delete only as it becomes an invalidation, some time before it
     * leaves the outbox. That one promises nothing, but it explains a load. */
    int64_t due = (call->kind == EVENT_SET ? first.reached : call->end) + delay + BATCHING;
    due = max_i64(due, court_troubled_until(court, KIND(FAULT_PAUSE) | KIND(FAULT_OVERFLOW),
                                            call->node, due, due, 1));
    due = min_i64(due + court->slack, NEVER);
    /* While it is queued its node still reads L2, so it holds there no sooner than in Redis. */
    int64_t reached = holds ? emptied_at(court, call, due) : NEVER;
    *PUSH(*list) = (struct write){call, call->begin + delay, reached, reached,
                                  taken_over_by(court, max_i64(due, first.reached), delay)};
}

/* True if the servers and every node but the writer were well from the write until then. */
static bool others_were_well(const struct court *court, const struct write *write, int64_t time) {
    const struct event *call = write->call;
    const events *faults = &court->all[EVENT_FAULT];
    int64_t since = call->begin - from_ms(court->limits->recovery_ms);
    for (size_t i = 0; i < faults->count && faults->at[i]->begin <= time; i++) {
        const struct event *fault = faults->at[i];
        if (KIND(fault->fault) & (TROUBLE | KIND(FAULT_CLOCK) | KIND(FAULT_STOP)) &&
            (fault->node != call->node || KIND(fault->fault) & SPLITS) &&
            max_i64(fault->end, fault->healed) >=
                (fault->fault == FAULT_STOP ? write->covers : since))
            return false;
    }
    return true;
}

int64_t court_reached_for(const struct court *court, const struct write *write, int64_t time) {
    int64_t reached = write->reached;
    if (write->taken_over && write->taken_over < reached && others_were_well(court, write, time))
        return write->taken_over;
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count; i++) {
        const struct event *fault = faults->at[i];
        if (fault->fault == FAULT_LOST && (!fault->node || fault->node == write->call->node) &&
            write->covers <= fault->end && reached >= fault->begin &&
            time >= max_i64(fault->from, fault->begin))
            reached = max_i64(reached, fault->healed ? fault->healed : NEVER);
    }
    return reached;
}
