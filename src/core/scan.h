/* One pass of a scanner over a space's ids, which becomes a Bloom filter. It
 * belongs to the worker that runs it, apart from `cancelled`. */
#ifndef TIERCE_SCAN_H
#define TIERCE_SCAN_H

#include "core/bloom.h"
#include "core/state.h"

struct tierce_scan {
    tierce_scanner scanner;
    struct job *job;
    atomic_bool cancelled;
    int64_t error_ppm;
    size_t most_bytes; /* of the filter */
    uint64_t count;
    struct bloom bloom; /* planned ahead if an earlier scan gave the count */
    /* Otherwise the hashes are kept until it is known, as far as they fit. */
    struct buffer hashes;
    size_t most_hash_bytes;
    int result;
    char error[ERROR_SIZE];
};

/* Runs the scanner, outside a step. It may succeed with no bits, and only the count. */
int tierce__scan_run(tierce_scan *scan);

#endif
