/* Keeping open a shard's connections that only listen: the log's tail, and one for the keys that
 * other programs publish on `channel`. */
#include "core/log/private.h"
#include "options/options.h"

static void on_subscription(struct expectation *subscription, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(subscription, struct shard, subscription);
    if (reply && reply_failed(reply))
        tierce__link_close(&shard->subscriber, reply->str);
    else if (reply)
        shard->subscriber_failing = false;
}

/* Also sent now and then, since silence would look the same as a dead connection. */
static void subscribe(struct link *link) {
    struct shard *shard = CONTAINER_OF(link, struct shard, subscriber);
    tierce__link_command(link, &shard->subscription, "SUBSCRIBE", shard->core->options.channel,
                         NULL);
}

static void on_subscriber_closed(struct link *link, const char *why) {
    struct shard *shard = CONTAINER_OF(link, struct shard, subscriber);
    shard->listen_again_at = core_now(shard->core) + link->hub->poll_interval;
    if (!shard->subscriber_failing && !shard->stopped)
        tierce__notice(link->hub->notices, TIERCE_LOG_WARNING, "the channel on %s is not heard: %s",
                       shard->deployment.url.name, why);
    shard->subscriber_failing = true;
}

/* A message is space:id, with or without the namespace. */
static void on_message(struct link *link, const redisReply *message) {
    struct core *core = CONTAINER_OF(link, struct shard, subscriber)->core;
    struct invalidation key = {.target = TARGET_KEY, .name = reply_bytes(message)};
    struct bytes rest = key.name;
    if (!tierce__space_of(core, rest) && rest.size > core->namespace_size &&
        bytes_start_with(rest, bytes_of(core->key_namespace)) &&
        rest.data[core->namespace_size - 1] == ':')
        key.name = key_name(core, rest);
    tierce_space *space = tierce__space_of(core, key.name); /* or it is open on other nodes */
    if (core->closing || tierce__check_whole_key(key.name, space) < 0)
        return;
    if (space)
        space->stats.invalidations++;
    tierce__log_invalidate(core, NULL, space, &key);
}

void tierce__listeners_init(struct shard *shard) {
    static const struct link_events subscriber = {
        .ready = subscribe, .closed = on_subscriber_closed, .pushed = on_message};
    tierce__tail_init(shard);
    tierce__link_init(&shard->subscriber, &shard->core->hub, &subscriber);
    shard->subscription.done = on_subscription;
}

void tierce__listeners_tend(struct shard *shard) {
    const struct server *primary = shard->deployment.primary;
    const struct url *url = &shard->deployment.url;
    int64_t now = core_now(shard->core);
    if (!primary || !primary->verified_at)
        return;
    if (now >= shard->listen_again_at) {
        if (shard->tail.link.state == LINK_IDLE)
            tierce__link_open(&shard->tail.link, &primary->endpoint, url, &url->login);
        if (shard->subscriber.state == LINK_IDLE && shard->core->options.channel)
            tierce__link_open(&shard->subscriber, &primary->endpoint, url, &url->login);
    }
    if (shard->subscriber.state == LINK_READY && !expectation_open(&shard->subscription) &&
        now - shard->subscription.sent_at > SECOND)
        subscribe(&shard->subscriber);
    tierce__tail_go_on(shard);
}

void tierce__listeners_stop(struct shard *shard) {
    tierce__link_close(&shard->tail.link, "the main connection was lost");
    tierce__link_close(&shard->subscriber, "the main connection was lost");
    shard->listen_again_at = 0;
}
