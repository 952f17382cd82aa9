/* Finds the primary through the sentinels, and keeps asking them: a deposed
 * primary answers and takes writes as if nothing had happened. */
#include <stdio.h>
#include <stdlib.h>

#include "redis/deployment.h"

/* After this long without a primary, a lower epoch is believed: sentinels can lose theirs. */
#define FORGET_AFTER (10 * SECOND)

struct sentinel {
    struct link link;
    struct sentinel_group *group;
    struct expectation state, quorum, replicas, address;
    int64_t epoch, others; /* its last word on the epoch, and on how many other sentinels exist */
    bool failing;
    bool outvoted;       /* the sentinels that it cannot reach are enough for a failover */
    bool misses_replica; /* it cannot reach some replica, which those may have promoted */
    bool lacks_rights;   /* its ACL refuses the commands that tell those two things */
};

struct sentinel_group {
    struct deployment *deployment;
    struct timer tick;
    int64_t epoch; /* the newest configuration heard of */
    int64_t primary_up_at;
    struct sentinel sentinels[];
};

static void note_failure(struct sentinel *sentinel, const char *why) {
    struct deployment *deployment = sentinel->group->deployment;
    sentinel->failing = true;
    for (size_t i = 0; i < deployment->url.host_count; i++)
        if (!sentinel->group->sentinels[i].failing)
            return;
    if (deployment->problem[0] || !timer_armed(&sentinel->group->tick))
        return;
    char problem[ERROR_SIZE];
    snprintf(problem, sizeof problem, "no sentinel names the primary; %s: %s",
             tierce__endpoint_text(&sentinel->link.endpoint).text, why);
    tierce__deployment_report(deployment, problem);
    deployment->searching = false;
    deployment->events->changed(deployment);
}

/* Finds a value in a reply of names and values. NULL if it has none of that name. */
static const redisReply *field_of(const redisReply *reply, const char *name) {
    for (size_t i = 0; i + 1 < reply_count(reply); i += 2)
        if (bytes_equal(reply_bytes(reply->element[i]), bytes_of(name)))
            return reply->element[i + 1];
    return NULL;
}

static void on_state(struct expectation *state, const redisReply *reply) {
    struct sentinel *sentinel = CONTAINER_OF(state, struct sentinel, state);
    sentinel->epoch = max_i64(reply_number(field_of(reply, "config-epoch")), 0);
    sentinel->others = max_i64(reply_number(field_of(reply, "num-other-sentinels")), 0);
}

static void note_refusal(struct sentinel *sentinel, const redisReply *reply) {
    if (!reply_is_error(reply, "NOPERM"))
        return;
    sentinel->lacks_rights = true;
    sentinel->outvoted = sentinel->misses_replica = false;
    sentinel->group->deployment->advice =
        "allow the sentinels' user +sentinel|ckquorum +sentinel|replicas, or a sentinel that is "
        "cut off with an old primary is believed";
}

/* A sentinel that reaches too few others answers "NOQUORUM 1 usable Sentinels. ...". */
static void on_quorum(struct expectation *quorum, const redisReply *reply) {
    struct sentinel *sentinel = CONTAINER_OF(quorum, struct sentinel, quorum);
    struct bytes words = bytes_of(reply_is_error(reply, "NOQUORUM ") ? reply->str : "");
    int64_t all = sentinel->others + 1, usable = all;
    bytes_split(&words, ' ');
    bytes_to_range(bytes_split(&words, ' '), 0, all, &usable);
    sentinel->outvoted = all - usable > all / 2;
    note_refusal(sentinel, reply);
}

static void on_replicas(struct expectation *replicas, const redisReply *reply) {
    struct sentinel *sentinel = CONTAINER_OF(replicas, struct sentinel, replicas);
    sentinel->misses_replica = false;
    for (size_t i = 0; i < reply_count(reply); i++) {
        struct bytes flags = reply_bytes(field_of(reply->element[i], "flags"));
        sentinel->misses_replica |= memmem(flags.data, flags.size, "s_down", 6) != NULL;
    }
    note_refusal(sentinel, reply);
}

static void follow(struct sentinel *sentinel, const struct endpoint *named) {
    struct sentinel_group *group = sentinel->group;
    struct deployment *deployment = group->deployment;
    struct server *primary = deployment->primary;
    if (sentinel->epoch < group->epoch)
        return;
    if (!primary->wanted || !endpoint_equal(&primary->endpoint, named)) {
        /* Within one epoch, a sentinel that lags must not lead back to the old primary. */
        if (primary->wanted && sentinel->epoch == group->epoch && primary->verified_at)
            return;
        tierce__notice(deployment->hub->notices, TIERCE_LOG_INFO, "the primary of %s is %s",
                       deployment->url.master, tierce__endpoint_text(named).text);
        tierce__server_point(primary, named);
    }
    group->epoch = sentinel->epoch;
    primary->identity.epoch = (uint64_t)group->epoch;
    primary->history = primary->identity.run ? primary->identity.run + primary->identity.epoch : 0;
    deployment->vouched_at = max_i64(deployment->vouched_at, sentinel->address.sent_at);
    deployment->searching = false;
    tierce__deployment_report(deployment, "");
}

