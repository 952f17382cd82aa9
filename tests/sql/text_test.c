/* The parts that need no database: ids, placeholders, cells, JSON and options. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/list.h"
#include "sql/json.h"
#include "sql/syntax/rewrite.h"
#include "sql/syntax/signature.h"
#include "tierce-sql.h"

static void ids_come_to_one_form(void **state) {
    (void)state;
    static const char uuid[] = "0f8fad5b-d9cb-469f-a165-70867728950e";
    static const struct {
        tierce_sql_id_type type;
        const char *given, *normal;
    } cases[] = {
        {TIERCE_SQL_INT, "007", "7"},
        {TIERCE_SQL_INT, "+7", "7"},
        {TIERCE_SQL_INT, "-007", "-7"},
        {TIERCE_SQL_INT, "-0", "0"},
        {TIERCE_SQL_INT, "000000000000000000000000000001", "1"},
        {TIERCE_SQL_INT, "9223372036854775807", "9223372036854775807"},
        {TIERCE_SQL_INT, "-9223372036854775808", "-9223372036854775808"},
        {TIERCE_SQL_INT, "9223372036854775808", "9223372036854775808"},
        {TIERCE_SQL_INT, "+018446744073709551623", "18446744073709551623"},
        {TIERCE_SQL_INT,
         "1000000000000000000000000000000000000000"
         "000000000000000000000000000000000000000",
         NULL},
        {TIERCE_SQL_INT, "7abc", NULL},
        {TIERCE_SQL_INT, " 7", NULL},
        {TIERCE_SQL_INT, "7.0", NULL},
        {TIERCE_SQL_INT, "-", NULL},
        {TIERCE_SQL_INT, "", NULL},
        {TIERCE_SQL_UUID, "0F8FAD5B-D9CB-469F-A165-70867728950E", uuid},
        {TIERCE_SQL_UUID, "{0f8fad5bd9cb469fa16570867728950e}", uuid},
        {TIERCE_SQL_UUID, "0f8fad5b-d9cb-469f-a165-70867728950g", NULL},
        {TIERCE_SQL_UUID, "0f8fad5bd-9cb-469f-a165-70867728950e", NULL},
        {TIERCE_SQL_TEXT, "José ", "José "},
        {TIERCE_SQL_TEXT, "Jos\xe9", NULL},
        {TIERCE_SQL_TEXT, "\xed\xa0\x80", NULL},
        {TIERCE_SQL_TEXT, "\xc0\xaf", NULL},
        {TIERCE_SQL_TEXT_CI, "JOSÉ@X", "josÉ@x"},
    };
    tierce_sql_id id;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int result =
            tierce_sql_normalize(cases[i].type, cases[i].given, strlen(cases[i].given), &id);
        assert_string_equal(id.data, cases[i].normal ? cases[i].normal : "");
        assert_int_equal(id.size, strlen(id.data));
        assert_int_equal(result, cases[i].normal ? TIERCE_OK : TIERCE_ABSENT);
    }
    assert_int_equal(tierce_sql_normalize(TIERCE_SQL_TEXT, "a\0b", 3, &id), TIERCE_ABSENT);
    char longest[TIERCE_MAX_ID + 1];
    memset(longest, 'x', sizeof longest);
    assert_int_equal(tierce_sql_normalize(TIERCE_SQL_TEXT, longest, TIERCE_MAX_ID, &id), TIERCE_OK);
    assert_int_equal(tierce_sql_normalize(TIERCE_SQL_TEXT, longest, sizeof longest, &id),
                     TIERCE_ETOOBIG);
}

static void placeholders_respect_each_dialect(void **state) {
    (void)state;
    static const struct {
        enum dialect dialect;
        const char *sql, *rewritten, *error;
    } cases[] = {
        {DIALECT_SQLITE, "a IN (:ids) OR b IN (:ids);\r\n", "a IN (?1,?2) OR b IN (?1,?2)", NULL},
        {DIALECT_SQLITE, "':ids''' \":ids\" [:ids] `:ids` '\\' :ids -- it's :ids",
         "':ids''' \":ids\" [:ids] `:ids` '\\' ?1,?2 -- it's :ids", NULL},
        {DIALECT_POSTGRES, "a::ids, b[1:n], c ? 'k', :ids::text",
         "a::ids, b[1:n], c ? 'k', $1,$2::text", NULL},
        {DIALECT_POSTGRES, "$$:ids$$ $t$ $$ :ids $t$ E'\\':ids' a$b$ /* /* */ :ids */ :ids",
         "$$:ids$$ $t$ $$ :ids $t$ E'\\':ids' a$b$ /* /* */ :ids */ $1,$2", NULL},
        {DIALECT_POSTGRES, "ANY(ARRAY[:ids])", "ANY(ARRAY[ $1,$2])", NULL},
        {DIALECT_MYSQL, "'\\':ids' @v := 1--:ids # :ids", "'\\':ids' @v := 1--?,? # :ids", NULL},
        {DIALECT_MYSQL, "/* /* */ :ids; -- end", "/* /* */ ?,?", NULL},
        {DIALECT_SQLITE, "':ids'", NULL, "must use :ids"},
        {DIALECT_SQLITE, ":ids :id", NULL, "unknown parameter \":id\""},
        {DIALECT_SQLITE, ":ids @other", NULL, "unknown parameter"},
        {DIALECT_MYSQL, ":ids ?", NULL, "unknown parameter"},
        {DIALECT_POSTGRES, ":ids $1", NULL, "unknown parameter"},
        {DIALECT_POSTGRES, ":ids; DROP TABLE t", NULL, "second statement"},
        {DIALECT_POSTGRES, ":ids 'open", NULL, "never closed"},
        {DIALECT_SQLITE, " -- nothing", NULL, "empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rewritten out = {0};
        int result = tierce__sql_check_text(cases[i].dialect, cases[i].sql, batch_names());
        if (result == TIERCE_OK)
            result = tierce__sql_rewrite(&out, cases[i].dialect, cases[i].sql,
                                         &(struct parameters){batch_names(), 2, 1, NULL});
        if (cases[i].error)
            assert_true(result == TIERCE_EINVAL && strstr(tierce_error(), cases[i].error));
        else
            assert_string_equal(result ? tierce_error() : out.sql.data, cases[i].rewritten);
        tierce__sql_rewritten_free(&out);
    }
}

