#include "store_fixture.h"

#include <math.h>

#include "base/list.h"
#include "store/hot.h"

#define TOP 20

struct watch {
    struct hot *hot;
    struct sampler sampler;
    double now;
    int id_len;
    uint32_t rivals;
    size_t samples, hits;
};

static struct watch new_watch(size_t bytes, int id_len) {
    return (struct watch){.hot = tierce__hot_new(bytes, 5000), .now = 5000, .id_len = id_len};
}

static void sample(struct watch *watch, unsigned n, int64_t now) {
    char id[1025];
    int size = snprintf(id, sizeof id, "%0*u", watch->id_len, n);
    struct key key = key_make(1, 0, id, (size_t)size);
    tierce__hot_count(watch->hot, &key,
                      tierce__sampler_take(&watch->sampler, watch->hits, now, watch->rivals), now);
    watch->samples++;
}

static void read_key(struct watch *watch, unsigned n, double reads_per_second) {
    int64_t now = (int64_t)(watch->now += 1000 / reads_per_second);
    if (sampler_is_due(&watch->sampler, watch->hits, now))
        sample(watch, n, now);
    if (n % 2)
        watch->hits++;
    else
        sampler_note_miss(&watch->sampler);
}

static struct hot_key *list(struct watch *watch, size_t expected) {
    size_t count = TOP;
    struct hot_key *keys = tierce__hot_list(watch->hot, &count, (int64_t)watch->now);
    assert_int_equal(count, expected);
    return keys;
}

/* Zipf with exponent 1: the rank's logarithm is uniform. */
static unsigned zipf(uint64_t *random, unsigned keys) {
    return (unsigned)pow(keys, (double)random_next(random) / (double)UINT64_MAX) - 1;
}

static void finds_the_top_of_zipf_traffic(void **state) {
    (void)state;
    const struct {
        unsigned keys, reads, per_second, id_len, kib;
    } runs[] = {{1000, 5000, 5000, 8, 40},
                {10000, 30000, 50000000, 8, 12},
                {100000, 200000, 100000, 8, 40},
                {1000000, 3000000, 20000000, 8, 40},
                {100000, 100000, 30000000, 1024, 40}};
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        struct watch watch = new_watch(runs[run].kib * KIB, (int)runs[run].id_len);
        unsigned truth[100] = {0}, right = 0;
        uint64_t random = run << 32;
        for (unsigned i = 0; i < runs[run].reads; i++) {
            unsigned n = zipf(&random, runs[run].keys);
            if (n < COUNT_OF(truth))
                truth[n]++;
            read_key(&watch, n, runs[run].per_second);
        }
        struct hot_key *keys = list(&watch, TOP);
        for (size_t i = 0; i < TOP; i++) {
            assert_int_equal(keys[i].id_len, runs[run].id_len);
            assert_true(i == 0 || keys[i].reads_per_second <= keys[i - 1].reads_per_second);
            unsigned long n = strtoul(keys[i].id, NULL, 10), hotter = 0;
            for (size_t other = 0; other < COUNT_OF(truth); other++)
                hotter += n >= COUNT_OF(truth) || truth[other] > truth[n];
            right += hotter < TOP;
        }
        assert_in_range(right, 18, TOP);
        free(keys);
        tierce__hot_free(watch.hot);
    }
}

static void rates_are_right_and_samples_are_few(void **state) {
    (void)state;
    const unsigned rates[] = {40, 8000, 2000000};
    for (size_t run = 0; run < COUNT_OF(rates); run++) {
        struct watch watch = new_watch(12 * KIB, 1);
        for (unsigned i = 0; i < 5 * rates[run]; i++)
            read_key(&watch, i % 4 == 0, rates[run]);
        struct hot_key *keys = list(&watch, 2);
        assert_string_equal(keys[0].id, "0");
        assert_in_range(100 * keys[0].reads_per_second / rates[run], 72, 78);
        assert_in_range(100 * keys[1].reads_per_second / rates[run], 23, 27);
        assert_in_range(watch.samples, 1, 200000);
        free(keys);
        tierce__hot_free(watch.hot);
    }
}

static void busy_samplers_share_one_allowance(void **state) {
    (void)state;
    struct watch watch = new_watch(12 * KIB, 1);
    watch.rivals = 100;
    for (unsigned i = 0; i < 10 * 300000; i++)
        read_key(&watch, 1, 300000);
    struct hot_key *keys = list(&watch, 1);
    assert_in_range(keys[0].reads_per_second, 270000, 330000);
    assert_in_range(watch.samples, 1, 8000);
    free(keys);
    tierce__hot_free(watch.hot);
}

static void a_key_that_is_no_longer_read_fades(void **state) {
    (void)state;
    struct watch watch = new_watch(HOT_LEAST_BYTES, 1);
    for (int i = 0; i < 3000000; i++)
        read_key(&watch, 1, 3000000);
    for (int i = 0; i < 2 * 130; i++)
        read_key(&watch, 2, 2);
    struct hot_key *keys = list(&watch, 2);
    assert_string_equal(keys[0].id, "2");
    assert_in_range(keys[0].reads_per_second * 10, 18, 22);
    assert_in_range(keys[1].reads_per_second * 10, 5, 7); /* 3,000,000 / 10 s / e^13 */
    free(keys);
    watch.now += 120000;
    free(list(&watch, 0));
    tierce__hot_free(watch.hot);
}

static void keys_read_once_are_not_made_hot(void **state) {
    (void)state;
    struct watch watch = new_watch(12 * KIB, 8);
    for (unsigned n = 0; n < 100000; n++)
        read_key(&watch, n, 10000);
    struct hot_key *keys = list(&watch, TOP);
    assert_true(keys[0].reads_per_second < 0.5);
    free(keys);
    tierce__hot_free(watch.hot);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_top_of_zipf_traffic),
        cmocka_unit_test(rates_are_right_and_samples_are_few),
        cmocka_unit_test(busy_samplers_share_one_allowance),
        cmocka_unit_test(a_key_that_is_no_longer_read_fades),
        cmocka_unit_test(keys_read_once_are_not_made_hot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
