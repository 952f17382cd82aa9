/* The cost of finding a key's shard, and how evenly rings share their keys. */
#include <math.h>
#include <stdio.h>

#include "redis/ring.h"
#include "support/bench.h"
#include "tierce.h"

enum { KEYS = 1 << 20, KEY_BYTES = 24, ROUNDS = 5 };

static char keys[KEYS][KEY_BYTES];
static uint8_t key_sizes[KEYS];

static struct ring *ring_of(size_t count) {
    char names[MAX_SHARDS][32];
    struct ring draft = {.version = 1, .count = count};
    for (size_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof names[i], "redis://10.0.0.%zu:6379", i + 1);
        draft.members[i] = (struct ring_member){bytes_of(names[i]), bytes_of(names[i]), 1, 1};
    }
    struct ring *ring = tierce__ring_make(&draft);
    if (!ring)
        bench_fail("%s", tierce_error());
    return ring;
}

static size_t owner(const struct ring *ring, size_t key) {
    return tierce__ring_owner(ring, (struct bytes){keys[key], key_sizes[key]});
}

static void measure(size_t count) {
    struct ring *smaller = ring_of(count - 1);
    int64_t began = clock_now();
    struct ring *ring = ring_of(count);
    double build_ms = (double)(clock_now() - began) / MILLISECOND;

    size_t owned[MAX_SHARDS] = {0};
    double nanoseconds[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        began = clock_now();
        for (size_t key = 0; key < KEYS; key++)
            owned[owner(ring, key)]++;
        nanoseconds[round] = (double)(clock_now() - began) / KEYS;
    }
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += pow((double)(owned[i] * count) / (KEYS * ROUNDS) - 1, 2);
    size_t moved = 0;
    for (size_t key = 0; key < KEYS; key++)
        moved += !bytes_equal(ring->members[owner(ring, key)].name,
                              smaller->members[owner(smaller, key)].name);
    printf("%6zu %11.1f %9.2f%% %11.3f/N %9.1f\n", count, bench_median(nanoseconds, ROUNDS),
           100 * sqrt(squares / (double)count), (double)(moved * count) / KEYS, build_ms);
    tierce__ring_free(ring);
    tierce__ring_free(smaller);
}

int main(void) {
    for (size_t key = 0; key < KEYS; key++)
        key_sizes[key] = (uint8_t)snprintf(keys[key], KEY_BYTES, "order:detail:%zu", key);
    printf("%d keys. Spread is the standard deviation of a shard's share; moved, the keys that\n"
           "change shard when the last one is added or removed.\n\n",
           KEYS);
    printf("%6s %11s %10s %13s %9s\n", "shards", "look-up ns", "spread", "moved", "build ms");
    const size_t counts[] = {3, 4, 8, 16, 32};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        measure(counts[i]);
    return 0;
}
