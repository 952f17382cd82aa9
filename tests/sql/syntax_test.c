/* What is read from the texts of queries. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/list.h"
#include "sql/syntax/adapt.h"
#include "sql/syntax/agreement.h"
#include "sql/syntax/key.h"

static const char *text_of(const struct buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

static const struct signature one_id = {
    .part_count = 1, .parts = {{"id", TIERCE_SQL_INT}}, .names = {"id"}};

static void the_key_is_found_where_the_id_is_compared(void **state) {
    (void)state;
    static const struct {
        const char *query, *sample, *column;
        bool is_plain;
    } cases[] = {
        {"SELECT * FROM t WHERE a > 1 AND (id = :id)", " SELECT id FROM t", "id", true},
        {"select k AS \"K\" from t where :id::uuid = k;", " SELECT k FROM t", "K", true},
        {"SELECT 1 FROM a LEFT JOIN s.b x ON x.i = a.i WHERE x.k IN (:id)",
         " SELECT x.k FROM s.b x", "", true},
        {"SELECT 1 FROM a JOIN b ON b.k = CAST(:id AS int)", " SELECT b.k FROM b", "", true},
        {"SELECT id FROM t WHERE id = (SELECT t FROM u WHERE k = :id)", " SELECT k FROM u", "",
         true},
        {"WITH w AS (SELECT 1 k) SELECT 1 FROM w WHERE k = :id",
         "WITH w AS (SELECT 1 k) SELECT k FROM w", "", true},
        {"SELECT a IS DISTINCT FROM b FROM t WHERE lower(e) = lower(:id)",
         " SELECT lower(e) FROM t", "", true},
        {"SELECT k FROM t WHERE k = :id OR p = :id", " SELECT k FROM t", "", true},
        {"SELECT k FROM t WHERE :id = 0 OR k = :id", " SELECT k FROM t", "", true},
        {"SELECT p AS k, * FROM t WHERE k = :id", " SELECT k FROM t", "", true},
        {"SELECT k FROM t WHERE k = :id::int + 1", " SELECT k FROM t", "", false},
        {"SELECT k FROM t WHERE k = f(:id)", " SELECT k FROM t", "", false},
        {"SELECT k FROM t WHERE k >= :id AND k NOT IN (:id) AND NOT k = :id", "", "", false},
        {"SELECT * FROM f(:id)", "", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct key_outline key;
        assert_true(tierce__sql_key_read(&key, cases[i].query, DIALECT_POSTGRES, &one_id, 1));
        if (key.sample.data)
            *strstr(key.sample.data, " LIMIT") = '\0';
        assert_string_equal(text_of(&key.sample), cases[i].sample);
        assert_string_equal(text_of(&key.column), cases[i].column);
        assert_int_equal(key.is_plain, cases[i].is_plain);
        tierce__sql_key_free(&key);
    }
}

static const char *objection_to(const char *query, const char *batch_query) {
    struct agreement agreement;
    assert_true(tierce__sql_agreement(&agreement,
                                      TIERCE_SQL_OPTIONS(.query = query, .batch_query = batch_query,
                                                         .id = TIERCE_SQL_INT, .id_column = "k",
                                                         .result = TIERCE_SQL_ROWS),
                                      &one_id, DIALECT_POSTGRES));
    return agreement.objection ? agreement.objection : "";
}

#define ONE " FROM t WHERE k = :id"
#define MANY " FROM t WHERE k IN (:ids)"

static void only_texts_that_must_agree_are_trusted(void **state) {
    (void)state;
    static const struct {
        const char *query, *batch_query, *objection;
    } cases[] = {
        {"SELECT a" ONE, "SELECT a, t.k FROM t WHERE k = ANY(ARRAY[:ids]::int[])", ""},
        {"SELECT DISTINCT a" ONE, "SELECT DISTINCT k, a" MANY, ""},
        {"SELECT (SELECT max(b) FROM u) m" ONE, "SELECT k, (SELECT max(b) FROM u) m" MANY, ""},
        {"SELECT a, sum(b)" ONE " GROUP BY 1", "SELECT k, a, sum(b)" MANY " GROUP BY k, a", ""},
        {"SELECT a FROM t WHERE c = :id", "SELECT a, c AS k FROM t WHERE c IN (:ids)", ""},
        {"SELECT a, sum(b)" ONE " GROUP BY a", "SELECT k, a, sum(b)" MANY " GROUP BY a", "GROUP"},
        {"SELECT sum(b)" ONE, "SELECT k, sum(b)" MANY, "GROUP"},
        {"SELECT a" ONE, "SELECT k, a" MANY " GROUP BY k", "GROUP"},
        {"SELECT rank() OVER w" ONE, "SELECT k, rank() OVER w" MANY, "window"},
        {"SELECT DISTINCT ON (a) a" ONE, "SELECT DISTINCT ON (a) a, k" MANY, "DISTINCT ON"},
        {"SELECT a" ONE " LIMIT 1 OFFSET 1", "SELECT a, k" MANY, "LIMIT"},
        {"SELECT a" ONE " OR b", "SELECT a, k" MANY " OR b", "only as WHERE"},
        {"SELECT a, :id" ONE, "SELECT a, k" MANY, "only as WHERE"},
        {"SELECT a" ONE " AND s = 'A'", "SELECT a, k" MANY " AND s = 'a'", "WHERE clauses"},
        {"SELECT a" ONE " AND a BETWEEN 1 AND 2 AND b BETWEEN 1 AND 3",
         "SELECT a, k" MANY " AND a BETWEEN 1 AND 3 AND b BETWEEN 1 AND 2", "WHERE clauses"},
        {"SELECT a" ONE " AND b > 0", "SELECT o.a, o.k FROM t o WHERE o.b > 0 AND k IN (:ids)", ""},
        {"SELECT a" ONE, "SELECT a, k FROM old.t WHERE k IN (:ids)", "FROM"},
        {"SELECT a" ONE, "SELECT a, k FROM u WHERE k IN (:ids)", "FROM"},
        {"SELECT a" ONE " ORDER BY a", "SELECT a, k" MANY " ORDER BY a DESC", "ORDER"},
        {"SELECT a, b" ONE " ORDER BY 2", "SELECT k, a, b" MANY " ORDER BY 2", "ORDER"},
        {"SELECT a" ONE, "SELECT a, b AS k" MANY, "id_column"},
        {"SELECT t.* FROM t, u WHERE u.k = :id", "SELECT t.* FROM t, u WHERE u.k IN (:ids)",
         "id_column"},
        {"SELECT a" ONE, "CALL f(:ids)", "no plain SELECT"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *objection = objection_to(cases[i].query, cases[i].batch_query);
        if (*cases[i].objection ? !strstr(objection, cases[i].objection) : *objection)
            fail_msg("%s: \"%s\"", cases[i].batch_query, objection);
    }
}

static struct signature three_parts(void) {
    return (struct signature){
        true, 3, .parts = {{"a", TIERCE_SQL_INT}, {"b", TIERCE_SQL_TEXT}, {"page", TIERCE_SQL_INT}},
        .names = {"a", "b", "page"}};
}

static const char *objection_with_parts(const char *query, const char *batch_query) {
    struct signature signature = three_parts();
    struct agreement agreement;
    assert_true(tierce__sql_agreement(
        &agreement, TIERCE_SQL_OPTIONS(.query = query, .batch_query = batch_query), &signature,
        DIALECT_POSTGRES));
    tierce__sql_agreement_free(&agreement);
    return agreement.objection ? agreement.objection : "";
}

#define PAIR " FROM t WHERE a = :a AND b = :b"
#define PAIRS " FROM t WHERE (a, b) IN (:ids)"

static void a_batch_of_parts_must_list_every_key(void **state) {
    (void)state;
    static const struct {
        const char *query, *batch_query, *objection;
    } cases[] = {
        {"SELECT v" PAIR, "SELECT b, v, t.a FROM t WHERE (b, a) IN (:ids)", ""},
        {"SELECT v" PAIR " ORDER BY v LIMIT :page * 5, 5", "SELECT v" PAIRS " ORDER BY a, v", ""},
        {"SELECT v" PAIR, "SELECT v FROM t WHERE a IN (:ids)", "different columns"},
        {"SELECT v" PAIR, "SELECT v FROM t WHERE (a, a) IN (:ids)", "different columns"},
        {"SELECT v" PAIR, "SELECT v, w" PAIRS, "different things"},
        {"SELECT v" PAIR " AND v > :page", "SELECT v" PAIRS, "only as WHERE"},
        {"SELECT v" PAIR " LIMIT 5 OFFSET :page", "SELECT v" PAIRS, "need an ORDER BY"},
        {"SELECT v" PAIR " ORDER BY v LIMIT 1", "SELECT v" PAIRS " ORDER BY w", "ORDER"},
        {"SELECT v" PAIR " ORDER BY v OFFSET :page / 2", "SELECT v" PAIRS " ORDER BY v", "LIMIT"},
        {"SELECT v" PAIR " ORDER BY v LIMIT 5", "SELECT v" PAIRS " ORDER BY v LIMIT 5", "LIMIT"},
        {"SELECT sum(v)" PAIR, "SELECT sum(v)" PAIRS " GROUP BY a", "GROUP BY must"},
        {"SELECT sum(v)" PAIR, "SELECT sum(v)" PAIRS " GROUP BY a, b", "two spellings"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *objection = objection_with_parts(cases[i].query, cases[i].batch_query);
        if (*cases[i].objection ? !strstr(objection, cases[i].objection) : *objection)
            fail_msg("case %zu: \"%s\"", i, objection);
    }
}

static void only_whole_counts_and_plain_comparisons_are_adapted(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"SELECT 1 LIMIT 2*(:page+1), :a", "SELECT 1 LIMIT  :tierce_1 ,  :tierce_2 "},
        {"SELECT (SELECT 1 LIMIT 5 OFFSET :page)", "SELECT (SELECT 1 LIMIT 5 OFFSET  :tierce_1 )"},
        {"SELECT 1 LIMIT :page / 2 OFFSET :b", NULL},
        {"SELECT 'LIMIT :page' FROM t WHERE b LIKE :b AND c XOR b = :b AND a = :a", NULL},
        {"SELECT 1 FROM t WHERE c OR b = :b -- end",
         "SELECT 1 FROM t WHERE c OR  (b = :b AND (CAST(b AS TEXT) COLLATE BINARY = "
         "CAST(:b AS TEXT) COLLATE BINARY)) -- end"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct signature signature = three_parts();
        struct buffer adapted = {0};
        assert_true(tierce__sql_adapt(&adapted, &signature, cases[i][0], DIALECT_SQLITE));
        assert_string_equal(adapted.data, cases[i][1] ? cases[i][1] : cases[i][0]);
        tierce__buffer_free(&adapted);
    }
}

/* The text part is never dropped. */
static void read_with_parts(const char *sql) {
    struct signature signature = three_parts();
    signature.names[1] = signature.parts[1].name = "id";
    struct key_outline key;
    struct buffer adapted = {0};
    assert_true(tierce__sql_key_read(&key, sql, DIALECT_POSTGRES, &signature, PART(1)));
    assert_true(tierce__sql_adapt(&adapted, &signature, sql, DIALECT_POSTGRES));
    assert_true(!strstr(sql, ":id ") || strstr(adapted.data, ":id"));
    objection_with_parts(sql, sql);
    tierce__sql_key_free(&key);
    tierce__buffer_free(&adapted);
}

