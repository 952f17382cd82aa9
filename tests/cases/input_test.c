/* Wrong input gets an error that names it, and damage in Redis is a miss. */
#include "fixture.h"

#include "base/hash.h"

static void assert_open_refused(const tierce_options *options, const char *named) {
    tierce *cache = NULL;
    assert_refused(tierce_open(&cache, options), TIERCE_EINVAL, named);
    assert_null(cache);
}

static void a_wrong_cache_option_is_named(void **state) {
    (void)state;
    assert_open_refused(TIERCE_OPTIONS(.memory_bytes = 10), "memory");
    assert_open_refused(TIERCE_OPTIONS(.memory_bytes = TIERCE_OFF), "memory");
    assert_open_refused(TIERCE_OPTIONS(.max_entries = -7), "max_entries");
    assert_open_refused(TIERCE_OPTIONS(.max_value_bytes = INT64_MAX), "max_value");
    assert_open_refused(TIERCE_OPTIONS(.max_lag_ms = -2), "max_lag");
    assert_open_refused(TIERCE_OPTIONS(.redis_timeout_ms = INT64_MIN), "redis_timeout");
    assert_open_refused(TIERCE_OPTIONS(.key_namespace = "a{b}"), "namespace");
    assert_open_refused(&(tierce_options){.memory_bytes = 1 << 26}, "size");
}

static void a_wrong_url_is_named_without_its_password(void **state) {
    (void)state;
    const char *const wrong[][2] = {
        {"http://127.0.0.1", "must start with"},
        {"127.0.0.1:6379", "redis://"},
        {"redis://", "host"},
        {"redis://:hunter2@127.0.0.1:0", "port"},
        {"redis://:hunter2@127.0.0.1:65536", "port"},
        {"redis://:hunter2@127.0.0.1:63x", "port"},
        {"redis://:hunter2@127.0.0.1:1/one", "database"},
        {"redis://:hunter2@[::1", "]"},
        {"redis://127.0.0.1:1?colour=red", "parameter"},
        {"redis+sentinel://:hunter2@127.0.0.1:1", "name"},
        {"unix://", "path"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_open_refused(TIERCE_OPTIONS(.redis = wrong[i][0]), wrong[i][1]);
        assert_null(strstr(tierce_error(), "hunter2"));
    }
}

static void a_wrong_space_or_origin_option_is_named(void **state) {
    struct node *a = node_open(*state);
    const struct {
        const tierce_space_options *options;
        const char *named;
    } wrong[] = {
        {TIERCE_SPACE_OPTIONS(.ttl_ms = TIERCE_MAX_TTL_MS + 1), "ttl"},
        {TIERCE_SPACE_OPTIONS(.ttl_ms = -5), "ttl"},
        {TIERCE_SPACE_OPTIONS(.jitter_percent = 101), "jitter"},
        {TIERCE_SPACE_OPTIONS(.refresh_ahead_percent = 101), "refresh_ahead"},
        {TIERCE_SPACE_OPTIONS(.stale_if_error_ms = -2), "stale_if_error"},
        {TIERCE_SPACE_OPTIONS(.max_loads = -2), "max_loads"},
        {TIERCE_SPACE_OPTIONS(.max_batch = -2), "max_batch"},
        {TIERCE_SPACE_OPTIONS(.origin = node_open(*state)->guard), "origin"},
    };
    tierce_space *space;
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_refused(tierce_space_open(&space, a->cache, "new", wrong[i].options), TIERCE_EINVAL,
                       wrong[i].named);
    assert_ok(tierce_space_open(&space, a->cache, "new", NULL));

    tierce_origin *origin;
    assert_refused(
        tierce_origin_open(&origin, a->cache, "db", TIERCE_ORIGIN_OPTIONS(.retries = -2)),
        TIERCE_EINVAL, "retries");
    assert_refused(tierce_origin_open(&origin, a->cache, "database", NULL), TIERCE_EINVAL,
                   "database");
    assert_refused(tierce_set_mode(a->cache, (tierce_mode)9, 0), TIERCE_EINVAL, "mode");
}

static void a_wrong_space_name_is_refused(void **state) {
    struct node *a = node_open(*state);
    char longest[TIERCE_MAX_NAME + 2] = "";
    memset(longest, 'n', TIERCE_MAX_NAME + 1);
    const char *const wrong[] = {NULL, "", "a b", "a\nb", "{log}", ":a", "a:", "a::b", longest};
    tierce_space *space;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_refused(tierce_space_open(&space, a->cache, wrong[i], NULL), TIERCE_EINVAL, "name");
        assert_null(strchr(tierce_error(), '\n'));
        assert_result(tierce_clear_module(a->cache, wrong[i]), TIERCE_EINVAL);
    }
    assert_refused(tierce_space_open(&space, a->cache, "order", NULL), TIERCE_EINVAL, "order");
    assert_ok(tierce_space_open(&space, a->cache, longest + 1, NULL));
    assert_string_equal(tierce_space_name(space), longest + 1);
}

