/* What keeps the origin alive: permits, retries, the breaker, the rate limit and the modes. */
#include "fixture.h"

static void the_origin_never_has_more_than_max_loads_calls(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 3;
    f->origin->holds = ALWAYS;
    struct node *a = node_open(f);
    tierce_space *spaces[] = {a->space, space_open(f, a, "invoice")};
    struct call *calls[20];
    for (int i = 0; i < 20; i++) {
        a->space = spaces[i % 2];
        calls[i] = get_async(f, a, numbered("", i).text);
    }
    EVENTUALLY(tierce_poll(a->queue) >= 0 && f->origin->held == 3 && stats(a).loads_queued == 17);
    assert_int_equal(stats(a).loads_running, 3);
    f->origin->holds = 0;
    origin_release(f->origin);
    for (int i = 0; i < 20; i++)
        assert_fresh(finish(calls[i]), 1);
    assert_int_equal(f->origin->peak, 3);
}

static void a_query_that_never_ends_takes_no_permits_from_healthy_keys(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 4;
    f->guard.load_timeout_ms = 200;
    struct node *a = node_open(f);
    origin_row(f->origin, "bad")->holds = ALWAYS;
    int64_t end = clock_now() + 6 * from_ms(f->guard.load_timeout_ms);
    for (int i = 0; clock_now() < end; i++) {
        assert_true(finish(get_in_thread(f, a, "bad")).result < 0);
        EVENTUALLY(get(a, numbered("healthy", i).text).version == 1);
        lab_sleep_ms(10);
    }
    assert_in_range(loads_of(f, "bad"), 1, 2);
    assert_in_range(f->origin->peak, 1, 4);

    origin_row(f->origin, "bad")->holds = 0;
    origin_release(f->origin);
    assert_turns(a, "bad", 1, 0);
}

static void abandoned_loads_keep_their_permits(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 2;
    f->guard.load_timeout_ms = 100;
    f->cache.redis = NULL;
    f->origin->holds = ALWAYS;
    struct node *a = node_open(f);
    for (int i = 0; i < 5 || f->origin->held < 2; i++)
        assert_true(get(a, numbered("", i).text).result < 0);
    assert_int_equal(f->origin->loads, 2);
    EVENTUALLY(stats(a).loads_overdue == 2);
    f->origin->holds = 0;
    origin_release(f->origin);
    assert_turns(a, "later", 1, 0);
}

static void a_failed_load_is_retried_as_often_as_configured(void **state) {
    struct fixture *f = *state;
    f->guard.retries = 2;
    struct node *a = node_open(f);
    origin_row(f->origin, "flaky")->failures = 2;
    origin_row(f->origin, "broken")->failures = ALWAYS;
    assert_fresh(get(a, "flaky"), 1);
    assert_result(get(a, "broken").result, TIERCE_ELOAD);
    assert_int_equal(loads_of(f, "flaky"), 3);
    assert_int_equal(loads_of(f, "broken"), 3);
}

static int reject(tierce_load *load, const char *id, size_t id_len, void *calls) {
    (void)id, (void)id_len;
    ++*(atomic_int *)calls;
    return tierce_load_reject(load, "not a number");
}

static void a_rejected_id_is_not_retried_or_held_against_the_origin(void **state) {
    struct fixture *f = *state;
    f->guard.retries = f->guard.breaker_failures = 2;
    f->space.load = reject;
    f->space.user = &f->origin->calls;
    struct node *a = node_open(f);
    for (int i = 0; i < 10; i++)
        assert_contains(get(a, numbered("x", i).text).error, "not a number");
    assert_int_equal(f->origin->calls, 10);
    assert_int_equal(stats(a).origin_breaker_open, 0);
}

static void the_breaker_opens_on_failures_in_a_row_and_closes_on_a_probe(void **state) {
    struct fixture *f = *state;
    f->guard.breaker_failures = 3;
    f->guard.breaker_pause_ms = 300;
    f->origin->failures = ALWAYS;
    struct node *a = node_open(f);
    int64_t began = clock_now();
    for (int i = 0; i < 3; i++)
        assert_result(get(a, numbered("", i).text).result, TIERCE_ELOAD);
    assert_int_equal(stats(a).origin_breaker_open, 1);
    for (int i = 3; i < 100; i++)
        assert_true(get(a, numbered("", i).text).result < 0);
    assert_in_range(f->origin->loads, 3, 3 + (clock_now() - began) / (300 * MILLISECOND));
    assert_true(stats(a).shed > 0);

    f->origin->failures = 0;
    assert_turns(a, "probe", 1, 0);
    assert_int_equal(stats(a).origin_breaker_open, 0);
    assert_fresh(get(a, "1"), 1);
}

