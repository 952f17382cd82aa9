/* Nodes that lose Redis, and a Redis that is full, frozen or emptied. */
#include "fixture.h"

#define LOG_ENTRIES 100000
#define TAG_MARKS 16384

static void change_first_ten(struct fixture *f, struct node *writer) {
    for (int i = 0; i < 10; i++) {
        struct id id = numbered("", i);
        commit(f, id.text, 2);
        assert_ok(tierce_invalidate(writer->space, BYTES(id.text)));
    }
}

static void assert_first_ten_changed(struct node *node) {
    for (int i = 0; i < 10; i++)
        assert_turns(node, numbered("", i).text, 2, PATIENCE_MS);
}

static void count_result(const tierce_reply *reply, void *open_calls) {
    assert_true(reply->result >= 0);
    --*(int *)open_calls;
}

/* Invalidates <prefix>0 and so on, as keys or as tags, many at a time. */
static void invalidate_range(struct node *node, const char *prefix, int count, enum voiding how) {
    int open_calls = 0;
    tierce_async async = {.queue = node->queue, .callback = count_result, .user = &open_calls};
    for (int i = 0; i < count; i++) {
        struct id id = numbered(prefix, i);
        int result = how == BY_TAG
                         ? tierce_invalidate_tag_async(node->cache, BYTES(id.text), &async)
                         : tierce_invalidate_async(node->space, BYTES(id.text), &async);
        assert_result(result, TIERCE_PENDING);
        if (++open_calls == 2000 || i == count - 1)
            EVENTUALLY(tierce_poll(node->queue) >= 0 && open_calls == 0);
    }
    assert_ok(tierce_flush(node->cache, PATIENCE_MS));
}

static void a_node_that_was_cut_off_loses_only_the_keys_that_changed(void **state) {
    struct fixture *f = *state;
    int keys = sized(10000, 100000);
    f->space.load_many = origin_load_many;
    f->space.l1_ttl_ms = 600000;
    struct node *a = node_open(f), *b = node_open_relayed(f);
    assert_int_equal(read_range(b, "", keys).from[TIERCE_SOURCE_ORIGIN], keys);
    EVENTUALLY(stats(b).flights == 0);
    uint64_t gaps = stats(b).gaps;
    cut_off(b);
    change_first_ten(f, a);
    EVENTUALLY(stats(b).unconfirmed_ms >= (uint64_t)sized(500, 3000));
    reconnect(b);
    EVENTUALLY(stats(b).log_applied >= 10);

    struct tally after = read_range(b, "", keys);
    assert_int_equal(after.from[TIERCE_SOURCE_L1], keys - 10);
    assert_int_equal(after.stale + after.errors + after.wrong, 0);
    assert_first_ten_changed(b);
    assert_int_equal(stats(b).gaps, gaps);
}

static void a_node_that_the_log_has_left_behind_checks_everything_again(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open_relayed(f);
    read_range(b, "", 1000);
    EVENTUALLY(stats(b).flights == 0 && inspect(b, "999").l2.fresh);
    uint64_t gaps = stats(b).gaps;
    cut_off(b);
    change_first_ten(f, a);
    invalidate_range(a, "other", sized(100, LOG_ENTRIES + 5000), BY_KEY);
    assert_true(
        lab_redis_run(f->redis, "XTRIM tierce:{log}:entries MAXLEN %d", sized(1, 2 * LOG_ENTRIES)));
    reconnect(b);
    EVENTUALLY(stats(b).gaps > gaps);

    struct tally after = read_range(b, "", 1000);
    assert_int_equal(after.from[TIERCE_SOURCE_L1], 0);
    assert_int_equal(after.from[TIERCE_SOURCE_L2], 990);
    assert_first_ten_changed(b);
}

