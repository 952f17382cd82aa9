/* Nodes that share a Redis, and load from the same data or from different data. */
#include "fixture.h"

/* What the next node is told as it opens, and what its loads then say. */
static _Atomic uint64_t announced, loaded;

static uint64_t announce(void *user) {
    (void)user;
    return announced;
}

static int load_and_name(tierce_load *load, const char *id, size_t id_len, void *user) {
    tierce_load_dataset(load, loaded);
    return origin_load(load, id, id_len, user);
}

static struct node *open_on(struct fixture *f, uint64_t at_first, uint64_t dataset) {
    f->space.load = load_and_name;
    f->space.load_many = NULL;
    f->space.dataset = announce;
    announced = at_first;
    loaded = dataset;
    return node_open(f);
}

static void only_nodes_of_one_dataset_share_records(void **state) {
    struct fixture *f = *state;
    cache_in_both_levels(open_on(f, 7, 7), "1");
    commit(f, "1", 2);
    assert_from(get(open_on(f, 7, 7), "1"), 1, TIERCE_SOURCE_L2);
    assert_from(get(open_on(f, 8, 8), "1"), 2, TIERCE_SOURCE_ORIGIN);
}

static void
a_node_that_does_not_know_its_dataset_trusts_no_record_until_a_load_names_it(void **state) {
    struct fixture *f = *state;
    struct node *a = open_on(f, 7, 7);
    cache_in_both_levels(a, "1");
    cache_in_both_levels(a, "2");
    struct node *b = open_on(f, 0, 7);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L1);
    assert_from(get(b, "2"), 1, TIERCE_SOURCE_L2);
    EVENTUALLY(inspect(a, "1").l2.fresh);
}

static void a_node_that_does_not_know_its_dataset_replaces_no_record(void **state) {
    struct fixture *f = *state;
    struct node *a = open_on(f, 7, 7);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    EVENTUALLY(inspect(a, "1").l2.fresh);
    struct node *b = open_on(f, 0, 7);
    f->origin->failures = 2;
    assert_int_equal(get(b, "1").result, TIERCE_ELOAD);
    assert_true(inspect(a, "1").l2.fresh);
}

static void a_load_from_another_dataset_drops_the_copies_of_the_old_one(void **state) {
    struct fixture *f = *state;
    struct node *a = open_on(f, 7, 7);
    cache_in_both_levels(a, "1");
    commit(f, "1", 2);
    loaded = 8;
    assert_fresh(get(a, "2"), 1);
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_ORIGIN);
    EVENTUALLY(node_logged(a, "another dataset"));
}

static void an_update_keeps_the_copies_only_of_the_same_dataset(void **state) {
    struct fixture *f = *state;
    struct node *a = open_on(f, 7, 7);
    cache_in_both_levels(a, "1");
    commit(f, "1", 2);
    tierce_space_options options = f->space;
    options.origin = a->guard;
    assert_ok(tierce_space_update(a->space, &options));
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    announced = loaded = 8;
    assert_ok(tierce_space_update(a->space, &options));
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_ORIGIN);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_node_that_does_not_know_its_dataset_replaces_no_record),
        CASE(only_nodes_of_one_dataset_share_records),
        CASE(a_node_that_does_not_know_its_dataset_trusts_no_record_until_a_load_names_it),
        CASE(a_load_from_another_dataset_drops_the_copies_of_the_old_one),
        CASE(an_update_keeps_the_copies_only_of_the_same_dataset),
    };
    return RUN_CASES(cases, argv);
}
