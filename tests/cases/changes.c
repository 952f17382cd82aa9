#include "changes.h"

enum { RACERS = 6, PRIZES = 40 };

struct node *writer_open(struct fixture *f) {
    f->space.load = NULL;
    return node_open(f);
}

bool holds(struct node *node, const char *id, const char *text) {
    tierce_value value = {0};
    int result = tierce_get(node->space, BYTES(id), &value);
    bool is_so = text ? result == TIERCE_OK && !value.stale && !strcmp(value.data, text)
                      : result == TIERCE_ABSENT;
    tierce_value_free(&value);
    return is_so;
}

int count_ids(struct node *node, const char *pattern) {
    tierce_value page = {0};
    uint64_t cursor = 0;
    int count = 0;
    do {
        assert_ok(tierce_list(node->space, BYTES(pattern), 0, &cursor, &page));
        tierce_id id;
        for (size_t at = 0; tierce_list_next(&page, &at, &id);)
            count++;
    } while (cursor);
    tierce_value_free(&page);
    return count;
}

static void assert_both_hold(struct node *a, struct node *b, const char *text) {
    assert_holds(a, "k", text);
    assert_ok(tierce_sync(b->cache, 0));
    assert_holds(b, "k", text);
}

static int64_t ttl_of(struct node *node) {
    assert_ok(tierce_sync(node->cache, 0));
    get(node, "k"); /* so that L1 answers */
    return get(node, "k").ttl_ms;
}

void assert_changes_work(struct node *a, struct node *b) {
    int64_t sum = 0;
    tierce_value value = {0};
    assert_result(tierce_replace(a->space, BYTES("k"), BYTES("0"), NULL), TIERCE_ABSENT);
    assert_result(tierce_increment_existing(a->space, BYTES("k"), 1, &sum), TIERCE_ABSENT);
    assert_result(tierce_expire(a->space, BYTES("k"), 1000), TIERCE_ABSENT);
    assert_result(tierce_take(a->space, BYTES("k"), &value), TIERCE_ABSENT);
    assert_result(tierce_delete(a->space, BYTES("k")), TIERCE_ABSENT);
    assert_both_hold(a, b, NULL);

    assert_ok(tierce_add(a->space, BYTES("k"), BYTES("one"), NULL));
    assert_result(tierce_add(b->space, BYTES("k"), BYTES("two"), NULL), TIERCE_EXISTS);
    assert_refused(tierce_increment(b->space, BYTES("k"), 1, 0, &sum), TIERCE_ENOTNUMBER, "order");
    assert_both_hold(a, b, "one");
    assert_ok(
        tierce_replace(a->space, BYTES("k"), BYTES("40"), TIERCE_SET_OPTIONS(.ttl_ms = 100000)));
    assert_both_hold(a, b, "40");
    assert_ok(tierce_increment_existing(a->space, BYTES("k"), 2, &sum));
    assert_int_equal(sum, 42);
    assert_result(tierce_increment(b->space, BYTES("k"), INT64_MAX, 0, &sum), TIERCE_EOVERFLOW);
    assert_both_hold(a, b, "42");
    assert_in_range(ttl_of(b), 100000 - PATIENCE_MS, 100000);

    assert_ok(tierce_expire(a->space, BYTES("k"), TIERCE_FOREVER));
    assert_ok(tierce_increment(a->space, BYTES("k"), -50, 1000, &sum));
    assert_both_hold(a, b, "-8");
    assert_true(ttl_of(b) > TIERCE_MAX_TTL_MS);
    assert_ok(tierce_expire(a->space, BYTES("k"), TIERCE_MAX_TTL_MS));
    assert_in_range(ttl_of(b), TIERCE_MAX_TTL_MS - PATIENCE_MS, TIERCE_MAX_TTL_MS);

    assert_ok(tierce_take(a->space, BYTES("k"), &value));
    assert_string_equal(value.data, "-8");
    assert_both_hold(a, b, NULL);
    assert_ok(tierce_increment(a->space, BYTES("k"), 5, 200000, &sum));
    assert_both_hold(a, b, "5");
    assert_in_range(ttl_of(b), 200000 - PATIENCE_MS, 200000);
    assert_ok(tierce_delete(a->space, BYTES("k")));
    assert_both_hold(a, b, NULL);

    /* A value that was voided is still in Redis, and is none. */
    for (enum voiding how = BY_TAG; how <= BY_CLEAR; how++) {
        const tierce_set_options *tagged =
            TIERCE_SET_OPTIONS(.tags = (const char *[]){TAG}, .tag_count = 1);
        assert_ok(tierce_add(a->space, BYTES("k"), BYTES("1"), tagged));
        assert_ok(tierce_add(a->space, BYTES("other"), BYTES("1"), tagged));
        assert_ok(tierce_increment(b->space, BYTES("k"), 1, 0, NULL));
        assert_int_equal(count_ids(b, "*"), 2);
        assert_ok(void_value(a, "k", how));
        assert_int_equal(count_ids(b, "*"), 0);
        assert_result(tierce_delete(b->space, BYTES("other")), TIERCE_ABSENT);
        assert_ok(tierce_add(b->space, BYTES("k"), BYTES("new"), NULL));
        assert_both_hold(b, a, "new");
        assert_ok(tierce_delete(a->space, BYTES("k")));
    }
    tierce_value_free(&value);
}

