/* A Cluster of three primaries. */
#include "changes.h"
#include "topology.h"

#define LOG_KEY "tierce:{log}:entries"

static struct lab_cluster *cluster_open(struct fixture *f, bool with_replicas) {
    f->cluster = lab_cluster_open(with_replicas, "cluster-node-timeout 1500\n"
                                                 "cluster-require-full-coverage no\n"
                                                 "cluster-allow-replica-migration no\n"
                                                 "cluster-replica-validity-factor 0");
    if (!f->cluster)
        fail_msg("%s", tierce_error());
    else
        f->cache.redis = f->cluster->url;
    return f->cluster;
}

static size_t owner_of(const struct lab_cluster *cluster, const char *key) {
    size_t index = 0;
    while (index < LAB_PRIMARIES && !lab_redis_run(cluster->servers[index], "EXISTS %s", key))
        index++;
    assert_true(index < LAB_PRIMARIES);
    return index;
}

static struct text key_of(int number) {
    return text_of("tierce:order:%d", number);
}

static void await_promotion(const struct lab_cluster *cluster, size_t primary) {
    const struct lab_redis *heir = cluster->servers[LAB_PRIMARIES + primary];
    struct text flags = text_of("@%d master", cluster->buses[LAB_PRIMARIES + primary].number);
    EVENTUALLY(lab_redis_says(heir, "role:master", "INFO replication"));
    for (size_t i = 0; i < cluster->count; i++)
        EVENTUALLY(cluster->servers[i] == heir || !cluster->servers[i]->pid ||
                   lab_redis_says(cluster->servers[i], flags.text, "CLUSTER NODES"));
}

static void keys_spread_over_the_primaries_and_are_read_in_one_batch(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    assert_shared_through(f, cluster->url);
    struct node *a = &f->nodes[0], *b = &f->nodes[1];
    f->origin->tag = TAG;
    for (enum voiding how = BY_TAG; how <= BY_CLEAR; how++) {
        assert_int_equal(read_range(a, "k", 300).from[TIERCE_SOURCE_ORIGIN], 300);
        assert_int_equal(read_range(b, "k", 300).from[TIERCE_SOURCE_L2], 300);
        uint64_t applied = stats(b).log_applied;
        assert_ok(void_value(a, "", how));
        EVENTUALLY(stats(b).log_applied > applied);
    }
    assert_int_equal(read_range(b, "{same}", 100).from[TIERCE_SOURCE_ORIGIN], 100);
    assert_int_equal(read_range(a, "{same}", 100).from[TIERCE_SOURCE_L2], 100);
    for (size_t i = 0; i < LAB_PRIMARIES; i++) {
        assert_true(lab_redis_integer(cluster->servers[i], "DBSIZE") > 50);
        assert_int_equal(lab_redis_info(cluster->servers[i], "errorstat_MOVED:count="), 0);
    }
    assert_int_equal(stats(a).redis_failures + stats(b).redis_failures, 0);
}

static void a_dead_primary_costs_only_its_own_keys(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    struct node *a = node_open(f), *b = node_open(f), *c = node_open(f);
    read_range(a, "", 300);
    assert_int_equal(read_range(c, "", 300).from[TIERCE_SOURCE_L2], 300);
    size_t dead = (owner_of(cluster, LOG_KEY) + 1) % LAB_PRIMARIES;
    int lost = 0, spared = 0;
    for (int id = 0; id < 300; id++)
        lost += owner_of(cluster, key_of(id).text) == dead;
    while (owner_of(cluster, key_of(spared).text) == dead)
        spared++;
    lab_redis_kill(cluster->servers[dead]);
    EVENTUALLY(*shard_info(b, 0).problem);

    struct tally tally = read_range(b, "", 300);
    assert_int_equal(tally.from[TIERCE_SOURCE_L2], 300 - lost);
    assert_int_equal(tally.from[TIERCE_SOURCE_ORIGIN], lost);
    assert_int_equal(read_range(c, "", 300).from[TIERCE_SOURCE_L1], 300);
    struct id id = numbered("", spared);
    commit(f, id.text, 2);
    assert_ok(tierce_invalidate(a->space, BYTES(id.text)));
    assert_turns(b, id.text, 2, PATIENCE_MS);
}

static void the_wrong_kind_of_url_is_explained(void **state) {
    struct fixture *f = *state;
    assert_problem(f, text_of("redis+cluster://127.0.0.1:%d", f->redis->port.number).text,
                   "cluster support disabled");
    struct lab_cluster *cluster = cluster_open(f, false);
    for (size_t i = 0; i < LAB_PRIMARIES; i++)
        assert_problem(f, cluster->servers[i]->url, "redis+cluster://");
}

