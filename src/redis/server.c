/* A server's connections: opening them, and what their replies show of the server. */
#include "redis/server.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/histogram.h"

#define FIRST_BACKOFF (20 * MILLISECOND)
#define LAST_BACKOFF (400 * MILLISECOND)
#define CLOCK_DRIFT (200 * MICROSECOND) /* how far the two clocks may drift between two polls */

static int64_t now_of(const struct server *server) {
    return server->link.hub->timers->now;
}

enum reach tierce__server_reach(const struct server *server) {
    if (!server->wanted || tierce__server_breaker_open(server))
        return REACH_DOWN;
    if (server->verified_at && server->link.state == LINK_READY)
        return REACH_UP;
    return server->link.state != LINK_IDLE || server->backoff <= FIRST_BACKOFF ? REACH_SOON
                                                                               : REACH_DOWN;
}

void tierce__server_refused(struct server *server, const redisReply *error) {
    if (server->events->refused(server, NULL, error))
        return;
    char why[ERROR_SIZE];
    /* What follows " script:" is a digest and a line number. */
    const char *tail = strstr(error->str, " script:");
    snprintf(why, sizeof why, "%.*s", tail ? (int)(tail - error->str) : (int)error->len,
             error->str);
    if (reply_is_error(error, "READONLY"))
        tierce__link_close(&server->link, why); /* the name may lead to the primary by now */
    else
        tierce__server_give_up(server, why);
}

static void track_clock(struct server *server, int64_t sent_at, int64_t server_time) {
    int64_t least = server_time - now_of(server);
    int64_t most = server_time - sent_at;
    int64_t known_least = server->least_offset - CLOCK_DRIFT;
    int64_t known_most = server->most_offset + CLOCK_DRIFT;
    /* A slow poll says little, so what is known stands until a poll contradicts it. */
    bool agrees = server->verified_at && least <= known_most && known_least <= most;
    server->least_offset = agrees ? max_i64(least, known_least) : least;
    server->most_offset = agrees ? min_i64(most, known_most) : most;
}

void tierce__server_polled(struct server *server, int64_t sent_at, int64_t server_time_us) {
    track_clock(server, sent_at, server_time_us * MICROSECOND);
    server->verified_at = sent_at;
    server->backoff = 0;
    histogram_add(&server->stats->redis_latency, now_of(server) - sent_at);
    if (now_of(server) - sent_at > server->link.hub->timeout)
        return;
    server->failures = 0;
    if (server->problem[0])
        tierce__notice(server->link.hub->notices, TIERCE_LOG_INFO, "Redis at %s is in use again",
                       tierce__endpoint_text(&server->endpoint).text);
    server->problem[0] = '\0';
}

static uint64_t hash_of_field(const redisReply *info, const char *name) {
    struct bytes text = reply_info(info, name);
    return text.size ? hash_bytes(text.data, text.size, 0) : 0;
}

static void on_info(struct expectation *info, const redisReply *reply) {
    struct server *server = CONTAINER_OF(info, struct server, info);
    if (!reply)
        return;
    /* A poll would never get this error: before AUTH, Redis hangs up on long commands. */
    if (reply_is_error(reply, "NOAUTH")) {
        tierce__link_close(&server->link, "it needs a password");
        return;
    }
    if (server->url->topology != TOPOLOGY_CLUSTER &&
        bytes_equal(reply_info(reply, "cluster_enabled"), bytes_of("1"))) {
        tierce__link_close(&server->link, "it is part of a Cluster: use redis+cluster://");
        return;
    }
    struct bytes policy = reply_info(reply, "maxmemory_policy");
    snprintf(server->eviction_policy, sizeof server->eviction_policy, "%.*s", (int)policy.size,
             policy.data);
    /* If the server refuses INFO, these stay 0, and it is used all the same. */
    server->identity.run = hash_of_field(reply, "run_id");
    server->replication_id = hash_of_field(reply, "master_replid");
    server->history = server->identity.run ? server->identity.run + server->identity.epoch : 0;
    server->greeted = true;
    server->events->greeted(server);
}

static void on_ready(struct link *link) {
    struct server *server = CONTAINER_OF(link, struct server, link);
    server->stats->redis_connections++;
    tierce__link_command(link, &server->info, "INFO", "server", "replication", "memory", "cluster",
                         NULL);
}

static void on_closed(struct link *link, const char *why) {
    struct server *server = CONTAINER_OF(link, struct server, link);
    server->greeted = server->refuses_rename = false;
    server->verified_at = 0;
    if (server->wanted) {
        tierce__server_report(server, why);
        tierce__server_failed(server, why);
        tierce__timer_set(link->hub->timers, &server->reconnect, now_of(server) + server->backoff);
        server->backoff = min_i64(2 * server->backoff + FIRST_BACKOFF, LAST_BACKOFF);
    }
    for (size_t i = 0; i < SPARE_LINKS; i++)
        tierce__link_close(&server->spares[i].link, why);
    tierce__server_fail_queued(server);
    server->events->changed(server);
}

static void on_slow(struct link *link) {
    struct server *server = CONTAINER_OF(link, struct server, link);
    if (now_of(server) >= server_busy_until(server))
        tierce__server_failed(server, "it answers more slowly than redis_timeout");
}

static void before_write(struct link *link) {
    tierce__server_flush(CONTAINER_OF(link, struct server, link));
}

static void on_reconnect(struct timer *timer) {
    struct server *server = CONTAINER_OF(timer, struct server, reconnect);
    tierce__link_open(&server->link, &server->endpoint, server->url, &server->url->login);
}

/* A spare is used only after a later poll on the main connection, which shows that the server was
 * not replaced between the two. */
static void on_spare_ready(struct link *link) {
    struct spare *spare = CONTAINER_OF(link, struct spare, link);
    spare->ready_at = now_of(spare->server);
    spare->server->wants_poll = true;
    spare->server->events->changed(spare->server);
}

static void on_spare_closed(struct link *link, const char *why) {
    (void)why;
    struct spare *spare = CONTAINER_OF(link, struct spare, link);
    spare->retry_at = now_of(spare->server) + SECOND;
}

void tierce__server_init(struct server *server, struct hub *hub, const struct url *url,
                         const struct server_events *events, void *owner) {
    static const struct link_events main_events = {on_ready, on_closed, before_write, on_slow,
                                                   NULL};
    static const struct link_events spare_events = {.ready = on_spare_ready,
                                                    .closed = on_spare_closed};
    *server = (struct server){.events = events,
                              .owner = owner,
                              .url = url,
                              .info.done = on_info,
                              .reconnect.fire = on_reconnect};
    tierce__link_init(&server->link, hub, &main_events);
    for (size_t i = 0; i < SPARE_LINKS; i++) {
        tierce__link_init(&server->spares[i].link, hub, &spare_events);
        server->spares[i].link.spare = true;
        server->spares[i].link.main_link = &server->link;
        server->spares[i].server = server;
    }
    for (size_t class = 0; class < REQUEST_CLASSES; class ++) {
        list_init(&server->queued[class].requests);
        server->queued[class].server = server;
    }
}

void tierce__server_point(struct server *server, const struct endpoint *endpoint) {
    server->wanted = false;
    tierce__timer_stop(&server->reconnect);
    tierce__link_close(&server->link, "no longer needed");
    if (!endpoint)
        return;
    server->endpoint = *endpoint;
    server->wanted = true;
    server->failures = 0;
    server->backoff = FIRST_BACKOFF;
    on_reconnect(&server->reconnect);
}
