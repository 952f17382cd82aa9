#include "server/admin/diagnosis.h"

#include "server/admin/verdicts.h"
#include "server/json.h"

enum { LATE_OUTBOX_MS = 1000, FAILING_PERCENT = 1, STALE_PERCENT = 5 };

static struct figure share_of_reads(const struct diagnosis *diagnosis, uint64_t count) {
    return figure_share((double)count, (double)count_reads(diagnosis->recent));
}

static void examine_shard(struct diagnosis *diagnosis, const tierce_snapshot *shard,
                          const tierce_shard_info *info) {
    const tierce_snapshot *all = diagnosis->recent;
    struct figure silence = figure_time((double)shard->unconfirmed_ms);
    if (!shard->redis_up)
        say(diagnosis, REDIS, FAILING, all->redis_up ? "A Redis shard is down" : "Redis is down",
            "%s: %s. Last heard %s ago.", info->name,
            *info->problem ? info->problem : "not connected", silence.text);
    else if (shard->redis_breaker_open)
        say(diagnosis, REDIS, FAILING, "Part of Redis is down",
            "%s: the keys of %s of its servers skip Redis.", info->name,
            counted(shard->redis_breaker_open).text);
    else if (shard->unconfirmed_ms > all->max_lag_ms)
        say(diagnosis, REDIS, WARNING, "This node is behind on invalidations",
            "%s was last confirmed %s ago, which is past max_lag.", info->name, silence.text);
}

static void examine_redis(struct diagnosis *diagnosis) {
    const tierce_snapshot *recent = diagnosis->recent;
    tierce_snapshot shard = TIERCE_INIT(tierce_snapshot);
    tierce_shard_info info = TIERCE_INIT(tierce_shard_info);
    for (size_t i = 0; tierce_shard_stats(diagnosis->cache, i, &shard, &info) == TIERCE_OK; i++)
        examine_shard(diagnosis, &shard, &info);
    if (recent->redis_failures && diagnosis->parts[REDIS].health == HEALTHY)
        say(diagnosis, REDIS, WARNING, "Redis is unsteady",
            "It answers now. Timeouts, errors and lost connections in the last few seconds: %s.",
            counted(recent->redis_failures).text);
    if (recent->outbox_items && recent->outbox_age_ms >= LATE_OUTBOX_MS)
        say(diagnosis, REDIS, WARNING, "Invalidations are waiting for Redis",
            "%s queued, the oldest for %s. They hold here, but other nodes have not heard.",
            counted(recent->outbox_items).text, figure_time((double)recent->outbox_age_ms).text);
    if (recent->shards)
        say(diagnosis, REDIS, HEALTHY, "Redis is up", "It answers %s of reads.",
            share_of_reads(diagnosis, recent->l2_hits).text);
    else
        say(diagnosis, REDIS, HEALTHY, "There is no Redis",
            "This node has only its own memory and the database.");
}

static void say_lapsed(struct diagnosis *diagnosis, const char *title, const char *space,
                       size_t count, uint64_t lag_ms, const char *cause) {
    char others[48] = "";
    if (count > 1)
        snprintf(others, sizeof others, " and %zu more space%s", count - 1, count > 2 ? "s" : "");
    say(diagnosis, FEED, FAILING, title,
        "Copies of %s%s are unconfirmed, and may lack the last %s of commits. The cause: %s.",
        space, others, figure_time((double)lag_ms).text, cause);
}

/* The likeliest reason why a feed is behind. */
static void explain_lag(const struct diagnosis *diagnosis, const json_t *feed, char *cause,
                        size_t size) {
    if (*text_at(feed, "problem"))
        snprintf(cause, size, "%s", text_at(feed, "problem"));
    else if (diagnosis->parts[REDIS].health == FAILING)
        snprintf(cause, size, "it cannot reach Redis");
    else if (json_is_true(json_object_get(feed, "leads")))
        snprintf(cause, size, "this node leads it, and has not caught up with the database");
    else if (*text_at(feed, "leader"))
        snprintf(cause, size, "%s leads it, so ask there", text_at(feed, "leader"));
    else
        snprintf(cause, size, "no node leads it");
}

