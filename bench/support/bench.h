/* What the benchmarks share. A benchmark that meets an error says why and exits. */
#ifndef TIERCE_BENCH_H
#define TIERCE_BENCH_H

#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/list.h"

_Noreturn void bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed. */
void *bench_alloc(size_t count, size_t size);

/* Sorts the figures. */
double bench_median(double *figures, size_t count);

size_t bench_resident_bytes(void);

/* Runs `work` on that many threads, released together. Returns the seconds until the last ends. */
double bench_threads(size_t threads, void (*work)(size_t thread, void *user), void *user);

/* `count` draws from [0, keys), in which the key of rank r has weight r^-exponent.
 * Ranks are dealt to keys at random. The caller frees them. */
uint32_t *bench_zipf(size_t count, uint32_t keys, double exponent, uint64_t seed);

#endif
