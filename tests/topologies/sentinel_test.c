/* A primary, a replica and three sentinels. */
#include "changes.h"
#include "topology.h"

#define SENTINELS 3

/* Everyone reaches the first primary through `way_in`. */
struct group {
    struct lab_redis *primary, *replica, *sentinels[SENTINELS];
    struct lab_relay *way_in;
    struct text url;
};

/* With a password, the servers and the sentinels each get their own. */
static struct group *group_open(struct fixture *f, bool with_passwords) {
    static struct group group;
    const char *password = with_passwords ? "data" : NULL;
    group.primary =
        another_redis(f, (struct lab_redis_options){.password = password,
                                                    .config = "repl-diskless-sync-delay 0"});
    group.way_in = another_relay(f, group.primary->port.number);
    int port = lab_relay_port(group.way_in);
    struct text config = text_of("replicaof 127.0.0.1 %d\nrepl-diskless-sync-delay 0\n%s", port,
                                 password ? "masterauth data" : "");
    group.replica =
        another_redis(f, (struct lab_redis_options){.password = password, .config = config.text});
    await_replica(group.primary, group.replica);

    config = text_of("sentinel monitor main 127.0.0.1 %d 2\n"
                     "sentinel down-after-milliseconds main 1000\n"
                     "sentinel failover-timeout main 2000\n%s",
                     port, password ? "sentinel auth-pass main data" : "");
    for (int i = 0; i < SENTINELS; i++)
        group.sentinels[i] = another_redis(
            f, (struct lab_redis_options){
                   .sentinel = true, .password = password ? "watch" : NULL, .config = config.text});
    group.url = text_of("redis+sentinel://127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d/main",
                        group.sentinels[0]->port.number, group.sentinels[1]->port.number,
                        group.sentinels[2]->port.number);
    f->cache.redis = group.url.text;
    return &group;
}

static void await_quorum(const struct group *group) {
    for (int i = 0; i < SENTINELS; i++)
        EVENTUALLY(lab_redis_says(group->sentinels[i], "slaves=1,sentinels=3", "INFO sentinel"));
}

static void await_promotion(const struct group *group) {
    struct text address = text_of("address=127.0.0.1:%d,", group->replica->port.number);
    for (int i = 0; i < SENTINELS; i++)
        EVENTUALLY(lab_redis_says(group->sentinels[i], address.text, "INFO sentinel"));
}

static void fail_over(void *servers) {
    const struct group *group = servers;
    await_quorum(group);
    await_replica(group->primary, group->replica);
    EVENTUALLY(lab_redis_run(group->sentinels[0], "SENTINEL FAILOVER main"));
    await_promotion(group);
}

static void kill_primary(void *servers) {
    struct group *group = servers;
    await_quorum(group);
    lab_redis_kill(group->primary);
    await_promotion(group);
}

/* Sentinels and replicas send PING, and Tierce does not: only its nodes still get through. */
static void depose_primary(void *servers) {
    const struct group *group = servers;
    await_quorum(group);
    lab_relay_set(group->way_in,
                  (struct lab_rule){.requests = LAB_DROP, .replies = LAB_DROP, .word = "PING"});
    await_promotion(group);
}

static void leave_replica_behind(void *servers) {
    const struct group *group = servers;
    await_quorum(group);
    await_replica(group->primary, group->replica);
    stop_replication(group->replica);
}

static void sentinels_and_servers_have_separate_passwords(void **state) {
    struct fixture *f = *state;
    struct group *group = group_open(f, true);
    const char *form = "redis+sentinel://:%s@127.0.0.1:%d,127.0.0.1:%d/%s/2?sentinel_password=%s";
    int dead = another_port(f), port = group->sentinels[1]->port.number;
    assert_shared_through(f, text_of(form, "data", dead, port, "main", "watch").text);
    assert_true(lab_redis_info(group->primary, "db2:keys=") > 0);

    assert_problem(f, text_of(form, "hunter2", dead, port, "main", "watch").text, "password");
    assert_problem(f, text_of(form, "data", port, port, "main", "hunter2").text, "password");
    assert_problem(f, text_of(form, "data", port, port, "main", "").text, "sentinel_password");
    assert_problem(f, text_of(form, "data", port, port, "mian", "watch").text, "mian");
    /* A sentinel that is down must not hide what the others say. */
    assert_problem(f, text_of(form, "data", dead, port, "mian", "watch").text, "mian");
}

static void a_failover_that_loses_nothing_keeps_l2_warm(void **state) {
    assert_l2_stays_warm(*state, fail_over, group_open(*state, false));
}

static void records_on_a_promoted_replica_that_lagged_stay_void(void **state) {
    assert_lost_writes_stay_void(*state, leave_replica_behind, kill_primary,
                                 group_open(*state, false));
}

