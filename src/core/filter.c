#include "core/filter.h"

#include <stdio.h>

#include "core/core.h"
#include "core/filter_state.h"
#include "core/guard.h"
#include "core/outbox.h"

#define LONGEST_BACKOFF (60 * SECOND)
enum { DOUBTS_PER_SECOND = 3 };

void tierce__filter_recharge(struct filter *filter) {
    const tierce_scan *scan = filter->scan;
    size_t bytes = filter->bloom.size + filter->next.size + filter->named.capacity +
                   filter->record.capacity + (scan ? scan->most_hash_bytes : 0);
    filter->core->other_bytes += bytes - filter->charged;
    filter->charged = bytes;
    filter->space->stats.filter_bytes = filter->bloom.size;
}

static void drop(struct bloom *bloom) {
    free(bloom->bits);
    *bloom = (struct bloom){0};
}

void tierce__filter_rest(struct filter *filter, int64_t pause) {
    filter->stage = STAGE_RESTING;
    drop(&filter->next);
    tierce__buffer_free(&filter->named);
    if (filter->scan)
        atomic_store(&filter->scan->cancelled, true);
    tierce__filter_recharge(filter);
    tierce__timer_set(&filter->core->timers, &filter->timer, core_now(filter->core) + pause);
}

void tierce__filter_lose(tierce_space *space) {
    struct filter *filter = space->filter;
    if (!filter)
        return;
    drop(&filter->bloom);
    tierce__filter_rest(filter, 0);
    if (filter->scan && !filter->scan->job->has_permit) {
        list_remove(&filter->scan->job->node);
        tierce__job_returned(filter->scan->job, TIERCE_ECANCELED);
    }
}

void tierce__filter_install(struct filter *filter) {
    if (!filter->bloom.bits)
        tierce__notice(&filter->core->notices, TIERCE_LOG_INFO,
                       "the key filter of %s is on, with %zu bytes", filter->space->name,
                       (size_t)filter->next.size);
    drop(&filter->bloom);
    filter->bloom = filter->next;
    filter->next = (struct bloom){0};
    filter->id = filter->next_id;
    filter->ends_at = filter->next_ends_at;
    filter->backoff = 0;
    int64_t life = from_ms(filter->space->options.filter_rebuild_ms);
    tierce__filter_rest(
        filter, max_i64(filter->ends_at - life / 5 - core_now(filter->core), FILTER_PAUSE / 10));
}

/* ---- Answering ---- */

bool tierce__filter_is_ready(const struct filter *filter) {
    const struct core *core = filter->core;
    return filter->bloom.bits && core_now(core) < filter->ends_at &&
           core_now_ms(core) <
               atomic_load_explicit(&core->confirmed_until_ms, memory_order_relaxed);
}

void tierce__filter_add(struct filter *filter, struct bytes id) {
    uint64_t hash = bloom_hash(id);
    if (filter->bloom.bits) {
        bloom_add(&filter->bloom, hash);
        if (!filter->bloom.room && filter->distrusted_id != filter->id &&
            filter->stage == STAGE_RESTING) {
            filter->distrusted_id = filter->id; /* still right, but it lets too much through */
            tierce__filter_rest(filter, 0);
        }
    }
    if (filter->next.bits) {
        bloom_add(&filter->next, hash);
    } else if (filter->stage == STAGE_SCANNING) {
        hash = htole64(hash);
        buffer_append(&filter->named, &hash, sizeof hash);
        if (filter->named.failed || filter->named.size > filter->core->share)
            tierce__filter_rest(filter, SECOND);
        tierce__filter_recharge(filter);
    }
}

APART enum filter_answer tierce__filter_ask(struct filter *filter, struct bytes id) {
    struct core *core = filter->core;
    if (!tierce__filter_is_ready(filter) || bloom_has(&filter->bloom, bloom_hash(id)))
        return FILTER_PASSES;
    if (core->item_bytes) { /* a filter from elsewhere knows nothing of this node's outbox */
        char text[KEY_SIZE];
        struct bytes name = key_name(core, redis_key(text, filter->space, id));
        if (tierce__outbox_unsent(shard_of(core, name), filter->space, name).oldest)
            return FILTER_PASSES;
    }
    return !tierce__guard_is_busy(filter->space->origin) &&
                   !tierce__health_is_sparing(filter->space->origin) &&
                   rate_take(&filter->doubts, core_now(core))
               ? FILTER_DOUBTS
               : FILTER_REFUSES;
}