static void assert_names(int result, const char *named) {
    assert_true(result == TIERCE_EINVAL || result == TIERCE_ETOOBIG);
    assert_contains(tierce_error(), named);
}

static void a_wrong_id_is_refused_by_every_call(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    static const char long_id[TIERCE_MAX_ID + 1];
    const tierce_id wrong[] = {{"", 0}, {NULL, 0}, {NULL, 3}, {long_id, sizeof long_id}};
    tierce_value value = {0};
    tierce_load *load;
    tierce_async *async = &call_new(f, a, "")->async;
    for (const tierce_id *id = wrong; id < wrong + COUNT_OF(wrong); id++) {
        int result;
        assert_names(tierce_get(a->space, id->data, id->size, &value), "id");
        assert_names(tierce_get_within(a->space, id->data, id->size, 10, &value), "id");
        assert_names(tierce_peek(a->space, id->data, id->size, &value), "id");
        assert_names(tierce_fetch(a->space, id->data, id->size, 0, &value, &load), "id");
        assert_names(tierce_get_many(a->space, id, 1, &value, &result), "id");
        assert_names(tierce_warm(a->space, id, 1), "id");
        assert_names(tierce_invalidate(a->space, id->data, id->size), "id");
        assert_names(tierce_set(a->space, id->data, id->size, BYTES("x"), NULL), "id");
        assert_names(tierce_get_async(a->space, id->data, id->size, &value, async), "id");
        assert_names(tierce_invalidate_async(a->space, id->data, id->size, async), "id");
        assert_names(tierce_inspect(a->space, id->data, id->size, &TIERCE_INIT(tierce_key_info)),
                     "id");
    }
    assert_int_equal(f->origin->loads, 0);
}

static void a_refused_set_never_leaves_its_value(void **state) {
    struct fixture *f = *state;
    f->cache.max_value_bytes = 1000;
    struct node *a = node_open(f);
    char big[1002] = "";
    memset(big, 'x', 1001);
    const char *tags[TIERCE_MAX_TAGS + 1] = {big};
    assert_refused(tierce_set(a->space, BYTES("1"), BYTES(big), NULL), TIERCE_ETOOBIG, "max_value");
    assert_names(tierce_set(a->space, BYTES("1"), BYTES("x"), TIERCE_SET_OPTIONS(.ttl_ms = -5)),
                 "ttl");
    assert_names(tierce_set(a->space, BYTES("1"), BYTES("x"),
                            TIERCE_SET_OPTIONS(.tags = tags, .tag_count = 1)),
                 "tag");
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        tags[i] = big + 1000 - i;
    assert_names(tierce_set(a->space, BYTES("1"), BYTES("x"),
                            TIERCE_SET_OPTIONS(.tags = tags, .tag_count = COUNT_OF(tags))),
                 "tag");
    assert_names(tierce_invalidate_tag(a->cache, big, TIERCE_MAX_TAG + 1), "tag");
    assert_names(tierce_invalidate_tag(a->cache, "", 0), "tag");
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_ok(tierce_set(a->space, BYTES("1"), big, 1000, NULL));
}

