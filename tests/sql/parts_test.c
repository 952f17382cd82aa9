/* The normal form of ids with parts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/list.h"
#include "tierce-sql.h"

static const tierce_sql_part parts[] = {
    {"tenant", TIERCE_SQL_INT}, {"email", TIERCE_SQL_TEXT_CI}, {"note", TIERCE_SQL_TEXT}};

static void a_date_has_one_form_and_must_exist(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"2024-03-01", "2024-03-01"},
                                           {"2024-3-1", "2024-03-01"},
                                           {"20240301", "2024-03-01"},
                                           {"2000-02-29", "2000-02-29"},
                                           {"0001-1-1", "0001-01-01"},
                                           {"1900-02-29", ""},
                                           {"2023-02-29", ""},
                                           {"2024-04-31", ""},
                                           {"2024-13-01", ""},
                                           {"2024-00-10", ""},
                                           {"0000-01-01", ""},
                                           {"2024311", ""},
                                           {"2024-0301", ""},
                                           {"202403-01", ""},
                                           {"24-03-01", ""},
                                           {"2024-03-01T00", ""},
                                           {"2024-03-", ""},
                                           {"2024", ""},
                                           {"today", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tierce_sql_id id;
        assert_int_equal(
            tierce_sql_normalize(TIERCE_SQL_DATE, cases[i][0], strlen(cases[i][0]), &id),
            *cases[i][1] ? TIERCE_OK : TIERCE_ABSENT);
        assert_string_equal(id.data, cases[i][1]);
    }
}

static void each_part_is_normalised_on_its_own(void **state) {
    (void)state;
    static const struct {
        const char *given, *id, *prefix;
    } cases[] = {{"+07:A%3AB%25:C:%3a", "7:a%3Ab%25:C:%3a", "7:a%3Ab%25:C:%3a"},
                 {"-0:a:b", "0:a:b", "0:a:b"},
                 {"07:A%3A", "", "7:a%3A"},
                 {"07", "", "7"},
                 {"7:a:", "", ""},
                 {"7::b", "", ""},
                 {"7:", "", ""},
                 {"7:a%3a:b", "", ""},
                 {"7:a%:b", "", ""},
                 {"7x:a:b", "", ""},
                 {"7:\xFF:b", "", ""},
                 {"", "", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tierce_sql_id id;
        const char *given = cases[i].given;
        assert_int_equal(tierce_sql_normalize_parts(parts, 3, given, strlen(given), &id),
                         *cases[i].id ? TIERCE_OK : TIERCE_ABSENT);
        assert_string_equal(id.data, cases[i].id);
        assert_int_equal(tierce_sql_normalize_prefix(parts, 3, given, strlen(given), &id),
                         *cases[i].prefix ? TIERCE_OK : TIERCE_ABSENT);
        assert_string_equal(id.data, cases[i].prefix);
    }
}

static void an_id_that_outgrows_the_limit_is_too_big(void **state) {
    (void)state;
    const tierce_sql_part dated[] = {{"day", TIERCE_SQL_DATE}, {"note", TIERCE_SQL_TEXT}};
    char text[TIERCE_MAX_ID] = "20240301:";
    memset(text + strlen(text), 'x', sizeof text - strlen(text));
    tierce_sql_id id;
    assert_int_equal(tierce_sql_normalize_parts(dated, 2, text, sizeof text - 2, &id), TIERCE_OK);
    assert_int_equal(tierce_sql_normalize_parts(dated, 2, text, sizeof text - 1, &id),
                     TIERCE_ETOOBIG);
}

/* A prefix of all the parts never takes the short way for ids that are normal already. */
static void the_short_way_agrees_with_the_long(void **state) {
    (void)state;
    static const char *const pieces[] = {":", ":", ":", "0", "7",   "7",
                                         "-", "a", "A", "%", "%3A", "%25"};
    uint64_t seed = 1;
    size_t valid = 0;
    for (int round = 0; round < 200000; round++) {
        char text[64];
        char *end = text;
        for (uint64_t left = random_next(&seed) % 9; left; left--)
            end = stpcpy(end, pieces[random_next(&seed) % COUNT_OF(pieces)]);
        tierce_sql_id id, prefix, again;
        if (tierce_sql_normalize_parts(parts, 3, text, (size_t)(end - text), &id) != TIERCE_OK)
            continue;
        valid++;
        assert_int_equal(tierce_sql_normalize_prefix(parts, 3, text, (size_t)(end - text), &prefix),
                         0);
        assert_int_equal(tierce_sql_normalize_parts(parts, 3, id.data, id.size, &again), TIERCE_OK);
        assert_string_equal(id.data, prefix.data);
        assert_string_equal(id.data, again.data);
    }
    assert_true(valid > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_date_has_one_form_and_must_exist),
        cmocka_unit_test(each_part_is_normalised_on_its_own),
        cmocka_unit_test(an_id_that_outgrows_the_limit_is_too_big),
        cmocka_unit_test(the_short_way_agrees_with_the_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
