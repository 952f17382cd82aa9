/* A histogram of times, exact to 2%. From {0}; threads and processes may share one. */
#ifndef TIERCE_DRILL_LATENCY_H
#define TIERCE_DRILL_LATENCY_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Each doubling of time is cut into LATENCY_STEPS buckets. */
enum { LATENCY_BITS = 5, LATENCY_STEPS = 1 << LATENCY_BITS, LATENCY_BUCKETS = 64 * LATENCY_STEPS };

struct latency {
    _Atomic uint64_t buckets[LATENCY_BUCKETS];
};

static inline void latency_add(struct latency *latency, int64_t time) {
    unsigned shift = 63 - LATENCY_BITS - (unsigned)__builtin_clzll((uint64_t)time | LATENCY_STEPS);
    latency->buckets[(size_t)shift * LATENCY_STEPS + ((uint64_t)time >> shift)]++;
}

static inline uint64_t latency_count(const struct latency *latency) {
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        count += latency->buckets[i];
    return count;
}

/* The time within which this share of them ended. */
static inline int64_t latency_at(const struct latency *latency, double share) {
    double wanted = share * (double)latency_count(latency);
    size_t bucket = 0;
    for (uint64_t seen = latency->buckets[0]; (double)seen < wanted;)
        seen += latency->buckets[++bucket];
    size_t shift = bucket < LATENCY_STEPS ? 0 : bucket / LATENCY_STEPS - 1;
    return (int64_t)(((bucket - shift * LATENCY_STEPS) << shift) + (UINT64_C(1) << shift) / 2);
}

#endif
