/* The most read keys of a space, estimated from samples in bounded memory.
 * It reads no clock and takes no lock; times are milliseconds of the owner's. */
#ifndef TIERCE_HOT_H
#define TIERCE_HOT_H

#include "store/store.h"

#define SAMPLER_BUSY 16 /* a sampler is busy from this many samples in a stage */

/* One thread's choice of reads. It takes all of them while they are few, and then an ever
 * smaller share, so that its cost in a second is bounded. It goes by the owner's count of
 * hits, so a hit has nothing more to count. Start from {0}. */
struct sampler {
    int64_t stage_ends; /* `interval` is chosen anew for each stage, of up to a second */
    uint64_t due;       /* the count of hits at the next sample */
    uint32_t interval;  /* the mean number of reads from one sample to the next */
    uint32_t samples;   /* in this stage */
    uint64_t random;
};

/* Call this before each read. If it is true, call tierce__sampler_take for that read. */
static inline bool sampler_is_due(const struct sampler *sampler, uint64_t hits, int64_t now) {
    return hits == sampler->due || now >= sampler->stage_ends;
}

/* Returns the number of reads that this one stands for. `sharing` is the number of samplers
 * that are busy and share one allowance with this one. */
uint32_t tierce__sampler_take(struct sampler *sampler, uint64_t hits, int64_t now,
                              uint32_t sharing);

/* Call this after each read that is not a hit, so that it too brings the next sample nearer. */
static inline void sampler_note_miss(struct sampler *sampler) {
    sampler->due--;
}

#define HOT_LEAST_BYTES 1024

struct hot;

struct hot_key {
    const char *id;
    size_t id_len;
    double reads_per_second;
};

/* It never holds more than `bytes`. NULL if memory is short. */
struct hot *tierce__hot_new(size_t bytes, int64_t now);
void tierce__hot_free(struct hot *hot);

void tierce__hot_count(struct hot *hot, const struct key *key, uint32_t reads, int64_t now);

/* Up to `*count` keys, hottest first, in one allocation for the caller to free.
 * NULL if memory is short. */
struct hot_key *tierce__hot_list(struct hot *hot, size_t *count, int64_t now);

#endif
