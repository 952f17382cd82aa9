/* /api/status and /api/history. Their figures are named by the library's metric table. */
#include "base/clock.h"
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

/* Adds the metrics of one scope, or all for the cache. */
static json_t *with_metrics(json_t *json, const tierce_snapshot *stats, tierce_scope scope) {
    if (scope == TIERCE_SCOPE_CACHE || scope == TIERCE_SCOPE_SPACE)
        json = json_with(json, "reads", json_of_count(count_reads(stats)));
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
    json_t *json = json_pack("{sf}", "reads", (double)count_reads(&span->stats) / span->seconds);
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

static json_t *describe_spaces(tierce *cache) {
    json_t *list = json_array();
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_space *space;
    for (size_t i = 0; (space = tierce_space_at(cache, i)); i++)
        if (tierce_space_stats(space, &stats) == TIERCE_OK)
            list = json_with_item(
                list, with_metrics(named(tierce_space_name(space)), &stats, TIERCE_SCOPE_SPACE));
    return list;
}

static json_t *describe_origins(tierce *cache) {
    json_t *list = json_array();
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_origin *origin;
    for (size_t i = 0; (origin = tierce_origin_at(cache, i)); i++)
        if (tierce_origin_stats(origin, &stats) == TIERCE_OK)
            list = json_with_item(
                list, with_metrics(named(tierce_origin_name(origin)), &stats, TIERCE_SCOPE_ORIGIN));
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
    json_t *json = json_pack("{ss so so ss sI sI ss sI}", "instance", site->instance, "host",
                             json_of_text(site->host_name), "listen",
                             json_of_text(site->server->config->listen.items[0].text), "version",
                             TIERCE_VERSION, "uptime_ms", uptime_ms(site, &now), "connections",
                             (json_int_t)site->server->connections, "mode",
                             tierce_mode_name((tierce_mode)now.stats.mode), "mode_left_ms",
                             (json_int_t)now.stats.mode_left_ms);
    json_t *feeds = describe_feeds(&site->server->feeds);
    json = json_with(json, "diagnosis", diagnosis_of(site->cache, &recent, feeds));
    json = json_with(json, "feeds", feeds);
    json = json_with(json, "recent", describe_span(&recent));
    json = json_with(json, "totals", with_metrics(json_object(), &now.stats, TIERCE_SCOPE_CACHE));
    json = json_with(json, "spaces", describe_spaces(site->cache));
    json = json_with(json, "origins", describe_origins(site->cache));
    json = json_with(json, "shards", describe_shards(site->cache));
    json = json_with(json, "refused_commands", describe_refusals(site->server));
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
