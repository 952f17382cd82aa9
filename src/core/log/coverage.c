/* Which spaces are followed, and up to what time a feed has vouched for each. */
#include <stdio.h>

#include "core/log/private.h"

bool tierce__coverage_reserve(tierce_space *space) {
    if (space->coverage)
        return true;
    struct coverage *coverage = space->coverage = core_allocate(space->core, sizeof *coverage);
    if (coverage) {
        coverage->space = space;
        list_append(&space->core->log->coverages, &coverage->node);
    }
    return coverage;
}

static void forget_watermarks(struct coverage *coverage) {
    struct log *log = coverage->space->core->log;
    memset(coverage->at, 0, sizeof coverage->at);
    coverage->heard = 0;
    coverage->began_at = core_now(log->core);
    log->coverage_version++;
    log_needs_hearing(log);
}

static void drop(struct coverage *coverage) {
    tierce_space *space = coverage->space;
    list_remove(&coverage->node);
    space->coverage = NULL;
    space->has_lapsed = false;
    space->core->log->coverage_version++;
    core_release(space->core, coverage);
}

void tierce__coverage_set(tierce_space *space, const char *origin) {
    struct coverage *coverage = space->coverage;
    if (!coverage)
        return;
    if (!origin) {
        drop(coverage);
    } else if (strcmp(coverage->origin, origin) != 0 || coverage->schema != space->own_schema) {
        snprintf(coverage->origin, sizeof coverage->origin, "%s", origin);
        coverage->name =
            hash_bytes(space->name, space->name_size, hash_bytes(origin, strlen(origin), 0));
        coverage->schema = space->own_schema;
        forget_watermarks(coverage);
    }
    tierce__coverage_changed(space->core->log);
}

void tierce__coverage_bind(struct coverage *coverage, uint64_t source) {
    if (coverage->source != source)
        forget_watermarks(coverage);
    coverage->source = source;
}

static int64_t oldest_watermark(const struct coverage *coverage) {
    int64_t at = NEVER;
    for (size_t i = 0; i < watermark_count(coverage->space->core->log); i++)
        at = min_i64(at, coverage->at[i]);
    return at;
}

static int64_t lag_of(const struct coverage *coverage) {
    int64_t at = oldest_watermark(coverage);
    return core_now(coverage->space->core) - (at ? at : coverage->began_at);
}

void tierce__explain_lapse(const struct coverage *coverage, char why[ERROR_SIZE]) {
    const char *name = coverage->space->name;
    if (oldest_watermark(coverage))
        snprintf(why, ERROR_SIZE, "the feed of %s has not vouched for the space %s within max_lag",
                 coverage->origin, name);
    else
        snprintf(why, ERROR_SIZE, "no feed of %s is running with rules for the space %s",
                 coverage->origin, name);
}

/* A feed that is only starting is not worth a line. */
static void report(struct coverage *coverage) {
    struct core *core = coverage->space->core;
    bool is_lapsed = coverage->lapsed && core_now(core) >= coverage->began_at + core->max_lag;
    char why[ERROR_SIZE];
    if (is_lapsed && !coverage->is_reported) {
        tierce__explain_lapse(coverage, why);
        tierce__notice(&core->notices, TIERCE_LOG_WARNING, "%s, so its copies are unconfirmed",
                       why);
    } else if (!coverage->lapsed && coverage->is_reported) {
        tierce__notice(&core->notices, TIERCE_LOG_INFO, "the feed vouches for the space %s again",
                       coverage->space->name);
    }
    coverage->is_reported = is_lapsed || (coverage->lapsed && coverage->is_reported);
}

void tierce__coverage_changed(struct log *log) {
    log->covered_until = 0;
    log->core->needs_recheck = true;
    tierce__publish_confirmation(log);
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        report(coverage);
}

/* The shards have new numbers, and keys have moved between them. */
void tierce__coverage_reshard(struct log *log) {
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        forget_watermarks(coverage);
    tierce__coverage_changed(log);
}

void tierce__coverage_free(struct log *log) {
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        core_release(log->core, coverage);
}

int64_t tierce__covered_at(const tierce_space *space, size_t shard) {
    return space->coverage->at[shard];
}

bool tierce__coverage_is_unknown(const tierce_space *space, size_t shard) {
    return space->coverage && !(space->coverage->heard >> shard & 1);
}

void tierce__coverage_stats(const tierce_space *space, tierce_snapshot *snapshot) {
    if (!space->coverage)
        return;
    int64_t lag = lag_of(space->coverage);
    snapshot->followed++;
    snapshot->feed_lapsed += !oldest_watermark(space->coverage) || lag >= space->core->max_lag;
    snapshot->feed_lag_ms = (uint64_t)max_i64((int64_t)snapshot->feed_lag_ms, lag / MILLISECOND);
}
