/* What a read from L1 costs on a bad night, beside a plain hit. Each case has a cache of its own,
 * and they take turns. The arguments are the number of keys and the size of a value. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/nodes.h"

enum { READS = 1 << 21, ROUNDS = 15, SHORT_LAG_MS = 200, HOUR_MS = 3600000 };

struct trial {
    const char *name;
    tierce *cache;
    tierce_space *space;
    char (*ids)[BENCH_ID_SIZE];
    int expected;
    double nanoseconds[ROUNDS];
};

static size_t keys = 10000, value_size = 100;
static uint32_t *draws;

static int load(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len;
    return tierce_load_value(load, user, value_size);
}

static int scan(tierce_scan *scan, void *user) {
    (void)user;
    char id[BENCH_ID_SIZE];
    for (size_t i = 0; i < keys; i++) {
        bench_id(id, 50000000 + i);
        tierce_scan_id(scan, id, sizeof id);
    }
    return TIERCE_OK;
}

static int load_nothing(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    return tierce_load_absent(load);
}

static tierce_snapshot stats_of(const struct trial *trial) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    bench_check(tierce_stats(trial->cache, &stats));
    return stats;
}

static bool is_ready(void *trial) {
    tierce_snapshot stats = stats_of(trial);
    return stats.redis_up == stats.shards &&
           (((struct trial *)trial)->expected == TIERCE_OK || stats.filter_ready);
}

/* Every id that it takes lives on the ring's first shard. */
static void open_trial(struct trial *trial, const char *url, int64_t max_lag_ms, bool has_redis) {
    bool filters = trial->expected == TIERCE_ABSENT;
    bench_check(tierce_open(&trial->cache, TIERCE_OPTIONS(.redis = url, .max_lag_ms = max_lag_ms,
                                                          .memory_bytes = 1 << 30)));
    bench_check(tierce_space_open(
        &trial->space, trial->cache, "bench",
        TIERCE_SPACE_OPTIONS(.load = filters ? load_nothing : load, .scan = filters ? scan : NULL,
                             .user = bench_alloc(1, value_size), .l1_ttl_ms = TIERCE_OFF)));
    if (has_redis && !lab_wait(is_ready, trial, 10000))
        bench_fail("%s: Redis is not in use", trial->name);
    trial->ids = bench_alloc(keys, BENCH_ID_SIZE);
    tierce_value value = {0};
    for (size_t taken = 0, number = 0; taken < keys; number++) {
        tierce_key_info info = TIERCE_INIT(tierce_key_info);
        bench_id(trial->ids[taken], number);
        if (strchr(url, ' '))
            bench_check(tierce_inspect(trial->space, trial->ids[taken], BENCH_ID_SIZE, &info));
        if (info.shard == 0)
            bench_check(tierce_get(trial->space, trial->ids[taken++], BENCH_ID_SIZE, &value));
    }
    tierce_value_free(&value);
}

static void read_all(size_t thread, void *user) {
    const struct trial *trial = user;
    tierce_value value = {0};
    for (size_t i = 0; i < READS; i++) {
        const char *id = trial->ids[draws[(i + thread * READS / 2) % READS]];
        if (tierce_get(trial->space, id, BENCH_ID_SIZE, &value) != trial->expected)
            bench_fail("%s: %s", trial->name, tierce_error());
    }
    tierce_value_free(&value);
}

static void compare(struct trial *trials, size_t count, size_t threads) {
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < count; i++)
            trials[i].nanoseconds[round] =
                bench_threads(threads, read_all, &trials[i]) * 1e9 / READS;
    double plain = bench_median(trials[0].nanoseconds, ROUNDS);
    for (size_t i = 0; i < count; i++) {
        tierce_snapshot stats = stats_of(&trials[i]);
        double median = bench_median(trials[i].nanoseconds, ROUNDS);
        double reads = (double)(stats.l1_hits + stats.filtered);
        printf("%-36s %7zu %7.1f %7.2f %6.0f%% %8.0f%%\n", trials[i].name, threads, median,
               median / plain, 100 * (double)stats.stale / reads,
               100 * (double)stats.filtered / reads);
    }
}

int main(int count, char **arguments) {
    keys = count > 1 ? strtoul(arguments[1], NULL, 10) : keys;
    value_size = count > 2 ? strtoul(arguments[2], NULL, 10) : value_size;
    draws = bench_zipf(READS, (uint32_t)keys, 0, 1);
    struct trial trials[] = {{.name = "a hit, Redis up"},
                             {.name = "a hit, Redis down"},
                             {.name = "a stale answer, Redis down"},
                             {.name = "a hit, another shard down"},
                             {.name = "a filtered id, Redis up", .expected = TIERCE_ABSENT}};
    struct lab_redis *dying = bench_redis(), *first = bench_redis(), *second = bench_redis();
    char ring[2 * PATH_MAX + 32];
    snprintf(ring, sizeof ring, "%s?name=a %s?name=b", first->url, second->url);
    open_trial(&trials[0], bench_redis()->url, 0, true);
    open_trial(&trials[2], dying->url, SHORT_LAG_MS, true);
    open_trial(&trials[3], ring, (int64_t)5 * SHORT_LAG_MS, true);
    open_trial(&trials[4], bench_redis()->url, 0, true);
    lab_redis_kill(dying);
    lab_redis_kill(second);
    open_trial(&trials[1], dying->url, HOUR_MS, false); /* its loads stay fresh for that long */
    lab_sleep_ms((int64_t)6 * SHORT_LAG_MS);

    printf("%zu equally popular keys, values of %zu bytes. Nanoseconds per read per thread.\n\n",
           keys, value_size);
    printf("%-36s %7s %7s %7s %7s %9s\n", "", "threads", "ns", "ratio", "stale", "filtered");
    compare(trials, COUNT_OF(trials), 1);
    compare(trials, COUNT_OF(trials), 2);
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        tierce_close(trials[i].cache);
    return 0;
}
