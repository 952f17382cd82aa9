/* Hits through the public API, on both the short way and the long one. */
#include "store_fixture.h"

#include <math.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/list.h"
#include "tierce.h"

#define MOST_SIZE 300
#define THREADS 40

struct fixture {
    tierce *cache;
    tierce_space *space;
    char pattern[TIERCE_MAX_ID + MOST_SIZE];
    pthread_barrier_t all_have_read;
    atomic_int faults;
};

/* The value is the id itself. An id that starts with '-' has no row. */
static int echo(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)user;
    return id[0] == '-' ? tierce_load_absent(load) : tierce_load_value(load, id, id_len);
}

static tierce_space *open_space(tierce *cache, const char *name) {
    tierce_space *space;
    assert_int_equal(
        tierce_space_open(&space, cache, name,
                          TIERCE_SPACE_OPTIONS(.load = echo, .load_timeout_ms = 60000)),
        TIERCE_OK);
    return space;
}

static int set_up(void **state) {
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_int_equal(tierce_open(&f->cache, NULL), TIERCE_OK);
    f->space = open_space(f->cache, "rows");
    for (size_t i = 0; i < sizeof f->pattern; i++)
        f->pattern[i] = (char)(hash_bytes(&i, sizeof i, 0) | 64);
    return 0;
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    int result = tierce_close(f->cache);
    free(f);
    return result;
}

static tierce_snapshot stats_of(tierce_space *space) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    assert_int_equal(tierce_space_stats(space, &stats), TIERCE_OK);
    return stats;
}

static void expect_hit(const tierce_value *value, void *id) {
    const tierce_id *expected = id;
    assert_int_equal(value->source, TIERCE_SOURCE_L1);
    assert_false(value->stale);
    assert_int_equal(value->size, expected->size);
    assert_memory_equal(value->data, expected->data, expected->size);
}

static void every_length_of_id_and_value_comes_back_whole(void **state) {
    struct fixture *f = *state;
    tierce_value value = {0};
    for (size_t id_len = 1; id_len <= TIERCE_MAX_ID; id_len += id_len < 50 ? 1 : 251)
        for (size_t size = 0; size <= MOST_SIZE; size++) {
            tierce_id expected = {f->pattern + id_len, size};
            int64_t life_ms = size % 2 ? 3600000 : TIERCE_MAX_TTL_MS;
            assert_int_equal(tierce_set(f->space, f->pattern, id_len, expected.data, size,
                                        TIERCE_SET_OPTIONS(.ttl_ms = life_ms)),
                             TIERCE_OK);
            for (int read = 0; read < 20; read++) { /* enough that most are not sampled */
                value.stale = true;
                if (value.data)
                    memset(value.data, '?', value.capacity);
                assert_int_equal(tierce_get(f->space, f->pattern, id_len, &value), TIERCE_OK);
                expect_hit(&value, &expected);
                assert_int_equal(value.data[size], '\0');
                assert_int_equal(value.age_ms + value.ttl_ms, life_ms);
                assert_int_equal(tierce_view(f->space, f->pattern, id_len, expect_hit, &expected),
                                 TIERCE_OK);
            }
        }
    tierce_value_free(&value);
}

static void a_hot_key_still_obeys_clears_and_tags(void **state) {
    struct fixture *f = *state;
    const char *tags[] = {"first", "second"};
    tierce_value value = {0};
    for (size_t way = 0; way < 3; way++) {
        tierce_set(f->space, "key:1", 5, "old", 3,
                   TIERCE_SET_OPTIONS(.tags = tags, .tag_count = 2));
        for (int read = 0; read < 200000; read++)
            assert_true(tierce_get(f->space, "key:1", 5, &value) == TIERCE_OK && value.size == 3);
        assert_int_equal(way < 2 ? tierce_invalidate_tag(f->cache, tags[way], strlen(tags[way]))
                                 : tierce_clear(f->space),
                         TIERCE_OK);
        assert_int_equal(tierce_get(f->space, "key:1", 5, &value), TIERCE_OK);
        assert_string_equal(value.data, "key:1");
    }
    tierce_value_free(&value);
}

static void a_batch_answers_each_id_and_counts_it_once(void **state) {
    struct fixture *f = *state;
    enum { COUNT = 100, ROUNDS = 1000 };
    char text[COUNT][16];
    tierce_id ids[COUNT];
    tierce_value values[COUNT] = {0};
    int results[COUNT];
    for (int i = 0; i < COUNT; i++)
        ids[i] =
            (tierce_id){text[i], (size_t)sprintf(text[i], "%0*d", i % 14, i % 10 ? i : -i - 1)};
    ids[41].data = NULL;
    ids[77].size = 65536 + ids[77].size;
    for (int round = 0; round <= ROUNDS; round++) {
        assert_int_equal(tierce_get_many(f->space, ids, COUNT, values, results), TIERCE_EINVAL);
        for (int i = 0; i < COUNT; i++)
            if (i == 41 || i == 77)
                assert_true(results[i] < 0);
            else if (i % 10 == 0)
                assert_int_equal(results[i], TIERCE_ABSENT);
            else if (round)
                expect_hit(&values[i], &ids[i]);
    }
    assert_int_equal(stats_of(f->space).l1_hits, ROUNDS * (COUNT - 2));
    assert_int_equal(stats_of(f->space).absent, (ROUNDS + 1) * COUNT / 10);
    for (int i = 0; i < COUNT; i++)
        tierce_value_free(&values[i]);
}

