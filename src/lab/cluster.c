/* Joins lab servers into a Redis Cluster. */
#include "lab/lab.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "tierce.h"

#define SLOTS 16384
#define PATIENCE_MS 30000

static bool start_server(struct lab_cluster *cluster, size_t index, const char *more) {
    if (!lab_port_reserve(&cluster->buses[index]))
        return false;
    char config[1024];
    snprintf(config, sizeof config,
             "cluster-enabled yes\ncluster-port %d\nrepl-diskless-sync-delay 0\n%s",
             cluster->buses[index].number, more ? more : "");
    struct lab_redis *server = cluster->servers[index] =
        lab_redis_open(&(struct lab_redis_options){.config = config});
    if (!server || !lab_redis_run(server, "CLUSTER SET-CONFIG-EPOCH %d", (int)index + 1))
        return false;
    if (index < LAB_PRIMARIES &&
        !lab_redis_run(server, "CLUSTER ADDSLOTSRANGE %d %d", SLOTS * (int)index / LAB_PRIMARIES,
                       SLOTS * ((int)index + 1) / LAB_PRIMARIES - 1))
        return false;
    /* Gossip alone would take seconds to introduce everyone. */
    for (size_t other = 0; other < index; other++)
        if (!lab_redis_run(server, "CLUSTER MEET 127.0.0.1 %d %d",
                           cluster->servers[other]->port.number, cluster->buses[other].number))
            return false;
    return true;
}

static bool replicas_attached(void *user) {
    const struct lab_cluster *cluster = user;
    bool attached = true;
    for (size_t i = LAB_PRIMARIES; i < cluster->count; i++) {
        redisReply *id = lab_redis_command(cluster->servers[i - LAB_PRIMARIES], "CLUSTER MYID");
        attached &= id && lab_redis_run(cluster->servers[i], "CLUSTER REPLICATE %s", id->str);
        freeReplyObject(id);
    }
    return attached;
}

static bool settled(void *user) {
    const struct lab_cluster *cluster = user;
    for (size_t i = 0; i < cluster->count; i++) {
        const struct lab_redis *server = cluster->servers[i];
        if (!lab_redis_says(server, "cluster_state:ok", "CLUSTER INFO") ||
            (i >= LAB_PRIMARIES &&
             !lab_redis_says(server, "master_link_status:up", "INFO replication")))
            return false;
    }
    return true;
}

struct lab_cluster *lab_cluster_open(bool with_replicas, const char *config) {
    struct lab_cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster) {
        tierce__out_of_memory();
        return NULL;
    }
    cluster->count = with_replicas ? 2 * LAB_PRIMARIES : LAB_PRIMARIES;
    for (size_t i = 0; i < cluster->count; i++)
        if (!start_server(cluster, i, config)) {
            lab_cluster_close(cluster);
            return NULL;
        }
    if (!lab_wait(replicas_attached, cluster, PATIENCE_MS) ||
        !lab_wait(settled, cluster, PATIENCE_MS)) {
        tierce__fail(TIERCE_ETIMEDOUT, "the Redis Cluster did not form");
        lab_cluster_close(cluster);
        return NULL;
    }
    snprintf(cluster->url, sizeof cluster->url, "redis+cluster://127.0.0.1:%d,127.0.0.1:%d",
             cluster->servers[0]->port.number, cluster->servers[1]->port.number);
    return cluster;
}

void lab_cluster_close(struct lab_cluster *cluster) {
    if (!cluster)
        return;
    for (size_t i = 0; i < cluster->count; i++) {
        lab_redis_close(cluster->servers[i]);
        lab_port_release(&cluster->buses[i]);
    }
    free(cluster);
}
