/* Invalidations that race with loads, sets and each other. */
#include "fixture.h"

static void assert_held_load_is_overtaken(struct fixture *f, struct node *reader,
                                          struct node *writer, const char *id, enum voiding how) {
    struct call *first = get_held(f, reader, id);
    uint64_t applied = stats(reader).log_applied;
    commit(f, id, 2);
    assert_ok(void_value(writer, id, how));
    EVENTUALLY(writer == reader || stats(reader).log_applied > applied);
    struct call *second = get_async(f, reader, id);
    origin_release(f->origin);
    assert_in_range(finish(first).version, 1, 2);
    assert_fresh(finish(second), 2);
    EVENTUALLY(stats(reader).flights == 0);
    assert_fresh(get(reader, id), 2);
    assert_fresh(get(writer, id), 2);
    assert_fresh(get(node_open(f), id), 2);
}

static void assert_overtaken_from_either_node(struct fixture *f, enum voiding how) {
    f->origin->tag = TAG;
    struct node *a = node_open(f), *b = node_open(f);
    assert_held_load_is_overtaken(f, a, a, "near", how);
    assert_held_load_is_overtaken(f, a, b, "far", how);
}

static void a_load_overtaken_by_an_invalidation_stores_nothing(void **state) {
    assert_overtaken_from_either_node(*state, BY_KEY);
}

static void a_load_overtaken_by_a_tag_that_it_names_late_stores_nothing(void **state) {
    assert_overtaken_from_either_node(*state, BY_TAG);
}

static void a_load_overtaken_by_a_clear_stores_nothing(void **state) {
    assert_overtaken_from_either_node(*state, BY_CLEAR);
}

static void an_overtaken_load_stores_nothing_without_redis_either(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->origin->tag = TAG;
    struct node *a = node_open(f);
    for (enum voiding how = 0; how < VOIDINGS; how++)
        assert_held_load_is_overtaken(f, a, a, numbered("", how).text, how);
}

static void a_refresh_overtaken_by_a_tag_stores_nothing(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 5000;
    f->space.refresh_ahead_percent = 90;
    f->origin->tag = TAG;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    f->origin->holds = 1;
    EVENTUALLY(get(a, "1").version == 1 && f->origin->held);
    commit(f, "1", 2);
    assert_ok(void_value(a, "1", BY_TAG));
    struct call *second = get_async(f, a, "1");
    origin_release(f->origin);
    assert_fresh(finish(second), 2);
    EVENTUALLY(stats(a).flights == 0 && stats(b).log_applied);
    assert_fresh(get(a, "1"), 2);
    assert_fresh(get(b, "1"), 2);
}

/* Reads until v2 has come many times. The answer is the first that goes back, or the last. */
static void *read_in_a_tight_loop(void *argument) {
    struct call *call = argument;
    int64_t give_up = clock_now() + from_ms(PATIENCE_MS / 2), enough = NEVER;
    while (clock_now() < min_i64(give_up, enough)) {
        call->answer = get(call->node, call->id.text);
        if (enough == NEVER && call->answer.version == 2)
            enough = clock_now() + 300 * MILLISECOND;
        else if (call->answer.version != (enough == NEVER ? 1 : 2))
            break;
    }
    return NULL;
}

static void readers_never_go_back_while_a_slow_invalidation_travels(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    cache_in_both_levels(b, "1");
    lab_relay_set(a->relay, (struct lab_rule){.request_delay_ms = 50});
    struct call *on_a = call_in_thread(f, a, "1", read_in_a_tight_loop);
    struct call *on_b = call_in_thread(f, b, "1", read_in_a_tight_loop);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    for (int i = 0; i < 1000; i++)
        assert_fresh(get(a, "1"), 2);
    assert_fresh(finish(on_a), 2);
    assert_fresh(finish(on_b), 2);
}

static void a_set_value_never_returns_after_its_invalidation(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f);
    lab_relay_set(a->relay, (struct lab_rule){.reply_delay_ms = 20, .word = "XREAD"});
    for (int i = 0; i < sized(200, 2000); i++) {
        assert_ok(tierce_set(a->space, BYTES("1"), BYTES("1=v9"), NULL));
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
        assert_fresh(get(a, "1"), 1);
    }
}

static void a_set_invalidated_before_its_reply_does_not_stay_in_l1(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f), *b = node_open(f);
    lab_relay_set(a->relay, (struct lab_rule){.replies = LAB_HOLD});
    struct call *set = call_new(f, a, "1");
    assert_result(tierce_set_async(a->space, BYTES("1"), BYTES("1=v9"), NULL, &set->async),
                  TIERCE_PENDING);
    EVENTUALLY(tierce_poll(a->queue) >= 0 && stats(b).log_applied);
    assert_ok(tierce_invalidate(b->space, BYTES("1")));
    lab_relay_set(a->relay, (struct lab_rule){0});
    assert_true(finish(set).result >= 0);
    assert_turns(a, "1", 1, PATIENCE_MS);
    assert_fresh(get(b, "1"), 1);
}