static void a_silent_follower_connection_is_noticed_and_replaced(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 2000;
    f->cache.redis_timeout_ms = 500;
    struct node *a = node_open(f), *b = node_open_relayed(f);
    cache_in_both_levels(b, "1");
    EVENTUALLY(lab_relay_connections(b->relay, "XREAD") == 1);
    int64_t accepted = lab_redis_info(f->redis, "total_connections_received:");
    lab_relay_set(b->relay, (struct lab_rule){.requests = LAB_DROP,
                                              .replies = LAB_DROP,
                                              .word = "XREAD",
                                              .only_open = true});
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_turns(b, "1", 2, f->cache.max_lag_ms);
    /* Each look is a connection too. */
    EVENTUALLY(lab_redis_info(f->redis, "total_connections_received:") > ++accepted);
    EVENTUALLY(lab_relay_connections(b->relay, "XREAD") == 1 &&
               lab_redis_info(f->redis, "blocked_clients:") == 2);
}

static void an_invalidation_made_while_cut_off_arrives_after_the_reconnection(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->cache.max_lag_ms = 300;
    f->cache.redis_timeout_ms = 100;
    f->origin->tag = TAG;
    struct node *a = node_open_relayed(f);
    for (enum voiding how = 0; how < VOIDINGS; how++) {
        struct id id = numbered("", how);
        cache_in_both_levels(b, id.text);
        assert_fresh(get(a, id.text), 1);
        cut_off(a);
        commit(f, id.text, 2);
        assert_result(void_value(a, id.text, how), TIERCE_QUEUED);
        assert_fresh(get(a, id.text), 2);
        assert_result(tierce_flush(a->cache, 10), TIERCE_QUEUED);
        assert_int_equal(stats(a).outbox_items, 1);
        EVENTUALLY(how != BY_KEY || stats(a).unconfirmed_ms > 900);
        assert_fresh(get(b, id.text), 1);

        lab_relay_set(a->relay, (struct lab_rule){0});
        assert_turns(b, id.text, 2, PATIENCE_MS);
        assert_turns(a, id.text, 2, 0);
        assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    }
}

static void closing_reports_the_invalidations_that_were_never_sent(void **state) {
    struct fixture *f = *state;
    f->cache.redis_timeout_ms = 200;
    struct node *a = node_open_relayed(f);
    cut_off(a);
    for (int i = 0; i < 3; i++)
        assert_result(tierce_invalidate(a->space, BYTES(numbered("", i).text)), TIERCE_QUEUED);
    assert_refused(node_close(a), TIERCE_QUEUED, "3");
}

static void closing_drains_the_outbox_if_redis_is_back(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open_relayed(f), *b = node_open(f);
    cache_in_both_levels(b, "1");
    cut_off(a);
    commit(f, "1", 2);
    struct call *write = call_new(f, a, "1");
    assert_true(tierce_invalidate_async(a->space, BYTES("1"), &write->async) > TIERCE_OK);
    lab_relay_set(a->relay, (struct lab_rule){0});
    assert_ok(node_close(a));
    assert_turns(b, "1", 2, PATIENCE_MS);
}

static void a_full_redis_still_carries_invalidations(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_true(lab_redis_run(f->redis, "CONFIG SET maxmemory-policy noeviction maxmemory 1"));
    for (enum voiding how = 0; how < VOIDINGS; how++) {
        assert_fresh(get(b, "1"), (int)how + 1);
        commit(f, "1", (int)how + 2);
        assert_ok(void_value(a, "1", how));
        assert_turns(b, "1", (int)how + 2, PATIENCE_MS);
        assert_from(get(a, numbered("cold", how).text), 1, TIERCE_SOURCE_ORIGIN);
    }
    assert_true(tierce_set(a->space, BYTES("1"), BYTES("1=v9"), NULL) >= 0);
    assert_true(node_connected(a) && node_connected(b));
    assert_true(lab_redis_run(f->redis, "CONFIG SET maxmemory 0"));
    cache_in_both_levels(a, "later");
    assert_from(get(b, "later"), 1, TIERCE_SOURCE_L2);
}

