/* Asking a shard for the watermarks of the followed spaces, and for who leads each feed.
 *
 * A leader stores a watermark after the entries that it vouches for. So it counts here once a poll
 * that was sent after the question has read the same log to its end. */
#include "core/log/private.h"

static size_t index_of(const struct shard *shard) {
    size_t index = 0;
    while (index < member_count(shard->log) && shard->log->members[index] != shard)
        index++;
    return index;
}

static void on_reply(struct expectation *expectation, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(expectation, struct shard, hearing.reply);
    struct hearing *hearing = &shard->hearing;
    struct feeds_reply told;
    if (reply_is_error(reply, "NOSCRIPT"))
        shard->asked_server->link.scripts_sent = 0;
    if (reply_is_error(reply, "NOSCRIPT") || (!reply_failed(reply) && !reply_count(reply))) {
        hearing->is_wanted = true; /* the poll behind it begins the log */
        shard_needs_poll(shard);
        return;
    }
    hearing->rounds_served = hearing->asked_rounds;
    if (!tierce__feeds_read(&told, reply) || shard->asked_server != shard->deployment.primary)
        return;
    hearing->watermarks.size = 0;
    hearing->watermarks.failed = false;
    for (size_t i = 0; i < reply_count(told.watermarks); i++) {
        int64_t watermark = reply_number(told.watermarks->element[i]);
        buffer_append(&hearing->watermarks, &watermark, sizeof watermark);
    }
    *(char *)mempcpy(hearing->era, told.era.data, told.era.size) = '\0';
    tierce__feeds_take_standings(shard, &told);
}

void tierce__hearing_send(struct shard *shard, struct server *server, bool may_vouch) {
    struct log *log = shard->log;
    struct hearing *hearing = &shard->hearing;
    hearing->era[0] = '\0';
    if (LIKELY(list_empty(&log->coverages)) || index_of(shard) == member_count(log))
        return;
    int64_t age = core_now(log->core) - hearing->reply.sent_at;
    if (!hearing->is_wanted && list_empty(&log->syncs) && age < log->core->hub.poll_interval / 2)
        return;
    struct buffer followed = {0};
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        tierce__feeds_list_followed(&followed, coverage->source, coverage->name);
    if (!followed.failed) {
        hearing->is_wanted = false;
        hearing->asked_coverage = log->coverage_version;
        hearing->asked_rounds = log->feed_rounds;
        hearing->reply.done = on_reply;
        tierce__feeds_claim(shard, server, (struct bytes){followed.data, followed.size}, may_vouch);
        tierce__link_expect(&server->link, &hearing->reply);
    }
    tierce__buffer_free(&followed);
}

/* By this node's clock, and never later than the truth. */
static int64_t local_time(const struct shard *shard, int64_t watermark) {
    if (watermark <= 0 || watermark >= NEVER / MICROSECOND * 3)
        return 0;
    return min_i64(watermark * MICROSECOND - shard->server->most_offset, core_now(shard->core));
}

void tierce__hearing_conclude(struct shard *shard) {
    struct log *log = shard->log;
    struct hearing *hearing = &shard->hearing;
    if (LIKELY(!hearing->era[0]))
        return;
    if (strcmp(hearing->era, shard->place.era) != 0 ||
        hearing->asked_coverage != log->coverage_version) {
        log_needs_hearing(log);
        return;
    }
    size_t index = index_of(shard), offset = 0;
    LIST_EACH (struct coverage, coverage, &log->coverages, node) {
        int64_t watermark = 0;
        if (offset < hearing->watermarks.size)
            memcpy(&watermark, hearing->watermarks.data + offset, sizeof watermark);
        offset += sizeof watermark;
        coverage->at[index] = max_i64(coverage->at[index], local_time(shard, watermark));
        coverage->heard |= UINT64_C(1) << index;
    }
    tierce__coverage_changed(log);
    tierce__feeds_wake(log);
}
