#include "court.h"

#include "base/bytes.h"

enum { MOST_REPORTED = 10 };

void court_convict(struct court *court, const char *promise, const char *why,
                   const struct event *event, const struct event *against) {
    if (!court->judgement.violations++)
        court->judgement.first = promise;
    if (!court->report || court->judgement.violations > MOST_REPORTED)
        return;
    fprintf(court->report, "%s: %s\n    ", promise, why);
    event_print(court->report, event);
    if (against) {
        fputs("    ", court->report);
        event_print(court->report, against);
    }
}

int64_t court_troubled_until(const struct court *court, unsigned kinds, int node, int64_t begin,
                             int64_t end, int64_t lingering) {
    int64_t until = 0;
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count && faults->at[i]->begin <= max_i64(end, until); i++) {
        const struct event *fault = faults->at[i];
        int64_t over = max_i64(fault->end, fault->healed) + lingering;
        if (kinds & KIND(fault->fault) && over >= begin &&
            (!node || !fault->node || fault->node == node || SPLITS & KIND(fault->fault)))
            until = max_i64(until, over);
    }
    return until;
}

bool court_was_troubled(const struct court *court, int node, int64_t begin, int64_t end) {
    return court_troubled_until(court, TROUBLE, node, begin, end,
                                from_ms(court->limits->recovery_ms));
}

bool court_was_in(const struct court *court, enum fault_kind kind, const struct event *event) {
    return court_troubled_until(court, KIND(kind), event->node, event->begin, event->end, 0);
}

bool court_may_clear_for_lost_keys(const struct court *court, int64_t begin, int64_t end) {
    return !court->limits->log_holds_all &&
           court_troubled_until(court, KIND(FAULT_STOP), 0, begin, end, LATEST_TAKEOVER);
}

bool commit_has_tag(const struct event *commit, const char *tag) {
    struct bytes tags = bytes_of(commit && commit->tags ? commit->tags : "");
    while (tags.size)
        if (bytes_equal(bytes_split(&tags, ','), bytes_of(tag)))
            return true;
    return false;
}