static void examine_feed(struct diagnosis *diagnosis, const json_t *feed) {
    const char *name = text_at(feed, "name");
    const json_t *lapsed = json_object_get(feed, "lapsed");
    uint64_t lag_ms = (uint64_t)json_integer_value(json_object_get(feed, "lag_ms"));
    char title[TITLE_SIZE], cause[512];
    explain_lag(diagnosis, feed, cause, sizeof cause);
    if (json_array_size(lapsed)) {
        snprintf(title, sizeof title, "The feed from %s has lapsed", name);
        say_lapsed(diagnosis, title, json_string_value(json_array_get(lapsed, 0)),
                   json_array_size(lapsed), lag_ms, cause);
    } else if (json_is_true(json_object_get(feed, "is_behind"))) {
        snprintf(title, sizeof title, "The feed from %s is behind", name);
        say(diagnosis, FEED, WARNING, title, "Commits of the last %s may not have arrived: %s.",
            figure_time((double)lag_ms).text, cause);
    } else if (*text_at(feed, "problem")) {
        snprintf(title, sizeof title, "The feed from %s has a problem", name);
        say(diagnosis, FEED, WARNING, title, "Its spaces are still confirmed, but: %s.", cause);
    } else if (json_is_true(json_object_get(feed, "leads"))) {
        say(diagnosis, FEED, HEALTHY, "Commits reach the cache",
            "This node leads the feed from %s.", name);
    } else if (*text_at(feed, "leader")) {
        say(diagnosis, FEED, HEALTHY, "Commits reach the cache", "%s leads the feed from %s.",
            text_at(feed, "leader"), name);
    }
}

static bool has_own_feed(const json_t *feeds, const char *space) {
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        const json_t *names = json_object_get(json_array_get(feeds, i), "spaces");
        for (size_t j = 0; j < json_array_size(names); j++)
            if (strcmp(json_string_value(json_array_get(names, j)), space) == 0)
                return true;
    }
    return false;
}

static void examine_feeds(struct diagnosis *diagnosis, const json_t *feeds) {
    for (size_t i = 0; i < json_array_size(feeds); i++)
        examine_feed(diagnosis, json_array_get(feeds, i));
    for (size_t i = 0; i < diagnosis->survey->space_count; i++) {
        const struct surveyed_space *space = &diagnosis->survey->spaces[i];
        if (space->stats.feed_lapsed && !has_own_feed(feeds, space->name))
            say_lapsed(diagnosis, "Another node's feed has lapsed", space->name, 1,
                       space->stats.feed_lag_ms,
                       "no node that follows its origin is vouching for this space");
    }
    if (diagnosis->recent->followed)
        say(diagnosis, FEED, HEALTHY, "Commits reach the cache",
            "A feed has vouched for each followed space within max_lag.");
}

