/* The admin port's arithmetic: its history, quantiles and figures. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/histogram.h"
#include "server/admin/figures.h"
#include "server/admin/history.h"

#include <cmocka.h>

static void a_full_history_drops_its_oldest(void **state) {
    (void)state;
    enum { RECORDS = 2 * HISTORY_SIZE + 7 };
    struct history *history = calloc(1, sizeof *history);
    tierce *cache;
    tierce_space *space;
    assert_int_equal(tierce_open(&cache, NULL), TIERCE_OK);
    assert_int_equal(tierce_space_open(&space, cache, "a", NULL), TIERCE_OK);
    for (int i = 0; i < RECORDS; i++) {
        history_record(history, cache);
        assert_int_equal(tierce_set(space, "1", 1, "v", 1, NULL), TIERCE_OK);
    }
    assert_int_equal(history_count(history), HISTORY_SIZE);
    for (size_t i = 0; i < HISTORY_SIZE; i++)
        assert_int_equal(history_at(history, i)->stats.sets, RECORDS - HISTORY_SIZE + i);
    tierce_close(cache);
    free(history);
}

static void the_recent_span_has_differences_and_the_last_gauges(void **state) {
    (void)state;
    struct history *history = calloc(1, sizeof *history);
    struct moment now = {0};
    for (; history->recorded < 10; now.at += SECOND) {
        history->moments[history->recorded++] = now;
        now.stats.l1_hits += 100;
        now.stats.entries++;
        histogram_add(&now.stats.redis_latency, MILLISECOND);
    }
    struct span recent = history_recent(history, &now);
    assert_true(recent.seconds == RECENT_SECONDS);
    assert_int_equal(count_reads(&recent.stats), 100 * RECENT_SECONDS);
    assert_int_equal(histogram_count(&recent.stats.redis_latency), RECENT_SECONDS);
    assert_int_equal(recent.stats.entries, 10);
    free(history);
}

static void a_quantile_lies_in_its_bucket(void **state) {
    (void)state;
    tierce_histogram histogram = {0};
    assert_true(histogram_quantile_ms(&histogram, 0.5) < 0);
    for (int i = 0; i < 100; i++)
        histogram_add(&histogram, i < 80 ? 3 * MILLISECOND : 60 * SECOND);
    assert_true(histogram_quantile_ms(&histogram, 0.5) == 3.25);
    assert_true(histogram_quantile_ms(&histogram, 0.99) == 2048);
}

static void figures_never_round_to_none_or_all(void **state) {
    (void)state;
    assert_string_equal(figure_share(0, 0).text, "0%");
    assert_string_equal(figure_share(1, 1e6).text, "<0.1%");
    assert_string_equal(figure_share(999999, 1e6).text, ">99.9%");
    assert_string_equal(figure_share(3, 2).text, "100%");
    assert_string_equal(figure_count(0.26).text, "0.3");
    assert_string_equal(figure_count(999.6).text, "1,000");
    assert_string_equal(figure_count(1002003004).text, "1,002,003,004");
    assert_string_equal(figure_time(59999).text, "1 min");
    assert_string_equal(figure_time(90061000).text, "1 d 1 h");
    assert_string_equal(figure_size(1536).text, "1.5 KiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_history_drops_its_oldest),
        cmocka_unit_test(the_recent_span_has_differences_and_the_last_gauges),
        cmocka_unit_test(a_quantile_lies_in_its_bucket),
        cmocka_unit_test(figures_never_round_to_none_or_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
