/* The forms of a read, and what a loader can do with its load. */
#include "fixture.h"

static void note_version(const tierce_value *value, void *version) {
    *(int *)version = version_in(value, "1");
}

static void a_view_lends_a_value_from_any_level_and_nothing_else(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    struct node *readers[] = {a, a, b};
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        int version = 0;
        assert_ok(tierce_view(readers[i]->space, BYTES("1"), note_version, &version));
        assert_int_equal(version, 1);
    }
    int untouched = 7;
    assert_result(tierce_view(a->space, BYTES("missing"), note_version, &untouched), TIERCE_ABSENT);
    assert_int_equal(untouched, 7);
}

static void use_cache_while_viewing(const tierce_value *value, void *user) {
    struct node *node = user;
    assert_ok(tierce_invalidate(node->space, BYTES("1")));
    for (int i = 0; i < 2; i++)
        assert_int_equal(read_range(node, "other", 2000).errors, 0);
    assert_ok(tierce_clear(node->space));
    assert_int_equal(read_range(node, "later", 2000).errors, 0);
    assert_int_equal(version_in(value, "1"), 1);
}

static void a_viewed_value_survives_whatever_the_viewer_does(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->cache.max_entries = 500;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    assert_ok(tierce_view(a->space, BYTES("1"), use_cache_while_viewing, a));
    assert_in_range(stats(a).entries, 1, 500);
    assert_true(stats(a).evictions > 0);
}

static void ids_and_values_are_bytes_and_a_value_is_reusable(void **state) {
    struct fixture *f = *state;
    f->space.load = NULL;
    struct node *a = node_open(f), *b = node_open(f);
    static char bytes[1 << 20];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * 13);
    const size_t id_sizes[] = {1, 2, 255, 256, TIERCE_MAX_ID, 3};
    const size_t sizes[] = {100, 0, sizeof bytes, 1, 70000, 16384};
    tierce_value value = {0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_ok(tierce_set(a->space, bytes, id_sizes[i], bytes, sizes[i], NULL));
        for (int read = 0; read < 3; read++) {
            assert_ok(tierce_get(read ? b->space : a->space, bytes, id_sizes[i], &value));
            assert_int_equal(value.size, sizes[i]);
            assert_memory_equal(value.data, bytes, sizes[i]);
            assert_int_equal(value.data[value.size], 0);
        }
        assert_ok(tierce_invalidate(a->space, bytes, id_sizes[i]));
        EVENTUALLY(tierce_get(b->space, bytes, id_sizes[i], &value) == TIERCE_ABSENT);
    }
    tierce_value_free(&value);
    tierce_value_free(&value);
}

static void a_miss_without_a_loader_is_absent_and_is_not_cached(void **state) {
    struct fixture *f = *state;
    f->space.load = NULL;
    struct node *a = node_open(f);
    assert_result(get(a, "1").result, TIERCE_ABSENT);
    assert_int_equal(stats(a).entries, 0);
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:1"), 0);
}

static void a_batch_answers_each_id_by_itself(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "near");
    cache_in_both_levels(b, "far");
    origin_row(f->origin, "bad")->failures = ALWAYS;
    tierce_id ids[] = {{BYTES("near")}, {BYTES("far")},     {BYTES("cold")},
                       {BYTES("bad")},  {BYTES("missing")}, {BYTES("cold")}};
    tierce_value values[6] = {0};
    int results[6];
    assert_refused(tierce_get_many(a->space, ids, 6, values, results), TIERCE_ELOAD, "broken");
    assert_from(answer_of(results[0], &values[0], "near"), 1, TIERCE_SOURCE_L1);
    assert_from(answer_of(results[1], &values[1], "far"), 1, TIERCE_SOURCE_L2);
    assert_from(answer_of(results[2], &values[2], "cold"), 1, TIERCE_SOURCE_ORIGIN);
    assert_result(results[3], TIERCE_ELOAD);
    assert_result(results[4], TIERCE_ABSENT);
    assert_fresh(answer_of(results[5], &values[5], "cold"), 1);
    assert_int_equal(loads_of(f, "cold"), 1);
    assert_ok(tierce_get_many(a->space, NULL, 0, NULL, NULL));
    for (int i = 0; i < 6; i++)
        tierce_value_free(&values[i]);
}