APART void tierce__filter_found(struct filter *filter, struct bytes id) {
    if (!filter->bloom.bits || bloom_has(&filter->bloom, bloom_hash(id)))
        return;
    tierce__notice(
        &filter->core->notices, TIERCE_LOG_WARNING,
        "the key filter of %s is off: it lacks %s, which was inserted without an invalidation",
        filter->space->name, tierce__quote(id.data, id.size).text);
    filter->distrusted_id = filter->id;
    tierce__filter_lose(filter->space);
}

/* ---- Scanning ---- */

size_t tierce__filter_most_bytes(const struct filter *filter) {
    const struct core *core = filter->core;
    int64_t left = core->options.memory_bytes / 3; /* the next one is built beside it */
    for (size_t i = 0; i < core->space_count; i++)
        left -= core->spaces[i] == filter->space ? 0 : (int64_t)core->spaces[i]->stats.filter_bytes;
    return (size_t)max_i64(left, 0);
}

void tierce__filter_start_scan(struct filter *filter) {
    struct core *core = filter->core;
    tierce_space *space = filter->space;
    size_t size = sizeof(struct job) + sizeof(tierce_scan);
    struct job *job = calloc(1, size);
    if (!job) {
        tierce__filter_rest(filter, SECOND);
        return;
    }
    tierce_scan *scan = filter->scan = (tierce_scan *)(job + 1);
    *job = (struct job){.origin = space->origin,
                        .space = space,
                        .scan = scan,
                        .user = space->options.user,
                        .started_at = core_now(core),
                        .revision = space->revision,
                        .open = 1,
                        .size = size};
    scan->scanner = space->options.scan;
    scan->job = job;
    scan->error_ppm = space->options.filter_error_ppm;
    scan->most_bytes = tierce__filter_most_bytes(filter);
    struct bloom plan = bloom_plan(filter->last_count, scan->error_ppm);
    if (filter->last_count && plan.size <= scan->most_bytes)
        filter->next.size = (scan->bloom = plan).size; /* charged from now */
    else
        scan->most_hash_bytes = (size_t)core->options.memory_bytes / 8;
    for (size_t i = 0; i < shard_count(core); i++)
        filter->cursors[i] = core->members[i]->place.cursor;
    filter->stage = STAGE_SCANNING;
    space->jobs++;
    core->other_bytes += size;
    tierce__filter_recharge(filter);
    tierce__timer_set(&core->timers, &filter->timer, core_now(core) + FILTER_LEASE / 3);
    tierce__guard_enter_scan(job);
}

APART void tierce__filter_scanned(tierce_scan *scan, int result) {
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
        filter->next_ends_at = core_now(core) + from_ms(space->options.filter_rebuild_ms);
        tierce__filter_install(filter);
        if (filter->token)
            tierce__filter_share(filter);
    } else if (wanted && result == TIERCE_OK) { /* only counted */
        tierce__filter_rest(filter, FILTER_PAUSE);
        tierce__filter_start_scan(filter);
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

static void on_timer(struct timer *timer) {
    struct filter *filter = CONTAINER_OF(timer, struct filter, timer);
    struct core *core = filter->core;
    if (core->closing || filter->space->closed || !filter->space->options.scan)
        return;
    if (filter->stage == STAGE_SCANNING) {
        tierce__filter_renew_lease(filter);
        tierce__timer_set(&core->timers, timer, core_now(core) + FILTER_LEASE / 3);
    } else if (!filter->scan && !core->ring && core_now(core) >= filter->scan_again_at) {
        tierce__filter_start_scan(filter);
    } else if (filter->scan || !core->ring || !tierce__filter_look(filter)) {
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
    rate_set(&filter->doubts, DOUBTS_PER_SECOND);
    snprintf(filter->key, sizeof filter->key, "%s:{filter}:%s", space->core->key_namespace,
             space->name);
    return TIERCE_OK;
}

void tierce__filter_free(tierce_space *space) {
    struct filter *filter = space->filter;
    if (!filter)
        return;
    drop(&filter->bloom);
    drop(&filter->next);
    tierce__buffer_free(&filter->named);
    tierce__buffer_free(&filter->record);
    free(filter);
}