static bool only_bookkeeping_remains(struct fixture *f) {
    redisReply *records = lab_redis_command(f->redis, "KEYS tierce:order:*");
    bool none = records->elements == 0;
    freeReplyObject(records);
    return none && lab_redis_integer(f->redis, "DBSIZE") <= 4;
}

static void redis_is_left_with_bounded_bookkeeping_only(void **state) {
    struct fixture *f = *state;
    int count = sized(2000, 100000);
    f->space.load_many = origin_load_many;
    f->space.ttl_ms = f->space.absent_ttl_ms = f->space.stale_if_error_ms = 100;
    struct node *a = node_open(f);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(read_range(a, round ? "b" : "a", count).errors, 0);
        assert_int_equal(read_range(a, round ? "missing-b" : "missing-a", count).errors, 0);
        invalidate_range(a, round ? "d" : "c", count, BY_KEY);
        invalidate_range(a, round ? "d" : "c", sized(20000, 100000), BY_TAG);
        EVENTUALLY(only_bookkeeping_remains(f));
        assert_in_range(lab_redis_integer(f->redis, "XLEN tierce:{log}:entries"), 1,
                        LOG_ENTRIES * 101 / 100);
        assert_in_range(lab_redis_integer(f->redis, "HLEN tierce:{log}:state"), 1, TAG_MARKS + 16);
    }
}

static void a_flood_during_a_freeze_stays_in_memory_and_ends_as_a_clear(void **state) {
    struct fixture *f = *state;
    struct node *b = node_open(f);
    f->cache.memory_bytes = 2 << 20;
    f->cache.redis_timeout_ms = 100;
    f->origin->value_size = 500;
    struct node *a = node_open(f);
    cache_in_both_levels(b, "1");
    lab_redis_freeze(f->redis);
    commit(f, "1", 2);
    assert_result(tierce_invalidate(a->space, BYTES("1")), TIERCE_QUEUED);

    char value[500] = "";
    int64_t began = clock_now();
    for (int i = 0; clock_now() < began + from_ms(sized(1000, 30000)) || i < 10000; i++) {
        assert_fresh(get(a, numbered("read", i).text), 1);
        assert_result(
            tierce_set(a->space, BYTES(numbered("set", i).text), value, sizeof value, NULL),
            TIERCE_QUEUED);
        assert_result(tierce_invalidate(a->space, BYTES(numbered("gone", i).text)), TIERCE_QUEUED);
        if (i % 100 == 0)
            assert_in_range(stats(a).memory_bytes, 0, f->cache.memory_bytes);
    }
    assert_true(stats(a).outbox_collapses > 0);

    lab_redis_thaw(f->redis);
    assert_ok(tierce_flush(a->cache, PATIENCE_MS));
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_turns(a, "1", 2, 0);
}

static void a_partitioned_node_marks_old_values_stale_and_returns_by_itself(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->cache.max_lag_ms = 400;
    f->cache.redis_timeout_ms = 100;
    struct node *b = node_open_relayed(f);
    cache_in_both_levels(a, "1");
    assert_fresh(get(b, "1"), 1);
    lab_relay_set(b->relay, (struct lab_rule){.requests = LAB_DROP, .replies = LAB_DROP});
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    int64_t invalidated = clock_now();
    for (int i = 0; clock_now() < invalidated + 1200 * MILLISECOND; i++) {
        bool late = clock_now() > invalidated + 400 * MILLISECOND;
        struct answer answer = get(b, "1");
        assert_ok(answer.result);
        assert_true(answer.version == 2 || answer.stale || !late);
        assert_fresh(get(b, numbered("cold", i).text), 1);
        lab_sleep_ms(5);
    }
    EVENTUALLY(!node_connected(b));
    uint64_t asked = stats(b).redis_reads;
    assert_fresh(get(b, "colder"), 1);
    assert_int_equal(stats(b).redis_reads, asked);

    reconnect(b);
    int probes = 0;
    EVENTUALLY((cache_in_both_levels(a, numbered("back", ++probes).text),
                get(b, numbered("back", probes).text).source == TIERCE_SOURCE_L2));
    assert_turns(b, "1", 2, 0);
}