static void assert_json(const struct cell *cell, const char *expected) {
    struct buffer out = {0};
    assert_true(tierce__sql_json_cell(&out, cell));
    buffer_byte(&out, '\0');
    assert_string_equal(out.data, expected);
    tierce__buffer_free(&out);
}

static void reals_are_short_and_exact(void **state) {
    (void)state;
    static const struct {
        double number;
        const char *json;
    } cases[] = {{0.1, "0.1"},     {-2, "-2"},  {0.1 + 0.2, "0.30000000000000004"},
                 {1e21, "1e+21"},  {0, "0"},    {1e-7, "0.0000001"},
                 {NAN, "\"NaN\""}, {-0.0, "0"}, {-INFINITY, "\"-Infinity\""}};
    struct cell cell;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tierce__sql_cell_real(&cell, cases[i].number, false);
        assert_json(&cell, cases[i].json);
    }
    tierce__sql_cell_real(&cell, 0.1F, true);
    assert_json(&cell, "0.1");

    for (uint64_t seed = 0; seed < 100000;) {
        uint64_t bits = random_next(&seed);
        double number = (double)(bits >> (bits % 61)) / pow(10, (double)(bits % 23));
        if (seed % 4 == 0)
            memcpy(&number, &bits, sizeof number);
        tierce__sql_cell_real(&cell, number, false);
        char text[sizeof cell.scratch + 1] = "";
        memcpy(text, cell.data, cell.size);
        assert_true(!isfinite(number) || strtod(text, NULL) == number);
    }
}