static void options_are_set_from_text(void **state) {
    (void)state;
    tierce_space_options options = TIERCE_INIT(tierce_space_options);
    assert_ok(tierce_option_set(TIERCE_SCOPE_SPACE, &options, "ttl", "10m"));
    assert_ok(tierce_option_set(TIERCE_SCOPE_SPACE, &options, "jitter", "off"));
    assert_ok(tierce_option_set(TIERCE_SCOPE_SPACE, &options, "stale_if_error", "forever"));
    assert_int_equal(options.ttl_ms, 600000);
    assert_int_equal(options.jitter_percent, TIERCE_OFF);
    assert_int_equal(options.stale_if_error_ms, TIERCE_FOREVER);
    assert_refused(tierce_option_set(TIERCE_SCOPE_SPACE, &options, "ttl", "soon"), TIERCE_EINVAL,
                   "soon");
    assert_refused(tierce_option_set(TIERCE_SCOPE_SPACE, &options, "tll", "1s"), TIERCE_EINVAL,
                   "tll");
    int64_t number;
    assert_ok(tierce_parse_size("256MiB", &number));
    assert_int_equal(number, 256 << 20);
    assert_ok(tierce_parse_duration("2s", &number));
    assert_int_equal(number, 2000);
    assert_result(
        tierce_option_set(TIERCE_SCOPE_SPACE, &options, "stale_if_error", "99999999999999999999s"),
        TIERCE_EINVAL);

    size_t count = 0;
    for (const tierce_option_info *info; (info = tierce_option_at(count)); count++)
        assert_true(*info->name && *info->field && *info->help);
    assert_true(count > 20);
}

static void a_foreign_record_is_a_miss_and_is_replaced(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    const char *const foreign[] = {"SET tierce:order:%d {\"json\":true}", "RPUSH tierce:order:%d x",
                                   "HSET tierce:order:%d a b", "SETBIT tierce:order:%d 900000 1"};
    for (int i = 0; i < (int)COUNT_OF(foreign); i++) {
        for (int form = 0; form < 3; form++)
            assert_true(lab_redis_run(f->redis, foreign[i], 10 * form + i));
        assert_from(get(a, numbered("", i).text), 1, TIERCE_SOURCE_ORIGIN);
        assert_from(finish(get_async(f, a, numbered("", 10 + i).text)), 1, TIERCE_SOURCE_ORIGIN);
        assert_from(get(b, numbered("", i).text), 1, TIERCE_SOURCE_L2);
        assert_ok(tierce_set(a->space, BYTES(numbered("", 20 + i).text), BYTES("x"), NULL));
    }
    assert_int_equal(stats(a).redis_failures, 0);
}

static void a_damaged_record_never_gives_a_wrong_value(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    cache_in_both_levels(node_open(f), "1");
    f->cache.max_entries = 1;
    f->space.l1_ttl_ms = 1;
    struct node *b = node_open(f);
    redisReply *record = lab_redis_command(f->redis, "GET tierce:order:1");
    uint64_t seed = 1;
    for (size_t at = 0; at < 2 * (size_t)record->len; at++) {
        char bytes[512];
        size_t size = (size_t)record->len;
        memcpy(bytes, record->str, size);
        if (at < size)
            bytes[at] = (char)(bytes[at] ^ 1 << random_next(&seed) % 8);
        else
            size = at - size;
        EVENTUALLY(!inspect(b, "1").l1.fresh && !inspect(b, "1").loading);
        assert_true(lab_redis_run(f->redis, "SET tierce:order:1 %b", bytes, size));
        assert_fresh(finish(get_in_thread(f, b, "1")), 1);
    }
    freeReplyObject(record);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_wrong_cache_option_is_named),
        CASE(a_wrong_url_is_named_without_its_password),
        CASE(a_wrong_space_or_origin_option_is_named),
        CASE(a_wrong_space_name_is_refused),
        CASE(a_wrong_id_is_refused_by_every_call),
        CASE(a_refused_set_never_leaves_its_value),
        CASE(options_are_set_from_text),
        CASE(a_foreign_record_is_a_miss_and_is_replaced),
        CASE(a_damaged_record_never_gives_a_wrong_value),
    };
    return RUN_CASES(cases, argv);
}
