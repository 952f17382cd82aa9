/* A shard's connections that only listen: one that wakes the node when the log
 * grows, and one for the keys that other programs publish on `channel`. */
#include <inttypes.h>
#include <stdio.h>

#include "core/log/private.h"
#include "options/options.h"

#define BLOCK_MS "1000"
#define BLOCK SECOND

static void on_woken(struct expectation *wake, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(wake, struct shard, wake);
    if (reply && reply_failed(reply))
        tierce__link_close(&shard->waker, reply->str); /* polls go on without it */
    if (reply_failed(reply))
        return;
    /* [[log, [[id, fields]]]]. Most wake-ups of a writer are for its own entries. */
    const redisReply *id = reply;
    for (const char *step = "0100"; *step && id; step++)
        id = reply_count(id) > (size_t)(*step - '0') ? id->element[*step - '0'] : NULL;
    struct bytes text = reply_bytes(id);
    uint64_t position;
    if (bytes_to_number(bytes_split(&text, '-'), &position) && position > shard->place.cursor)
        shard->woken_for = position;
    tierce__listeners_tend(shard);
}

static void await_entries(struct shard *shard) {
    if (expectation_open(&shard->poll))
        return;
    if (shard->woken_for > shard->place.cursor)
        shard_needs_poll(shard);
    shard->woken_for = 0;
    if (shard->needs_poll || shard->waker.state != LINK_READY || expectation_open(&shard->wake))
        return;
    char cursor[DECIMAL_SIZE + 1];
    snprintf(cursor, sizeof cursor, "%" PRIu64, shard->place.cursor);
    tierce__link_command(&shard->waker, &shard->wake, "XREAD", "COUNT", "1", "BLOCK", BLOCK_MS,
                         "STREAMS", shard->log->keys.entries, cursor, NULL);
}

static void on_waker_ready(struct link *link) {
    await_entries(CONTAINER_OF(link, struct shard, waker));
}

static void on_waker_closed(struct link *link, const char *why) {
    (void)why;
    struct shard *shard = CONTAINER_OF(link, struct shard, waker);
    shard->listen_again_at = core_now(shard->core) + link->hub->poll_interval;
}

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
    static const struct link_events waker = {.ready = on_waker_ready, .closed = on_waker_closed};
    static const struct link_events subscriber = {
        .ready = subscribe, .closed = on_subscriber_closed, .pushed = on_message};
    tierce__link_init(&shard->waker, &shard->core->hub, &waker);
    tierce__link_init(&shard->subscriber, &shard->core->hub, &subscriber);
    shard->waker.blocks_for = BLOCK;
    shard->wake.done = on_woken;
    shard->subscription.done = on_subscription;
}

void tierce__listeners_tend(struct shard *shard) {
    const struct server *primary = shard->deployment.primary;
    const struct url *url = &shard->deployment.url;
    int64_t now = core_now(shard->core);
    if (!primary || !primary->verified_at)
        return;
    if (now >= shard->listen_again_at) {
        if (shard->waker.state == LINK_IDLE)
            tierce__link_open(&shard->waker, &primary->endpoint, url, &url->login);
        if (shard->subscriber.state == LINK_IDLE && shard->core->options.channel)
            tierce__link_open(&shard->subscriber, &primary->endpoint, url, &url->login);
    }
    if (shard->subscriber.state == LINK_READY && !expectation_open(&shard->subscription) &&
        now - shard->subscription.sent_at > SECOND)
        subscribe(&shard->subscriber);
    await_entries(shard);
}

void tierce__listeners_stop(struct shard *shard) {
    tierce__link_close(&shard->waker, "the main connection was lost");
    tierce__link_close(&shard->subscriber, "the main connection was lost");
    shard->listen_again_at = 0;
}
