#include "redis/deployment.h"

#include <stdio.h>
#include <stdlib.h>

static void on_change(struct server *server) {
    struct deployment *deployment = server->owner;
    deployment->events->changed(deployment);
}

static void on_greeted(struct server *server) {
    struct deployment *deployment = server->owner;
    if (deployment->discovery->greeted)
        deployment->discovery->greeted(server);
    on_change(server);
}

static bool on_refused(struct server *server, struct request *request, const redisReply *error) {
    const struct deployment *deployment = server->owner;
    return deployment->discovery->refused && deployment->discovery->refused(server, request, error);
}

struct server *tierce__deployment_add_server(struct deployment *deployment, size_t size) {
    static const struct server_events events = {on_greeted, on_change, on_refused};
    struct server *server = calloc(1, size);
    if (!server)
        return NULL;
    tierce__server_init(server, deployment->hub, &deployment->url, &events, deployment);
    server->stats = deployment->stats;
    list_append(&deployment->servers, &server->node);
    return server;
}

void tierce__deployment_stop(struct deployment *deployment) {
    if (deployment->discovered)
        deployment->discovery->stop(deployment);
    deployment->searching = false;
    LIST_EACH (struct server, server, &deployment->servers, node)
        tierce__server_point(server, NULL);
}

void tierce__deployment_free(struct deployment *deployment) {
    for (struct list *node; (node = list_pop(&deployment->servers));)
        free(CONTAINER_OF(node, struct server, node));
    free(deployment->discovered);
    explicit_bzero(&deployment->url, sizeof deployment->url);
}

void tierce__deployment_report(struct deployment *deployment, const char *problem) {
    if (!strcmp(deployment->problem, problem))
        return;
    snprintf(deployment->problem, sizeof deployment->problem, "%s", problem);
    if (problem[0])
        tierce__notice(deployment->hub->notices, TIERCE_LOG_WARNING, "%s: %s", deployment->url.name,
                       problem);
}

const char *tierce__deployment_problem(const struct deployment *deployment) {
    LIST_EACH (struct server, server, &deployment->servers, node)
        if (server->wanted && server->problem[0])
            return server->problem;
    return deployment->problem;
}
