/* Sets, tags, modules and flushes. */
#include "fixture.h"

static int set_version(struct node *node, int version) {
    return tierce_set(node->space, BYTES("1"), BYTES(numbered("1=v", version).text),
                      TIERCE_SET_OPTIONS(.version = (uint64_t)version));
}

static void a_set_replaces_the_value_on_every_node_without_a_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(b, "1");
    assert_ok(tierce_set(a->space, BYTES("1"), BYTES("1=v2"), TIERCE_SET_OPTIONS(.ttl_ms = 50000)));
    struct answer own = get(a, "1");
    assert_from(own, 2, TIERCE_SOURCE_L1);
    assert_in_range(own.ttl_ms, 50000 - PATIENCE_MS, 50000);
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_int_equal(f->origin->loads, 1);
}

static void a_set_overtakes_a_load_on_any_node(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    struct call *held = get_held(f, b, "1");
    assert_ok(set_version(a, 2));
    origin_release(f->origin);
    assert_in_range(finish(held).version, 1, 2);
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_from(get(node_open(f), "1"), 2, TIERCE_SOURCE_L2);
}

static void assert_lower_versions_lose(struct node *first, struct node *second) {
    assert_ok(set_version(first, 5));
    assert_result(set_version(second, 4), TIERCE_OVERTAKEN);
    assert_fresh(get(first, "1"), 5);
    assert_fresh(get(second, "1"), 5);
    assert_ok(set_version(second, 10));
    assert_turns(first, "1", 10, PATIENCE_MS);
    assert_result(set_version(first, 9), TIERCE_OVERTAKEN);

    assert_ok(tierce_set(first->space, BYTES("1"), BYTES("1=v11"),
                         TIERCE_SET_OPTIONS(.version = UINT64_MAX)));
    assert_result(tierce_set(first->space, BYTES("1"), BYTES("1=v12"),
                             TIERCE_SET_OPTIONS(.version = UINT64_MAX - 1)),
                  TIERCE_OVERTAKEN);
    assert_ok(tierce_set(first->space, BYTES("1"), BYTES("1=v3"), NULL));
    assert_fresh(get(first, "1"), 3);
}

static void a_lower_version_does_not_replace_a_higher_one(void **state) {
    struct node *a = node_open(*state), *b = node_open(*state);
    assert_lower_versions_lose(a, b);
}

static void versions_are_compared_without_redis_too(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    struct node *a = node_open(f);
    assert_lower_versions_lose(a, a);
}

static void a_set_while_redis_is_down_keeps_nothing_and_invalidates_later(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->cache.redis_timeout_ms = 200;
    struct node *a = node_open_relayed(f);
    cache_in_both_levels(b, "1");
    assert_fresh(get(a, "1"), 1);
    cut_off(a);
    commit(f, "1", 2);
    assert_result(set_version(a, 9), TIERCE_QUEUED);
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_ORIGIN);
    reconnect(a);
    assert_turns(b, "1", 2, PATIENCE_MS);
}

static void the_second_delete_spares_a_later_set(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = 100;
    struct node *a = node_open(f), *b = node_open(f);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_ok(set_version(b, 7));
    assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    assert_fresh(get(a, "1"), 7);
    assert_from(get(node_open(f), "1"), 7, TIERCE_SOURCE_L2);
}

static void a_flush_sees_out_second_deletes_and_a_close_leaves_them_to_others(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = 300;
    struct node *a = node_open(f), *b = node_open(f), *c = node_open(f);
    assert_ok(tierce_flush(a->cache, 0));
    int64_t began = clock_now();
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_ok(tierce_flush(a->cache, 0));
    assert_true(clock_now() - began >= 290 * MILLISECOND);
    EVENTUALLY(stats(b).log_applied == 2);

    assert_ok(tierce_invalidate(a->space, BYTES("2")));
    assert_ok(node_close(a));
    /* One of the two sends it, and the other reads it from the log. */
    EVENTUALLY(stats(b).log_applied + stats(c).log_applied >= 7);
}

static void a_tag_voids_its_values_in_every_space_and_no_others(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_space *invoices = space_open(f, b, "invoice");
    const char *const tags[] = {"other", TAG};
    assert_ok(tierce_set(invoices, BYTES("1"), BYTES("1=v9"),
                         TIERCE_SET_OPTIONS(.tags = tags, .tag_count = 2)));
    assert_ok(tierce_set(b->space, BYTES("2"), BYTES("2=v9"),
                         TIERCE_SET_OPTIONS(.tags = tags, .tag_count = 1)));
    cache_in_both_levels(b, "untagged");
    f->origin->tag = TAG;
    cache_in_both_levels(b, "1");
    commit(f, "1", 2);

    assert_ok(void_value(a, "1", BY_TAG));
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_fresh(get_in(invoices, "1"), 2);
    assert_from(get(b, "2"), 9, TIERCE_SOURCE_L1);
    assert_from(get(b, "untagged"), 1, TIERCE_SOURCE_L1);
    assert_from(get(b, "1"), 2, TIERCE_SOURCE_L1);
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_L2);
}

