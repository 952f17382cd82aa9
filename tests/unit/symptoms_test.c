/* Each space keeps its own load times, failures and last error. */
#include "core/origin/private.h"
#include "tierce.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* An account on a clock that the test moves. */
struct bench {
    struct core core;
    tierce_space space;
    struct guard guard;
    struct account account;
};

static int set_up(void **state) {
    struct bench *b = *state = aligned_alloc(CACHE_LINE, sizeof *b);
    *b = (struct bench){
        .core.timers.now = SECOND,
        .space = {.core = &b->core, .timeout = 10 * SECOND},
        .guard = {.origin.core = &b->core, .health.origin = &b->guard.origin},
        .account = {.guard = &b->guard, .space = &b->space, .health.origin = &b->guard.origin}};
    return 0;
}

static int tear_down(void **state) {
    tierce__symptoms_free(&((struct bench *)*state)->account.symptoms);
    free(*state);
    return 0;
}

static struct job job_of(struct bench *b, size_t keys) {
    return (struct job){
        .origin = &b->guard.origin, .account = &b->account, .space = &b->space, .count = keys};
}

/* One after the other. True if the space is then slow. */
static bool load(struct bench *b, int times, size_t keys, int64_t duration) {
    for (int i = 0; i < times; i++) {
        struct job job = job_of(b, keys);
        b->core.timers.now += duration;
        tierce__count_duration(&job, duration);
    }
    return tierce__loads_are_slow(&b->account);
}

static tierce_space_info describe(const struct bench *b) {
    tierce_space_info info = {0};
    tierce__describe_symptoms(&b->account, &info);
    return info;
}

static void a_lasting_slowdown_is_a_symptom_and_a_stall_is_not(void **state) {
    struct bench *b = *state;
    assert_false(load(b, 100, 1, MILLISECOND));
    assert_false(load(b, 1, 1, 3 * SECOND));
    assert_false(load(b, 10, 1, MILLISECOND));
    assert_false(load(b, 50, 100, 120 * MILLISECOND)); /* large batches */
    assert_false(load(b, 500, 1, MILLISECOND));
    assert_true(load(b, 3, 1, 700 * MILLISECOND));
    assert_int_equal(describe(b).load_us, 700000);
    assert_in_range(describe(b).former_load_us, 1000, 1100);
    assert_false(load(b, 6, 1, MILLISECOND));
    assert_int_equal(describe(b).load_us, 1000);
}

static void a_slower_pace_becomes_normal_unless_it_nears_the_timeout(void **state) {
    struct bench *b = *state;
    load(b, 10, 1, MILLISECOND);
    assert_true(load(b, 3500, 1, SECOND));
    assert_false(load(b, 200, 1, SECOND));
    assert_true(load(b, 2000, 1, 6 * SECOND));
    assert_int_equal(describe(b).former_load_us, 0);
    b->core.timers.now += 60 * SECOND;
    assert_false(tierce__loads_are_slow(&b->account));
}

static void a_failure_is_a_symptom_until_loads_go_well_and_its_error_stays(void **state) {
    struct bench *b = *state;
    struct job job = job_of(b, 1);
    tierce__count_failure(&job, LOAD_FAILED, bytes_of("7"), "no such table");
    tierce__count_duration(&job, MILLISECOND);
    b->core.timers.now += 30 * SECOND;
    assert_true(tierce__loads_are_failing(&b->account));
    load(b, 1, 1, SECOND);
    assert_false(tierce__loads_are_failing(&b->account));
    assert_string_equal(describe(b).error, "no such table");
    assert_int_equal(describe(b).error_age_ms, 31000);
    assert_int_equal(b->space.stats.load_failures, 1);
}

static void unannounced_changes_are_forgotten_within_ten_minutes(void **state) {
    struct bench *b = *state;
    tierce__count_unannounced(&b->account, bytes_of("7"));
    b->core.timers.now += 300 * SECOND;
    tierce__count_reload(&b->account);
    assert_true(describe(b).reloads == 2 && describe(b).unannounced_changes == 1);
    b->core.timers.now += 300 * SECOND;
    assert_true(describe(b).reloads == 1 && describe(b).unannounced_changes == 0);
    assert_int_equal(b->space.stats.unannounced_changes, 1);
}

static void a_cause_holds_no_id_and_no_quoted_text(void **state) {
    (void)state;
    const char *const rows[][2] = {
        {"no such table: orders", "no such table: orders"},
        {"relation \"orders\" does not exist", "relation ... does not exist"},
        {"Table 'shop.orders' doesn't exist", "Table ... doesn't exist"},
        {"bad integer: \"it \"is\" private\"", "bad integer: ..."},
        {"cut short: 'priv", "cut short: ..."},
        {"in \"users\": bad 'say \"hi\" privately' here", "in ... here"},
        {"in `users`: bad ('it`s` private') here", "in ...) here"},
        {"in \"users\": cut short: \"{private", "in ..."},
        {"no user ana@example in row 17", "no user ...@... in row ..."},
        {"a message that is longer than there is room for",
         "a message that is longer than there is "},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char cause[40];
        tierce__cause_of(cause, sizeof cause, bytes_of(rows[i][0]), bytes_of("ana@example"));
        assert_string_equal(cause, rows[i][1]);
    }
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_lasting_slowdown_is_a_symptom_and_a_stall_is_not),
        CASE(a_slower_pace_becomes_normal_unless_it_nears_the_timeout),
        CASE(a_failure_is_a_symptom_until_loads_go_well_and_its_error_stays),
        CASE(unannounced_changes_are_forgotten_within_ten_minutes),
        cmocka_unit_test(a_cause_holds_no_id_and_no_quoted_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