static void a_deposed_primary_confirms_nothing(void **state) {
    struct fixture *f = *state;
    struct group *group = group_open(f, false);
    f->cache.redis_timeout_ms = 500;
    struct node *a = node_open(f);
    f->cache.max_lag_ms = 1000;
    struct node *informed = node_open(f);
    struct lab_relay *to_sentinel = another_relay(f, group->sentinels[0]->port.number);
    struct text url = text_of("redis+sentinel://127.0.0.1:%d/main", lab_relay_port(to_sentinel));
    f->cache.redis = url.text;
    struct node *uninformed = node_open(f);
    cache_in_both_levels(informed, "1");
    cache_in_both_levels(uninformed, "1");

    lab_relay_set(to_sentinel, (struct lab_rule){.requests = LAB_DROP, .replies = LAB_DROP});
    uint64_t connections = stats(a).redis_connections;
    depose_primary(group);
    EVENTUALLY(stats(a).redis_connections > connections && node_connected(a));
    commit(f, "1", 2);
    EVENTUALLY(tierce_invalidate(a->space, BYTES("1")) == TIERCE_OK);
    assert_int_equal(lab_redis_integer(group->primary, "EXISTS tierce:order:1"), 1);
    assert_turns(uninformed, "1", 2, f->cache.max_lag_ms);
    assert_turns(informed, "1", 2, f->cache.max_lag_ms);
    assert_false(node_connected(uninformed));
    EVENTUALLY(*shard_info(uninformed, 0).problem);
}

static void assert_promises_hold_through(struct fixture *f, void (*upheaval)(void *servers)) {
    struct group *group = group_open(f, false);
    await_quorum(group);
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_LOST);
    upheaval(group);
    traffic_run(traffic, 500);
    traffic_finish(traffic);
}

static void the_promises_hold_through_a_planned_failover(void **state) {
    assert_promises_hold_through(*state, fail_over);
}

static void the_promises_hold_when_the_primary_is_killed(void **state) {
    assert_promises_hold_through(*state, kill_primary);
}

static void the_promises_hold_when_a_cut_off_primary_keeps_taking_writes(void **state) {
    assert_promises_hold_through(*state, depose_primary);
}

/* From its side, a partition looks the same as servers that are frozen. */
static void a_sentinel_that_is_cut_off_with_the_primary_is_not_believed(void **state) {
    struct fixture *f = *state;
    f->cache.max_lag_ms = 500;
    struct group *group = group_open(f, false);
    await_quorum(group);
    struct node *a = node_open(f);
    for (int i = 1; i < SENTINELS; i++)
        lab_redis_freeze(group->sentinels[i]);
    EVENTUALLY(!lab_redis_run(group->sentinels[0], "SENTINEL CKQUORUM main"));
    assert_true(node_connected(node_open(f))); /* with every replica in sight, none was promoted */
    lab_redis_freeze(group->replica);
    EVENTUALLY(!node_connected(a));
    EVENTUALLY(strstr(shard_info(a, 0).problem, "no sentinel names the primary"));
    lab_redis_thaw(group->replica);
    EVENTUALLY(node_connected(a));
}

static void sentinels_may_withhold_the_rights_that_show_a_partition(void **state) {
    struct fixture *f = *state;
    struct group *group = group_open(f, false);
    assert_string_equal(shard_info(node_open(f), 0).advice, "");
    for (int i = 0; i < SENTINELS; i++)
        assert_runs(group->sentinels[i], "ACL SETUSER default -@all +sentinel|master "
                                         "+sentinel|get-master-addr-by-name");
    assert_contains(shard_info(node_open(f), 0).advice, "+sentinel|ckquorum");
    assert_shared_through(f, group->url.text);
}

static void changes_are_atomic_and_ids_are_listed(void **state) {
    group_open(*state, false);
    assert_changes_work_across_nodes(*state);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(changes_are_atomic_and_ids_are_listed),
        CASE(sentinels_and_servers_have_separate_passwords),
        CASE(a_failover_that_loses_nothing_keeps_l2_warm),
        CASE(records_on_a_promoted_replica_that_lagged_stay_void),
        CASE(a_deposed_primary_confirms_nothing),
        CASE(a_sentinel_that_is_cut_off_with_the_primary_is_not_believed),
        CASE(sentinels_may_withhold_the_rights_that_show_a_partition),
        CASE(the_promises_hold_through_a_planned_failover),
        CASE(the_promises_hold_when_the_primary_is_killed),
        CASE(the_promises_hold_when_a_cut_off_primary_keeps_taking_writes),
    };
    return RUN_CASES(cases, argv);
}
