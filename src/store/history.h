/* What eviction remembers about keys, held or not: how often each was asked for
 * (a count-min sketch that fades), and which were lately dropped from where. */
#ifndef TIERCE_HISTORY_H
#define TIERCE_HISTORY_H

#include <stdint.h>

#include "store/region.h"

/* The part of the cache from which a key was evicted. */
enum exit { EXIT_WINDOW, EXIT_MAIN, EXITS };

struct history {
    struct region region;
    size_t entries;   /* the cache size that it is made for; 0: it remembers nothing */
    size_t blocks;    /* cache lines of 4 rows of 32 4-bit counters */
    size_t ghosts;    /* how many evicted keys it remembers for each exit */
    size_t additions; /* since the last halving began */
    size_t unhalved;  /* blocks that this halving has yet to visit */
    size_t bytes;
};

size_t tierce__history_size(size_t entries);

/* Sizes it for a cache of this many entries, and forgets everything. */
void tierce__history_resize(struct history *history, size_t entries);

void tierce__history_prefetch(const struct history *history, uint64_t hash);
void tierce__history_add(struct history *history, uint64_t hash, unsigned count);
unsigned tierce__history_estimate(const struct history *history, uint64_t hash);

void tierce__history_note_exit(struct history *history, enum exit exit, uint64_t hash);

/* True if the key was lately evicted from that part, which is then forgotten. */
bool tierce__history_take_exit(struct history *history, enum exit exit, uint64_t hash);

#endif
