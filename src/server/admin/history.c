#include "server/admin/history.h"

#include "base/clock.h"

struct moment moment_now(tierce *cache) {
    struct moment moment = {clock_now(), TIERCE_INIT(tierce_snapshot)};
    tierce_stats(cache, &moment.stats);
    return moment;
}

void history_record(struct history *history, tierce *cache) {
    history->moments[history->recorded++ % HISTORY_SIZE] = moment_now(cache);
}

size_t history_count(const struct history *history) {
    return history->recorded < HISTORY_SIZE ? history->recorded : HISTORY_SIZE;
}

const struct moment *history_at(const struct history *history, size_t index) {
    return &history->moments[(history->recorded - history_count(history) + index) % HISTORY_SIZE];
}

struct span span_between(const struct moment *start, const struct moment *end) {
    struct span span = {(double)max_i64(end->at - start->at, MILLISECOND) / SECOND, end->stats};
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (metric->type == TIERCE_GAUGE)
            continue;
        uint64_t *to = (uint64_t *)((char *)&span.stats + metric->offset);
        const uint64_t *from = (const uint64_t *)((const char *)&start->stats + metric->offset);
        size_t words = metric->type == TIERCE_COUNTER ? 1 : sizeof(tierce_histogram) / sizeof *to;
        for (size_t word = 0; word < words; word++)
            to[word] = to[word] > from[word] ? to[word] - from[word] : 0;
    }
    return span;
}

struct span history_recent(const struct history *history, const struct moment *now) {
    size_t index = history_count(history) - 1;
    while (index && now->at - history_at(history, index)->at < RECENT_SECONDS * SECOND)
        index--;
    return span_between(history_at(history, index), now);
}

uint64_t count_reads(const tierce_snapshot *stats) {
    return stats->l1_hits + stats->l2_hits + stats->origin_answers + stats->filtered +
           stats->fallbacks + stats->errors + stats->misses;
}

double histogram_quantile_ms(const tierce_histogram *histogram, double quantile) {
    double rank = quantile * (double)histogram_count(histogram);
    if (rank == 0)
        return -1;
    double lower = 0;
    for (int i = 0; i < TIERCE_BUCKETS - 1; i++) {
        double upper = 0.125 * (1 << i);
        double count = (double)histogram->buckets[i];
        if (rank <= count)
            return lower + (upper - lower) * rank / count;
        rank -= count;
        lower = upper;
    }
    return lower;
}