static void clearing_a_module_voids_the_spaces_under_it_open_here_or_not(void **state) {
    struct fixture *f = *state;
    f->space_name = "user";
    struct node *a = node_open(f), *b = node_open(f);
    const char *const names[] = {"order:detail", "order:line:tax", "orders", "shop:order"};
    tierce_space *spaces[4];
    for (int i = 0; i < 4; i++)
        assert_fresh(get_in(spaces[i] = space_open(f, b, names[i]), "1"), 1);
    commit(f, "1", 2);
    assert_ok(tierce_clear_module(a->cache, "order"));
    EVENTUALLY(get_in(spaces[0], "1").version == 2);
    assert_fresh(get_in(space_open(f, node_open(f), names[1]), "1"), 2);
    assert_fresh(get_in(spaces[1], "1"), 2);
    assert_from(get_in(spaces[2], "1"), 1, TIERCE_SOURCE_L1);
    assert_from(get_in(spaces[3], "1"), 1, TIERCE_SOURCE_L1);
}

static void a_clear_walks_no_keys_and_caching_resumes_after_it(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    read_range(a, "", 200);
    assert_ok(tierce_clear(a->space));
    EVENTUALLY(stats(b).log_applied);
    assert_int_equal(read_range(a, "", 200).from[TIERCE_SOURCE_ORIGIN], 200);
    assert_int_equal(read_range(a, "", 200).from[TIERCE_SOURCE_L1], 200);
    assert_int_equal(read_range(b, "", 200).from[TIERCE_SOURCE_L2], 200);
    assert_int_equal(lab_redis_info(f->redis, "cmdstat_keys:calls="), 0);
    assert_int_equal(lab_redis_info(f->redis, "cmdstat_scan:calls="), 0);
}

static void namespaces_on_one_redis_do_not_touch(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->cache.key_namespace = "staging";
    struct node *b = node_open(f), *witness = node_open(f);
    cache_in_both_levels(a, "1");
    commit(f, "1", 2);
    cache_in_both_levels(b, "1");
    assert_fresh(get(b, "1"), 2);
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS staging:order:1"), 1);
    assert_ok(tierce_clear(b->space));
    EVENTUALLY(stats(witness).log_applied);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
}

static void a_tag_prefix_is_voided_by_each_tag_that_has_it_and_spared_by_other_kinds(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    f->origin->tag_prefix = "customer:";
    cache_in_both_levels(a, "1");
    f->origin->tag_prefix = "c";
    cache_in_both_levels(a, "2");
    commit(f, "1", 2);
    commit(f, "2", 2);

    assert_ok(tierce_invalidate_tag(b->cache, BYTES("c4")));
    assert_turns(a, "2", 2, PATIENCE_MS);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    assert_from(get(node_open(f), "1"), 1, TIERCE_SOURCE_L2);

    assert_ok(tierce_invalidate_tag(b->cache, BYTES("customer:4")));
    assert_from(get(node_open(f), "1"), 2, TIERCE_SOURCE_ORIGIN);
    assert_turns(a, "1", 2, PATIENCE_MS);
}

static void a_lifetime_that_the_writer_gave_is_never_exceeded(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 100;
    f->space.ttl_ms = 500;
    struct node *a = node_open_relayed(f), *b = node_open(f);
    f->space.load = NULL;
    f->space.load_many = NULL;
    tierce_space *codes = space_open(f, a, "code");
    f->origin->failures = ALWAYS;
    assert_ok(tierce_set(codes, BYTES("1"), BYTES("1=v1"), TIERCE_SET_OPTIONS(.ttl_ms = 500)));
    assert_ok(tierce_set(codes, BYTES("2"), BYTES("2=v1"), NULL));
    assert_ok(tierce_set(a->space, BYTES("1"), BYTES("1=v1"), TIERCE_SET_OPTIONS(.ttl_ms = 500)));
    assert_ok(tierce_set(a->space, BYTES("2"), BYTES("2=v1"), NULL));
    cut_off(a);
    struct node of_codes = {.space = codes};
    EVENTUALLY(!inspect(a, "1").l1.ttl_ms && !inspect(a, "2").l1.ttl_ms &&
               !inspect(&of_codes, "1").l1.ttl_ms && !inspect(&of_codes, "2").l1.ttl_ms);
    assert_fresh(get_in(codes, "1"), 0);
    assert_fresh(get_in(codes, "2"), 0);
    for (struct node *node = a; node <= b; node++) {
        assert_result(get(node, "1").result, TIERCE_ELOAD);
        assert_stale(get(node, "2"), 1); /* the space's own lifetime may cover for a failed load */
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_set_replaces_the_value_on_every_node_without_a_load),
        CASE(a_set_overtakes_a_load_on_any_node),
        CASE(a_lower_version_does_not_replace_a_higher_one),
        CASE(versions_are_compared_without_redis_too),
        CASE(a_set_while_redis_is_down_keeps_nothing_and_invalidates_later),
        CASE(the_second_delete_spares_a_later_set),
        CASE(a_flush_sees_out_second_deletes_and_a_close_leaves_them_to_others),
        CASE(a_tag_voids_its_values_in_every_space_and_no_others),
        CASE(a_tag_prefix_is_voided_by_each_tag_that_has_it_and_spared_by_other_kinds),
        CASE(a_lifetime_that_the_writer_gave_is_never_exceeded),
        CASE(clearing_a_module_voids_the_spaces_under_it_open_here_or_not),
        CASE(a_clear_walks_no_keys_and_caching_resumes_after_it),
        CASE(namespaces_on_one_redis_do_not_touch),
    };
    return RUN_CASES(cases, argv);
}
