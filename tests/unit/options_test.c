#include "base/list.h"
#include "check.h"
#include "options/options.h"

static tierce_space_options parsed(const char *name, const char *text) {
    tierce_space_options options = TIERCE_INIT(tierce_space_options);
    assert_int_equal(tierce_option_set(TIERCE_SCOPE_SPACE, &options, name, text), TIERCE_OK);
    return options;
}

TEST(defaults_are_the_documented_ones) {
    tierce_options cache;
    tierce_origin_options origin;
    tierce_space_options space;
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_CACHE, &cache, NULL), TIERCE_OK);
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &origin, NULL), TIERCE_OK);
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_SPACE, &space, NULL), TIERCE_OK);
    const int64_t pairs[][2] = {
        {cache.memory_bytes, 64 << 20},
        {cache.max_value_bytes, 1 << 20},
        {cache.max_entries, 0},
        {cache.max_lag_ms, 5000},
        {cache.redis_timeout_ms, 100},
        {origin.max_loads, 16},
        {origin.load_timeout_ms, 2000},
        {origin.max_load_rate, 0},
        {origin.retries, 1},
        {origin.outage_reloads, 100},
        {space.ttl_ms, 600000},
        {space.jitter_percent, 15},
        {space.l1_ttl_ms, 60000},
        {space.absent_ttl_ms, 30000},
        {space.refresh_ahead_percent, 20},
        {space.stale_while_refresh_ms, 0},
        {space.stale_if_error_ms, 600000},
        {space.soft_timeout_ms, 200},
        {space.second_delete_ms, 1000},
        {space.optional, 0},
        {space.filter_error_ppm, 10000},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
    assert_string_equal(cache.key_namespace, "tierce");
}

TEST(amounts_are_read_as_people_write_them) {
    const char *const minutes[] = {"90s", "1.5m", " 1.5 min ", "90000MS", "0.025h"};
    for (size_t i = 0; i < COUNT_OF(minutes); i++)
        assert_int_equal(parsed("ttl", minutes[i]).ttl_ms, 90000);
    assert_int_equal(parsed("filter_error_rate", "0.07%").filter_error_ppm, 700);
    assert_int_equal(parsed("jitter", "0%").jitter_percent, TIERCE_OFF);
    assert_int_equal(parsed("stale_if_error", "Off").stale_if_error_ms, TIERCE_OFF);
    assert_int_equal(parsed("stale_while_refresh", "forever").stale_while_refresh_ms,
                     TIERCE_FOREVER);
    assert_int_equal(parsed("optional", "yes").optional, 1);
    int64_t bytes;
    assert_int_equal(tierce_parse_size("1.5 GiB", &bytes), TIERCE_OK);
    assert_int_equal(bytes, 3 << 29);
}

TEST(a_wrong_value_is_refused_by_name) {
    const char *const cases[][3] = {
        {"ttl", "600", "with its unit"},    {"ttl", "-1s", "not a duration"},
        {"ttl", "off", "cannot be"},        {"ttl", "forever", "must be from"},
        {"ttl", "0.5ms", "not a duration"}, {"ttl", "99999999999999999999999d", "must be from"},
        {"jitter", "15", "percentage"},     {"optional", "maybe", "yes or no"},
        {"tll", "1s", "unknown option"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tierce_space_options options = TIERCE_INIT(tierce_space_options);
        assert_int_equal(tierce_option_set(TIERCE_SCOPE_SPACE, &options, cases[i][0], cases[i][1]),
                         TIERCE_EINVAL);
        assert_error_says(cases[i][0]);
        assert_error_says(cases[i][2]);
    }
}

TEST(structs_of_other_versions_are_taken_unless_they_ask_for_more) {
    struct {
        tierce_options known;
        int64_t newer;
    } given = {
        {.size = offsetof(tierce_options, max_entries), .memory_bytes = 1 << 20, .max_entries = -7},
        0};
    tierce_options resolved;
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_CACHE, &resolved, &given), TIERCE_OK);
    assert_int_equal(resolved.memory_bytes, 1 << 20);
    given.known = (tierce_options){.size = sizeof given};
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_CACHE, &resolved, &given), TIERCE_OK);
    given.newer = 1;
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_CACHE, &resolved, &given), TIERCE_EINVAL);
    given.known.size = 0;
    assert_int_equal(tierce__options_resolve(TIERCE_SCOPE_CACHE, &resolved, &given), TIERCE_EINVAL);
    assert_error_says("TIERCE_INIT");
}

TEST(the_metric_table_covers_the_snapshot) {
    bool covered[sizeof(tierce_snapshot)] = {0};
    size_t total = sizeof(size_t);
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        size_t size =
            metric->type == TIERCE_HISTOGRAM ? sizeof(tierce_histogram) : sizeof(uint64_t);
        assert_in_range(metric->offset, sizeof(size_t), sizeof covered - size);
        for (size_t byte = metric->offset; byte < metric->offset + size; byte++) {
            assert_false(covered[byte]);
            covered[byte] = true;
        }
        total += size;
    }
    assert_int_equal(total, sizeof(tierce_snapshot));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_the_documented_ones),
        cmocka_unit_test(amounts_are_read_as_people_write_them),
        cmocka_unit_test(a_wrong_value_is_refused_by_name),
        cmocka_unit_test(structs_of_other_versions_are_taken_unless_they_ask_for_more),
        cmocka_unit_test(the_metric_table_covers_the_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