static void the_second_delete_removes_what_a_lagging_replica_gave(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = sized(400, 1000);
    f->origin->tag = TAG;
    struct node *a = node_open(f), *b = node_open(f);
    for (enum voiding how = 0; how < VOIDINGS; how++) {
        struct id id = numbered("", how);
        /* On a machine too slow to read between the two deletes, the round shows nothing. */
        for (int version = 1;; version++) {
            int64_t second_delete = clock_now() + from_ms(f->space.second_delete_ms);
            assert_ok(void_value(a, id.text, how));
            assert_fresh(get(a, id.text), version);
            assert_turns(b, id.text, version, PATIENCE_MS);
            commit(f, id.text, version + 1);
            if (clock_now() > second_delete)
                continue;
            assert_turns(a, id.text, version + 1, PATIENCE_MS);
            assert_turns(b, id.text, version + 1, PATIENCE_MS);
            break;
        }
    }
}

static void an_invalidation_that_finds_no_record_still_reaches_other_nodes(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    assert_int_equal(lab_redis_integer(f->redis, "DEL tierce:order:1"), 1);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(node_start(f, NULL)->space, BYTES("1")));
    assert_turns(a, "1", 2, PATIENCE_MS);
}

static void a_new_node_trusts_no_record_before_it_has_the_marks(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    struct node *a = node_open(f), *earlier = node_open(f);
    for (enum voiding how = BY_TAG; how <= BY_CLEAR; how++) {
        struct id id = numbered("", how);
        cache_in_both_levels(earlier, id.text);
        commit(f, id.text, 2);
        assert_ok(void_value(a, id.text, how));
        struct lab_relay *slow = another_relay(f, f->redis->port.number);
        lab_relay_set(slow, (struct lab_rule){.reply_delay_ms = 30});
        assert_fresh(get(node_start(f, slow), id.text), 2);
        assert_turns(earlier, id.text, 2, PATIENCE_MS);
    }
}

static void a_lease_that_arrives_after_its_owner_gave_up_runs_out(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->cache.redis_timeout_ms = 300;
    f->guard.load_timeout_ms = 1000;
    struct node *a = node_open_relayed(f);
    /* A script on one key, which the GET before it is not. */
    lab_relay_set(a->relay, (struct lab_rule){.requests = LAB_HOLD,
                                              .word = "\r\n1\r\n$14\r\ntierce:order:1\r\n"});
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_true(lab_relay_waiting(a->relay) > 0);
    node_close(a);
    lab_relay_set(a->relay, (struct lab_rule){0});
    EVENTUALLY(lab_relay_waiting(a->relay) == 0);
    assert_fresh(finish(get_in_thread(f, b, "1")), 1);
}

static void a_set_that_arrives_after_a_later_invalidation_is_ignored(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->cache.redis_timeout_ms = 200;
    struct node *a = node_open_relayed(f);
    lab_relay_set(a->relay, (struct lab_rule){.requests = LAB_HOLD, .only_open = true});
    assert_result(tierce_set(a->space, BYTES("1"), BYTES("1=v9"), NULL), TIERCE_QUEUED);
    EVENTUALLY(tierce_invalidate(a->space, BYTES("1")) == TIERCE_OK);
    assert_true(lab_relay_waiting(a->relay) > 0);
    int64_t clients = lab_redis_info(f->redis, "connected_clients:");
    lab_relay_set(a->relay, (struct lab_rule){0});
    EVENTUALLY(lab_relay_waiting(a->relay) == 0 &&
               lab_redis_info(f->redis, "connected_clients:") < clients);
    assert_fresh(get(b, "1"), 1);
    assert_fresh(get(a, "1"), 1);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_load_overtaken_by_an_invalidation_stores_nothing),
        CASE(a_load_overtaken_by_a_tag_that_it_names_late_stores_nothing),
        CASE(a_load_overtaken_by_a_clear_stores_nothing),
        CASE(an_overtaken_load_stores_nothing_without_redis_either),
        CASE(a_refresh_overtaken_by_a_tag_stores_nothing),
        CASE(readers_never_go_back_while_a_slow_invalidation_travels),
        CASE(a_set_value_never_returns_after_its_invalidation),
        CASE(a_set_invalidated_before_its_reply_does_not_stay_in_l1),
        CASE(the_second_delete_removes_what_a_lagging_replica_gave),
        CASE(an_invalidation_that_finds_no_record_still_reaches_other_nodes),
        CASE(a_new_node_trusts_no_record_before_it_has_the_marks),
        CASE(a_lease_that_arrives_after_its_owner_gave_up_runs_out),
        CASE(a_set_that_arrives_after_a_later_invalidation_is_ignored),
    };
    return RUN_CASES(cases, argv);
}
