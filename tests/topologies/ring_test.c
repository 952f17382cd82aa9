/* A ring of independent servers. */
#include "changes.h"
#include "topology.h"

static const char *ring_open(struct fixture *f, size_t count) {
    static struct text urls;
    urls = text_of("%s", f->redis->url);
    while (f->server_count < count)
        urls = text_of("%s %s", urls.text, another_redis(f, (struct lab_redis_options){0})->url);
    return f->cache.redis = urls.text;
}

static int records_on(const struct lab_redis *redis) {
    redisReply *keys = lab_redis_command(redis, "KEYS tierce:order:*");
    int count = (int)keys->elements;
    freeReplyObject(keys);
    return count;
}

static void keys_spread_by_weight_and_marks_reach_every_shard(void **state) {
    struct fixture *f = *state;
    struct text urls = text_of("%s?weight=2", ring_open(f, 3));
    assert_shared_through(f, urls.text);
    struct node *a = &f->nodes[0], *b = &f->nodes[1];
    f->origin->tag = TAG;
    for (enum voiding how = BY_TAG; how <= BY_CLEAR; how++) {
        assert_int_equal(read_range(a, "k", 1000).from[TIERCE_SOURCE_ORIGIN], 1000);
        assert_int_equal(read_range(b, "k", 1000).from[TIERCE_SOURCE_L2], 1000);
        uint64_t applied = stats(b).log_applied;
        assert_ok(void_value(a, "", how));
        EVENTUALLY(stats(b).log_applied == applied + 3);
    }
    assert_in_range(records_on(f->servers[0]), 170, 330);
    assert_in_range(records_on(f->servers[2]), 420, 580);
}

static struct node *node_with_relay_to_first_shard(struct fixture *f) {
    struct lab_relay *relay = another_relay(f, f->redis->port.number);
    struct text urls = text_of("%s?name=first %s %s", lab_relay_url(relay), f->servers[1]->url,
                               f->servers[2]->url);
    f->cache.redis = urls.text;
    struct node *node = node_open(f);
    node->relay = relay;
    f->cache.redis = NULL;
    return node;
}

static void a_blocked_shard_is_bypassed_and_never_rerouted(void **state) {
    struct fixture *f = *state;
    ring_open(f, 3);
    f->cache.redis_timeout_ms = 500;
    struct node *a = node_with_relay_to_first_shard(f), *b = node_with_relay_to_first_shard(f);
    read_range(a, "", 100);
    assert_int_equal(read_range(b, "", 100).errors, 0);
    int number = 0;
    while (lab_redis_integer(f->redis, "EXISTS tierce:order:%d", number) != 1)
        assert_true(++number < 100);
    struct id id = numbered("", number);

    cut_off(a);
    cut_off(b);
    commit(f, id.text, 2);
    assert_result(tierce_invalidate(a->space, BYTES(id.text)), TIERCE_QUEUED);
    assert_fresh(get(a, id.text), 2);
    assert_int_equal(read_range(b, "", 100).from[TIERCE_SOURCE_L1], 100);
    reconnect(b);
    assert_fresh(get(b, id.text), 1);
    reconnect(a);
    assert_turns(b, id.text, 2, PATIENCE_MS);
    for (size_t i = 1; i < 3; i++)
        assert_int_equal(lab_redis_integer(f->servers[i], "EXISTS tierce:order:%s", id.text), 0);
    assert_int_equal(read_range(b, "", 100).from[TIERCE_SOURCE_L1], 100);
}

static void await_shards(struct node *node, uint64_t count) {
    EVENTUALLY(stats(node).shards == count && node_connected(node));
}

static void adding_a_shard_moves_only_its_share_and_every_node_follows(void **state) {
    struct fixture *f = *state;
    ring_open(f, 3);
    struct node *a = node_open(f), *b = node_open(f);
    read_range(a, "", 1000);
    struct lab_redis *added = another_redis(f, (struct lab_redis_options){0});
    assert_ok(tierce_ring_add(a->cache, added->url));
    await_shards(b, 4);
    int moved = read_range(b, "", 1000).from[TIERCE_SOURCE_ORIGIN];
    assert_in_range(moved, 180, 320);
    EVENTUALLY(records_on(added) == moved);

    struct node *configured_before = node_open(f);
    await_shards(configured_before, 4);
    assert_int_equal(read_range(configured_before, "", 1000).from[TIERCE_SOURCE_L2], 1000);
}

