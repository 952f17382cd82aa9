/* Sorts a history, and brings each of its events before the court. */
#include "oracle.h"

#include "court.h"

static int by_beginning(const void *a, const void *b) {
    const struct event *one = *(const struct event *const *)a;
    const struct event *other = *(const struct event *const *)b;
    if (one->begin != other->begin)
        return one->begin < other->begin ? -1 : 1;
    return (one > other) - (one < other);
}

static bool names_a_key(enum event_kind kind) {
    return kind == EVENT_COMMIT || kind == EVENT_INVALIDATE || kind == EVENT_SET ||
           kind == EVENT_READ || kind == EVENT_LOAD || kind == EVENT_STORED;
}

static void file_event(struct court *court, const struct event *event) {
    struct key *key = key_of(court, event);
    for (size_t i = 0; !key->space.name && i < court->history->spaces.count; i++)
        if (is_under(event->name, court->history->spaces.at[i].name))
            key->space = court->history->spaces.at[i];
    if (event->end < event->begin || (names_a_key(event->kind) && !key->space.name)) {
        court_convict(court, "history", "it ends before it begins, or has no space", event, NULL);
        return;
    }
    *PUSH(court->all[event->kind]) = event;
    if (event->kind == EVENT_COMMIT)
        *PUSH(key->commits) = event;
    else if (event->kind == EVENT_SET)
        *PUSH(key->sets) = event;
    else if (event->kind == EVENT_LOAD)
        *PUSH(key->loads) = event;
    else if (event->kind == EVENT_READ)
        *PUSH(key->reads) = event;
}

static void judge_event(struct court *court, const struct event *event) {
    if (event->kind == EVENT_READ)
        court_judge_read(court, event);
    else if (event->kind == EVENT_STORED)
        court_judge_stored(court, event);
    else if (event->kind == EVENT_MEMORY && event->bytes > court->limits->memory_bytes)
        court_convict(court, "P8", "memory went past its budget", event, NULL);
    else if (event->kind == EVENT_MEMORY && event->uncounted)
        court_convict(court, "P8", "memory was not counted against the budget", event, NULL);
    else if (event->kind >= EVENT_INVALIDATE && event->kind <= EVENT_CLEAR && event->result >= 0 &&
             event->end - event->begin >
                 from_ms(court->limits->redis_timeout_ms) + court->overrun &&
             !court_was_in(court, FAULT_PAUSE, event))
        court_convict(court, "P6", "a write outlasted redis_timeout", event, NULL);
}

static void hear(struct court *court, const events *all) {
    for (size_t i = 0; i < all->count; i++)
        file_event(court, all->at[i]);
    if (court->judgement.violations)
        return;
    for (size_t i = 0; i < all->count; i++) {
        const struct event *event = all->at[i];
        if (event->kind >= EVENT_INVALIDATE && event->kind <= EVENT_CLEAR)
            court_note_write(court, event,
                             names_a_key(event->kind) ? &key_of(court, event)->writes
                                                      : &court->marks);
        else if (event->kind == EVENT_FAULT && event->fault == FAULT_OVERFLOW) /* a clear */
            *PUSH(court->marks) = (struct write){event, event->begin, NEVER, event->end, 0};
    }
    for (size_t i = 0; i < all->count; i++)
        judge_event(court, all->at[i]);
    court_judge_loads(court);
    if (court->limits->complete) {
        court_judge_calm(court);
        court_judge_rates(court);
    }
}

struct judgement oracle_judge(struct history *history, FILE *report) {
    struct court court = {
        .history = history,
        .limits = &history->limits,
        .slack = from_ms(history->limits.slack_ms),
        .overrun = from_ms(history->limits.slack_ms + history->limits.overrun_ms) + MICROSECOND,
        .max_lag = from_ms(history->limits.max_lag_ms),
        .keys = must(calloc(history->names.count + 1, sizeof(struct key))),
        .report = report};
    events all = {0};
    for (size_t i = 0; i < history->events.count; i++)
        *PUSH(all) = &history->events.at[i];
    if (all.count)
        qsort(all.at, all.count, sizeof(const struct event *), by_beginning);
    hear(&court, &all);

    for (size_t i = 0; i < history->names.count; i++) {
        free(court.keys[i].commits.at);
        free(court.keys[i].sets.at);
        free(court.keys[i].loads.at);
        free(court.keys[i].reads.at);
        free(court.keys[i].writes.at);
    }
    for (size_t i = 0; i < EVENT_KINDS; i++)
        free(court.all[i].at);
    free(court.keys);
    free(court.marks.at);
    free(all.at);
    return court.judgement;
}
