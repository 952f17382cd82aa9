/* Expiry, refreshes and the stale windows. */
#include "fixture.h"

static void expire(struct node *node, const char *id) {
    EVENTUALLY(!inspect(node, id).l1.fresh && !inspect(node, id).l2.fresh);
}

static void an_expired_value_is_loaded_again(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 100;
    struct node *a = node_open(f);
    struct answer first = get(a, "1");
    assert_in_range(first.ttl_ms, 0, 100);
    commit(f, "1", 2);
    assert_turns(a, "1", 2, 120);
}

static void jitter_spreads_lifetimes_and_only_shortens_them(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 10000000;
    struct node *a = node_open(f);
    int thirds[3] = {0};
    for (int i = 0; i < 300; i++) {
        int64_t ttl_ms = get(a, numbered("", i).text).ttl_ms;
        assert_in_range(ttl_ms, 8500000 - PATIENCE_MS, 10000000);
        thirds[(ttl_ms > 9000000) + (ttl_ms > 9500000)]++;
    }
    for (int i = 0; i < 3; i++)
        assert_in_range(thirds[i], 50, 150);
}

static void l1_ttl_sends_a_read_back_to_l2_and_no_further(void **state) {
    struct fixture *f = *state;
    f->space.l1_ttl_ms = 50;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    EVENTUALLY(get(a, "1").source == TIERCE_SOURCE_L2);
    assert_int_equal(f->origin->loads, 1);
}

static void an_expired_value_covers_for_a_broken_origin_on_every_node(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 100;
    struct node *a = node_open(f), *b = node_open(f);
    assert_fresh(get(a, "1"), 1);
    expire(a, "1");
    f->origin->failures = ALWAYS;
    assert_stale(get(a, "1"), 1);
    assert_stale(get(b, "1"), 1);
    f->origin->failures = 0;
    commit(f, "1", 0);
    assert_turns(a, "1", 0, 0);
}

static void the_stale_window_closes(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = f->space.stale_if_error_ms = f->space.absent_ttl_ms = 50;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    assert_fresh(get(a, "missing"), 0);
    f->origin->failures = ALWAYS;
    EVENTUALLY(get(a, "1").result < 0);
    EVENTUALLY(get(a, "missing").result < 0);
}

static void assert_voided_values_never_return(struct fixture *f) {
    f->space.ttl_ms = 50;
    f->guard.breaker_failures = TIERCE_OFF;
    f->origin->tag = TAG;
    struct node *a = node_open(f);
    for (enum voiding how = 0; how < VOIDINGS; how++) {
        struct id id = numbered("", how);
        f->origin->failures = 0;
        assert_fresh(get(a, id.text), 1);
        expire(a, id.text);
        f->origin->failures = ALWAYS;
        assert_stale(get(a, id.text), 1);
        assert_ok(void_value(a, id.text, how));
        assert_result(get(a, id.text).result, TIERCE_ELOAD);
        assert_result(get(node_open(f), id.text).result, TIERCE_ELOAD);
    }
}

static void a_voided_value_does_not_return_as_stale_if_error(void **state) {
    assert_voided_values_never_return(*state);
}

static void a_voided_value_does_not_return_as_stale_while_refresh(void **state) {
    struct fixture *f = *state;
    f->space.stale_while_refresh_ms = TIERCE_FOREVER;
    assert_voided_values_never_return(f);
}

static void logical_expiry_answers_at_once_and_reloads_behind(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 200;
    f->space.stale_while_refresh_ms = TIERCE_FOREVER;
    struct node *a = node_open(f), *b = node_open(f);
    assert_fresh(get(a, "1"), 1);
    expire(a, "1");
    commit(f, "1", 2);
    f->origin->holds = ALWAYS;
    for (int i = 0; i < 100; i++)
        assert_stale(get(i % 2 ? a : b, "1"), 1);
    EVENTUALLY(f->origin->held);
    assert_int_equal(f->origin->loads, 2);
    f->origin->holds = 0;
    origin_release(f->origin);
    EVENTUALLY(get(a, "1").version == 2 && get(b, "1").version == 2);
}

static void soft_timeout_gives_the_stale_copy_while_the_load_goes_on(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 100;
    f->space.soft_timeout_ms = 30;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    expire(a, "1");
    commit(f, "1", 2);
    assert_stale(finish(get_held(f, a, "1")), 1);
    origin_release(f->origin);
    EVENTUALLY(stats(a).flights == 0);
    f->origin->failures = ALWAYS;
    assert_int_equal(get(a, "1").version, 2);
}

static int leave_pending(tierce_load *load, const char *id, size_t id_len, void *slot) {
    (void)id, (void)id_len;
    *(tierce_load * _Atomic *)slot = load;
    return TIERCE_PENDING;
}

/* Gives an expired "1", and a load of it that is past its deadline. */
static tierce_load *overdue_load(struct fixture *f, struct node *a) {
    tierce_load *_Atomic load = NULL;
    assert_fresh(get(a, "1"), 1);
    expire(a, "1");
    tierce_space_options pending = f->space;
    pending.origin = a->guard;
    pending.load = leave_pending;
    pending.user = &load;
    assert_ok(tierce_space_update(a->space, &pending));
    EVENTUALLY(get(a, "1").stale && load);
    EVENTUALLY(stats(a).loads_overdue == 1);
    assert_int_equal(tierce_load_time_left_ms(load), 0);
    return load;
}

