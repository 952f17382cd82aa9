/* A snapshot for each second of the last quarter of an hour, so that a page which is opened after
 * the trouble began still shows its start. */
#ifndef TIERCE_SERVER_ADMIN_HISTORY_H
#define TIERCE_SERVER_ADMIN_HISTORY_H

#include "base/histogram.h"

enum { HISTORY_SIZE = 901, RECENT_SECONDS = 3 };

struct moment {
    int64_t at;
    tierce_snapshot stats;
};

struct history {
    struct moment moments[HISTORY_SIZE];
    size_t recorded;
};

/* What happened between two moments. Its counters and histograms are differences, and its gauges
 * are those of the end. */
struct span {
    double seconds;
    tierce_snapshot stats;
};

struct moment moment_now(tierce *cache);
void history_record(struct history *history, tierce *cache);

size_t history_count(const struct history *history);
const struct moment *history_at(const struct history *history, size_t index); /* oldest first */

struct span span_between(const struct moment *start, const struct moment *end);

/* The last few seconds before `now`. */
struct span history_recent(const struct history *history, const struct moment *now);

uint64_t count_reads(const tierce_snapshot *stats);

/* As Prometheus estimates it. Negative for an empty histogram. */
double histogram_quantile_ms(const tierce_histogram *histogram, double quantile);

#endif
