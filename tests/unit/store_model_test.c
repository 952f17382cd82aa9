/* Random operations, compared with an array that remembers each key's last put. */
#include "store_fixture.h"

#include "base/list.h"
#include "tierce.h"

#define KEYS 3000

struct expected {
    bool held; /* unless it was evicted */
    struct copy copy;
    struct tag_ref tags[TIERCE_MAX_TAGS];
};

struct model {
    struct store *store;
    struct reader *reader;
    size_t budget, max_entries, charged;
    uint64_t random;
    char *value;
    struct expected keys[KEYS];
};

static uint64_t below(struct model *model, uint64_t bound) {
    return random_next(&model->random) % bound;
}

static void random_put(struct model *model, unsigned n, size_t largest) {
    struct expected *expected = &model->keys[n];
    struct copy *copy = &expected->copy;
    *copy = (struct copy){
        .terms = {.generation = below(model, UINT64_C(1) << 48),
                  .expires_at = (int64_t)below(model, UINT64_C(1) << 42),
                  .life_ms = (int64_t)below(model, TIERCE_MAX_TTL_MS + 1) >> below(model, 8),
                  .load_ms = (uint16_t)below(model, 1 << 16),
                  .absent = below(model, 8) == 0,
                  .written = below(model, 2)},
        .value = model->value,
        .tags = expected->tags,
        .tag_count = below(model, 4) ? 0 : below(model, TIERCE_MAX_TAGS + 1),
        .version = below(model, 2) ? 0 : random_next(&model->random)};
    copy->terms.look_at = (int64_t)below(model, (uint64_t)copy->terms.expires_at + 1);
    copy->terms.recheck_at = (int64_t)below(model, (uint64_t)copy->terms.look_at + 1);
    if (!copy->terms.absent)
        copy->value_size = below(model, largest + 1) >> below(model, 12);
    memset(model->value, filler(n, copy->version), copy->value_size);
    for (size_t i = 0; i < copy->tag_count; i++)
        expected->tags[i] = (struct tag_ref){(uint16_t)below(model, 1 << 16), {(uint16_t)i, 7}};
    expected->held = tierce__store_put(model->store, KEY(model->store, n), copy);
    assert_int_equal(count_held(model->store, n, n + 1), expected->held);
    if (copy->value_size < model->budget / 8)
        assert_true(expected->held);
}

static struct entry *check(struct model *model, unsigned n) {
    struct name name;
    const struct key *key = name_of(&name, model->store, n);
    struct entry *entry = tierce__store_find(model->store, key);
    assert_ptr_equal(tierce__reader_pin(model->reader, key), entry);
    if (!entry) {
        assert_true(!model->keys[n].held || tierce__store_usage(model->store).evictions);
        model->keys[n].held = false;
        return NULL;
    }
    tierce__reader_unpin(model->reader);
    struct copy got = tierce__entry_copy(entry), want = model->keys[n].copy;
    assert_true(model->keys[n].held);
    assert_true(is_intact(entry, n));
    assert_int_equal(entry->space, key->space);
    assert_int_equal(got.value_size, want.value_size);
    assert_int_equal(got.version, want.version);
    assert_int_equal(got.tag_count, want.tag_count);
    assert_memory_equal(got.tags, want.tags, want.tag_count * sizeof(struct tag_ref));
    assert_int_equal(got.terms.generation, want.terms.generation);
    assert_int_equal(got.terms.recheck_at, want.terms.recheck_at);
    assert_int_equal(got.terms.look_at, want.terms.look_at);
    assert_int_equal(got.terms.expires_at, want.terms.expires_at);
    assert_in_range(got.terms.life_ms - want.terms.life_ms, 0,
                    want.terms.life_ms > UINT32_MAX ? 15 : 0);
    assert_int_equal(got.terms.load_ms, want.terms.load_ms);
    assert_int_equal(got.terms.absent, want.terms.absent);
    assert_int_equal(got.terms.written, want.terms.written);
    return entry;
}

static void step(struct model *model, size_t largest) {
    unsigned n = (unsigned)below(model, KEYS);
    struct entry *entry = check(model, n);
    struct terms *terms = &model->keys[n].copy.terms;
    uint64_t choice = below(model, 100);
    if (choice < 50) {
        random_put(model, n, largest);
    } else if (choice < 60) {
        tierce__store_remove(model->store, KEY(model->store, n));
        model->keys[n].held = false;
    } else if (choice < 61) {
        size_t charged = below(model, model->budget / 3) >> below(model, 8);
        tierce__store_charge(model->store, (ptrdiff_t)(charged - model->charged));
        model->charged = charged;
    } else if (entry && choice < 65) { /* a copy that lies in the entry which it replaces */
        struct copy copy = tierce__entry_copy(entry);
        model->keys[n].held = tierce__store_put(model->store, KEY(model->store, n), &copy);
    } else if (entry && choice < 70) {
        terms->recheck_at /= 2;
        tierce__entry_renew(entry, terms->recheck_at, terms->generation /= 2);
    } else if (entry) {
        entry_touch(entry);
    }
    struct store_usage usage = tierce__store_usage(model->store);
    assert_in_range(usage.bytes, model->charged, model->budget);
    assert_in_range(usage.entries, 0, model->max_entries ? model->max_entries : KEYS);
}

static struct store_usage run(size_t budget, size_t max_entries, size_t largest, uint64_t seed) {
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    model->store = new_store(budget, max_entries);
    model->reader = tierce__reader_new(model->store);
    model->budget = budget;
    model->max_entries = max_entries;
    model->random = seed << 32;
    model->value = malloc(largest);
    for (int phase = 0; phase < 6; phase++) {
        for (int i = 0; i < 8000; i++)
            step(model, phase % 2 ? largest : 64);
        assert_int_equal(count_held(model->store, 0, KEYS),
                         tierce__store_usage(model->store).entries);
    }
    struct store_usage usage = tierce__store_usage(model->store);
    tierce__store_free(model->store);
    free(model->value);
    free(model);
    return usage;
}

static void a_roomy_store_forgets_nothing(void **state) {
    (void)state;
    assert_int_equal(run(64 * MIB, 0, 2 * KIB, 1).evictions, 0);
}

static void a_store_of_hundreds_of_gibibytes_forgets_nothing(void **state) {
    (void)state;
    assert_int_equal(run(300 * KIB * MIB, 0, 2 * KIB, 2).evictions, 0);
}

static void a_tight_store_gives_the_last_put_or_nothing(void **state) {
    (void)state;
    const size_t shapes[][3] = {{64 * KIB, 0, 300},  {64 * KIB, 0, 70 * KIB},  {MIB, 0, 16 * KIB},
                                {MIB, 0, 256 * KIB}, {8 * MIB, 0, 128 * KIB},  {MIB, 1, KIB},
                                {MIB, 7, KIB},       {256 * KIB, 500, 8 * KIB}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        assert_true(run(shapes[i][0], shapes[i][1], shapes[i][2], 3 + i).evictions > 0);
}

static void the_same_seed_gives_the_same_run(void **state) {
    (void)state;
    struct store_usage first = run(MIB, 0, 64 * KIB, 20), second = run(MIB, 0, 64 * KIB, 20);
    assert_memory_equal(&first, &second, sizeof first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_roomy_store_forgets_nothing),
        cmocka_unit_test(a_store_of_hundreds_of_gibibytes_forgets_nothing),
        cmocka_unit_test(a_tight_store_gives_the_last_put_or_nothing),
        cmocka_unit_test(the_same_seed_gives_the_same_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
