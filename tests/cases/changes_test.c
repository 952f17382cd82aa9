/* Changes that depend on what is cached: add, replace, increment, expire, take and delete. */
#include "changes.h"

static void changes_work_across_nodes(void **state) {
    assert_changes_work_across_nodes(*state);
}

static void changes_work_without_redis(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    struct node *a = writer_open(f);
    assert_changes_work(a, a);
    assert_changes_are_atomic(&a, 1, 1000);
    for (int i = 0; i < 5000; i++)
        assert_ok(tierce_set(a->space, BYTES(numbered("id", i).text), BYTES("x"), NULL));
    assert_int_equal(count_ids(a, "id*"), 5000);

    int64_t sum = 0;
    tierce_value value = {0};
    tierce_async *async = &call_new(f, a, "")->async;
    assert_ok(tierce_increment_async(a->space, BYTES("n"), 7, 0, &sum, async));
    assert_ok(tierce_take_async(a->space, BYTES("n"), &value, async));
    assert_int_equal(sum, 7);
    assert_string_equal(value.data, "7");
    tierce_value_free(&value);
}

static void a_listing_without_redis_misses_no_id_while_l1_grows(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    struct node *a = writer_open(f);
    bool seen[3000] = {0};
    tierce_value page = {0};
    uint64_t cursor = 0;
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        assert_ok(tierce_set(a->space, BYTES(numbered("", (int)i).text), BYTES("x"), NULL));
    for (int more = 0; !more || cursor;) {
        assert_ok(tierce_list(a->space, BYTES("[0-9]*"), 0, &cursor, &page));
        tierce_id id;
        for (size_t at = 0, number; tierce_list_next(&page, &at, &id); seen[number] = true)
            for (number = 0; id.size; id.size--)
                number = number * 10 + (size_t)(*id.data++ - '0');
        for (int i = 0; i < 200; i++, more++)
            assert_ok(tierce_set(a->space, BYTES(numbered("x", more).text), BYTES("x"), NULL));
    }
    assert_null(memchr(seen, false, sizeof seen));
    tierce_value_free(&page);
}

static void bad_changes_are_refused(void **state) {
    struct fixture *f = *state;
    struct node *loading = node_open(f), *a = writer_open(f);
    assert_refused(tierce_add(loading->space, BYTES("k"), BYTES("1"), NULL), TIERCE_EINVAL,
                   "has a loader");
    assert_refused(tierce_add(a->space, BYTES(""), BYTES("1"), NULL), TIERCE_EINVAL, "empty");
    assert_refused(tierce_add(a->space, BYTES("k"), NULL, 1, NULL), TIERCE_EINVAL, "NULL");
    assert_refused(tierce_expire(a->space, BYTES("k"), -5), TIERCE_EINVAL, "ttl");
    assert_refused(tierce_take(a->space, BYTES("k"), NULL), TIERCE_EINVAL, "NULL");
    assert_refused(tierce_apply(a->space, BYTES("k"), NULL, NULL), TIERCE_EINVAL, "NULL");
    assert_refused(tierce_apply(a->space, BYTES("k"), TIERCE_CHANGE(.only_if = 64), NULL),
                   TIERCE_EINVAL, "unknown");
    assert_refused(tierce_list(a->space, NULL, 0, 0, NULL, NULL), TIERCE_EINVAL, "NULL");
    assert_holds(a, "k", NULL);
}

static void an_expired_record_and_a_bare_lease_are_no_values(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 1; /* and Redis keeps it for stale_if_error */
    struct node *a = writer_open(f), *b = writer_open(f);
    tierce_value value = {0};
    tierce_load *load;
    assert_ok(tierce_set(a->space, BYTES("old"), BYTES("1"), NULL));
    assert_result(tierce_fetch(a->space, BYTES("k"), 0, &value, &load), TIERCE_LOAD);
    EVENTUALLY(count_ids(b, "*") == 0);
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:old tierce:order:k"), 2);
    assert_result(tierce_expire(b->space, BYTES("old"), 60000), TIERCE_ABSENT);
    assert_ok(tierce_add(b->space, BYTES("k"), BYTES("new"), TIERCE_SET_OPTIONS(.ttl_ms = 60000)));
    assert_ok(tierce_sync(a->cache, 0));
    assert_result(tierce_load_value(load, BYTES("slow")), TIERCE_OVERTAKEN);
    assert_holds(a, "k", "new");
    tierce_value_free(&value);
}

