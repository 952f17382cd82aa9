/* One load for many readers, and what each way of ending it leaves behind. */
#include "fixture.h"

static void assert_nothing_held(struct node *node, const char *id) {
    EVENTUALLY(stats(node).flights == 0 && stats(node).loads_running == 0);
    EVENTUALLY(inspect(node, id).lease_left_ms == 0);
}

static void a_read_goes_through_all_three_levels(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L1);
    assert_int_equal(f->origin->loads, 1);
    assert_true(lab_redis_integer(f->redis, "PTTL tierce:order:1") > 0);
}

static void spaces_whose_redis_keys_collide_keep_their_own_rows(void **state) {
    struct fixture *f = *state;
    for (int round = 0; round < 2; round++) {
        f->space_name = "order";
        struct node *a = node_open(f);
        f->space_name = "order:detail";
        struct node *b = node_open(f);
        cache_in_both_levels(a, "detail:1");
        assert_fresh(get(a, "detail:1"), 1);
        cache_in_both_levels(b, "1");
        assert_fresh(get(b, "1"), 1);

        tierce_space *second;
        assert_refused(tierce_space_open(&second, a->cache, "order:detail", NULL), TIERCE_EINVAL,
                       "order:detail");
        assert_refused(tierce_space_open(&second, b->cache, "order", NULL), TIERCE_EINVAL,
                       "order:detail");
        assert_ok(tierce_space_open(&second, a->cache, "orders", NULL));
    }
}

static void missing_and_empty_rows_are_loaded_once_and_told_apart(void **state) {
    struct fixture *f = *state;
    struct node *nodes[] = {node_open(f), node_open(f)};
    for (int i = 0; i < 20; i++) {
        struct node *node = nodes[i % 2];
        assert_result(get(node, "missing").result, TIERCE_ABSENT);
        assert_ok(get(node, "empty").result);
        assert_int_equal(get(node, "empty").size, 0);

        tierce_id ids[] = {
            {BYTES("missing")}, {BYTES("empty")}, {BYTES("missing2")}, {BYTES("empty2")}};
        tierce_value values[4] = {0};
        int results[4];
        assert_ok(tierce_get_many(node->space, ids, 4, values, results));
        for (int k = 0; k < 4; k++) {
            assert_result(results[k], k % 2 ? TIERCE_OK : TIERCE_ABSENT);
            assert_int_equal(values[k].size, 0);
            tierce_value_free(&values[k]);
        }
    }
    assert_int_equal(f->origin->loads, 4);

    commit(f, "missing", 1);
    assert_ok(tierce_invalidate(nodes[0]->space, BYTES("missing")));
    assert_fresh(get(nodes[0], "missing"), 1);
    assert_turns(nodes[1], "missing", 1, PATIENCE_MS);
}

static void an_inserted_row_shows_within_absent_ttl_without_an_invalidation(void **state) {
    struct fixture *f = *state;
    f->space.absent_ttl_ms = 200;
    struct node *a = node_open(f), *b = node_open(f);
    assert_fresh(get(a, "missing"), 0);
    assert_fresh(get(b, "missing"), 0);
    commit(f, "missing", 1);
    assert_turns(a, "missing", 1, 250);
    assert_turns(b, "missing", 1, 50);
}

static void a_failed_load_frees_its_lease_for_the_node_that_waits(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    origin_row(f->origin, "1")->failures = 1;
    struct call *failing = get_held(f, a, "1"), *waiting = get_in_thread(f, b, "1");
    EVENTUALLY(stats(b).redis_reads >= 2);
    assert_int_equal(f->origin->loads, 1);

    origin_release(f->origin);
    assert_result(finish(failing).result, TIERCE_ELOAD);
    assert_contains(failing->answer.error, "the database is broken");
    assert_from(finish(waiting), 1, TIERCE_SOURCE_ORIGIN);
    assert_fresh(get(a, "1"), 1);
    assert_nothing_held(a, "1");
}

static void a_failed_refresh_frees_its_lease_and_keeps_the_value(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 5000;
    f->space.refresh_ahead_percent = 90;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    f->origin->failures = ALWAYS;
    EVENTUALLY(get(a, "1").version == 1 && f->origin->loads > 1);
    assert_nothing_held(a, "1");
    assert_true(inspect(a, "1").l2.held);

    f->origin->failures = 0;
    commit(f, "1", 2);
    assert_turns(node_open(f), "1", 2, PATIENCE_MS / 2);
}

