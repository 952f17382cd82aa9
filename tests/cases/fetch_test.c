/* Callers that load for themselves have the same protection as spaces with a loader. */
#include "fixture.h"

#include <signal.h>

static tierce_value value;

static struct node *open_without_loader(struct fixture *f) {
    f->space.load = NULL;
    f->space.load_many = NULL;
    return node_open(f);
}

static tierce_load *fetch_load(struct node *node, const char *id) {
    tierce_load *load;
    assert_result(tierce_fetch(node->space, BYTES(id), 0, &value, &load), TIERCE_LOAD);
    return load;
}

static void one_caller_in_the_fleet_gets_the_value_together_with_its_refresh(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 3000;
    f->space.refresh_ahead_percent = 90;
    struct node *a = open_without_loader(f), *b = node_open(f);
    tierce_load *load, *none;
    assert_result(tierce_fetch_ahead(a->space, BYTES("1"), 0, &value, &load), TIERCE_LOAD);
    assert_ok(tierce_load_value(load, BYTES("1=v1")));
    EVENTUALLY(inspect(a, "1").l1.age_ms > 400);
    assert_ok(tierce_fetch(a->space, BYTES("1"), 0, &value, &none)); /* it has not asked */
    assert_null(none);
    assert_ok(tierce_fetch_ahead(a->space, BYTES("1"), 0, &value, &load));
    assert_true(load && !value.stale && !strcmp(value.data, "1=v1"));
    for (int64_t until = clock_now() + SECOND; clock_now() < until;)
        for (struct node *node = a; node <= b; node++) {
            assert_ok(tierce_fetch_ahead(node->space, BYTES("1"), 0, &value, &none));
            assert_true(!none && !strcmp(value.data, "1=v1"));
        }
    assert_ok(tierce_load_value(load, BYTES("1=v2")));
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_L1);
}

static void inside_stale_while_refresh_the_stale_value_comes_with_the_load(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 20;
    f->space.stale_while_refresh_ms = TIERCE_FOREVER;
    struct node *a = open_without_loader(f);
    assert_ok(tierce_load_value(fetch_load(a, "1"), BYTES("1=v1")));
    EVENTUALLY(!inspect(a, "1").l1.fresh && !inspect(a, "1").l2.fresh);
    struct call *call = call_new(f, a, "1");
    assert_result(tierce_fetch_ahead_async(a->space, BYTES("1"), &value, &call->async),
                  TIERCE_PENDING);
    assert_stale(finish(call), 1);
    assert_stale(get(a, "1"), 1);
    assert_true(tierce_load_time_left_ms(call->load) > 0); /* that read did not wait for it */
    assert_ok(tierce_load_value(call->load, BYTES("1=v2")));
    assert_int_equal(get(a, "1").version, 2);
}

static void a_failed_load_gives_the_stale_copy_and_then_the_fallback(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 20;
    f->space.soft_timeout_ms = TIERCE_OFF;
    struct node *a = open_without_loader(f);
    assert_ok(tierce_load_value(fetch_load(a, "1"), BYTES("1=v1")));
    EVENTUALLY(!inspect(a, "1").l1.fresh && !inspect(a, "1").l2.fresh);
    tierce_load *load = fetch_load(a, "1");
    struct call *waiter = call_new(f, a, "1");
    assert_result(tierce_fetch_async(a->space, BYTES("1"), &value, &waiter->async), TIERCE_PENDING);
    tierce_poll(a->queue);
    assert_ok(tierce_load_fall_back(load, "no database", &value));
    assert_true(value.stale && !strcmp(value.data, "1=v1"));
    assert_stale(finish(waiter), 1);
    assert_refused(tierce_load_fall_back(fetch_load(a, "2"), "no database", &value), TIERCE_ELOAD,
                   "no database");

    f->space.fallback = "nothing";
    struct node *b = node_open(f);
    assert_ok(tierce_load_fall_back(fetch_load(b, "3"), "no database", &value));
    assert_true(value.source == TIERCE_SOURCE_FALLBACK && !strcmp(value.data, "nothing"));
}

static void a_caller_can_tell_a_busy_key_from_a_full_origin(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 1;
    struct node *a = open_without_loader(f);
    tierce_load *load = fetch_load(a, "1"), *none;
    assert_result(tierce_fetch_ahead(a->space, BYTES("1"), 20, &value, &none), TIERCE_BUSY);
    EVENTUALLY(tierce_fetch_ahead(a->space, BYTES("2"), 50, &value, &none) == TIERCE_FULL);
    assert_refused(tierce_fetch(a->space, BYTES("2"), 20, &value, &none), TIERCE_BUSY, "no permit");
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_refused(tierce_load_absent(load), TIERCE_OVERTAKEN, "invalidated as it loaded");
}

static void a_load_that_comes_too_late_is_told_so(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->guard.load_timeout_ms = 20;
    struct node *a = open_without_loader(f);
    tierce_load *load = fetch_load(a, "1");
    EVENTUALLY(!stats(a).flights);
    assert_refused(tierce_load_absent(load), TIERCE_OVERTAKEN, "longer than load_timeout");
}

static bool fetch_and_hang(struct fixture *f, struct node *node) {
    tierce_load *load;
    if (tierce_fetch(node->space, BYTES("2"), 0, &value, &load) == TIERCE_LOAD)
        f->origin->held++;
    lab_sleep_ms(10L * PATIENCE_MS);
    return false;
}

static void a_lease_is_short_and_lasts_as_long_as_its_holder_lives(void **state) {
    struct fixture *f = *state;
    f->guard.load_timeout_ms = 30000;
    f->cache.redis_timeout_ms = 500;
    f->space.load = NULL;
    f->space.load_many = NULL;
    pid_t child = child_start(f, fetch_and_hang);
    struct node *a = node_open(f), *b = node_open(f);
    tierce_load *load = fetch_load(a, "1"), *other;
    EVENTUALLY(f->origin->held);
    assert_result(tierce_fetch(b->space, BYTES("2"), sized(3000, 10000), &value, &other),
                  TIERCE_BUSY);
    assert_in_range(inspect(b, "1").lease_left_ms, 1, 2600);
    assert_ok(tierce_load_value(load, BYTES("1=v1")));
    EVENTUALLY(inspect(b, "1").l2.fresh);

    kill(child, SIGKILL);
    assert_false(child_succeeded(f, child));
    assert_in_range(inspect(b, "2").lease_left_ms, 0, 2600);
    assert_ok(tierce_load_absent(fetch_load(b, "2")));
}

static void a_try_gives_only_what_l1_has(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_ok(tierce_try(a->space, BYTES("1"), &value));
    assert_int_equal(version_in(&value, "1"), 1);
    assert_result(tierce_try(b->space, BYTES("1"), &value), TIERCE_MISS);
    assert_int_equal(stats(b).redis_reads, 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_lease_is_short_and_lasts_as_long_as_its_holder_lives),
        CASE(one_caller_in_the_fleet_gets_the_value_together_with_its_refresh),
        CASE(inside_stale_while_refresh_the_stale_value_comes_with_the_load),
        CASE(a_failed_load_gives_the_stale_copy_and_then_the_fallback),
        CASE(a_caller_can_tell_a_busy_key_from_a_full_origin),
        CASE(a_load_that_comes_too_late_is_told_so),
        CASE(a_try_gives_only_what_l1_has),
    };
    int failed = RUN_CASES(cases, argv);
    tierce_value_free(&value);
    return failed;
}
