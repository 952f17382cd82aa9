/* /api/status and /api/history. Their figures are named by the library's metric table. */
#include "base/clock.h"
#include "server/admin/access.h"
#include "server/admin/diagnosis.h"
#include "server/admin/following.h"
#include "server/admin/handlers.h"

static json_t *json_of_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

static json_t *describe_histogram(const tierce_histogram *histogram) {
    json_t *buckets = json_array();
    for (size_t i = 0; i < TIERCE_BUCKETS; i++)
        buckets = json_with_item(buckets, json_of_count(histogram->buckets[i]));
    return json_pack("{so so so}", "count", json_of_count(histogram_count(histogram)), "sum_us",
                     json_of_count(histogram->sum_us), "buckets", buckets);
}

/* Where reads ended, so that every page and command counts them alike. With `seconds`, as rates. */
static json_t *with_reads(json_t *json, const tierce_snapshot *stats, double seconds) {
    const struct {
        const char *name;
        uint64_t count;
    } sums[] = {{"reads", count_reads(stats)},
                {"at_l1", stats->l1_hits + stats->filtered},
                {"at_l2", stats->l2_hits},
                {"at_origin", stats->origin_answers + stats->misses},
                {"failed", stats->errors + stats->fallbacks}};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        json = json_with(json, sums[i].name,
                         seconds > 0 ? json_real((double)sums[i].count / seconds)
                                     : json_of_count(sums[i].count));
    return json;
}

/* Adds the metrics of one scope, or all for the cache. */
static json_t *with_metrics(json_t *json, const tierce_snapshot *stats, tierce_scope scope) {
    if (scope == TIERCE_SCOPE_CACHE || scope == TIERCE_SCOPE_SPACE)
        json = with_reads(json, stats, 0);
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        const void *field = (const char *)stats + metric->offset;
        if (scope == TIERCE_SCOPE_CACHE || metric->scope == scope)
            json = json_with(json, metric->name,
                             metric->type == TIERCE_HISTOGRAM
                                 ? describe_histogram(field)
                                 : json_of_count(*(const uint64_t *)field));
    }
    return json;
}

static json_t *describe_quantiles(const tierce_histogram *histogram) {
    if (!histogram_count(histogram))
        return json_null();
    return json_pack("{sf sf}", "p50_ms", histogram_quantile_ms(histogram, 0.5), "p99_ms",
                     histogram_quantile_ms(histogram, 0.99));
}

/* Counters as rates a second, and histograms as quantiles. */
static json_t *describe_span(const struct span *span) {
    json_t *json = with_reads(json_object(), &span->stats, span->seconds);
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        const void *field = (const char *)&span->stats + metric->offset;
        if (metric->type == TIERCE_HISTOGRAM)
            json = json_with(json, metric->name, describe_quantiles(field));
        else if (metric->type == TIERCE_COUNTER)
            json = json_with(json, metric->name,
                             json_real((double)*(const uint64_t *)field / span->seconds));
    }
    return json;
}

static json_t *named(const char *name) {
    return json_pack("{so}", "name", json_of_text(name));
}

static json_t *with_condition(json_t *json, enum condition condition) {
    json = json_with(json, "state", json_string(condition_name(condition)));
    return json_with(json, "health", json_string(health_name(condition_health(condition))));
}

static json_t *describe_space(const struct surveyed_space *space) {
    const tierce_space_info *info = &space->info;
    json_t *json = with_condition(named(space->name), space->condition);
    json = json_with(json, "origin", json_of_text(info->origin));
    json = json_with(json, "load_ms",
                     info->load_us ? json_real((double)info->load_us / 1000) : json_null());
    json = json_with(json, "last_error",
                     *info->error ? json_pack("{so sI}", "message", json_of_text(info->error),
                                              "age_ms", (json_int_t)info->error_age_ms)
                                  : json_null());
    return with_metrics(json, &space->stats, TIERCE_SCOPE_SPACE);
}

static json_t *describe_spaces(const struct survey *survey) {
    json_t *list = json_array();
    for (size_t i = 0; i < survey->space_count; i++)
        list = json_with_item(list, describe_space(&survey->spaces[i]));
    return list;
}

