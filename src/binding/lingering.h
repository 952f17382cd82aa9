/* A Redis on this host answers in less time than a sleep and its wake-up take, so a lone call may
 * stay awake for its reply. With any other Redis, or when other programs want the processor, it
 * soon does so only once in a thousand calls. */
#ifndef TIERCE_LINGERING_H
#define TIERCE_LINGERING_H

#include "base/clock.h"

#define LONGEST_LINGERING (100 * MICROSECOND)
enum { MOST_CALLS_WITHOUT_LINGERING = 1024 };

/* From {0}. */
struct lingering {
    int64_t until;
    unsigned backoff, calls_to_skip;
};

/* False if this call is to sleep at once. */
static inline bool lingering_begin(struct lingering *lingering) {
    if (lingering->calls_to_skip) {
        lingering->calls_to_skip--;
        return false;
    }
    lingering->until = clock_now() + LONGEST_LINGERING;
    return true;
}

static inline bool lingering_goes_on(const struct lingering *lingering) {
    return clock_now() < lingering->until;
}

static inline void lingering_end(struct lingering *lingering, bool was_answered) {
    bool paid_off = was_answered && clock_now() < lingering->until + LONGEST_LINGERING;
    lingering->backoff =
        paid_off ? lingering->backoff / 2
                 : (unsigned)min_i64(4 * lingering->backoff + 1, MOST_CALLS_WITHOUT_LINGERING);
    lingering->calls_to_skip = paid_off ? 0 : lingering->backoff - 1;
}

#endif