/* Last, since a few stale answers are no fault while all else is well. */
static void examine_answers(struct diagnosis *diagnosis) {
    const tierce_snapshot *recent = diagnosis->recent;
    uint64_t reads = count_reads(recent);
    bool troubled = diagnosis->count > 0 || recent->stale * 100 >= reads * STALE_PERCENT;
    char title[64];
    if (recent->errors) {
        snprintf(title, sizeof title, "%s of reads fail",
                 share_of_reads(diagnosis, recent->errors).text);
        say(diagnosis, ANSWERS, recent->errors * 100 >= reads * FAILING_PERCENT ? FAILING : WARNING,
            title, "%s a second have no copy to fall back on.",
            rate(diagnosis, recent->errors).text);
    }
    if (recent->stale) {
        snprintf(title, sizeof title, "%s of answers are stale",
                 share_of_reads(diagnosis, recent->stale).text);
        say(diagnosis, ANSWERS, troubled ? WARNING : HEALTHY, title,
            recent->outage_reloads
                ? "%s a second are old copies, reloaded slowly to spare the database."
                : "%s a second are expired or unconfirmed copies, marked as stale.",
            rate(diagnosis, recent->stale).text);
    }
    if (recent->fallbacks) {
        snprintf(title, sizeof title, "%s of answers are fallbacks",
                 share_of_reads(diagnosis, recent->fallbacks).text);
        say(diagnosis, ANSWERS, WARNING, title, "%s a second get their space's fallback value.",
            rate(diagnosis, recent->fallbacks).text);
    }
    if (!reads)
        say(diagnosis, ANSWERS, HEALTHY, "No reads just now", "None in the last few seconds.");
    else if (recent->shards && recent->redis_up < recent->shards)
        say(diagnosis, ANSWERS, HEALTHY, "Answers are fresh so far",
            "A copy counts as fresh for %s without Redis. Then it is reloaded, or marked as stale.",
            figure_time((double)recent->max_lag_ms).text);
    else if (diagnosis->note_count)
        say(diagnosis, ANSWERS, HEALTHY, "Answers are within their ttl",
            "None was marked as stale or failed in the last few seconds.");
    else
        say(diagnosis, ANSWERS, HEALTHY, "Answers are fresh",
            "None was stale or failed in the last few seconds.");
}

static void examine_mode(struct diagnosis *diagnosis) {
    static const char *const effects[] = {
        [TIERCE_MODE_DEGRADED] = "Optional spaces do not load, and stale copies are served at once",
        [TIERCE_MODE_CACHE_ONLY] = "Nothing is loaded, so keys that are not cached fail",
        [TIERCE_MODE_BYPASS] = "Every read goes to the database, within its limits"};
    const tierce_snapshot *recent = diagnosis->recent;
    if (recent->mode == TIERCE_MODE_NORMAL || !recent->mode_left_ms)
        return;
    char title[64];
    snprintf(title, sizeof title, "The mode is %s", tierce_mode_name((tierce_mode)recent->mode));
    say(diagnosis, MODE, WARNING, title, "%s. It was set by hand, and ends in %s.",
        effects[recent->mode], figure_time((double)recent->mode_left_ms).text);
}

static json_t *describe(const struct verdict *verdict) {
    return json_pack("{ss so so}", "health", health_name(verdict->health), "title",
                     json_of_text(verdict->title), "detail", json_of_text(verdict->detail));
}

static json_t *describe_all(const struct verdict *verdicts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = json_with_item(list, describe(&verdicts[i]));
    return list;
}

json_t *diagnosis_of(tierce *cache, const struct survey *survey, const struct span *recent,
                     const json_t *feeds) {
    struct diagnosis diagnosis = {cache, survey, &recent->stats, .seconds = recent->seconds};
    examine_redis(&diagnosis);
    examine_database(&diagnosis);
    examine_feeds(&diagnosis, feeds);
    examine_mode(&diagnosis);
    examine_reloads(&diagnosis);
    examine_answers(&diagnosis);

    const tierce_snapshot *stats = &recent->stats;
    struct verdict summary = {HEALTHY, "All is well", "Waiting for reads."};
    if (diagnosis.note_count)
        strcpy(summary.title, "Nothing is failing");
    if (diagnosis.count)
        summary = diagnosis.findings[0];
    else if (count_reads(stats))
        snprintf(
            summary.detail, sizeof summary.detail, "%s of reads never reach the database.",
            share_of_reads(&diagnosis, stats->l1_hits + stats->l2_hits + stats->filtered).text);
    return json_pack("{so so so so so so so}", "summary", describe(&summary), "redis",
                     describe(&diagnosis.parts[REDIS]), "answers",
                     describe(&diagnosis.parts[ANSWERS]), "database",
                     describe(&diagnosis.parts[DATABASE]), "feed",
                     *diagnosis.parts[FEED].title ? describe(&diagnosis.parts[FEED]) : json_null(),
                     "findings", describe_all(diagnosis.findings, diagnosis.count), "notes",
                     describe_all(diagnosis.notes, diagnosis.note_count));
}
