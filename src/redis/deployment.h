/* One Redis deployment: a server, a Sentinel group or a Cluster. It knows which
 * server holds a key, and which holds the log. */
#ifndef TIERCE_DEPLOYMENT_H
#define TIERCE_DEPLOYMENT_H

#include "redis/poll.h"

struct deployment;

struct deployment_events {
    /* A server came, went or changed in health, or the log's server wants a poll. */
    void (*changed)(struct deployment *deployment);
    /* In a Cluster, a primary was or may have been replaced, by one that lacks some deletes. */
    void (*failed_over)(struct deployment *deployment, bool certainly);
};

/* How one topology finds its servers. `refused` and `greeted` may be NULL. */
struct discovery {
    int (*start)(struct deployment *deployment);
    void (*stop)(struct deployment *deployment); /* called only if `discovered` is set */
    bool (*refused)(struct server *server, struct request *request, const redisReply *error);
    void (*greeted)(struct server *server);
};

struct deployment {
    struct url url;
    struct hub *hub;
    const struct deployment_events *events;
    const struct discovery *discovery;
    void *discovered; /* the topology's own state; freed with the deployment */
    tierce_snapshot *stats;
    const struct log_keys *log_keys;
    struct expectation proxy_probe; /* a script on two slots, which a sharding proxy refuses */

    struct list servers;    /* none is freed before the deployment */
    struct server *primary; /* holds the log; NULL while unknown */
    struct server **slots;  /* in a Cluster, each slot's owner or NULL */
    bool searching;         /* no answer has yet said where the primaries are */
    /* When a sentinel or another Cluster server was last asked and named this primary. NEVER for a
     * single server, which needs nobody to confirm it. */
    int64_t vouched_at;
    char problem[ERROR_SIZE]; /* why the servers cannot be found, or "" */
    const char *advice;       /* names an ACL right that is missing, or is NULL */
};

/* The caller has set `url`. Stop and free the deployment even if this fails. */
int tierce__deployment_start(struct deployment *deployment, struct hub *hub,
                             const struct deployment_events *events,
                             const struct log_keys *log_keys, tierce_snapshot *stats);
void tierce__deployment_stop(struct deployment *deployment);
void tierce__deployment_free(struct deployment *deployment);

/* The first reason why some of it is not in use, or "". */
const char *tierce__deployment_problem(const struct deployment *deployment);

/* A discovery calls these two. `size` is that of a struct that begins with the server. */
struct server *tierce__deployment_add_server(struct deployment *deployment, size_t size);
void tierce__deployment_report(struct deployment *deployment, const char *problem);

extern const struct discovery tierce__sentinel_discovery, tierce__cluster_discovery;

/* True if keys may be on different servers, which do not keep the order of one connection. */
static inline bool deployment_is_sharded(const struct deployment *deployment) {
    return deployment->slots || (deployment->primary && deployment->primary->split_classes);
}

static inline uint16_t deployment_slot(const struct deployment *deployment, struct bytes key) {
    return deployment->slots ? tierce__cluster_slot(key) : 0;
}

/* NULL while unknown. */
static inline struct server *deployment_server(const struct deployment *deployment, uint16_t slot) {
    return deployment->slots ? deployment->slots[slot] : deployment->primary;
}

/* True if the server with the log is known to be out of reach. */
static inline bool deployment_is_down(const struct deployment *deployment) {
    return !deployment->searching &&
           (!deployment->primary || tierce__server_reach(deployment->primary) == REACH_DOWN);
}

#endif
