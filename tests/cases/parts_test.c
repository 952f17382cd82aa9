/* Ids of several parts, or of none. */
#include "base/hash.h"
#include "fixture.h"

static void parts_are_joined_by_colons_with_escapes_in_all_but_the_last(void **state) {
    (void)state;
    const tierce_id parts[] = {{BYTES("a:b")}, {BYTES("5%")}, {BYTES("c:%")}};
    char id[TIERCE_MAX_ID];
    size_t size;
    assert_ok(tierce_id_join(id, &size, parts, 3, 3));
    assert_int_equal(size, 14);
    assert_memory_equal(id, "a%3Ab:5%25:c:%", size);
    assert_ok(tierce_id_join(id, &size, parts, 1, 3));
    assert_int_equal(size, 5);
    assert_memory_equal(id, "a%3Ab", size);

    char text[TIERCE_MAX_ID];
    tierce_id found[TIERCE_MAX_PARTS];
    assert_refused(tierce_id_split((tierce_id){BYTES("a%3ab:1")}, 2, found, text), TIERCE_EINVAL,
                   "neither %3A nor %25");
    assert_refused(tierce_id_split((tierce_id){BYTES("a%")}, 2, found, text), TIERCE_EINVAL,
                   "neither");
    assert_refused(tierce_id_split((tierce_id){BYTES("1")}, 9, found, text), TIERCE_EINVAL,
                   "at most 8");
    memset(text, ':', sizeof text);
    assert_result(tierce_id_join(id, &size, (tierce_id[]){{text, 341}, {"", 0}}, 2, 2), TIERCE_OK);
    assert_refused(tierce_id_join(id, &size, (tierce_id[]){{text, 341}, {"1", 1}}, 2, 2),
                   TIERCE_ETOOBIG, "1024");
}

static void any_text_that_splits_joins_to_itself(void **state) {
    (void)state;
    uint64_t random = 1;
    int split = 0;
    for (int round = 0; round < 50000; round++) {
        char id[8], text[TIERCE_MAX_ID], again[TIERCE_MAX_ID];
        tierce_id parts[TIERCE_MAX_PARTS];
        size_t size = random_next(&random) % sizeof id, total = 1 + random_next(&random) % 4,
               again_size;
        for (size_t i = 0; i < size; i++)
            id[i] = ":%3A25"[random_next(&random) % 6];
        int count = tierce_id_split((tierce_id){id, size}, total, parts, text);
        if (count < 0)
            continue;
        split++;
        assert_ok(tierce_id_join(again, &again_size, parts, (size_t)count, total));
        assert_int_equal(again_size, size);
        assert_memory_equal(again, id, size);
    }
    assert_in_range(split, 20000, 49000);
}

static void a_space_without_parts_has_one_value_under_its_bare_name(void **state) {
    struct fixture *f = *state;
    f->space.parts = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "");
    assert_from(get(a, ""), 1, TIERCE_SOURCE_L1);
    assert_from(get(b, ""), 1, TIERCE_SOURCE_L2);
    assert_contains(get(a, "1").error, "has no parts");
    commit(f, "", 2);
    assert_ok(tierce_invalidate(a->space, "", 0));
    assert_turns(b, "", 2, PATIENCE_MS);
    commit(f, "", 3);
    assert_ok(tierce_invalidate_key(a->cache, BYTES(f->space_name)));
    assert_fresh(get(a, ""), 3);
    assert_turns(b, "", 3, PATIENCE_MS);
    assert_ok(tierce_set(a->space, "", 0, BYTES("=v9"), NULL));
    assert_from(get(a, ""), 9, TIERCE_SOURCE_L1);
    assert_turns(b, "", 9, PATIENCE_MS);
    assert_ok(tierce_invalidate_key(a->cache, BYTES("elsewhere")));
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        cmocka_unit_test(parts_are_joined_by_colons_with_escapes_in_all_but_the_last),
        cmocka_unit_test(any_text_that_splits_joins_to_itself),
        CASE(a_space_without_parts_has_one_value_under_its_bare_name),
    };
    return RUN_CASES(cases, argv);
}
