/* The library's limits in docs/limits.md: the last value inside works, and the next is refused. */
#include "fixture.h"

#include "base/buffer.h"

static void an_id_of_1024_bytes_passes_through_redis(void **state) {
    struct node *a = node_open(*state), *b = node_open(*state);
    static const char id[1025];
    tierce_value value = {0};
    assert_ok(tierce_set(a->space, id, 1024, BYTES("x"), NULL));
    assert_ok(tierce_peek(b->space, id, 1024, &value));
    assert_ok(tierce_invalidate(a->space, id, 1024));
    EVENTUALLY(tierce_peek(b->space, id, 1024, &value) == TIERCE_MISS);
    assert_refused(tierce_get(a->space, id, 1025, &value), TIERCE_ETOOBIG, "1024");
    tierce_value_free(&value);
}

static void a_value_has_1_mib_32_tags_of_255_bytes_and_365_days(void **state) {
    struct node *a = node_open(*state), *b = node_open(*state);
    static const char data[(1 << 20) + 1];
    char texts[33][257] = {0};
    const char *tags[33];
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        tags[i] = memset(texts[i], 'A' + (int)i, 255);
    tierce_set_options most =
        *TIERCE_SET_OPTIONS(.tags = tags, .tag_count = 32, .ttl_ms = 365 * INT64_C(86400000));
    tierce_value value = {0};
    assert_ok(tierce_set(a->space, BYTES("1"), data, 1 << 20, &most));
    assert_ok(tierce_peek(b->space, BYTES("1"), &value));
    assert_int_equal(value.size, 1 << 20);
    assert_ok(tierce_invalidate_tag(a->cache, BYTES(tags[31])));
    EVENTUALLY(tierce_peek(b->space, BYTES("1"), &value) == TIERCE_MISS);
    tierce_value_free(&value);

    assert_refused(tierce_set(a->space, BYTES("1"), data, sizeof data, &most), TIERCE_ETOOBIG,
                   "max_value");
    most.tag_count++;
    assert_refused(tierce_set(a->space, BYTES("1"), data, 1, &most), TIERCE_ETOOBIG, "32");
    most.tag_count--;
    most.ttl_ms++;
    assert_refused(tierce_set(a->space, BYTES("1"), data, 1, &most), TIERCE_EINVAL, "365");
    texts[0][255] = 'A';
    assert_refused(tierce_invalidate_tag(a->cache, BYTES(tags[0])), TIERCE_ETOOBIG, "255");
}

static void a_cache_has_4096_spaces(void **state) {
    struct node *a = node_open(*state);
    tierce_space *space;
    for (int i = 1; i < 4096; i++)
        assert_ok(tierce_space_open(&space, a->cache, numbered("s", i).text, NULL));
    assert_ok(tierce_set(space, BYTES("1"), BYTES("1=v3"), NULL));
    assert_fresh(get_in(space, "1"), 3);
    assert_refused(tierce_space_open(&space, a->cache, "more", NULL), TIERCE_ETOOBIG, "4096");
}

static void options_have_their_ranges(void **state) {
    (void)state;
    static const struct {
        tierce_scope scope;
        const char *name, *inside, *outside;
    } edges[] = {
        {TIERCE_SCOPE_CACHE, "memory", "64KiB", "65535B"},
        {TIERCE_SCOPE_CACHE, "memory", "256GiB", "257GiB"},
        {TIERCE_SCOPE_CACHE, "max_value", "256MiB", "268435457B"},
        {TIERCE_SCOPE_ORIGIN, "max_loads", "4096", "4097"},
        {TIERCE_SCOPE_ORIGIN, "load_timeout", "1h", "3600001ms"},
        {TIERCE_SCOPE_SPACE, "max_batch", "1024", "1025"},
    };
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        void *options[] = {&TIERCE_INIT(tierce_options), &TIERCE_INIT(tierce_origin_options),
                           &TIERCE_INIT(tierce_space_options)};
        tierce_scope scope = edges[i].scope;
        assert_ok(tierce_option_set(scope, options[scope], edges[i].name, edges[i].inside));
        assert_refused(tierce_option_set(scope, options[scope], edges[i].name, edges[i].outside),
                       TIERCE_EINVAL, edges[i].name);
    }
}

/* Opens and closes a cache on `start`, then `count` numbered copies of `part`, then `end`. */
static int open_with(const char *start, const char *part, int count, const char *end) {
    struct buffer url = {0};
    buffer_text(&url, start);
    for (int i = 0; i < count; i++)
        tierce__buffer_format(&url, "%s%d", part, i);
    tierce__buffer_format(&url, "%s", end);
    tierce *cache;
    int result = tierce_open(&cache, TIERCE_OPTIONS(.redis = url.data));
    tierce__buffer_free(&url);
    return result ? result : tierce_close(cache);
}

static void a_ring_has_64_shards_and_a_url_16_hosts(void **state) {
    int closed = another_port(*state);
    char url[64], part[64];
    snprintf(url, sizeof url, "redis://127.0.0.1:%d?weight=", closed);
    assert_ok(open_with(url, "", 0, "64"));
    assert_refused(open_with(url, "", 0, "65"), TIERCE_EINVAL, "64");

    snprintf(part, sizeof part, " redis://127.0.0.1:%d/", closed);
    assert_ok(open_with("", part, 64, ""));
    assert_true(open_with("", part, 65, "") < 0);
    assert_contains(tierce_error(), "64");

    struct buffer hosts = {0};
    buffer_text(&hosts, "redis+sentinel://");
    for (int i = 0; i < 16; i++)
        tierce__buffer_format(&hosts, "%s127.0.0.1:%d", i ? "," : "", closed);
    assert_ok(open_with(hosts.data, "", 0, "/main"));
    snprintf(part, sizeof part, ",127.0.0.1:%d/main", closed);
    assert_refused(open_with(hosts.data, "", 0, part), TIERCE_EINVAL, "16");
    tierce__buffer_free(&hosts);
}

/* Row n is row n - 1, down to 0. */
static int load_nested(tierce_load *load, const char *id, size_t id_len, void *space) {
    (void)id_len;
    tierce_value value = {0};
    struct id inner = numbered("", atoi(id) - 1);
    int result = atoi(id) ? tierce_get(*(tierce_space **)space, BYTES(inner.text), &value) : 0;
    tierce_value_free(&value);
    return result ? tierce_load_reject(load, tierce_result_name(result))
                  : tierce_load_value(load, BYTES("x"));
}

static void loaders_nest_32_deep(void **state) {
    struct fixture *f = *state;
    tierce_space *space;
    f->space.load = load_nested;
    f->space.user = &space;
    space = node_open(f)->space;
    assert_result(get_in(space, "32").result, TIERCE_ELOAD);
    assert_ok(get_in(space, "31").result);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(an_id_of_1024_bytes_passes_through_redis),
        CASE(a_value_has_1_mib_32_tags_of_255_bytes_and_365_days),
        CASE(a_cache_has_4096_spaces),
        CASE(options_have_their_ranges),
        CASE(a_ring_has_64_shards_and_a_url_16_hosts),
        CASE(loaders_nest_32_deep),
    };
    return RUN_CASES(cases, argv);
}
