/* What threads do outside the lock, while its holder changes it. Made for ThreadSanitizer. */
#include "fixture.h"

enum { THREADS = 4, ROWS = 100, LARGE = 100000 };

static struct fixture *fixture;
static atomic_int wrong;

static int scan_rows(tierce_scan *scan, void *user) {
    (void)user;
    for (int i = 0; i < ROWS; i++)
        tierce_scan_id(scan, BYTES(numbered("", i).text));
    return TIERCE_OK;
}

static void *read_until_the_end(void *argument) {
    struct call *call = argument;
    for (int i = 0; !fixture->ending; i++) {
        wrong += get(call->node, numbered("", i % ROWS).text).version != 1;
        wrong += get(call->node, numbered("missing", i % 5000).text).result != TIERCE_ABSENT;
    }
    call->endings++;
    return NULL;
}

static void start_readers(struct fixture *f, struct node *node) {
    fixture = f;
    wrong = 0;
    for (int i = 0; i < THREADS; i++)
        call_in_thread(f, node, "", read_until_the_end);
}

static void a_filter_is_replaced_under_its_readers(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->space.scan = scan_rows;
    struct node *a = node_open(f);
    start_readers(f, a);
    for (int round = 0; round < sized(10, 100); round++) {
        uint64_t before = stats(a).filtered;
        EVENTUALLY(stats(a).filtered > before + 500);
        assert_ok(tierce_invalidate(a->space, BYTES(numbered("new", round).text)));
        assert_ok(tierce_clear(a->space));
    }
    assert_int_equal(wrong, 0);
}

static void redis_comes_and_goes_under_readers(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 100;
    struct node *a = node_open_relayed(f);
    start_readers(f, a);
    for (int round = 0; round < sized(2, 10); round++) {
        uint64_t hits = stats(a).l1_hits, stale = stats(a).stale;
        EVENTUALLY(stats(a).l1_hits > hits + 1000);
        cut_off(a);
        EVENTUALLY(stats(a).stale > stale + 5000);
        reconnect(a);
        EVENTUALLY(node_connected(a));
    }
    assert_int_equal(wrong, 0);
}

static void waiters_share_one_copy_of_a_large_value(void **state) {
    struct fixture *f = *state;
    f->origin->value_size = LARGE;
    struct node *a = node_open(f);
    struct call *calls[2 * THREADS + 1] = {get_held(f, a, "1")};
    for (size_t i = 1; i < COUNT_OF(calls); i++)
        calls[i] = i % 2 ? get_in_thread(f, a, "1") : get_async(f, a, "1");
    tierce_cancel(get_async(f, a, "1")->async.request);
    origin_release(f->origin);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct answer answer = finish(calls[i]);
        assert_fresh(answer, 1);
        assert_int_equal(answer.size, LARGE);
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_filter_is_replaced_under_its_readers),
        CASE(redis_comes_and_goes_under_readers),
        CASE(waiters_share_one_copy_of_a_large_value),
    };
    return RUN_CASES(cases, argv);
}