static void a_node_started_before_redis_works_and_joins_it_later(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.stopped = true});
    struct node *a = node_start(f, NULL);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    EVENTUALLY(strcasestr(shard_info(a, 0).problem, "refused") && node_logged(a, "refused"));

    assert_true(lab_redis_start(f->redis));
    EVENTUALLY(node_connected(a));
    assert_string_equal(shard_info(a, 0).problem, "");
    cache_in_both_levels(a, "2");
    assert_from(get(node_open(f), "2"), 1, TIERCE_SOURCE_L2);
}

static void a_long_outage_is_carried_by_l1_within_outage_reloads(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 300;
    f->cache.redis_timeout_ms = 100;
    f->guard.outage_reloads = 20;
    struct node *a = node_open(f);
    read_range(a, "", 1000);
    lab_redis_kill(f->redis);
    int loads = f->origin->loads, stale = 0;
    int64_t began = clock_now();
    for (bool restarted = false; clock_now() < began + 1500 * MILLISECOND || !node_connected(a);) {
        struct tally tally = read_range(a, "", 1000);
        assert_int_equal(tally.errors + tally.wrong, 0);
        stale += tally.stale;
        if (!restarted && clock_now() > began + 900 * MILLISECOND)
            assert_true(restarted = lab_redis_start(f->redis));
    }
    assert_int_equal(read_range(a, "", 1000).errors, 0);
    assert_true(stale > 0);
    assert_in_range(f->origin->loads - loads, 1, 20 * ((clock_now() - began) / SECOND + 2));
}

static void flushall_starts_a_new_era_in_which_invalidations_work(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    const char *const wipes[] = {"FLUSHALL", "SCRIPT FLUSH", "DEL tierce:{log}:entries",
                                 "DEL tierce:{log}:state"};
    for (int i = 0; i < (int)COUNT_OF(wipes); i++) {
        cache_in_both_levels(b, "1");
        assert_true(lab_redis_run(f->redis, wipes[i]));
        commit(f, "1", i + 2);
        assert_true(tierce_invalidate(a->space, BYTES("1")) >= 0);
        assert_fresh(get(a, "1"), i + 2);
        assert_turns(b, "1", i + 2, PATIENCE_MS);
        assert_ok(tierce_flush(a->cache, PATIENCE_MS));
        assert_ok(tierce_invalidate(b->space, BYTES("1")));
    }
}

static void an_idle_node_costs_redis_under_twenty_requests_a_second(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = f->cache.redis_timeout_ms = 0;
    node_open(f);
    double rate = lab_redis_requests_per_second(f->redis, 2000);
    assert_true(rate > 0 && rate < 20);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_node_that_was_cut_off_loses_only_the_keys_that_changed),
        CASE(a_node_that_the_log_has_left_behind_checks_everything_again),
        CASE(a_silent_follower_connection_is_noticed_and_replaced),
        CASE(an_invalidation_made_while_cut_off_arrives_after_the_reconnection),
        CASE(closing_reports_the_invalidations_that_were_never_sent),
        CASE(closing_drains_the_outbox_if_redis_is_back),
        CASE(a_full_redis_still_carries_invalidations),
        CASE(redis_is_left_with_bounded_bookkeeping_only),
        CASE(a_flood_during_a_freeze_stays_in_memory_and_ends_as_a_clear),
        CASE(a_partitioned_node_marks_old_values_stale_and_returns_by_itself),
        CASE(a_node_started_before_redis_works_and_joins_it_later),
        CASE(a_long_outage_is_carried_by_l1_within_outage_reloads),
        CASE(flushall_starts_a_new_era_in_which_invalidations_work),
        CASE(an_idle_node_costs_redis_under_twenty_requests_a_second),
    };
    return RUN_CASES(cases, argv);
}