/* Under the sanitizers, this shows that no span leaves its tokens. */
static void any_text_gives_whole_statements_or_none(void **state) {
    (void)state;
    static const char *const words[] = {
        "SELECT", "FROM",  "WHERE", "t",     "k",        ".",     "=",      ":id", ":ids",
        "IN",     "(",     ")",     "[",     "]",        ",",     "*",      "AND", "OR",
        "AS",     "CASE",  "END",   "::",    "GROUP",    "BY",    "ORDER",  "1",   "ON",
        "JOIN",   "lower", "WITH",  "LIMIT", "DISTINCT", ":page", "OFFSET", "+",   "UNION"};
    static const char *const skeleton[] = {"SELECT", "k", "FROM", "t", "WHERE",
                                           "k",      "=", ":id",  ""};
    uint64_t seed = 1;
    size_t found = 0;
    for (int round = 0; round < 20000; round++) {
        struct buffer sql = {0};
        for (size_t i = 0; i < COUNT_OF(skeleton); i++) {
            while (random_next(&seed) % 3 == 0)
                tierce__buffer_format(&sql, "%s ", words[random_next(&seed) % COUNT_OF(words)]);
            tierce__buffer_format(&sql, "%s ", random_next(&seed) % 16 ? skeleton[i] : "");
        }
        struct key_outline key;
        assert_true(tierce__sql_key_read(&key, sql.data, DIALECT_POSTGRES, &one_id, 1));
        assert_null(strstr(text_of(&key.sample), ":id "));
        found += key.sample.data != NULL;
        objection_to(sql.data, sql.data);
        read_with_parts(sql.data);
        tierce__sql_key_free(&key);
        tierce__buffer_free(&sql);
    }
    assert_true(found > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_key_is_found_where_the_id_is_compared),
        cmocka_unit_test(only_texts_that_must_agree_are_trusted),
        cmocka_unit_test(a_batch_of_parts_must_list_every_key),
        cmocka_unit_test(only_whole_counts_and_plain_comparisons_are_adapted),
        cmocka_unit_test(any_text_gives_whole_statements_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
