#ifndef TIERCE_HISTOGRAM_H
#define TIERCE_HISTOGRAM_H

#include "base/clock.h"
#include "tierce.h"

static inline void histogram_add(tierce_histogram *histogram, int64_t duration) {
    int64_t us = max_i64(duration, 0) / MICROSECOND;
    int bucket = 0;
    while (bucket < TIERCE_BUCKETS - 1 && us > INT64_C(125) << bucket)
        bucket++;
    histogram->buckets[bucket]++;
    histogram->sum_us += (uint64_t)us;
}

static inline uint64_t histogram_count(const tierce_histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i < TIERCE_BUCKETS; i++)
        count += histogram->buckets[i];
    return count;
}

#endif