static void a_shed_load_frees_its_lease(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->guard.breaker_failures = 1;
    f->guard.breaker_pause_ms = 60000;
    struct node *a = node_open(f);
    f->origin->failures = 1;
    assert_result(get(a, "other").result, TIERCE_ELOAD);
    assert_result(get(a, "1").result, TIERCE_ESHED);
    assert_nothing_held(a, "1");
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_ORIGIN);
}

static void a_value_too_large_for_l1_is_still_given_and_frees_its_lease(void **state) {
    struct fixture *f = *state;
    f->cache.memory_bytes = 1 << 20;
    f->cache.max_value_bytes = 1 << 20;
    f->origin->value_size = 1 << 20;
    struct node *a = node_open(f), *b = node_open(f);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L2);
    assert_nothing_held(a, "1");

    f->origin->value_size++;
    struct answer refused = get(a, "2");
    assert_result(refused.result, TIERCE_ETOOBIG);
    assert_contains(refused.error, "max_value");
    assert_nothing_held(a, "2");
}

static void assert_load_outlives_its_starter(struct fixture *f, struct node *a) {
    struct call *joined[20];
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        joined[i] = get_async(f, a, "1");
    origin_release(f->origin);
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        assert_from(finish(joined[i]), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    assert_int_equal(f->origin->loads, 1);
}

static void a_load_outlives_the_deadline_of_the_caller_that_started_it(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->origin->holds = 1;
    tierce_value value = {0};
    assert_result(tierce_get_within(a->space, BYTES("1"), 100, &value), TIERCE_ETIMEDOUT);
    EVENTUALLY(f->origin->held);
    assert_load_outlives_its_starter(f, a);
}

static void a_load_outlives_the_cancelled_caller_that_started_it(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->origin->holds = 1;
    struct call *first = get_async(f, a, "1");
    EVENTUALLY(tierce_poll(a->queue) >= 0 && f->origin->held);
    tierce_cancel(first->async.request);
    assert_result(finish(first).result, TIERCE_ECANCELED);
    assert_load_outlives_its_starter(f, a);
}

/* The loader of "a" reads "b" and the other way round; that of any other id reads that id. */
static int load_in_circles(tierce_load *load, const char *id, size_t id_len, void *user) {
    struct fixture *f = user;
    const char *other = id;
    if (id_len == 1) {
        other = *id == 'a' ? "b" : "a";
        f->origin->calls++;
        while (f->origin->calls < 2 && tierce_load_time_left_ms(load) > 0)
            lab_sleep_ms(1);
    }
    struct answer inner = get(&f->nodes[0], other);
    f->origin->failures += inner.result == TIERCE_ECYCLE;
    return inner.result < 0 ? tierce_load_fail(load, inner.error) : tierce_load_value(load, "", 0);
}

static void a_loader_that_reads_its_own_key_fails_at_once(void **state) {
    struct fixture *f = *state;
    f->space.load = load_in_circles;
    f->space.user = f;
    struct node *a = node_open(f);
    struct answer answer = finish(get_in_thread(f, a, "self"));
    assert_result(answer.result, TIERCE_ELOAD);
    assert_contains(answer.error, "own key");
    assert_int_equal(f->origin->failures, 1);
    assert_nothing_held(a, "self");
}

static void loaders_that_read_each_other_end_by_their_deadline(void **state) {
    struct fixture *f = *state;
    f->space.load = load_in_circles;
    f->space.user = f;
    f->guard.load_timeout_ms = 300;
    struct node *a = node_open(f);
    struct call *first = get_in_thread(f, a, "a"), *second = get_in_thread(f, a, "b");
    assert_true(finish(first).result < 0);
    assert_true(finish(second).result < 0);
    assert_nothing_held(a, "a");
    assert_nothing_held(a, "b");
}

static int load_from_inner_space(tierce_load *load, const char *id, size_t id_len, void *inner) {
    tierce_value value = {0};
    int result = tierce_get(inner, id, id_len, &value) == TIERCE_OK
                     ? tierce_load_value(load, value.data, value.size)
                     : tierce_load_fail(load, tierce_error());
    tierce_value_free(&value);
    return result;
}

static void nested_loads_do_not_starve_on_a_shared_guard(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 4;
    f->origin->delay_ms = 5;
    struct node *a = node_open(f);
    f->space.load = load_from_inner_space;
    f->space.user = a->space;
    a->space = space_open(f, a, "invoice");
    struct call *calls[16];
    for (int i = 0; i < 16; i++)
        calls[i] = get_in_thread(f, a, numbered("", i).text);
    for (int i = 0; i < 16; i++)
        assert_fresh(finish(calls[i]), 1);
    assert_in_range(f->origin->peak, 1, 4);
}

/* Every permit is with an outer load, whose inner key is already queued behind them. */
static void a_nested_read_does_not_wait_for_a_load_queued_behind_its_parent(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 1;
    struct node *a = node_open(f);
    tierce_space *inner = a->space;
    struct call *blocker = get_held(f, a, "blocker");
    f->space.load = load_from_inner_space;
    f->space.user = inner;
    a->space = space_open(f, a, "invoice");
    struct call *outer = get_async(f, a, "1");
    EVENTUALLY(tierce_poll(a->queue) >= 0 && stats(a).loads_queued == 1);
    struct call *direct = call_new(f, a, "1");
    assert_result(tierce_get_async(inner, BYTES("1"), &(tierce_value){0}, &direct->async),
                  TIERCE_PENDING);
    EVENTUALLY(tierce_poll(a->queue) >= 0 && stats(a).loads_queued == 2);
    origin_release(f->origin);
    assert_fresh(finish(blocker), 1);
    assert_fresh(finish(outer), 1);
    assert_fresh(finish(direct), 1);
    assert_int_equal(loads_of(f, "1"), 1);
}

static void *run_peek(void *argument) {
    struct call *call = argument;
    tierce_value value = {0};
    int result = tierce_peek(call->node->space, BYTES(call->id.text), &value);
    call->answer = answer_of(result, &value, call->id.text);
    tierce_value_free(&value);
    return NULL;
}

static void peeks_load_nothing_and_never_pass_their_miss_to_a_get(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f);
    lab_relay_set(a->relay, (struct lab_rule){.reply_delay_ms = 20});
    struct call *calls[100];
    for (int i = 0; i < 100; i++)
        calls[i] = call_in_thread(f, a, "1", run_peek);
    for (int i = 0; i < 100; i++)
        assert_result(finish(calls[i]).result, TIERCE_MISS);
    assert_int_equal(f->origin->loads, 0);
    assert_int_equal(stats(a).entries, 0);
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:1"), 0);

    for (int i = 0; i < 100; i++)
        calls[i] = i % 2 ? get_in_thread(f, a, "1") : call_in_thread(f, a, "1", run_peek);
    for (int i = 0; i < 100; i++)
        if (finish(calls[i]).result != TIERCE_MISS || i % 2)
            assert_fresh(calls[i]->answer, 1);
    assert_int_equal(f->origin->loads, 1);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_read_goes_through_all_three_levels),
        CASE(spaces_whose_redis_keys_collide_keep_their_own_rows),
        CASE(missing_and_empty_rows_are_loaded_once_and_told_apart),
        CASE(an_inserted_row_shows_within_absent_ttl_without_an_invalidation),
        CASE(a_failed_load_frees_its_lease_for_the_node_that_waits),
        CASE(a_failed_refresh_frees_its_lease_and_keeps_the_value),
        CASE(a_shed_load_frees_its_lease),
        CASE(a_value_too_large_for_l1_is_still_given_and_frees_its_lease),
        CASE(a_load_outlives_the_deadline_of_the_caller_that_started_it),
        CASE(a_load_outlives_the_cancelled_caller_that_started_it),
        CASE(a_loader_that_reads_its_own_key_fails_at_once),
        CASE(loaders_that_read_each_other_end_by_their_deadline),
        CASE(nested_loads_do_not_starve_on_a_shared_guard),
        CASE(a_nested_read_does_not_wait_for_a_load_queued_behind_its_parent),
        CASE(peeks_load_nothing_and_never_pass_their_miss_to_a_get),
    };
    return RUN_CASES(cases, argv);
}
