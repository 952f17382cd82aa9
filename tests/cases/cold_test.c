/* A space whose reads find nothing in Redis takes the lease with the read. */
#include "fixture.h"

enum { ENOUGH = 20 };

static int64_t mgets(struct fixture *f) {
    return lab_redis_info(f->redis, "cmdstat_mget:calls=");
}

static struct node *made_cold(struct node *node, const char *prefix) {
    for (int i = 0; i < ENOUGH; i++)
        cache_in_both_levels(node, numbered(prefix, i).text);
    return node;
}

static bool has_record(struct fixture *f, const char *id, const char *kind) {
    return lab_redis_says(f->redis, kind, "GETRANGE tierce:order:%s 3 3", id);
}

static void a_cold_miss_asks_redis_once_and_hits_go_back_to_plain_reads(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a"), *b = made_cold(node_open(f), "b");
    int64_t before = mgets(f);
    assert_int_equal(read_range(a, "", 200).from[TIERCE_SOURCE_ORIGIN], 200);
    assert_int_equal(mgets(f), before);
    EVENTUALLY(stats(a).flights == 0 && has_record(f, "199", "V"));

    for (int i = 0; i < 100; i++)
        assert_from(get(b, numbered("", i).text), 1, TIERCE_SOURCE_L2);
    int64_t sets = lab_redis_info(f->redis, "cmdstat_set:calls=");
    for (int i = 100; i < 200; i++)
        assert_from(get(b, numbered("", i).text), 1, TIERCE_SOURCE_L2);
    assert_int_equal(lab_redis_info(f->redis, "cmdstat_set:calls="), sets);
}

static void a_batch_is_one_call_although_its_replies_come_apart(void **state) {
    struct fixture *f = *state;
    f->space.load_many = origin_load_many;
    struct node *a = made_cold(node_open(f), "a");
    enum { COUNT = 100, ID_SIZE = 1000 }; /* several times what Redis reads at once */
    static char texts[COUNT][ID_SIZE];
    tierce_id ids[COUNT];
    tierce_value values[COUNT] = {0};
    int results[COUNT], round = 0;
    /* A machine that stalls between two replies may still split one. */
    do {
        for (int i = 0; i < COUNT; i++)
            ids[i] = (tierce_id){
                texts[i], (size_t)snprintf(texts[i], ID_SIZE, "missing%0900d", round * COUNT + i)};
        assert_ok(tierce_get_many(a->space, ids, COUNT, values, results));
        assert_true(++round < 5);
    } while (f->origin->largest_batch < COUNT);
    for (int i = 0; i < COUNT; i++)
        tierce_value_free(&values[i]);
}

static void its_lease_makes_other_nodes_wait(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a"), *b = made_cold(node_open(f), "b");
    struct call *first = get_held(f, a, "1");
    uint64_t reads = stats(b).redis_reads;
    struct call *second = get_in_thread(f, b, "1");
    EVENTUALLY(stats(b).redis_reads > reads + 1);
    origin_release(f->origin);
    assert_from(finish(first), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(finish(second), 1, TIERCE_SOURCE_L2);
    assert_int_equal(loads_of(f, "1"), 1);
}

static void a_delete_revokes_its_lease(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a");
    struct call *slow = get_held(f, a, "1");
    assert_int_equal(lab_redis_integer(f->redis, "DEL tierce:order:1"), 1);
    origin_release(f->origin);
    assert_fresh(finish(slow), 1);
    cache_in_both_levels(a, "2"); /* whose fill comes after the other */
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:1"), 0);
}

static void a_peek_takes_no_lease(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a");
    int64_t sets = lab_redis_info(f->redis, "cmdstat_set:calls=");
    tierce_value value = {0};
    assert_result(tierce_peek(a->space, BYTES("1"), &value), TIERCE_MISS);
    assert_int_equal(lab_redis_info(f->redis, "cmdstat_set:calls="), sets);
    tierce_value_free(&value);
}

static void a_key_of_another_type_is_replaced(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a");
    assert_true(lab_redis_run(f->redis, "RPUSH tierce:order:1 x"));
    cache_in_both_levels(a, "1");
    assert_int_equal(stats(a).redis_failures, 0);
}

static void a_full_redis_still_gives_its_values(void **state) {
    struct fixture *f = *state;
    cache_in_both_levels(node_open(f), "1");
    struct node *b = made_cold(node_open(f), "b");
    assert_true(lab_redis_run(f->redis, "CONFIG SET maxmemory-policy noeviction maxmemory 1"));
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    assert_int_equal(stats(b).redis_failures, 0);
}

static void a_node_does_not_wait_for_its_own_lease_whose_reply_was_lost(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open_relayed(f), "a");
    lab_relay_set(a->relay, (struct lab_rule){.replies = LAB_DROP, .only_open = true});
    struct call *call = get_async(f, a, "1");
    EVENTUALLY(has_record(f, "1", "L"));
    lab_relay_cut(a->relay, NULL);
    assert_from(finish(call), 1, TIERCE_SOURCE_ORIGIN);
}

static void a_fill_that_waits_for_others_goes_alone_in_the_end(void **state) {
    struct fixture *f = *state;
    struct node *a = made_cold(node_open(f), "a");
    struct call *held[12];
    for (int i = 0; i < (int)COUNT_OF(held); i++)
        held[i] = get_held(f, a, numbered("held", i).text);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    EVENTUALLY(has_record(f, "1", "V"));
    origin_release(f->origin);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        assert_from(finish(held[i]), 1, TIERCE_SOURCE_ORIGIN);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_cold_miss_asks_redis_once_and_hits_go_back_to_plain_reads),
        CASE(a_batch_is_one_call_although_its_replies_come_apart),
        CASE(its_lease_makes_other_nodes_wait),
        CASE(a_delete_revokes_its_lease),
        CASE(a_peek_takes_no_lease),
        CASE(a_key_of_another_type_is_replaced),
        CASE(a_full_redis_still_gives_its_values),
        CASE(a_node_does_not_wait_for_its_own_lease_whose_reply_was_lost),
        CASE(a_fill_that_waits_for_others_goes_alone_in_the_end),
    };
    return RUN_CASES(cases, argv);
}