static void a_batch_of_l2_hits_is_merged_into_few_commands(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    read_range(a, "", 100);
    assert_ok(tierce_invalidate(a->space, BYTES("behind the fills")));
    int64_t commands = lab_redis_info(f->redis, "cmdstat_get:calls=") +
                       lab_redis_info(f->redis, "cmdstat_mget:calls=");
    assert_int_equal(read_range(b, "", 100).from[TIERCE_SOURCE_L2], 100);
    assert_in_range(lab_redis_info(f->redis, "cmdstat_get:calls=") +
                        lab_redis_info(f->redis, "cmdstat_mget:calls=") - commands,
                    1, 10);
}

static int load_and_note_thread(tierce_load *load, const char *id, size_t id_len, void *thread) {
    *(pthread_t *)thread = pthread_self();
    assert_string_equal(id, "1");
    assert_int_equal(tierce_load_id(load).size, id_len);
    assert_null(tierce_load_thread_data(load));
    assert_in_range(tierce_load_time_left_ms(load), 1, 60000);
    return tierce_load_value(load, BYTES("1=v5"));
}

static void get_with_loads_on_the_callers_thread_for_every_node(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    pthread_t thread = 0;
    tierce_value value = {0};
    int result = tierce_get_with(a->space, BYTES("1"), load_and_note_thread, &thread, &value);
    assert_from(answer_of(result, &value, "1"), 5, TIERCE_SOURCE_ORIGIN);
    assert_true(pthread_equal(thread, pthread_self()));
    assert_from(get(b, "1"), 5, TIERCE_SOURCE_L2);

    f->origin->failures = 1;
    assert_refused(tierce_get_with(a->space, BYTES("2"), origin_load, f->origin, &value),
                   TIERCE_ELOAD, "broken");
    assert_result(tierce_get_with(a->space, BYTES("missing"), origin_load, f->origin, &value),
                  TIERCE_ABSENT);
    tierce_value_free(&value);
}

static void a_fetched_load_is_the_only_one_until_it_is_completed(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_value value = {0};
    tierce_load *load, *other;
    assert_result(tierce_fetch(a->space, BYTES("1"), 0, &value, &load), TIERCE_LOAD);
    assert_string_equal(tierce_load_id(load).data, "1");
    assert_result(tierce_fetch(a->space, BYTES("1"), TIERCE_OFF, &value, &other), TIERCE_BUSY);
    assert_result(tierce_fetch(b->space, BYTES("1"), TIERCE_OFF, &value, &other), TIERCE_BUSY);
    assert_result(tierce_fetch(b->space, BYTES("1"), 30, &value, &other), TIERCE_BUSY);
    struct call *near = get_async(f, a, "1"), *far = get_in_thread(f, b, "1");

    assert_ok(tierce_load_value(load, BYTES("1=v5")));
    assert_fresh(finish(near), 5);
    assert_fresh(finish(far), 5);
    assert_ok(tierce_fetch(b->space, BYTES("1"), 0, &value, &other));
    assert_int_equal(f->origin->loads, 0);
    tierce_value_free(&value);
}

static void a_fetched_load_learns_that_it_was_overtaken(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    tierce_load *load;
    assert_result(tierce_fetch(a->space, BYTES("1"), 0, &(tierce_value){0}, &load), TIERCE_LOAD);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_result(tierce_load_value(load, BYTES("1=v5")), TIERCE_OVERTAKEN);
    assert_fresh(get(a, "1"), 1);
}