static void removing_a_shard_does_not_bring_back_what_its_keys_left_behind(void **state) {
    struct fixture *f = *state;
    ring_open(f, 3);
    struct node *a = node_open(f), *b = node_open(f);
    read_range(a, "", 100);
    struct lab_redis *added = another_redis(f, (struct lab_redis_options){0});
    assert_ok(tierce_ring_add(a->cache, added->url));
    for (int i = 0; i < 100; i++) {
        commit(f, numbered("", i).text, 2);
        assert_ok(tierce_invalidate(a->space, BYTES(numbered("", i).text)));
    }
    await_shards(b, 4);
    assert_ok(tierce_ring_remove(b->cache, added->url));
    struct node *later = node_open(f);
    for (int i = 0; i < 100; i++)
        assert_fresh(get(later, numbered("", i).text), 2);
    await_shards(a, 3);
}

static void a_wrong_change_is_refused_and_changes_nothing(void **state) {
    struct fixture *f = *state;
    ring_open(f, 2);
    struct node *a = node_open(f);
    struct text nobody = text_of("redis://127.0.0.1:%d", another_port(f));
    assert_refused(tierce_ring_add(a->cache, nobody.text), TIERCE_EREDIS, "refused");
    assert_refused(tierce_ring_add(a->cache, f->redis->url), TIERCE_EINVAL, "already");
    assert_refused(tierce_ring_add(a->cache, "elsewhere"), TIERCE_EINVAL, "URL");
    assert_refused(tierce_ring_remove(a->cache, nobody.text), TIERCE_EINVAL, "no member");
    await_shards(a, 2);

    lab_redis_kill(f->servers[1]);
    EVENTUALLY(!node_connected(a));
    assert_ok(tierce_ring_remove(a->cache, f->servers[1]->url));
    assert_refused(tierce_ring_remove(a->cache, f->redis->url), TIERCE_EINVAL, "last");
    await_shards(a, 1);
}

static void the_promises_hold_while_a_shard_dies_and_returns(void **state) {
    struct fixture *f = *state;
    ring_open(f, 4);
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_REDIS);
    lab_redis_freeze(f->servers[1]);
    traffic_run(traffic, 1200);
    lab_redis_thaw(f->servers[1]);
    traffic_settle(traffic);

    traffic_expect(traffic, FAULT_LOST);
    lab_redis_kill(f->servers[2]);
    traffic_run(traffic, 1200);
    assert_true(lab_redis_start(f->servers[2]));
    traffic_finish(traffic);
}

static void the_promises_hold_while_shards_are_added_and_removed(void **state) {
    struct fixture *f = *state;
    ring_open(f, 4);
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_SPLIT);
    const char *added = another_redis(f, (struct lab_redis_options){0})->url;
    const char *const changes[] = {added, f->redis->url, f->redis->url, added};
    for (int i = 0; i < 4; i++) {
        tierce *cache = f->nodes[i % 3].cache;
        assert_ok(i % 2 ? tierce_ring_remove(cache, changes[i])
                        : tierce_ring_add(cache, changes[i]));
        for (int node = 0; node < 3; node++)
            await_shards(&f->nodes[node], i % 2 ? 4 : 5);
        traffic_run(traffic, 300);
    }
    traffic_finish(traffic);
}

static void changes_are_atomic_and_ids_are_listed(void **state) {
    ring_open(*state, 3);
    assert_changes_work_across_nodes(*state);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(changes_are_atomic_and_ids_are_listed),
        CASE(keys_spread_by_weight_and_marks_reach_every_shard),
        CASE(a_blocked_shard_is_bypassed_and_never_rerouted),
        CASE(adding_a_shard_moves_only_its_share_and_every_node_follows),
        CASE(removing_a_shard_does_not_bring_back_what_its_keys_left_behind),
        CASE(a_wrong_change_is_refused_and_changes_nothing),
        CASE(the_promises_hold_while_a_shard_dies_and_returns),
        CASE(the_promises_hold_while_shards_are_added_and_removed),
    };
    return RUN_CASES(cases, argv);
}
