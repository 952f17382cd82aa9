/* Which of the ids 1 to `count` a read asks for. The same read always asks for the same. */
#ifndef TIERCE_DRILL_TRAFFIC_H
#define TIERCE_DRILL_TRAFFIC_H

#include <math.h>

#include "base/hash.h"

static inline double pick_fraction(int64_t read) {
    return (double)(hash_bytes(&read, sizeof read, 0) >> 11) * 0x1p-53;
}

static inline int64_t pick_any(int64_t read, int64_t count) {
    return 1 + (int64_t)(pick_fraction(read) * (double)count);
}

/* Close to Zipf's law: id n gets a share in proportion to 1/n. */
static inline int64_t pick_popular(int64_t read, int64_t count) {
    return (int64_t)pow((double)count + 1, pick_fraction(read));
}

#endif