static void one_bad_key_does_not_open_the_breaker(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    origin_row(f->origin, "bad")->failures = ALWAYS;
    for (int i = 0; i < 30; i++)
        assert_true(get(a, "bad").result < 0);
    assert_fresh(get(a, "good"), 1);
}

static void max_load_rate_paces_the_origin(void **state) {
    struct fixture *f = *state;
    f->guard.max_load_rate = 50;
    struct node *a = node_open(f);
    int64_t began = clock_now();
    assert_int_equal(read_range(a, "", 90).from[TIERCE_SOURCE_ORIGIN], 90);
    /* At most a second's worth may go as a burst. */
    assert_true(clock_now() - began >= 750 * MILLISECOND);
}

static void a_fallback_is_given_when_there_is_nothing_else_and_is_not_cached(void **state) {
    struct fixture *f = *state;
    f->space.fallback = "1=v7";
    struct node *a = node_open(f);
    f->origin->failures = 1;
    struct answer answer = get(a, "1");
    assert_int_equal(answer.version, 7);
    assert_int_equal(answer.source, TIERCE_SOURCE_FALLBACK);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_fresh(get(a, "missing"), 0);
    assert_int_equal(stats(a).fallbacks, 1);

    f->space.fallback = "a\0b";
    f->space.fallback_size = 3;
    f->origin->failures = 1;
    assert_int_equal(get_in(space_open(f, a, "binary"), "1").size, 3);
}

static void cache_only_mode_loads_nothing_and_keeps_stale_windows_open(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = f->space.stale_if_error_ms = 50;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    assert_ok(tierce_set_mode(a->cache, TIERCE_MODE_CACHE_ONLY, 0));
    EVENTUALLY(lab_redis_integer(f->redis, "EXISTS tierce:order:1") == 0);
    assert_stale(get(a, "1"), 1);
    struct answer cold = get(a, "2");
    assert_result(cold.result, TIERCE_ESHED);
    assert_contains(cold.error, "cache-only");
    assert_int_equal(f->origin->loads, 1);
    assert_int_equal(stats(a).mode, TIERCE_MODE_CACHE_ONLY);
    assert_in_range(stats(a).mode_left_ms, 800000, 900000);
}

static void degraded_mode_stops_optional_spaces_and_serves_stale_at_once(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 50;
    struct node *a = node_open(f);
    f->space.optional = 1;
    tierce_space *optional = space_open(f, a, "advert");
    assert_fresh(get(a, "1"), 1);
    EVENTUALLY(!inspect(a, "1").l1.fresh && !inspect(a, "1").l2.fresh);
    assert_ok(tierce_set_mode(a->cache, TIERCE_MODE_DEGRADED, 0));
    origin_row(f->origin, "1")->holds = ALWAYS;
    assert_stale(finish(get_in_thread(f, a, "1")), 1);
    assert_result(get_in(optional, "2").result, TIERCE_ESHED);
    assert_fresh(get(a, "2"), 1);
}

static void bypass_mode_loads_every_read_until_it_runs_out(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    assert_ok(tierce_set_mode(a->cache, TIERCE_MODE_BYPASS, 0));
    for (int version = 2; version < 5; version++) {
        commit(f, "1", version);
        assert_from(get(a, "1"), version, TIERCE_SOURCE_ORIGIN);
    }
    assert_ok(tierce_set_mode(a->cache, TIERCE_MODE_BYPASS, 50));
    EVENTUALLY(stats(a).mode == TIERCE_MODE_NORMAL && get(a, "1").source == TIERCE_SOURCE_L1);
    EVENTUALLY(node_logged(a, "bypass"));
}

