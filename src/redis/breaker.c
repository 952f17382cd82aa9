/* A server's breaker, which takes it out of use after failures. A timely poll closes it. */
#include <stdio.h>

#include "redis/server.h"

enum { BREAKER_FAILURES = 3 };

bool tierce__server_breaker_open(const struct server *server) {
    return server->failures >= BREAKER_FAILURES;
}

void tierce__server_report(struct server *server, const char *why) {
    if (!strcmp(server->problem, why))
        return;
    snprintf(server->problem, sizeof server->problem, "%s", why);
    tierce__notice(server->link.hub->notices, TIERCE_LOG_WARNING, "Redis at %s is not in use: %s",
                   tierce__endpoint_text(&server->endpoint).text, why);
}

COLD void tierce__server_failed(struct server *server, const char *why) {
    server->stats->redis_failures++;
    if (server->failures < BREAKER_FAILURES && ++server->failures == BREAKER_FAILURES) {
        if (!server->problem[0])
            tierce__server_report(server, why);
        server->wants_poll = true;
        server->events->changed(server);
    }
}

void tierce__server_give_up(struct server *server, const char *why) {
    tierce__server_report(server, why);
    server->stats->redis_failures++;
    server->failures = BREAKER_FAILURES;
}