static void a_value_without_expiry_can_still_be_evicted(void **state) {
    struct fixture *f = *state;
    struct node *a = writer_open(f);
    assert_ok(
        tierce_set(a->space, BYTES("k"), BYTES("1"), TIERCE_SET_OPTIONS(.ttl_ms = TIERCE_FOREVER)));
    assert_true(get(a, "k").ttl_ms > TIERCE_MAX_TTL_MS);
    assert_true(lab_redis_integer(f->redis, "PTTL tierce:order:k") > TIERCE_MAX_TTL_MS);
}

static void a_lower_version_replaces_nothing(void **state) {
    struct node *a = writer_open(*state);
    assert_ok(tierce_add(a->space, BYTES("k"), BYTES("5"), TIERCE_SET_OPTIONS(.version = 5)));
    assert_ok(tierce_increment(a->space, BYTES("k"), 1, 0, NULL));
    assert_result(
        tierce_replace(a->space, BYTES("k"), BYTES("4"), TIERCE_SET_OPTIONS(.version = 4)),
        TIERCE_OVERTAKEN);
    assert_holds(a, "k", "6");
}

static void note_sum(const tierce_reply *reply, void *last) {
    assert_ok(reply->result);
    assert_int_equal(reply->sum, ++*(int64_t *)last);
}

static void waiting_increments_keep_their_order_and_share_a_swap(void **state) {
    struct fixture *f = *state;
    struct node *a = writer_open(f);
    int64_t last = 100;
    assert_result(
        tierce_set_async(a->space, BYTES("k"), BYTES("100"), NULL, &call_new(f, a, "")->async),
        TIERCE_PENDING);
    for (int i = 0; i < 5000; i++)
        assert_result(tierce_increment_async(a->space, BYTES("k"), 1, 0, NULL,
                                             &(tierce_async){a->queue, note_sum, .user = &last}),
                      TIERCE_PENDING);
    EVENTUALLY(tierce_poll(a->queue) >= 0 && last == 5100);
    assert_true(lab_redis_info(f->redis, "cmdstat_set:calls=") < 2500);
}

static void more_keys_than_there_is_room_for_wait_their_turn(void **state) {
    struct fixture *f = *state;
    f->cache.memory_bytes = 256 << 10;
    struct node *a = writer_open(f);
    struct call *calls[600];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = call_new(f, a, numbered("", (int)i / 2).text);
        assert_result(tierce_add_async(a->space, BYTES(calls[i]->id.text), BYTES("x"), NULL,
                                       &calls[i]->async),
                      TIERCE_PENDING);
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_result(finish(calls[i]).result, i % 2 ? TIERCE_EXISTS : TIERCE_OK);
}

static struct node *relayed_writer(struct fixture *f) {
    f->space.load = NULL;
    return node_open_relayed(f);
}

static void while_redis_is_away_only_a_delete_goes_on(void **state) {
    struct fixture *f = *state;
    struct node *a = relayed_writer(f), *b = writer_open(f);
    tierce_value value = {0};
    assert_ok(tierce_set(a->space, BYTES("k"), BYTES("1"), NULL));
    cut_off(a);
    assert_refused(tierce_add(a->space, BYTES("new"), BYTES("1"), NULL), TIERCE_EREDIS, "away");
    assert_refused(tierce_increment(a->space, BYTES("k"), 1, 0, NULL), TIERCE_EREDIS,
                   "not changed");
    assert_result(tierce_take(a->space, BYTES("k"), &value), TIERCE_EREDIS);
    assert_result(tierce_list(a->space, NULL, 0, 0, &(uint64_t){0}, &value), TIERCE_EREDIS);
    assert_holds(b, "k", "1");
    assert_result(tierce_delete(a->space, BYTES("k")), TIERCE_QUEUED);
    assert_holds(a, "k", NULL);
    reconnect(a);
    EVENTUALLY(holds(b, "k", NULL));
    assert_holds(b, "new", NULL);
    tierce_value_free(&value);
}

static bool has_swapped(struct fixture *f, const char *value) {
    redisReply *end = lab_redis_command(f->redis, "GETRANGE tierce:order:k -1 -1");
    bool is_so = !strcmp(end->str, value);
    freeReplyObject(end);
    return is_so;
}

