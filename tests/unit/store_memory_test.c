/* Resident memory, while several threads read ten times what the cache may hold. */
#include "store_fixture.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/list.h"
#include "tierce.h"

#define THREADS 4

/* A sanitizer's shadow memory and quarantine are resident too, and so is an emulator. */
#define RESIDENT_IS_OURS (!SANITIZED && !EMULATED)

/* Sizes whose logarithms are spread evenly. */
struct mix {
    size_t least, most;
};

struct traffic {
    tierce *cache;
    tierce_space *space;
    struct mix mix;
    size_t budget, resident_before;
    tierce_value values[THREADS];
    atomic_size_t next_key, next_value, bytes_read, most_resident, most_counted, faults;
};

static const char zeros[MIB];

static size_t resident_bytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_true(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtoul(line + strcspn(line, " "), NULL, 10) * (size_t)getpagesize();
}

static int load(tierce_load *job, const char *id, size_t id_len, void *size) {
    (void)id, (void)id_len;
    return tierce_load_value(job, zeros, *(size_t *)size);
}

static void raise_to(atomic_size_t *most, size_t figure) {
    for (size_t seen = *most; seen < figure && !atomic_compare_exchange_weak(most, &seen, figure);)
        continue;
}

static size_t read_key(struct traffic *traffic, size_t key, tierce_value *value) {
    double point = (double)hash_bytes(&key, sizeof key, 0) / (double)UINT64_MAX;
    double least = (double)traffic->mix.least, most = (double)traffic->mix.most;
    size_t size = (size_t)(least * pow(most / least, point));
    if (tierce_get_with(traffic->space, (char *)&key, sizeof key, load, &size, value) != TIERCE_OK)
        traffic->faults++;
    return size;
}

/* Every third key is read again, so that the survivors are scattered among the others. */
static void *read_ten_budgets(void *user) {
    struct traffic *traffic = user;
    tierce_value *value = &traffic->values[traffic->next_value++ % THREADS];
    for (size_t turn = 0; traffic->bytes_read < 10 * traffic->budget; turn++) {
        size_t key = traffic->next_key++;
        traffic->bytes_read += read_key(traffic, key, value);
        if (key % 3 == 0)
            read_key(traffic, key, value);
        if (turn % 128)
            continue;
        tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
        tierce_stats(traffic->cache, &stats);
        raise_to(&traffic->most_counted, stats.memory_bytes);
        raise_to(&traffic->most_resident, resident_bytes());
    }
    return NULL;
}

static void run(size_t budget, const struct mix *mixes, size_t count) {
    struct traffic traffic = {.budget = budget};
    for (int i = 0; i < THREADS; i++) { /* the callers' buffers are not the cache's memory */
        char *data = malloc(2 * MIB);
        assert_non_null(data);
        traffic.values[i] = (tierce_value){.data = memset(data, 1, 2 * MIB), .capacity = 2 * MIB};
    }
    traffic.resident_before = resident_bytes();
    assert_int_equal(tierce_open(&traffic.cache, TIERCE_OPTIONS(.memory_bytes = (int64_t)budget)),
                     TIERCE_OK);
    assert_int_equal(tierce_space_open(&traffic.space, traffic.cache, "rows",
                                       TIERCE_SPACE_OPTIONS(.load_timeout_ms = 60000)),
                     TIERCE_OK);
    for (size_t phase = 0; phase < count; phase++) {
        traffic.mix = mixes[phase];
        traffic.bytes_read = 0;
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, read_ten_budgets, &traffic), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    assert_int_equal(traffic.faults, 0);
    assert_in_range(traffic.most_counted, budget / 10 * 9, budget);
    if (RESIDENT_IS_OURS) {
        size_t growth = traffic.most_resident - traffic.resident_before;
        print_message("resident memory grew by %.3f times the budget\n",
                      (double)growth / (double)budget);
        assert_in_range(growth, budget / 2, budget / 100 * 115);
    }
    assert_int_equal(tierce_close(traffic.cache), TIERCE_OK);
    for (int i = 0; i < THREADS; i++)
        tierce_value_free(&traffic.values[i]);
}

static void mixed_sizes_stay_inside_the_budget(void **state) {
    (void)state;
    run(32 * MIB, &(struct mix){16, 64 * KIB}, 1);
}

static void the_largest_values_stay_inside_the_default_budget(void **state) {
    (void)state;
    run(64 * MIB, &(struct mix){16, MIB}, 1);
}

static void a_shifting_mix_stays_inside_the_budget(void **state) {
    (void)state;
    const struct mix mixes[] = {
        {8 * KIB, 64 * KIB}, {64, KIB}, {32 * KIB, 128 * KIB}, {KIB, 2 * KIB}, {16, 64 * KIB}};
    run(16 * MIB, mixes, COUNT_OF(mixes));
}

static void an_idle_store_is_small_whatever_its_budget(void **state) {
    (void)state;
    struct store *stores[100];
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        stores[i] = new_store(KIB * MIB, 0);
        assert_true(put(stores[i], 1, 100));
    }
    assert_true(!RESIDENT_IS_OURS || resident_bytes() < before + COUNT_OF(stores) * 256 * KIB);
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        tierce__store_free(stores[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_sizes_stay_inside_the_budget),
        cmocka_unit_test(the_largest_values_stay_inside_the_default_budget),
        cmocka_unit_test(a_shifting_mix_stays_inside_the_budget),
        cmocka_unit_test(an_idle_store_is_small_whatever_its_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
