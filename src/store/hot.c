/* Counters in sets of eight. A key that finds its set full wears down the weakest
 * counter and takes it when it is spent, so a count is never an overestimate. All
 * counts fade exponentially, which makes them rates. */
#include "store/hot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

#define STAGE_MS 1000
/* A sampler may take an allowance of samples in each stage, and aims at half of it. A stage ends
 * early when the allowance is spent, and the sooner that is, the more the interval grows. */
#define MOST_ALLOWANCE 16384
#define SHARED_ALLOWANCE 32768

#define WAYS 8
#define FADE_MS 10000.0 /* a count falls to 1/e in this time */
#define FADE_STEP_MS 250
#define LEAST_AGE_MS 1000.0
#define LEAST_COUNT 0.1F
#define MALLOC_OVERHEAD 24

uint32_t tierce__sampler_take(struct sampler *sampler, uint64_t hits, int64_t now,
                              uint32_t sharing) {
    uint32_t share = sharing > 2 ? SHARED_ALLOWANCE / sharing : MOST_ALLOWANCE;
    uint32_t allowance = share > 4 * SAMPLER_BUSY ? share : 4 * SAMPLER_BUSY;
    uint32_t reads = hits == sampler->due && sampler->interval ? sampler->interval : 1;
    bool stage_is_over = now >= sampler->stage_ends;
    if (stage_is_over || ++sampler->samples >= allowance) {
        uint64_t stage_reads = (uint64_t)sampler->samples * sampler->interval;
        uint64_t stages = 1 + (uint64_t)(now - sampler->stage_ends + STAGE_MS / 2) / STAGE_MS;
        int64_t took = STAGE_MS - (sampler->stage_ends - now);
        uint32_t growth = took < STAGE_MS / 4 ? 8 : took < STAGE_MS / 2 ? 4 : 2;
        sampler->interval = stage_is_over ? (uint32_t)(1 + 2 * stage_reads / allowance / stages)
                                          : sampler->interval * growth;
        sampler->samples = 0;
        sampler->stage_ends = now + STAGE_MS;
    }
    /* The gaps are random, so that keys which are read in a cycle cannot fall in step with them. */
    sampler->due = hits + 1 + random_next(&sampler->random) % (2 * sampler->interval - 1);
    return reads;
}

struct stored_id {
    uint16_t size;
    char bytes[];
};

struct key_counter {
    uint32_t fingerprint;
    float count;
    struct stored_id *id; /* NULL while hotter keys take all the room for ids */
};

struct hot {
    int64_t began_at, faded_at;
    size_t id_room;
    float least_count_with_id; /* no counter that has an id counts less than this */
    size_t size;
    struct key_counter counters[];
};

struct hot *tierce__hot_new(size_t bytes, int64_t now) {
    size_t size = bytes / 4 / (WAYS * sizeof(struct key_counter)) * WAYS;
    size_t own = sizeof(struct hot) + size * sizeof(struct key_counter);
    struct hot *hot = calloc(1, own);
    if (hot)
        *hot = (struct hot){.began_at = now, .faded_at = now, .id_room = bytes - own, .size = size};
    return hot;
}

void tierce__hot_free(struct hot *hot) {
    for (size_t i = 0; hot && i < hot->size; i++)
        free(hot->counters[i].id);
    free(hot);
}

static size_t cost_of_id(size_t size) {
    return sizeof(struct stored_id) + size + MALLOC_OVERHEAD;
}

static void forget_id(struct hot *hot, struct key_counter *counter) {
    if (counter->id)
        hot->id_room += cost_of_id(counter->id->size);
    free(counter->id);
    counter->id = NULL;
}

static bool make_room_for_id(struct hot *hot, size_t cost, float count) {
    while (hot->id_room < cost) {
        if (count <= hot->least_count_with_id)
            return false;
        struct key_counter *weakest = NULL;
        for (struct key_counter *at = hot->counters; at < hot->counters + hot->size; at++)
            if (at->id && (!weakest || at->count < weakest->count))
                weakest = at;
        if (!weakest)
            return false;
        hot->least_count_with_id = weakest->count;
        if (weakest->count < count)
            forget_id(hot, weakest);
    }
    return true;
}

static void remember_id(struct hot *hot, struct key_counter *counter, const struct key *key) {
    if (!make_room_for_id(hot, cost_of_id(key->id_len), counter->count))
        return;
    counter->id = malloc(sizeof *counter->id + key->id_len);
    if (!counter->id)
        return;
    hot->id_room -= cost_of_id(key->id_len);
    hot->least_count_with_id = fminf(hot->least_count_with_id, counter->count);
    counter->id->size = key->id_len;
    if (key->id_len)
        memcpy(counter->id->bytes, key->id, key->id_len);
}

static void fade(struct hot *hot, int64_t now) {
    if (now < hot->faded_at + FADE_STEP_MS)
        return;
    float factor = (float)exp((double)(hot->faded_at - now) / FADE_MS);
    bool any = false;
    for (struct key_counter *at = hot->counters; at < hot->counters + hot->size; at++) {
        at->count = at->count * factor < LEAST_COUNT ? 0 : at->count * factor;
        any |= at->count > 0;
    }
    hot->least_count_with_id *= factor;
    hot->faded_at = now;
    if (!any)
        hot->began_at = now;
}

void tierce__hot_count(struct hot *hot, const struct key *key, uint32_t reads, int64_t now) {
    fade(hot, now);
    uint32_t fingerprint = (uint32_t)key->hash;
    struct key_counter *set = &hot->counters[((key->hash >> 32) * (hot->size / WAYS) >> 32) * WAYS];
    struct key_counter *counter = set;
    for (struct key_counter *at = set; at < set + WAYS && counter->fingerprint != fingerprint; at++)
        if (at->fingerprint == fingerprint || at->count < counter->count)
            counter = at;

    if (counter->fingerprint == fingerprint) {
        counter->count += (float)reads;
    } else if (counter->count > (float)reads) {
        counter->count -= (float)reads;
        return;
    } else {
        forget_id(hot, counter);
        *counter = (struct key_counter){.fingerprint = fingerprint, .count = (float)reads};
    }
    if (!counter->id)
        remember_id(hot, counter, key);
}

static int hotter_first(const void *a, const void *b) {
    const struct hot_key *left = a, *right = b;
    return (left->reads_per_second < right->reads_per_second) -
           (left->reads_per_second > right->reads_per_second);
}

struct hot_key *tierce__hot_list(struct hot *hot, size_t *count, int64_t now) {
    fade(hot, now);
    size_t id_bytes = 0, found = 0;
    for (size_t i = 0; i < hot->size; i++)
        id_bytes += hot->counters[i].id ? hot->counters[i].id->size + 1U : 0;
    struct hot_key *keys = calloc(1, (hot->size + 1) * sizeof *keys + id_bytes);
    if (!keys)
        return NULL;

    /* A young count has had less than the whole fading time to build up. */
    double age_ms = fmax((double)(now - hot->began_at), LEAST_AGE_MS);
    double seconds = FADE_MS / 1000 * (1 - exp(-age_ms / FADE_MS));
    char *ids = (char *)&keys[hot->size];
    for (struct key_counter *at = hot->counters; at < hot->counters + hot->size; at++) {
        if (!at->id || at->count == 0)
            continue;
        memcpy(ids, at->id->bytes, at->id->size);
        keys[found++] = (struct hot_key){ids, at->id->size, at->count / seconds};
        ids += at->id->size + 1;
    }
    qsort(keys, found, sizeof *keys, hotter_first);
    *count = found < *count ? found : *count;
    return keys;
}