/* The log's primary stays, so it cannot witness what the other loses. */
static size_t data_primary(const struct lab_cluster *cluster) {
    return (owner_of(cluster, LOG_KEY) + 1) % LAB_PRIMARIES;
}

static void leave_replicas_behind(void *servers) {
    const struct lab_cluster *cluster = servers;
    for (size_t i = 0; i < LAB_PRIMARIES; i++) {
        await_replica(cluster->servers[i], cluster->servers[LAB_PRIMARIES + i]);
        stop_replication(cluster->servers[LAB_PRIMARIES + i]);
    }
}

static void take_over(const struct lab_cluster *cluster, size_t primary) {
    lab_redis_kill(cluster->servers[primary]);
    assert_runs(cluster->servers[LAB_PRIMARIES + primary], "CLUSTER FAILOVER TAKEOVER");
    await_promotion(cluster, primary);
}

static void replace_data_primary(void *cluster) {
    take_over(cluster, data_primary(cluster));
}

static void replace_log_primary(void *cluster) {
    take_over(cluster, owner_of(cluster, LOG_KEY));
}

static void records_on_a_promoted_replica_that_lagged_stay_void(void **state) {
    assert_lost_writes_stay_void(*state, leave_replicas_behind, replace_data_primary,
                                 cluster_open(*state, true));
}

static void they_stay_void_when_that_replica_takes_the_log_too(void **state) {
    assert_lost_writes_stay_void(*state, leave_replicas_behind, replace_log_primary,
                                 cluster_open(*state, true));
}

static void the_promises_hold_through_planned_and_forced_failovers(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, true);
    size_t planned = data_primary(cluster), killed = owner_of(cluster, LOG_KEY);
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_SPLIT);
    assert_runs(cluster->servers[LAB_PRIMARIES + planned], "CLUSTER FAILOVER");
    await_promotion(cluster, planned);
    traffic_settle(traffic);

    traffic_expect(traffic, FAULT_LOST);
    traffic_run(traffic, 100);
    lab_redis_kill(cluster->servers[killed]);
    await_promotion(cluster, killed);
    traffic_finish(traffic);
}

struct migration {
    const struct lab_cluster *cluster;
    const struct lab_redis *from, *to;
    int slot;
    struct text to_id;
};

static struct text id_of(const struct lab_redis *server) {
    redisReply *reply = lab_redis_command(server, "CLUSTER MYID");
    struct text id = text_of("%s", reply->str);
    freeReplyObject(reply);
    return id;
}

static struct migration begin_migration(const struct lab_cluster *cluster, const char *key) {
    size_t owner = owner_of(cluster, key);
    const struct lab_redis *from = cluster->servers[owner];
    const struct lab_redis *to = cluster->servers[(owner + 1) % LAB_PRIMARIES];
    int slot = (int)lab_redis_integer(from, "CLUSTER KEYSLOT %s", key);
    assert_runs(to, "CLUSTER SETSLOT %d IMPORTING %s", slot, id_of(from).text);
    assert_runs(from, "CLUSTER SETSLOT %d MIGRATING %s", slot, id_of(to).text);
    return (struct migration){cluster, from, to, slot, id_of(to)};
}

/* False if none was left. */
static bool migrate_one_key(const struct migration *migration) {
    redisReply *keys =
        lab_redis_command(migration->from, "CLUSTER GETKEYSINSLOT %d 1", migration->slot);
    bool found = keys->elements;
    if (found)
        assert_runs(migration->from, "MIGRATE 127.0.0.1 %d %s 0 10000 REPLACE",
                    migration->to->port.number, keys->element[0]->str);
    freeReplyObject(keys);
    return found;
}

static void end_migration(const struct migration *migration) {
    assert_runs(migration->to, "CLUSTER SETSLOT %d NODE %s", migration->slot,
                migration->to_id.text);
    for (size_t i = 0; i < LAB_PRIMARIES; i++)
        assert_runs(migration->cluster->servers[i], "CLUSTER SETSLOT %d NODE %s", migration->slot,
                    migration->to_id.text);
}

/* Moves one key at a time, with traffic in between, so that it meets ASK and TRYAGAIN. */
static void migrate_slot(const struct lab_cluster *cluster, const char *key,
                         struct traffic *traffic) {
    struct migration migration = begin_migration(cluster, key);
    do
        traffic_run(traffic, 20);
    while (migrate_one_key(&migration));
    end_migration(&migration);
}

