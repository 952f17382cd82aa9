/* L1 hits without the lock, and each thread's own part of a cache. */
#ifndef TIERCE_HIT_H
#define TIERCE_HIT_H

#include "runtime/cache.h"

int tierce__hits_start(tierce *cache);
void tierce__hits_free(tierce *cache);

/* TIERCE_OK or TIERCE_ABSENT with `value` filled, an error for bad arguments,
 * or TIERCE_MISS with `key` set for tierce__read. Every read starts here once. */
int tierce__hit(tierce_space *space, const char *id, size_t id_len, enum role role,
                tierce_value *value, struct key *key);

/* Inside a step: adds the hits that threads counted for themselves. */
void tierce__count_hits(const tierce_space *space, tierce_snapshot *snapshot);

struct read_order {
    enum role role;
    int64_t timeout_ms;
    tierce_loader loader;
    void *user;
    tierce_load **load;
    bool refreshes;
};

/* misses.c: the rest of a read that hit.c could not answer. */
int tierce__read_missed(tierce_space *space, const struct key *key, tierce_value *value,
                        const struct read_order *order);
/* The same for those of a batch whose result is TIERCE_MISS. Returns the first error. */
int tierce__get_many_missed(tierce_space *space, const tierce_id *ids, size_t count,
                            tierce_value *values, int *results);

#endif
