/* What only a C program can do to tierce_prometheus. tests/test_metrics.py has the rest. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/list.h"
#include "tierce.h"

#include <cmocka.h>

static void names_that_are_not_utf8_get_labels_that_are(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"caf\xe9", "caf{E9}"},
        {"caf\xe8", "caf{E8}"},
        {"caf\xc3\xa9", "caf\xc3\xa9"},
        {"last\xf4\x8f\xbf\xbf", "last\xf4\x8f\xbf\xbf"},
        {"beyond\xf4\x90\x80\x80", "beyond{F4}{90}{80}{80}"},
        {"five\xf8\x90\x80\x80", "five{F8}{90}{80}{80}"},
        {"overlong\xc0\xaf", "overlong{C0}{AF}"},
        {"surrogate\xed\xa0\x80", "surrogate{ED}{A0}{80}"},
        {"cut\xe2\x82\"", "cut{E2}{82}\\\""},
        {"stray\xa9\xa9", "stray{A9}{A9}"},
    };
    tierce *cache;
    tierce_value text = {0};
    assert_int_equal(tierce_open(&cache, NULL), TIERCE_OK);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tierce_space *space;
        char line[128];
        snprintf(line, sizeof line, "\ntierce_l1_hits_total{space=\"%s\"} 0\n", cases[i][1]);
        assert_int_equal(tierce_space_open(&space, cache, cases[i][0], NULL), TIERCE_OK);
        assert_int_equal(tierce_prometheus(cache, &text), TIERCE_OK);
        assert_int_equal(text.size, strlen(text.data));
        assert_non_null(strstr(text.data, line));

        assert_int_equal(tierce_space_close(space), TIERCE_OK);
        assert_int_equal(tierce_prometheus(cache, &text), TIERCE_OK);
        assert_null(strstr(text.data, line));
    }
    assert_int_equal(tierce_prometheus(cache, NULL), TIERCE_EINVAL);
    assert_int_equal(tierce_prometheus(NULL, &text), TIERCE_EINVAL);
    tierce_value_free(&text);
    tierce_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_that_are_not_utf8_get_labels_that_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