struct racer {
    pthread_t thread;
    pthread_barrier_t *barrier;
    tierce_space *space;
    int increments, errors, added, taken;
    int64_t total; /* of the sums that it was given */
};

static void *race(void *argument) {
    struct racer *racer = argument;
    tierce_value value = {0};
    for (int i = 0; i < racer->increments; i++) {
        int64_t sum = 0;
        racer->errors += tierce_increment(racer->space, BYTES("count"), 1, 0, &sum) != TIERCE_OK;
        racer->total += sum;
    }
    for (int i = 0; i < PRIZES; i++) {
        pthread_barrier_wait(racer->barrier);
        racer->added += tierce_add(racer->space, BYTES("prize"), BYTES("x"), NULL) == TIERCE_OK;
        pthread_barrier_wait(racer->barrier);
        racer->taken += tierce_take(racer->space, BYTES("prize"), &value) == TIERCE_OK;
    }
    tierce_value_free(&value);
    return NULL;
}

void assert_changes_are_atomic(struct node *const *nodes, size_t count, int increments) {
    struct racer racers[RACERS], all = {0};
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, RACERS);
    for (size_t i = 0; i < RACERS; i++) {
        racers[i] = (struct racer){
            .barrier = &barrier, .space = nodes[i % count]->space, .increments = increments};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    for (size_t i = 0; i < RACERS; i++) {
        pthread_join(racers[i].thread, NULL);
        all.errors += racers[i].errors;
        all.added += racers[i].added;
        all.taken += racers[i].taken;
        all.total += racers[i].total;
    }
    pthread_barrier_destroy(&barrier);
    int last = RACERS * increments;
    assert_int_equal(all.errors, 0);
    assert_int_equal(all.total, (int64_t)last * (last + 1) / 2);
    assert_int_equal(all.added, PRIZES);
    assert_int_equal(all.taken, PRIZES);
    for (size_t i = 0; i < count; i++)
        EVENTUALLY(holds(nodes[i], "count", numbered("", last).text));
}

void assert_changes_work_across_nodes(struct fixture *f) {
    struct node *nodes[] = {writer_open(f), writer_open(f), writer_open(f)};
    assert_changes_work(nodes[0], nodes[1]);
    assert_changes_are_atomic(nodes, COUNT_OF(nodes), sized(150, 3000));
    for (int i = 0; i < 1000; i++)
        assert_ok(tierce_set(nodes[0]->space, BYTES(numbered("id", i).text), BYTES("x"), NULL));
    assert_int_equal(count_ids(nodes[1], "id*"), 1000);
    assert_int_equal(count_ids(nodes[2], "id?[0-4]"), 45);
}