static void a_swap_whose_reply_is_lost_is_an_error_and_is_not_repeated(void **state) {
    struct fixture *f = *state;
    f->cache.redis_timeout_ms = 1000;
    struct node *a = relayed_writer(f), *b = writer_open(f);
    assert_ok(tierce_increment(a->space, BYTES("k"), 1, 0, NULL));
    assert_holds(b, "k", "1");
    struct call *call = call_new(f, a, "k");
    lab_relay_set(a->relay, (struct lab_rule){.reply_delay_ms = 300});
    assert_result(tierce_increment_async(a->space, BYTES("k"), 1, 0, NULL, &call->async),
                  TIERCE_PENDING);
    EVENTUALLY(has_swapped(f, "2"));
    lab_relay_cut(a->relay, NULL);
    lab_relay_set(a->relay, (struct lab_rule){0});
    assert_result(finish(call).result, TIERCE_EUNCERTAIN);
    assert_contains(call->answer.error, "may or may not");
    assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    EVENTUALLY(holds(b, "k", "2"));
    assert_holds(a, "k", "2");
}

static void a_full_redis_changes_nothing_but_still_deletes(void **state) {
    struct fixture *f = *state;
    struct node *a = writer_open(f);
    assert_ok(tierce_increment(a->space, BYTES("k"), 1, 0, NULL));
    assert_true(lab_redis_run(f->redis, "CONFIG SET maxmemory 1"));
    assert_refused(tierce_increment(a->space, BYTES("k"), 1, 0, NULL), TIERCE_EREDIS, "full");
    assert_holds(a, "k", "1");
    assert_ok(tierce_delete(a->space, BYTES("k")));
}

static void *increment_until_the_end(void *argument) {
    struct call *call = argument;
    while (tierce_increment_existing(call->node->space, BYTES("k"), 1, NULL) == TIERCE_OK)
        continue;
    return NULL;
}

static void a_distant_node_gets_its_turn_at_a_busy_key(void **state) {
    struct fixture *f = *state;
    struct node *far = relayed_writer(f), *near = writer_open(f);
    assert_ok(tierce_set(near->space, BYTES("k"), BYTES("0"), NULL));
    lab_relay_set(far->relay, (struct lab_rule){.request_delay_ms = 5, .reply_delay_ms = 5});
    struct call *busy = call_in_thread(f, near, "k", increment_until_the_end);
    int failures = 0;
    for (int i = 0; i < 5; i++)
        failures += tierce_increment(far->space, BYTES("k"), 1, 0, NULL) != TIERCE_OK;
    assert_ok(tierce_delete(near->space, BYTES("k")));
    finish(busy);
    assert_int_equal(failures, 0);
}

static void closing_ends_the_changes_that_wait(void **state) {
    struct fixture *f = *state;
    struct node *a = relayed_writer(f);
    struct call *change = call_new(f, a, "k"), *listing = call_new(f, a, "");
    lab_relay_set(a->relay, (struct lab_rule){.replies = LAB_HOLD});
    assert_result(tierce_add_async(a->space, BYTES("k"), BYTES("1"), NULL, &change->async),
                  TIERCE_PENDING);
    assert_result(tierce_list_async(a->space, NULL, 0, 0, &(uint64_t){0}, &(tierce_value){0},
                                    &listing->async),
                  TIERCE_PENDING);
    assert_ok(tierce_space_close(a->space));
    lab_relay_set(a->relay, (struct lab_rule){0});
    assert_result(finish(change).result, TIERCE_ECLOSED);
    assert_result(finish(listing).result, TIERCE_ECLOSED);
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:k"), 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(changes_work_across_nodes),
        CASE(changes_work_without_redis),
        CASE(a_listing_without_redis_misses_no_id_while_l1_grows),
        CASE(bad_changes_are_refused),
        CASE(an_expired_record_and_a_bare_lease_are_no_values),
        CASE(a_value_without_expiry_can_still_be_evicted),
        CASE(a_lower_version_replaces_nothing),
        CASE(waiting_increments_keep_their_order_and_share_a_swap),
        CASE(more_keys_than_there_is_room_for_wait_their_turn),
        CASE(while_redis_is_away_only_a_delete_goes_on),
        CASE(a_swap_whose_reply_is_lost_is_an_error_and_is_not_repeated),
        CASE(a_full_redis_changes_nothing_but_still_deletes),
        CASE(a_distant_node_gets_its_turn_at_a_busy_key),
        CASE(closing_ends_the_changes_that_wait),
    };
    return RUN_CASES(cases, argv);
}
