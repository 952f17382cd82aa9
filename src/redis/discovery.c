/* Starts the discovery that a deployment's URL asks for. That of a single server is here too. */
#include "redis/deployment.h"

static void on_probe(struct expectation *proxy_probe, const redisReply *reply) {
    if (reply_is_error(reply, "CROSSSLOT"))
        CONTAINER_OF(proxy_probe, struct deployment, proxy_probe)->primary->split_classes |=
            1U << REQUEST_SPEND | 1U << REQUEST_CHANGE;
}

/* Finds out whether the server is really a sharding proxy. That must be known before any write:
 * behind one, an append to the log could overtake its delete, and so must wait for it. */
static void probe_single(struct server *server) {
    struct deployment *deployment = server->owner;
    tierce__link_command(&server->link, &deployment->proxy_probe, "EVAL", "return 1", "2",
                         deployment->log_keys->state, deployment->log_keys->elsewhere, NULL);
}

static int start_single(struct deployment *deployment) {
    deployment->primary = tierce__deployment_add_server(deployment, sizeof(struct server));
    if (!deployment->primary)
        return tierce__out_of_memory();
    deployment->vouched_at = NEVER;
    deployment->proxy_probe.done = on_probe;
    tierce__server_point(deployment->primary, &deployment->url.hosts[0]);
    return TIERCE_OK;
}

int tierce__deployment_start(struct deployment *deployment, struct hub *hub,
                             const struct deployment_events *events,
                             const struct log_keys *log_keys, tierce_snapshot *stats) {
    static const struct discovery single = {.start = start_single, .greeted = probe_single};
    enum topology topology = deployment->url.topology;
    deployment->hub = hub;
    deployment->events = events;
    deployment->log_keys = log_keys;
    deployment->stats = stats;
    deployment->discovery = topology == TOPOLOGY_SENTINEL  ? &tierce__sentinel_discovery
                            : topology == TOPOLOGY_CLUSTER ? &tierce__cluster_discovery
                                                           : &single;
    list_init(&deployment->servers);
    return deployment->discovery->start(deployment);
}