static void a_forgotten_fetch_gives_up_its_permit_when_its_lease_ends(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 1;
    f->guard.load_timeout_ms = f->cache.redis_timeout_ms = 300;
    struct node *a = node_open(f);
    tierce_load *load;
    EVENTUALLY(tierce_fetch(a->space, BYTES("1"), 0, &(tierce_value){0}, &load) == TIERCE_LOAD);
    assert_turns(a, "1", 1, 0);
    assert_int_not_equal(tierce_load_value(load, BYTES("1=v5")), TIERCE_OK);
    assert_fresh(get(a, "1"), 1);
}

static tierce_load *fetch(struct node *node, const char *id) {
    tierce_load *load;
    assert_result(tierce_fetch(node->space, BYTES(id), 0, &(tierce_value){0}, &load), TIERCE_LOAD);
    return load;
}

static void a_load_sets_its_lifetime_tags_and_version(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_load *load = fetch(a, "1");
    assert_ok(tierce_load_ttl(load, 50000));
    assert_ok(tierce_load_tag(load, BYTES("red")));
    assert_ok(tierce_load_tag(load, BYTES("blue")));
    tierce_load_version(load, 9);
    assert_ok(tierce_load_value(load, BYTES("1=v9")));

    assert_in_range(get(b, "1").ttl_ms, 50000 - PATIENCE_MS, 50000);
    tierce_key_info info = inspect(b, "1");
    assert_true(info.l1.fresh && info.l2.fresh && !info.loading && !info.in_outbox);
    assert_string_equal(info.l2.state, "fresh");
    assert_int_equal(info.l2.value_size, 4);
    assert_int_equal(info.version, 9);
    assert_int_equal(info.tag_count, 2);
    assert_string_equal(info.tags[0], "red");
    assert_string_equal(info.tags[1], "blue");
}

static void a_refused_tag_or_lifetime_fails_the_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    tierce_load *load = fetch(a, "1");
    for (int i = 0; i < TIERCE_MAX_TAGS; i++)
        assert_ok(tierce_load_tag(load, BYTES(numbered("", i).text)));
    assert_true(tierce_load_tag(load, BYTES("one too many")) < 0);
    assert_contains(tierce_error(), "tag");
    assert_true(tierce_load_value(load, BYTES("1=v9")) < 0);
    assert_fresh(get(a, "1"), 1);

    load = fetch(a, "2");
    assert_refused(tierce_load_ttl(load, -5), TIERCE_EINVAL, "ttl");
    assert_true(tierce_load_value(load, BYTES("2=v9")) < 0);
    assert_fresh(get(a, "2"), 1);
}

static int return_without_completing(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)load, (void)id, (void)id_len, (void)user;
    return TIERCE_OK;
}

static void a_loader_that_forgets_to_complete_fails_its_load(void **state) {
    struct fixture *f = *state;
    f->space.load = return_without_completing;
    struct node *a = node_open(f);
    assert_result(finish(get_in_thread(f, a, "1")).result, TIERCE_ELOAD);
    EVENTUALLY(stats(a).loads_running == 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_view_lends_a_value_from_any_level_and_nothing_else),
        CASE(a_viewed_value_survives_whatever_the_viewer_does),
        CASE(ids_and_values_are_bytes_and_a_value_is_reusable),
        CASE(a_miss_without_a_loader_is_absent_and_is_not_cached),
        CASE(a_batch_answers_each_id_by_itself),
        CASE(a_batch_of_l2_hits_is_merged_into_few_commands),
        CASE(get_with_loads_on_the_callers_thread_for_every_node),
        CASE(a_fetched_load_is_the_only_one_until_it_is_completed),
        CASE(a_fetched_load_learns_that_it_was_overtaken),
        CASE(a_forgotten_fetch_gives_up_its_permit_when_its_lease_ends),
        CASE(a_load_sets_its_lifetime_tags_and_version),
        CASE(a_refused_tag_or_lifetime_fails_the_load),
        CASE(a_loader_that_forgets_to_complete_fails_its_load),
    };
    return RUN_CASES(cases, argv);
}