static void a_late_failure_stores_nothing_and_spares_the_stale_copy(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 50;
    f->guard.load_timeout_ms = 500;
    struct node *a = node_open(f);
    tierce_load_fail(overdue_load(f, a), "too late");
    EVENTUALLY(stats(a).loads_overdue == 0);
    tierce_key_info info = inspect(a, "1");
    assert_true(info.l1.held && !info.l1.absent && info.l2.held && !info.l2.absent);
    assert_ok(tierce_set_mode(a->cache, TIERCE_MODE_CACHE_ONLY, 0));
    assert_stale(get(a, "1"), 1);
}

static void a_late_success_after_an_invalidation_stores_nothing(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 50;
    f->guard.load_timeout_ms = 500;
    struct node *a = node_open(f);
    tierce_load *load = overdue_load(f, a);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_int_not_equal(tierce_load_value(load, BYTES("1=v1")), TIERCE_OK);
    tierce_key_info info = inspect(a, "1");
    assert_false(info.l1.held || info.l2.held);
}

static void five_nodes_refresh_a_key_once_and_no_read_waits(void **state) {
    struct fixture *f = *state;
    /* The first value is about to expire; those that the loader gives are not. */
    f->space.ttl_ms = 600000;
    f->space.refresh_ahead_percent = 90;
    struct node *nodes[5];
    for (int i = 0; i < 5; i++)
        nodes[i] = node_open(f);
    assert_ok(
        tierce_set(nodes[0]->space, BYTES("1"), BYTES("1=v1"), TIERCE_SET_OPTIONS(.ttl_ms = 6000)));
    for (int i = 1; i < 5; i++) {
        EVENTUALLY(stats(nodes[i]).log_applied);
        tierce_value value = {0};
        assert_ok(tierce_peek(nodes[i]->space, BYTES("1"), &value));
        tierce_value_free(&value);
    }
    EVENTUALLY(inspect(nodes[0], "1").l2.ttl_ms < 5300);
    commit(f, "1", 2);
    f->origin->holds = 1;
    for (int i = 0; i < 3; i++) {
        assert_from(get(nodes[i], "1"), 1, TIERCE_SOURCE_L1);
        EVENTUALLY(f->origin->held);
    }
    origin_release(f->origin);
    for (int i = 0; i < 5; i++)
        assert_turns(nodes[i], "1", 2, PATIENCE_MS);
    assert_int_equal(f->origin->loads, 1);
}

static void refreshes_stop_when_the_reads_do(void **state) {
    struct fixture *f = *state;
    f->cache.memory_bytes = 2 << 20;
    f->space.ttl_ms = sized(300, 2000);
    f->space.refresh_ahead_percent = 50;
    f->space.load_many = origin_load_many;
    f->origin->value_size = 200;
    struct node *a = node_open(f);
    for (int round = 0; round < sized(10, 100) || !stats(a).refreshes; round++) {
        assert_int_equal(read_range(a, "hot", 200).errors, 0);
        assert_int_equal(read_range(a, numbered("", round * 10000).text, 1000).errors, 0);
        assert_in_range(stats(a).memory_bytes, 0, f->cache.memory_bytes);
        assert_true(round < 2000);
    }
    EVENTUALLY(stats(a).flights == 0);
    int loads = f->origin->loads;
    lab_sleep_ms(3 * f->space.ttl_ms);
    assert_int_equal(f->origin->loads, loads);
}

static void the_longest_lifetime_neither_wraps_nor_upsets_redis(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = TIERCE_MAX_TTL_MS;
    f->space.stale_while_refresh_ms = f->space.stale_if_error_ms = TIERCE_FOREVER;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    struct answer answer = get(node_open(f), "1");
    assert_from(answer, 1, TIERCE_SOURCE_L2);
    assert_in_range(answer.ttl_ms, TIERCE_MAX_TTL_MS / 100 * 84, TIERCE_MAX_TTL_MS);
    assert_true(lab_redis_integer(f->redis, "PTTL tierce:order:1") > answer.ttl_ms);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(an_expired_value_is_loaded_again),
        CASE(jitter_spreads_lifetimes_and_only_shortens_them),
        CASE(l1_ttl_sends_a_read_back_to_l2_and_no_further),
        CASE(an_expired_value_covers_for_a_broken_origin_on_every_node),
        CASE(the_stale_window_closes),
        CASE(a_voided_value_does_not_return_as_stale_if_error),
        CASE(a_voided_value_does_not_return_as_stale_while_refresh),
        CASE(logical_expiry_answers_at_once_and_reloads_behind),
        CASE(soft_timeout_gives_the_stale_copy_while_the_load_goes_on),
        CASE(a_late_failure_stores_nothing_and_spares_the_stale_copy),
        CASE(a_late_success_after_an_invalidation_stores_nothing),
        CASE(five_nodes_refresh_a_key_once_and_no_read_waits),
        CASE(refreshes_stop_when_the_reads_do),
        CASE(the_longest_lifetime_neither_wraps_nor_upsets_redis),
    };
    return RUN_CASES(cases, argv);
}