struct nest {
    struct fixture *f;
    size_t id_len;
};

/* Each level replaces its own entry and churns memory before it looks at its value. */
static void view_deeper(const tierce_value *value, void *user) {
    const struct nest *nest = user;
    struct fixture *f = nest->f;
    if (nest->id_len < 12)
        assert_int_equal(tierce_view(f->space, f->pattern, nest->id_len + 1, view_deeper,
                                     &(struct nest){f, nest->id_len + 1}),
                         TIERCE_OK);
    tierce_value other = {0};
    for (int i = 0; i < 600; i++) {
        tierce_set(f->space, f->pattern, nest->id_len, f->pattern + 1, nest->id_len, NULL);
        assert_int_equal(tierce_get(f->space, f->pattern, nest->id_len, &other), TIERCE_OK);
    }
    tierce_value_free(&other);
    assert_memory_equal(value->data, f->pattern, nest->id_len);
}

static void views_nest_deeper_than_pins_do(void **state) {
    struct fixture *f = *state;
    tierce_value value = {0};
    for (size_t read = 0; read < 200000; read++)
        assert_int_equal(tierce_get(f->space, f->pattern, 1 + read % 12, &value), TIERCE_OK);
    tierce_value_free(&value);
    assert_int_equal(tierce_view(f->space, f->pattern, 1, view_deeper, &(struct nest){f, 1}),
                     TIERCE_OK);
}

static void *read_a_hundred_times(void *user) {
    struct fixture *f = user;
    tierce_value value = {0};
    for (int read = 0; read < 100; read++)
        f->faults += tierce_get(f->space, "key", 3, &value) != TIERCE_OK;
    tierce_value_free(&value);
    pthread_barrier_wait(&f->all_have_read);
    return NULL;
}

static void the_hits_of_ended_threads_still_count(void **state) {
    struct fixture *f = *state;
    tierce_set(f->space, "key", 3, "value", 5, NULL);
    pthread_barrier_init(&f->all_have_read, NULL, THREADS);
    for (int wave = 0; wave < 3; wave++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, read_a_hundred_times, f), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    assert_int_equal(f->faults, 0);
    assert_int_equal(stats_of(f->space).l1_hits, 3 * THREADS * 100);
}

static void a_child_gets_no_hits_from_an_inherited_cache(void **state) {
    struct fixture *f = *state;
    tierce_value value = {0};
    for (int read = 0; read < 200000; read++)
        assert_int_equal(tierce_get(f->space, "key:1", 5, &value), TIERCE_OK);
    pid_t child = fork();
    if (child == 0) {
        int result;
        tierce_get_many(f->space, &(tierce_id){"key:1", 5}, 1, &value, &result);
        _exit(result != TIERCE_EFORKED || tierce_get(f->space, "key:1", 5, &value) != result);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    tierce_value_free(&value);
}

struct ranking {
    const unsigned *truth; /* reads of the first hundred keys */
    unsigned listed, right;
};

static void rank(tierce_id id, double reads_per_second, void *user) {
    struct ranking *ranking = user;
    unsigned long n = strtoul(id.data, NULL, 10), hotter = 0;
    for (size_t other = 0; other < 100; other++)
        hotter += n >= 100 || ranking->truth[other] > ranking->truth[n];
    ranking->listed++;
    ranking->right += hotter < 20 && reads_per_second > 0;
}

/* Peeks at an empty space: all of them miss, and another space is far busier. */
static void hot_keys_count_misses_in_their_own_space(void **state) {
    struct fixture *f = *state;
    tierce_space *quiet = open_space(f->cache, "quiet");
    unsigned truth[100] = {0};
    struct ranking ranking = {.truth = truth};
    assert_int_equal(tierce_hot_keys(quiet, 20, rank, &ranking), TIERCE_OK);
    assert_int_equal(ranking.listed, 0);
    tierce_value value = {0};
    uint64_t random = 0;
    for (int read = 0; read < 20000; read++) {
        char id[16];
        unsigned n = (unsigned)pow(10000, (double)random_next(&random) / (double)UINT64_MAX) - 1;
        if (n < 100)
            truth[n]++;
        assert_int_equal(tierce_peek(quiet, id, (size_t)sprintf(id, "%u", n), &value), TIERCE_MISS);
        for (int busy = 0; busy < 20; busy++)
            tierce_get(f->space, "777", 3, &value);
    }
    tierce_value_free(&value);
    assert_int_equal(tierce_hot_keys(quiet, 20, rank, &ranking), TIERCE_OK);
    assert_int_equal(ranking.listed, 20);
    assert_in_range(ranking.right, 18, 20);
    assert_int_equal(tierce_hot_keys(quiet, 20, NULL, NULL), TIERCE_EINVAL);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_length_of_id_and_value_comes_back_whole),
        CASE(a_hot_key_still_obeys_clears_and_tags),
        CASE(a_batch_answers_each_id_and_counts_it_once),
        CASE(views_nest_deeper_than_pins_do),
        CASE(the_hits_of_ended_threads_still_count),
        CASE(a_child_gets_no_hits_from_an_inherited_cache),
        CASE(hot_keys_count_misses_in_their_own_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
