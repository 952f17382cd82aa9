/* Counters, gauges and the Prometheus text. */
#include "native.h"

static napi_value figures_of(struct cache *cache, const struct space *space) {
    napi_env env = cache->env;
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    int result = run_cache(cache);
    if (result < 0 || (result = space ? tierce_space_stats(space->binding->space, &snapshot)
                                      : tierce_stats(cache->binding->cache, &snapshot)) < 0)
        return fail(cache, result);
    napi_value figures = NULL, figure = NULL;
    napi_create_object(env, &figures);
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (metric->type == TIERCE_HISTOGRAM || (space && metric->scope != TIERCE_SCOPE_SPACE))
            continue;
        napi_create_double(env, (double)*(uint64_t *)((char *)&snapshot + metric->offset), &figure);
        napi_set_named_property(env, figures, metric->name, figure);
    }
    return figures;
}

napi_value cache_stats(napi_env env, napi_callback_info info) {
    return figures_of(called(env, info, 0, NULL), NULL);
}

napi_value space_stats(napi_env env, napi_callback_info info) {
    const struct space *space = called(env, info, 0, NULL);
    return figures_of(space->cache, space);
}

napi_value cache_prometheus(napi_env env, napi_callback_info info) {
    struct cache *cache = called(env, info, 0, NULL);
    AT_EXIT(tierce_value_free) tierce_value text = {0};
    int result = run_cache(cache);
    if (result < 0 || (result = tierce_prometheus(cache->binding->cache, &text)) < 0)
        return fail(cache, result);
    return text_of(env, text.data);
}
