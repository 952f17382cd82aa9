/* A process with no file descriptors or threads left. */
#include "fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DESCRIPTOR_LIMIT = 128 };

static int hoard[DESCRIPTOR_LIMIT];
static size_t hoarded;

static void limit_descriptors(rlim_t limit) {
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, DESCRIPTOR_LIMIT}), 0);
}

static void use_up_descriptors(void) {
    while ((hoard[hoarded] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0)
        hoarded++;
    assert_int_equal(errno, EMFILE);
}

static void give_back_descriptors(size_t count) {
    for (; count && hoarded; count--)
        close(hoard[--hoarded]);
}

/* No thread starts once the default stack is larger than the address space. */
static void allow_threads(bool allowed) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, allowed ? 8 << 20 : SIZE_MAX / 4);
    assert_int_equal(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}

static int tear_down(void **state) {
    limit_descriptors(DESCRIPTOR_LIMIT);
    give_back_descriptors(SIZE_MAX);
    allow_threads(true);
    return fixture_tear_down(state);
}

static void opening_is_refused_until_there_are_enough_descriptors(void **state) {
    struct fixture *f = *state;
    tierce *cache;
    size_t left = 0;
    for (;; left++) {
        use_up_descriptors();
        size_t all = hoarded;
        give_back_descriptors(left);
        int result = tierce_open(&cache, &f->cache);
        if (result == TIERCE_OK)
            break;
        assert_refused(result, TIERCE_ESYSTEM, "descriptor");
        use_up_descriptors();
        assert_int_equal(hoarded, all);
    }
    assert_in_range(left, 1, 16);
    tierce_space *space;
    assert_ok(tierce_space_open(&space, cache, "order", &f->space));
    assert_fresh(get_in(space, "1"), 1);
    assert_ok(tierce_close(cache));
}

static void without_descriptors_a_connected_node_uses_every_level(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    use_up_descriptors();
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L1);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_turns(b, "1", 2, PATIENCE_MS);
    use_up_descriptors();
    assert_refused(tierce_queue_open(&(tierce_queue *){0}, a->cache), TIERCE_ESYSTEM, "open files");
}

static void a_node_that_cannot_reconnect_says_why_and_loses_no_write(void **state) {
    struct fixture *f = *state;
    f->cache.redis_timeout_ms = 200;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    redisContext *admin = lab_redis_connect(f->redis);
    limit_descriptors(3);
    freeReplyObject(redisCommand(admin, "CLIENT KILL TYPE normal"));
    EVENTUALLY(node_logged(a, "too many open files"));
    commit(f, "1", 2);
    assert_result(tierce_invalidate(a->space, BYTES("1")), TIERCE_QUEUED);
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_ORIGIN);

    limit_descriptors(DESCRIPTOR_LIMIT);
    redisFree(admin);
    assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    assert_fresh(get(node_open(f), "1"), 2);
}

static void without_threads_opening_is_refused_and_leaks_no_descriptor(void **state) {
    struct fixture *f = *state;
    use_up_descriptors();
    size_t all = hoarded;
    give_back_descriptors(SIZE_MAX);
    allow_threads(false);
    assert_refused(tierce_open(&(tierce *){0}, &f->cache), TIERCE_ESYSTEM, "thread");
    use_up_descriptors();
    assert_int_equal(hoarded, all);
}

static void without_a_worker_a_load_fails_at_once_and_callers_may_still_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    cache_in_both_levels(node_open(f), "1");
    allow_threads(false);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L2);
    struct answer refused = get(a, "2");
    assert_int_equal(refused.result, TIERCE_ELOAD);
    assert_contains(refused.error, "no worker for the loader: cannot start a thread");
    tierce_value value = {0};
    assert_ok(tierce_get_with(a->space, BYTES("3"), origin_load, f->origin, &value));
    tierce_value_free(&value);
    allow_threads(true);
    assert_from(get(a, "2"), 1, TIERCE_SOURCE_ORIGIN);
}

static void the_workers_that_exist_take_every_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_fresh(get(a, "first"), 1);
    allow_threads(false);
    struct tally tally = read_range(a, "", 200);
    assert_int_equal(tally.from[TIERCE_SOURCE_ORIGIN], 200);
    assert_int_equal(tally.errors + tally.wrong, 0);
}

int main(int argc, char **argv) {
    (void)argc;
#define SCARCE(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, tear_down)
    const struct CMUnitTest cases[] = {
        SCARCE(opening_is_refused_until_there_are_enough_descriptors),
        SCARCE(without_descriptors_a_connected_node_uses_every_level),
        SCARCE(a_node_that_cannot_reconnect_says_why_and_loses_no_write),
        SCARCE(without_threads_opening_is_refused_and_leaks_no_descriptor),
        SCARCE(without_a_worker_a_load_fails_at_once_and_callers_may_still_load),
        SCARCE(the_workers_that_exist_take_every_load),
    };
    limit_descriptors(DESCRIPTOR_LIMIT);
    return RUN_CASES(cases, argv);
}
