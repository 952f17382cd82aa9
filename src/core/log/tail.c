/* Taking a log's new entries as they come, with a blocking XREAD on a connection of its own.
 *
 * That connection may reach another server than the polls do, where a different entry holds this
 * node's position. So an entry is taken only if it names the last one that this node has seen, and
 * the next poll checks the whole chain by its end. Anything else is left to a poll. Entries never
 * confirm a shard. */
#include "core/log/private.h"

#define BLOCK SECOND
/* Redis spends 10 to 20 microseconds on a read, so all nodes together leave it most of its time. */
#define REST_FOR_EACH_NODE (80 * MICROSECOND)
/* A node that keeps writing hears of other nodes' entries from its own polls. */
#define REST_AFTER_NO_NEWS (2 * MILLISECOND)

static bool may_take_entries(const struct shard *shard) {
    const struct log_place *place = &shard->place;
    return shard->server && !shard->doubted && !shard->unread_slot_count && place->era[0] &&
           place->cursor == place->last_seen_entry;
}

static bool take_entry(struct shard *shard, const struct log_entry *entry) {
    struct log_place place = shard->place;
    if (!may_take_entries(shard) || !tierce__place_advance(&place, entry))
        return false;
    int64_t server_time = (core_now(shard->core) + shard->server->least_offset) / MICROSECOND;
    if (!tierce__apply_entry(shard, entry, server_time))
        return false;
    shard->place = place;
    shard->core->needs_recheck = true;
    return true;
}

/* The reply to a poll that is out will set the place, so nothing is taken meanwhile. */
static void on_entries(struct expectation *expectation, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(expectation, struct shard, tail.entries);
    struct tail *tail = &shard->tail;
    if (reply && reply_failed(reply))
        tierce__link_close(&tail->link, reply->str); /* polls go on without it */
    if (reply_failed(reply))
        return;
    struct log_entry entry;
    tail->had_news = false;
    size_t count = 0;
    for (bool takes = !expectation_open(&shard->poll); tierce__tail_entry(&entry, reply, count);
         count++) {
        if (entry.position <= shard->place.cursor)
            continue;
        tail->newest = entry.position;
        takes = takes && take_entry(shard, &entry);
        tail->had_news |= takes;
    }
    tail->has_more = count == LOG_PAGE;
    tierce__tail_go_on(shard);
}

static int64_t rest_of(const struct shard *shard) {
    const struct log *log = shard->log;
    int64_t rest = (int64_t)log->fleet_size * REST_FOR_EACH_NODE;
    if (shard->tail.has_more)
        return 0;
    /* A sync and the leader of a feed wake each other through the log. */
    if (!shard->tail.had_news && list_empty(&log->syncs) && list_empty(&log->feeds))
        rest = max_i64(rest, REST_AFTER_NO_NEWS);
    return min_i64(rest, log->core->hub.poll_interval / 8);
}

void tierce__tail_go_on(struct shard *shard) {
    struct core *core = shard->core;
    struct tail *tail = &shard->tail;
    if (expectation_open(&shard->poll))
        return;
    if (tail->newest > shard->place.cursor) {
        tail->had_news = true;
        shard_needs_poll(shard);
    }
    tail->newest = 0;
    if (shard->needs_poll || tail->link.state != LINK_READY || expectation_open(&tail->entries))
        return;
    int64_t rested_at = tail->entries.sent_at + rest_of(shard);
    if (core_now(core) < rested_at) {
        timer_set_by(&core->timers, &tail->rest, rested_at);
        return;
    }
    tierce__timer_stop(&tail->rest);
    tierce__tail_write(&tail->link, &shard->log->keys, shard->place.cursor, BLOCK);
    tierce__link_expect(&tail->link, &tail->entries);
}

static void on_rested(struct timer *timer) {
    tierce__tail_go_on(CONTAINER_OF(timer, struct shard, tail.rest));
}

static void on_ready(struct link *link) {
    tierce__tail_go_on(CONTAINER_OF(link, struct shard, tail.link));
}

static void on_closed(struct link *link, const char *why) {
    (void)why;
    struct shard *shard = CONTAINER_OF(link, struct shard, tail.link);
    tierce__timer_stop(&shard->tail.rest);
    shard->listen_again_at = core_now(shard->core) + link->hub->poll_interval;
}

void tierce__tail_init(struct shard *shard) {
    static const struct link_events events = {.ready = on_ready, .closed = on_closed};
    struct tail *tail = &shard->tail;
    tierce__link_init(&tail->link, &shard->core->hub, &events);
    tail->link.blocks_for = BLOCK;
    tail->entries.done = on_entries;
    tail->rest.fire = on_rested;
}