static void on_address(struct expectation *address, const redisReply *reply) {
    struct sentinel *sentinel = CONTAINER_OF(address, struct sentinel, address);
    const char *master = sentinel->group->deployment->url.master;
    char text[ERROR_SIZE] = "";
    struct endpoint named;
    if (!reply)
        return;
    if (reply_count(reply) == 2)
        snprintf(text, sizeof text, "%s:%s", reply_bytes(reply->element[0]).data,
                 reply_bytes(reply->element[1]).data);
    if (sentinel->outvoted && sentinel->misses_replica) {
        note_failure(sentinel, "it is cut off from a replica and from most of the other sentinels");
        return;
    }
    if (tierce__endpoint_parse(&named, bytes_of(text), 0)) {
        sentinel->failing = false;
        follow(sentinel, &named);
        return;
    }
    if (reply_is_error(reply, "NOAUTH"))
        snprintf(text, sizeof text, "it needs a sentinel_password");
    else if (reply_failed(reply))
        snprintf(text, sizeof text, "%s", reply->str);
    else
        snprintf(text, sizeof text, "it knows no master named %s",
                 tierce__quote(master, strlen(master)).text);
    note_failure(sentinel, text);
}

/* The epoch is asked first, so the address is at least as new. */
static void ask(struct link *link) {
    struct sentinel *sentinel = CONTAINER_OF(link, struct sentinel, link);
    const char *master = sentinel->group->deployment->url.master;
    tierce__link_command(link, &sentinel->state, "SENTINEL", "MASTER", master, NULL);
    if (!sentinel->lacks_rights)
        tierce__link_command(link, &sentinel->quorum, "SENTINEL", "CKQUORUM", master, NULL);
    /* A new connection asks too, so that its first answer counts and a missing right shows. */
    if (!sentinel->lacks_rights && (sentinel->outvoted || !sentinel->replicas.sent_at))
        tierce__link_command(link, &sentinel->replicas, "SENTINEL", "REPLICAS", master, NULL);
    tierce__link_command(link, &sentinel->address, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", master,
                         NULL);
}

static void on_closed(struct link *link, const char *why) {
    struct sentinel *sentinel = CONTAINER_OF(link, struct sentinel, link);
    sentinel->lacks_rights = false;
    sentinel->replicas.sent_at = 0;
    note_failure(sentinel, why);
}

static void on_slow(struct link *link) {
    struct deployment *deployment = CONTAINER_OF(link, struct sentinel, link)->group->deployment;
    deployment->searching = false;
}

static void on_tick(struct timer *tick) {
    struct sentinel_group *group = CONTAINER_OF(tick, struct sentinel_group, tick);
    struct deployment *deployment = group->deployment;
    const struct url *url = &deployment->url;
    struct timers *timers = deployment->hub->timers;
    if (deployment->primary->verified_at)
        group->primary_up_at = timers->now;
    else if (timers->now - group->primary_up_at > FORGET_AFTER)
        group->epoch = 0;
    for (size_t i = 0; i < url->host_count; i++) {
        struct sentinel *sentinel = &group->sentinels[i];
        if (sentinel->link.state == LINK_IDLE)
            tierce__link_open(&sentinel->link, &url->hosts[i], url, &url->sentinel_login);
        else if (sentinel->link.state == LINK_READY && !expectation_open(&sentinel->address))
            ask(&sentinel->link);
    }
    tierce__timer_set(timers, tick, timers->now + deployment->hub->poll_interval);
}

static int start(struct deployment *deployment) {
    static const struct link_events events = {.ready = ask, .closed = on_closed, .slow = on_slow};
    size_t count = deployment->url.host_count;
    deployment->primary = tierce__deployment_add_server(deployment, sizeof(struct server));
    struct sentinel_group *group =
        deployment->primary ? calloc(1, sizeof *group + count * sizeof(struct sentinel)) : NULL;
    if (!group)
        return tierce__out_of_memory();
    deployment->discovered = group;
    deployment->searching = true;
    group->deployment = deployment;
    group->tick.fire = on_tick;
    group->primary_up_at = deployment->hub->timers->now;
    for (struct sentinel *each = group->sentinels; each < group->sentinels + count; each++) {
        *each = (struct sentinel){.group = group,
                                  .state.done = on_state,
                                  .quorum.done = on_quorum,
                                  .replicas.done = on_replicas,
                                  .address.done = on_address};
        tierce__link_init(&each->link, deployment->hub, &events);
    }
    on_tick(&group->tick);
    return TIERCE_OK;
}

static void stop(struct deployment *deployment) {
    struct sentinel_group *group = deployment->discovered;
    tierce__timer_stop(&group->tick);
    for (size_t i = 0; i < deployment->url.host_count; i++)
        tierce__link_close(&group->sentinels[i].link, "no longer needed");
}

const struct discovery tierce__sentinel_discovery = {.start = start, .stop = stop};
