/* Timers on the owner's clock, in an intrusive pairing heap: arming one never allocates. */
#ifndef TIERCE_TIMERS_H
#define TIERCE_TIMERS_H

#include <stdbool.h>

#include "base/clock.h"

struct timer {
    struct timer *child, *sibling;
    struct timer **from; /* the pointer that leads here; NULL while not armed */
    int64_t at;
    void (*fire)(struct timer *timer); /* NULL if it only has to bring about a step */
};

struct timers {
    struct timer *first;
    int64_t now;
};

/* Moves a timer that is already armed. */
void tierce__timer_set(struct timers *timers, struct timer *timer, int64_t at);
void tierce__timer_stop(struct timer *timer);

/* Fires every timer that is due at `now`. */
void tierce__timers_run(struct timers *timers);

static inline bool timer_armed(const struct timer *timer) {
    return timer->from;
}

/* Makes sure that the timer fires no later than `at`. */
static inline void timer_set_by(struct timers *timers, struct timer *timer, int64_t at) {
    if (!timer_armed(timer) || at < timer->at)
        tierce__timer_set(timers, timer, at);
}

static inline int64_t timers_next(const struct timers *timers) {
    return timers->first ? timers->first->at : NEVER;
}

#endif
