/* The key filter of a space: a Bloom filter of its ids. One node scans the origin and shares the
 * bits through Redis, with the log cursors from before the scan. Every node adds the keys that the
 * logs name from there on. It knows nothing of flights. */
#ifndef TIERCE_FILTER_H
#define TIERCE_FILTER_H

#include "core/filter/bloom.h"
#include "core/origin/origin.h"

int tierce__filter_open(tierce_space *space);
void tierce__filter_free(tierce_space *space);

/* Turns the filter off, if there is one, until it has been built or fetched again. */
void tierce__filter_lose(tierce_space *space);

/* True if the id, or a prefix of it that was scanned or invalidated, may be in the bits. */
static inline bool filter_passes(const tierce_space *space, const struct bloom *bloom,
                                 struct bytes id) {
    for (unsigned depths = atomic_load_explicit(&space->filter_depths, memory_order_relaxed);
         depths; depths &= depths - 1)
        if (bloom_has(bloom, bloom_hash(leading_parts(id, (size_t)__builtin_ctz(depths)))))
            return true;
    return false;
}

/* Takes an id, or a prefix of ids. */
void tierce__filter_add(struct filter *filter, struct bytes id);
bool tierce__filter_is_ready(const struct filter *filter);

/* DOUBTS: it would refuse, but this id is one of the few that are checked at the origin. */
enum filter_answer { FILTER_PASSES, FILTER_REFUSES, FILTER_DOUBTS };
enum filter_answer tierce__filter_ask(struct filter *filter, struct bytes id);

/* Reports that an id which was doubted has a row. */
void tierce__filter_found(struct filter *filter, struct bytes id);

/* Runs the scanner, outside a step. Report its result inside one, which frees its job. */
int tierce__scan_run(tierce_scan *scan);
void tierce__scan_returned(tierce_scan *scan, int result);

#endif
