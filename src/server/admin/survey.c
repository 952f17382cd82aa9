#include "server/admin/survey.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

const char *condition_name(enum condition condition) {
    static const char *const names[] = {"unreachable", "failing",  "lapsed",
                                        "not tried",   "errors",   "slow",
                                        "overloaded",  "at limit", "ok"};
    return names[condition];
}

enum health condition_health(enum condition condition) {
    return condition <= CONDITION_LAPSED ? FAILING : condition == CONDITION_OK ? HEALTHY : WARNING;
}

const char *health_name(enum health health) {
    return (const char *[]){"ok", "warning", "failing"}[health];
}

static bool find_origins(struct survey *survey, tierce *cache) {
    size_t count = 0;
    while (tierce_origin_at(cache, count))
        count++;
    struct surveyed_origin *origins = calloc(count + 1, sizeof *origins);
    if (!origins)
        return false;
    for (size_t i = 0; i < count; i++) {
        tierce_origin *origin = tierce_origin_at(cache, i);
        origins[i] = (struct surveyed_origin){
            tierce_origin_name(origin), TIERCE_INIT(tierce_snapshot), .condition = CONDITION_OK};
        tierce_origin_stats(origin, &origins[i].stats);
    }
    *survey = (struct survey){.origins = origins, .origin_count = count};
    return true;
}

static struct surveyed_origin *origin_named(const struct survey *survey, const char *name) {
    for (size_t i = 0; i < survey->origin_count; i++)
        if (strcmp(survey->origins[i].name, name) == 0)
            return &survey->origins[i];
    return NULL;
}

/* A reload may change the spaces meanwhile. One that it adds shows in the next survey. */
static bool find_spaces(struct survey *survey, tierce *cache) {
    size_t most = 0;
    while (tierce_space_at(cache, most))
        most++;
    if (!(survey->spaces = calloc(most + 1, sizeof *survey->spaces)))
        return false;
    tierce_space *space;
    for (size_t i = 0; i < most && (space = tierce_space_at(cache, i)); i++) {
        struct surveyed_space seen = {tierce_space_name(space), TIERCE_INIT(tierce_snapshot),
                                      .info = TIERCE_INIT(tierce_space_info)};
        if (tierce_space_stats(space, &seen.stats) || tierce_space_describe(space, &seen.info) ||
            !(seen.origin = origin_named(survey, seen.info.origin)))
            continue;
        seen.origin->has_spaces = true;
        seen.origin->has_loader |= seen.info.has_loader;
        seen.origin->is_down |= seen.stats.loads_failing && seen.info.unreachable &&
                                seen.origin->stats.origin_breaker_open;
        survey->spaces[survey->space_count++] = seen;
    }
    return true;
}

static enum condition condition_of(const struct surveyed_space *space, tierce_mode mode) {
    const tierce_snapshot *stats = &space->stats;
    bool is_tried = mode != TIERCE_MODE_CACHE_ONLY;
    if (is_tried && space->origin->is_down)
        return CONDITION_UNREACHABLE;
    if (is_tried && stats->breaker_open)
        return CONDITION_FAILING;
    if (stats->feed_lapsed)
        return CONDITION_LAPSED;
    if (!is_tried)
        return stats->loads_failing || space->origin->is_down ? CONDITION_NOT_TRIED : CONDITION_OK;
    if (stats->loads_failing)
        return CONDITION_ERRORS;
    if (stats->loads_slow)
        return CONDITION_SLOW;
    if (space->info.at_limit)
        return space->origin->stats.degraded ? CONDITION_OVERLOADED : CONDITION_AT_LIMIT;
    return CONDITION_OK;
}

/* One broken query does not make its database a failing one, and a feed has a state of its own. */
static void pass_on(struct surveyed_origin *origin, enum condition of_space) {
    enum condition condition = of_space == CONDITION_FAILING  ? CONDITION_ERRORS
                               : of_space == CONDITION_LAPSED ? CONDITION_OK
                                                              : of_space;
    if (condition < origin->condition)
        origin->condition = condition;
}

static int worst_first(const void *left, const void *right) {
    const struct surveyed_space *a = left, *b = right;
    return a->condition != b->condition ? (int)a->condition - (int)b->condition
                                        : strcmp(a->name, b->name);
}

bool survey_take(struct survey *survey, tierce *cache, tierce_mode mode, bool shows_keys) {
    *survey = (struct survey){0};
    if (!find_origins(survey, cache) || !find_spaces(survey, cache))
        return false;
    for (size_t i = 0; i < survey->space_count; i++) {
        struct surveyed_space *space = &survey->spaces[i];
        assert(space->origin);
        if (!shows_keys) {
            memcpy(space->info.error, space->info.cause, sizeof space->info.error);
            space->info.changed_id_size = 0;
        }
        space->condition = condition_of(space, mode);
        pass_on(space->origin, space->condition);
    }
    qsort(survey->spaces, survey->space_count, sizeof *survey->spaces, worst_first);
    return true;
}

void survey_free(struct survey *survey) {
    free(survey->spaces);
    free(survey->origins);
}