static void a_migration_of_the_log_that_stops_lets_writes_through_or_is_named(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    struct node *a = node_open(f), *b = node_open(f);
    struct migration migration = begin_migration(cluster, LOG_KEY);
    for (int version = 2; version < 4; version++) {
        cache_in_both_levels(b, "1");
        commit(f, "1", version);
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
        assert_turns(b, "1", version, PATIENCE_MS);
    }
    assert_true(migrate_one_key(&migration));
    EVENTUALLY(strstr(shard_info(a, 0).problem, "half migrated"));
    commit(f, "1", 4);
    assert_result(tierce_invalidate(a->space, BYTES("1")), TIERCE_QUEUED);
    while (migrate_one_key(&migration)) {
    }
    end_migration(&migration);
    assert_turns(b, "1", 4, PATIENCE_MS);
    assert_int_equal(stats(a).eras + stats(b).eras, 0);
}

static void a_backup_of_a_primary_voids_nothing(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    struct node *a = node_open(f);
    assert_int_equal(read_range(a, "", 300).errors, 0);
    assert_int_equal(read_range(node_open(f), "", 300).from[TIERCE_SOURCE_L2], 300);
    for (size_t i = 0; i < LAB_PRIMARIES; i++) {
        const struct lab_redis *primary = cluster->servers[i];
        struct text command =
            text_of("cd '%s' && redis-cli -p %d --rdb backup.rdb >backup.log 2>&1",
                    primary->folder.path, primary->port.number);
        assert_runs(primary, "CONFIG SET repl-diskless-sync-delay 0");
        assert_int_equal(system(command.text), 0); /* NOLINT(cert-env33-c) */
    }
    assert_int_equal(read_range(node_open(f), "", 300).from[TIERCE_SOURCE_L2], 300);
    assert_int_equal(read_range(a, "", 300).from[TIERCE_SOURCE_L1], 300);
}

static void the_promises_hold_through_a_resharding(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    struct traffic *traffic = traffic_start(f);
    traffic_expect(traffic, FAULT_REDIS);
    for (int i = 0; i < sized(TRAFFIC_KEYS / 3, TRAFFIC_KEYS); i++)
        migrate_slot(cluster, key_of(i).text, traffic);
    migrate_slot(cluster, LOG_KEY, traffic);
    traffic_finish(traffic);

    int64_t asked = 0;
    for (size_t i = 0; i < LAB_PRIMARIES; i++)
        asked += lab_redis_info(cluster->servers[i], "cmdstat_asking:calls=");
    assert_true(asked > 0);
}

static void large_values_are_stored_before_and_during_a_migration(void **state) {
    struct fixture *f = *state;
    struct lab_cluster *cluster = cluster_open(f, false);
    static char value[50000];
    f->origin->value_size = sizeof value;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    struct migration migration = begin_migration(cluster, key_of(1).text);
    assert_int_equal(lab_redis_info(migration.from, "cmdstat_rename:calls="), 1);
    for (int version = 2; version <= 3; version++) { /* before the key has moved, and after */
        snprintf(value, sizeof value, "1=v%-*d", (int)sizeof value - 4, version);
        assert_ok(tierce_set(a->space, BYTES("1"), BYTES(value), NULL));
        assert_ok(tierce_sync(b->cache, 0));
        assert_from(get(b, "1"), version, TIERCE_SOURCE_L2);
        migrate_one_key(&migration);
    }
    end_migration(&migration);
}

static void changes_are_atomic_and_ids_are_listed(void **state) {
    cluster_open(*state, false);
    assert_changes_work_across_nodes(*state);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(changes_are_atomic_and_ids_are_listed),
        CASE(keys_spread_over_the_primaries_and_are_read_in_one_batch),
        CASE(a_dead_primary_costs_only_its_own_keys),
        CASE(the_wrong_kind_of_url_is_explained),
        CASE(records_on_a_promoted_replica_that_lagged_stay_void),
        CASE(they_stay_void_when_that_replica_takes_the_log_too),
        CASE(the_promises_hold_through_planned_and_forced_failovers),
        CASE(a_migration_of_the_log_that_stops_lets_writes_through_or_is_named),
        CASE(a_backup_of_a_primary_voids_nothing),
        CASE(the_promises_hold_through_a_resharding),
        CASE(large_values_are_stored_before_and_during_a_migration),
    };
    return RUN_CASES(cases, argv);
}