static json_t *describe_origins(const struct survey *survey) {
    json_t *list = json_array();
    for (size_t i = 0; i < survey->origin_count; i++) {
        const struct surveyed_origin *origin = &survey->origins[i];
        json_t *json = with_condition(named(origin->name), origin->condition);
        json = json_with(json, "filled_by_clients",
                         json_boolean(origin->has_spaces && !origin->has_loader));
        list = json_with_item(list, with_metrics(json, &origin->stats, TIERCE_SCOPE_ORIGIN));
    }
    return list;
}

static json_t *describe_shards(tierce *cache) {
    json_t *list = json_array();
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_shard_info info = TIERCE_INIT(tierce_shard_info);
    for (size_t i = 0; tierce_shard_stats(cache, i, &stats, &info) == TIERCE_OK; i++) {
        json_t *shard = json_with(named(info.name), "problem", json_of_text(info.problem));
        shard = json_with(shard, "share", json_real(info.share));
        list = json_with_item(list, with_metrics(shard, &stats, TIERCE_SCOPE_SHARD));
    }
    return list;
}

static json_t *describe_refusals(struct server *server) {
    json_t *list = json_array();
    struct refused_names refused = refusals_read(&server->refusals);
    for (size_t i = 0; i < refused.count; i++)
        list = json_with_item(list, json_with(named(refused.items[i].name), "times",
                                              json_integer(refused.items[i].times)));
    return list;
}

static json_int_t uptime_ms(const struct site *site, const struct moment *moment) {
    return (moment->at - site->server->started_at) / MILLISECOND;
}

void serve_status(struct site *site, struct evhttp_request *request) {
    struct moment now = moment_now(site->cache);
    struct span recent = history_recent(&site->history, &now);
    struct survey survey;
    if (!survey_take(&survey, site->cache, (tierce_mode)now.stats.mode,
                     access_is_operator(request, &site->server->config->admin))) {
        survey_free(&survey);
        http_send_json(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    json_t *json = json_pack("{ss so so ss sI sI ss sI}", "instance", site->instance, "host",
                             json_of_text(site->host_name), "listen",
                             json_of_text(site->server->config->listen.items[0].text), "version",
                             TIERCE_VERSION, "uptime_ms", uptime_ms(site, &now), "connections",
                             (json_int_t)site->server->connections, "mode",
                             tierce_mode_name((tierce_mode)now.stats.mode), "mode_left_ms",
                             (json_int_t)now.stats.mode_left_ms);
    json_t *feeds = describe_feeds(&site->server->feeds);
    json = json_with(json, "diagnosis", diagnosis_of(site->cache, &survey, &recent, feeds));
    json = json_with(json, "feeds", feeds);
    json = json_with(json, "recent", describe_span(&recent));
    json = json_with(json, "totals", with_metrics(json_object(), &now.stats, TIERCE_SCOPE_CACHE));
    json = json_with(json, "spaces", describe_spaces(&survey));
    json = json_with(json, "origins", describe_origins(&survey));
    json = json_with(json, "shards", describe_shards(site->cache));
    json = json_with(json, "refused_commands", describe_refusals(site->server));
    survey_free(&survey);
    http_send_json(request, HTTP_OK, json);
}

static json_t *describe_seconds(const struct site *site, int64_t after_ms) {
    json_t *list = json_array();
    for (size_t i = 1; i < history_count(&site->history); i++) {
        const struct moment *end = history_at(&site->history, i);
        if (uptime_ms(site, end) <= after_ms)
            continue;
        struct span span = span_between(history_at(&site->history, i - 1), end);
        json_t *second = describe_span(&span);
        second = json_with(second, "uptime_ms", json_integer(uptime_ms(site, end)));
        second =
            json_with(second, "redis_down", json_boolean(end->stats.redis_up < end->stats.shards));
        list = json_with_item(list, second);
    }
    return list;
}

void serve_history(struct site *site, struct evhttp_request *request) {
    struct evkeyvalq query;
    if (!http_read_query(request, &query))
        return;
    const char *after = evhttp_find_header(&query, "after");
    int64_t after_ms = 0;
    if (after && !bytes_to_range(bytes_of(after), 0, INT64_MAX, &after_ms))
        http_fail(request, HTTP_BADREQUEST, "after takes an uptime_ms");
    else
        http_send_json(request, HTTP_OK,
                       json_pack("{ss so}", "instance", site->instance, "seconds",
                                 describe_seconds(site, after_ms)));
    evhttp_clear_headers(&query);
}
