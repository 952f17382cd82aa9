/* Objects beside entries: each is handed back exactly once, and counts against the budget. */
#include "store/kept.h"
#include "store_fixture.h"

static bool keep(struct store *store, unsigned n, uintptr_t object, size_t bytes) {
    const struct entry *entry = tierce__store_find(store, KEY(store, n));
    return entry &&
           tierce__store_keep(store, KEY(store, n),
                              (struct bytes){entry_value(entry), entry->value_size}, object, bytes);
}

static uintptr_t object_of(struct store *store, unsigned n) {
    return entry_kept(tierce__store_find(store, KEY(store, n)))->object;
}

TEST(an_object_stays_as_long_as_its_value) {
    struct keeper keeper = {0};
    struct store *store = new_store(MIB, 0);
    tierce__store_set_keeper(store, &keeper);
    put_version(store, 1, 33, 7);
    uint64_t before = tierce__store_usage(store).bytes;
    assert_false(tierce__store_keep(store, KEY(store, 1), bytes_of("another value"), 100, 1000));
    assert_true(keep(store, 1, 100, 1000));
    assert_false(keep(store, 1, 200, 1000));
    assert_true(tierce__store_usage(store).bytes >= before + 1000);

    put_version(store, 1, 33, 7);
    assert_int_equal(object_of(store, 1), 100);
    assert_true(is_intact(tierce__store_find(store, KEY(store, 1)), 1));
    assert_false(keeper.needs_owner);

    put_version(store, 1, 33, 8);
    assert_int_equal(object_of(store, 1), 0);
    assert_true(keeper.needs_owner);
    assert_int_equal(keeper.released_count, 1);
    assert_int_equal(keeper.released[0], 100);

    assert_false(keep(store, 1, 300, MIB / 2));
    assert_int_equal(object_of(store, 1), KEPT_NOTHING);
    put_absent(store, 1);
    assert_false(keep(store, 1, 400, 1));
    tierce__store_free(store);
    assert_int_equal(keeper.released_count, 1);
    free(keeper.released);
}

TEST(every_object_comes_back_once_and_the_budget_holds) {
    enum { STEPS = 100000, KEYS = 3000, FIRST = 2 };
    static bool is_out[STEPS + FIRST];
    struct keeper keeper = {0};
    struct store *store = new_store(MIB, 0);
    tierce__store_set_keeper(store, &keeper);
    uint64_t random = 1, taken = 0, returned = 0;
    for (uintptr_t object = FIRST; object <= STEPS + FIRST; object++) {
        unsigned n = (unsigned)(random_next(&random) % KEYS);
        uint64_t draw = random_next(&random);
        if (object == STEPS + FIRST)
            tierce__store_free(store);
        else if (draw % 8 == 0)
            tierce__store_remove(store, KEY(store, n));
        else if (draw % 8 < 4)
            put_version(store, n, n % 50 ? n % 300 : 20000, draw >> 8 & 1);
        else
            taken += is_out[object] = keep(store, n, object, 1 + (draw >> 8) % 3000);
        if (object < STEPS + FIRST)
            assert_true(tierce__store_usage(store).bytes <= MIB);
        for (; keeper.released_count; returned++) {
            uintptr_t back = keeper.released[--keeper.released_count];
            assert_true(is_out[back]);
            is_out[back] = false;
        }
    }
    assert_true(taken > KEYS);
    assert_int_equal(returned, taken);
    free(keeper.released);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_object_stays_as_long_as_its_value),
        cmocka_unit_test(every_object_comes_back_once_and_the_budget_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