static void timestamps_come_to_utc(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"2024-02-29 23:59:58.120000", "\"2024-02-29T23:59:58.12Z\""},
        {"2024-02-29 10:00:00.000+00", "\"2024-02-29T10:00:00Z\""},
        {"2024-12-31T23:30-01:00", "\"2025-01-01T00:30:00Z\""},
        {"2024-03-01 01:00:00 +0530", "\"2024-02-29T19:30:00Z\""},
        {"2024-02-29", "\"2024-02-29T00:00:00Z\""},
        {"0044-03-15 12:00:00 BC", "\"0044-03-15 12:00:00 BC\""},
        {"0000-00-00 00:00:00", "\"0000-00-00 00:00:00\""},
        {"infinity", "\"infinity\""},
        {"", "\"\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cell cell;
        tierce__sql_cell_timestamp(&cell, cases[i][0], strlen(cases[i][0]));
        assert_json(&cell, cases[i][1]);
    }
}

static void documents_are_embedded_only_if_valid(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {" { \"a b\" : [ 1.50, -2e+3, true, null, {} ],\n\"\\u00e9\\\"\": [ ] } ",
         "{\"a b\":[1.50,-2e+3,true,null,{}],\"\\u00e9\\\"\":[]}"},
        {"123456789012345678901234567890", "123456789012345678901234567890"},
        {"1,\"admin\":true", "\"1,\\\"admin\\\":true\""},
        {"[1,]", "\"[1,]\""},
        {"[1 2]", "\"[1 2]\""},
        {"{1:2}", "\"{1:2}\""},
        {"01", "\"01\""},
        {"1.", "\"1.\""},
        {"\"\\x\"", "\"\\\"\\\\x\\\"\""},
        {"", "\"\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_json(&(struct cell){CELL_JSON, cases[i][0], strlen(cases[i][0]), ""}, cases[i][1]);

    static char deep[1 << 20];
    memset(deep, '[', sizeof deep);
    struct buffer out = {0};
    assert_true(tierce__sql_json_cell(&out, &(struct cell){CELL_JSON, deep, sizeof deep, ""}));
    assert_int_equal(out.size, sizeof deep + 2);
    tierce__buffer_free(&out);
}

static void every_byte_is_escaped_at_every_offset(void **state) {
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        for (size_t offset = 0; offset < 20; offset++) {
            char text[20];
            memset(text, '!', sizeof text);
            text[offset] = (char)byte;
            struct buffer out = {0};
            assert_int_equal(tierce__sql_json_string(&out, text, sizeof text), byte < 0x80);
            size_t growth = byte && strchr("\"\\\b\f\n\r\t", byte) ? 1 : byte < ' ' ? 5 : 0;
            if (byte < 0x80)
                assert_int_equal(out.size, sizeof text + 2 + growth);
            tierce__buffer_free(&out);
        }
    }
}

static void options_whose_size_was_never_set_are_refused(void **state) {
    (void)state;
    tierce_sql *db;
    assert_int_equal(tierce_sql_open(&db, "sqlite:none.db", NULL), TIERCE_OK);
    static const size_t sizes[] = {0, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        tierce_sql_query *query;
        tierce_sql_options options = {
            .size = sizes[i], .id = TIERCE_SQL_INT, .query = "SELECT :id"};
        assert_int_equal(tierce_sql_query_open(&query, db, &options), TIERCE_EINVAL);
        assert_string_equal(tierce_error(),
                            "tierce_sql_options.size is not set: start from TIERCE_INIT");
    }
    tierce_sql_close(db);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_come_to_one_form),
        cmocka_unit_test(placeholders_respect_each_dialect),
        cmocka_unit_test(reals_are_short_and_exact),
        cmocka_unit_test(timestamps_come_to_utc),
        cmocka_unit_test(documents_are_embedded_only_if_valid),
        cmocka_unit_test(every_byte_is_escaped_at_every_offset),
        cmocka_unit_test(options_whose_size_was_never_set_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
