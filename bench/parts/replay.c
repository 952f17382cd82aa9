/* Replays the keys on standard input, one a line, through the store at each capacity
 * given as an argument, and prints the hit ratios in percent. hit-ratio.py runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/entry.h"
#include "support/bench.h"
#include "tierce.h"

#define SEEDS 3

struct replay {
    struct store *store;
    size_t hits;
};

static void read_key(struct replay *replay, const char *id, size_t id_len) {
    struct key key = tierce__store_key(replay->store, 0, id, id_len);
    struct entry *entry = tierce__store_find(replay->store, &key);
    if (entry)
        entry_touch(entry);
    else if (!tierce__store_put(replay->store, &key, &(struct copy){0}))
        bench_fail("the store refused a key");
    replay->hits += entry != NULL;
}

static struct store *open_store(const char *capacity, uint64_t seed) {
    size_t entries = strtoul(capacity, NULL, 10);
    struct store *store = tierce__store_new(
        &(struct store_config){.memory_bytes = (entries + 1024) * 2 * TIERCE_MAX_ID,
                               .max_entries = entries,
                               .seed = seed});
    if (!entries || !store)
        bench_fail("cannot make a store of %s entries", capacity);
    return store;
}

int main(int argc, char **argv) {
    if (argc < 2)
        bench_fail("usage: %s CAPACITY... < TRACE", argv[0]);
    size_t count = (size_t)(argc - 1) * SEEDS, reads = 0, room = 0;
    struct replay *replays = bench_alloc(count, sizeof *replays);
    for (size_t i = 0; i < count; i++)
        replays[i].store = open_store(argv[1 + i / SEEDS], i % SEEDS);

    char *line = NULL;
    while (getline(&line, &room, stdin) > 0) {
        size_t id_len = strcspn(line, "\r\n");
        if (id_len > TIERCE_MAX_ID)
            bench_fail("key %zu is longer than %d bytes", reads + 1, TIERCE_MAX_ID);
        reads += id_len > 0;
        for (size_t i = 0; id_len && i < count; i++)
            read_key(&replays[i], line, id_len);
    }
    if (!reads)
        bench_fail("the trace has no keys");

    for (size_t i = 0, hits = 0; i < count; i++) {
        hits = (i % SEEDS ? hits : 0) + replays[i].hits;
        if (i % SEEDS == SEEDS - 1)
            printf("%.4f\n", 100.0 * (double)hits / SEEDS / (double)reads);
        tierce__store_free(replays[i].store);
    }
    free(line);
    free(replays);
    return 0;
}
