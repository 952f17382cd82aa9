/* Monotonic time, in nanoseconds unless a name ends in _ms. */
#ifndef TIERCE_CLOCK_H
#define TIERCE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* Later than any real time, with room to add durations. */
#define NEVER (INT64_MAX / 4)

static inline int64_t clock_read(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(int64_t time) {
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Saturates at NEVER. */
static inline int64_t from_ms(int64_t ms) {
    return ms < NEVER / MILLISECOND ? ms * MILLISECOND : NEVER;
}

#endif
