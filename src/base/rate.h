/* A rate limit that allows a tenth of a second's worth at once. From {0} it allows everything. */
#ifndef TIERCE_RATE_H
#define TIERCE_RATE_H

#include <stdbool.h>

#include "base/clock.h"

struct rate {
    int64_t interval;
    int64_t next_at;
};

static inline void rate_set(struct rate *rate, int64_t per_second) {
    rate->interval = per_second > 0 ? (SECOND + per_second - 1) / per_second : 0;
}

static inline bool rate_take(struct rate *rate, int64_t now) {
    if (now < rate->next_at)
        return false;
    int64_t saved = max_i64(SECOND / 10 - rate->interval, 0);
    rate->next_at = max_i64(rate->next_at, now - saved) + rate->interval;
    return true;
}

#endif
