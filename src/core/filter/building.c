/* When a filter is made anew, and making one by a scan. */
#include <stdio.h>

#include "core/filter/private.h"

#define LONGEST_BACKOFF (60 * SECOND)
enum { DOUBTS_PER_SECOND = 3 };

static void start_scan(struct filter *filter) {
    struct core *core = filter->core;
    tierce_space *space = filter->space;
    tierce_scan *scan = core_allocate(core, sizeof *scan);
    if (!scan || !(scan->job = tierce__job_new(space->account, 0, true))) {
        core_release(core, scan);
        tierce__filter_rest(filter, SECOND);
        return;
    }
    filter->scan = scan->job->scan = scan;
    scan->scanner = space->options.scan;
    scan->error_ppm = space->options.filter_error_ppm;
    scan->most_bytes = tierce__filter_most_bytes(filter);
    struct bloom plan = bloom_plan(filter->last_count, scan->error_ppm);
    if (filter->last_count && plan.size <= scan->most_bytes)
        filter->next.size = (scan->bloom = plan).size; /* charged from now */
    else
        scan->most_hash_bytes = (size_t)core->options.memory_bytes / 8;
    for (size_t i = 0; i < tierce__shard_count(core); i++)
        filter->cursors[i] = tierce__shard_position(core, i).cursor;
    filter->stage = STAGE_SCANNING;
    tierce__filter_recharge(filter);
    tierce__timer_set(&core->timers, &filter->timer, core_now(core) + FILTER_LEASE / 3);
    tierce__job_enqueue_scan(scan->job);
}

static void take_result(tierce_scan *scan, int result) {
    tierce_space *space = scan->job->space;
    struct filter *filter = space->filter;
    struct core *core = space->core;
    bool wanted = !atomic_load(&scan->cancelled);
    filter->scan = NULL;
    filter->next = scan->bloom;
    /* However often it is lost, scans take at most a fifth of one permit's time. */
    filter->scan_again_at = core_now(core) + 4 * (core_now(core) - scan->job->started_at);
    if (wanted && (result == TIERCE_OK || result == TIERCE_ETOOBIG))
        filter->last_count = scan->count;
    if (wanted && result == TIERCE_OK && filter->next.bits) {
        bloom_add_all(&filter->next, filter->named.data, filter->named.size);
        filter->next_id = random_next(&core->random) | 1;
        filter->next.ends_at = core_now(core) + from_ms(space->options.filter_rebuild_ms);
        tierce__filter_install(filter);
        if (filter->token)
            tierce__filter_share(filter);
    } else if (wanted && result == TIERCE_OK) { /* only counted */
        tierce__filter_rest(filter, FILTER_PAUSE);
        start_scan(filter);
        return;
    } else {
        filter->backoff = !wanted ? 0
                          : result == TIERCE_ETOOBIG
                              ? from_ms(space->options.filter_rebuild_ms)
                              : min_i64(2 * filter->backoff + SECOND, LONGEST_BACKOFF);
        if (wanted)
            tierce__notice(&core->notices, TIERCE_LOG_ERROR,
                           "the key filter of %s cannot be built: %s", space->name,
                           scan->error[0] ? scan->error : tierce_result_text(result));
        tierce__filter_rest(filter, filter->backoff);
        tierce__filter_unlease(filter);
    }
    filter->token = 0;
}

void tierce__scan_returned(tierce_scan *scan, int result) {
    struct core *core = scan->job->space->core;
    take_result(scan, result);
    tierce__job_free(scan->job);
    core_release(core, scan);
}

void tierce__filter_lose(tierce_space *space) {
    struct filter *filter = space->filter;
    if (filter)
        tierce__filter_drop(filter);
    if (filter && filter->scan && !filter->scan->job->has_permit)
        tierce__scan_returned(filter->scan, TIERCE_ECANCELED);
}

NOINLINE void tierce__filter_found(struct filter *filter, struct bytes id) {
    if (!filter->bloom.bits || filter_passes(filter->space, &filter->bloom, id))
        return;
    tierce__notice(
        &filter->core->notices, TIERCE_LOG_WARNING,
        "the key filter of %s is off: it lacks %s, which was inserted without an invalidation",
        filter->space->name, tierce__quote(id.data, id.size).text);
    filter->distrusted_id = filter->id;
    tierce__filter_lose(filter->space);
}

static void on_timer(struct timer *timer) {
    struct filter *filter = CONTAINER_OF(timer, struct filter, timer);
    struct core *core = filter->core;
    if (core->closing || filter->space->closed || !filter->space->options.scan)
        return;
    if (filter->stage == STAGE_SCANNING) {
        tierce__filter_renew_lease(filter);
        tierce__timer_set(&core->timers, timer, core_now(core) + FILTER_LEASE / 3);
    } else if (!filter->scan && !core->has_redis && core_now(core) >= filter->scan_again_at) {
        start_scan(filter);
    } else if (filter->scan || !core->has_redis || !tierce__filter_look(filter)) {
        tierce__filter_rest(filter, FILTER_PAUSE / 4);
    }
}

int tierce__filter_open(tierce_space *space) {
    if (space->filter)
        return TIERCE_OK;
    struct filter *filter = space->filter = core_allocate(space->core, sizeof *filter);
    if (!filter)
        return tierce__out_of_memory();
    filter->space = space;
    filter->core = space->core;
    filter->timer.fire = on_timer;
    filter->start_scan = start_scan;
    rate_set(&filter->doubts, DOUBTS_PER_SECOND);
    snprintf(filter->key, sizeof filter->key, "%s:{filter}:%s", space->core->key_namespace,
             space->name);
    return TIERCE_OK;
}

void tierce__filter_free(tierce_space *space) {
    struct filter *filter = space->filter;
    if (!filter)
        return;
    free(filter->bloom.bits);
    free(filter->next.bits);
    tierce__buffer_free(&filter->named);
    tierce__buffer_free(&filter->record);
    free(filter);
}