static void an_overloaded_origin_degrades_and_recovers_by_itself(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 2;
    f->guard.load_timeout_ms = 400;
    f->origin->delay_ms = 50;
    struct node *a = node_open(f);
    f->space.optional = 1;
    tierce_space *optional = space_open(f, a, "advert");
    int round = 0;
    EVENTUALLY(read_range(a, numbered("", ++round * 100).text, 40).errors &&
               node_logged(a, "the origin database is overloaded"));
    assert_int_equal(stats(a).mode, TIERCE_MODE_DEGRADED);
    assert_result(get_in(optional, "1").result, TIERCE_ESHED);
    assert_in_range(f->origin->peak, 1, 2);

    f->origin->delay_ms = 0;
    EVENTUALLY(get(a, numbered("calm", ++round).text).version == 1 &&
               stats(a).mode == TIERCE_MODE_NORMAL);
    assert_turns(a, "1", 1, 0);
    EVENTUALLY(get_in(optional, "1").version == 1);
}

static void queued_loads_merge_into_batches(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 1;
    f->space.load = NULL;
    f->space.load_many = origin_load_many;
    f->space.max_batch = 10;
    struct node *a = node_open(f);
    get_held(f, a, "blocker");
    struct call *calls[25];
    for (int i = 0; i < 25; i++)
        calls[i] = get_async(f, a, numbered(i % 5 ? "" : "missing", i).text);
    EVENTUALLY(tierce_poll(a->queue) >= 0 && stats(a).loads_queued == 25);
    origin_release(f->origin);
    for (int i = 0; i < 25; i++)
        assert_fresh(finish(calls[i]), i % 5 ? 1 : 0);
    assert_int_equal(f->origin->largest_batch, 10);
    assert_int_equal(f->origin->calls, 1 + 3);
    assert_int_equal(stats(a).origin_calls, 1 + 3);
    assert_int_equal(stats(a).origin_loads, 1 + 25);
}

static void warming_fills_the_cache_behind_real_reads(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 1;
    f->space.load_many = origin_load_many;
    f->space.max_batch = 50;
    struct node *a = node_open(f);
    static struct id names[1000];
    static tierce_id ids[1000];
    for (int i = 0; i < 1000; i++) {
        names[i] = numbered("", i);
        ids[i] = (tierce_id){BYTES(names[i].text)};
    }
    get_held(f, a, "blocker");
    assert_ok(tierce_warm(a->space, ids, 1000));
    memset(names, 0, sizeof names);
    assert_true(stats(a).warm_pending > 0);
    struct call *urgent = get_async(f, a, "urgent");
    EVENTUALLY(tierce_poll(a->queue) >= 0 && inspect(a, "urgent").lease_left_ms > 0);
    origin_row(f->origin, "999")->holds = 1;
    origin_release(f->origin);
    assert_fresh(finish(urgent), 1);

    EVENTUALLY(f->origin->held == 1 && loads_of(f, "999") == 1);
    origin_release(f->origin);
    EVENTUALLY(stats(a).warm_pending == 0 && stats(a).flights == 0);
    assert_int_equal(read_range(a, "", 1000).from[TIERCE_SOURCE_L1], 1000);
    assert_int_equal(f->origin->loads, 1002);
    assert_true(f->origin->largest_batch > 1);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(the_origin_never_has_more_than_max_loads_calls),
        CASE(a_query_that_never_ends_takes_no_permits_from_healthy_keys),
        CASE(abandoned_loads_keep_their_permits),
        CASE(a_failed_load_is_retried_as_often_as_configured),
        CASE(a_rejected_id_is_not_retried_or_held_against_the_origin),
        CASE(the_breaker_opens_on_failures_in_a_row_and_closes_on_a_probe),
        CASE(one_bad_key_does_not_open_the_breaker),
        CASE(max_load_rate_paces_the_origin),
        CASE(a_fallback_is_given_when_there_is_nothing_else_and_is_not_cached),
        CASE(cache_only_mode_loads_nothing_and_keeps_stale_windows_open),
        CASE(degraded_mode_stops_optional_spaces_and_serves_stale_at_once),
        CASE(bypass_mode_loads_every_read_until_it_runs_out),
        CASE(an_overloaded_origin_degrades_and_recovers_by_itself),
        CASE(queued_loads_merge_into_batches),
        CASE(warming_fills_the_cache_behind_real_reads),
    };
    return RUN_CASES(cases, argv);
}
