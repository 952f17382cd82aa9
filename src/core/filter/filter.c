/* The filter in use: what it answers, and how it is kept up to date. */
#include "core/filter/private.h"

void tierce__filter_recharge(struct filter *filter) {
    const tierce_scan *scan = filter->scan;
    size_t bytes = filter->bloom.size + filter->next.size + filter->named.capacity +
                   filter->record.capacity + (scan ? scan->most_hash_bytes : 0);
    filter->core->held_bytes += bytes - filter->charged;
    filter->charged = bytes;
    filter->space->stats.filter_bytes = filter->bloom.size;
}

static void drop(struct bloom *bloom) {
    free(bloom->bits);
    *bloom = (struct bloom){0};
}

static void drop_from_use(struct filter *filter) {
    filter->space->refusing = NULL;
    if (filter->bloom.bits)
        tierce__store_await_readers(filter->core->store, &filter->bloom);
    drop(&filter->bloom);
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

void tierce__filter_drop(struct filter *filter) {
    drop_from_use(filter);
    tierce__filter_rest(filter, 0);
}

void tierce__filter_install(struct filter *filter) {
    if (!filter->bloom.bits)
        tierce__notice(&filter->core->notices, TIERCE_LOG_INFO,
                       "the key filter of %s is on, with %zu bytes", filter->space->name,
                       (size_t)filter->next.size);
    drop_from_use(filter);
    filter->bloom = filter->next;
    filter->next = (struct bloom){0};
    filter->id = filter->next_id;
    filter->writes_before = tierce__log_write_count(filter->core);
    filter->backoff = 0;
    int64_t life = from_ms(filter->space->options.filter_rebuild_ms);
    tierce__filter_rest(filter, max_i64(filter->bloom.ends_at - life / 5 - core_now(filter->core),
                                        FILTER_PAUSE / 10));
}

size_t tierce__filter_most_bytes(const struct filter *filter) {
    const struct core *core = filter->core;
    int64_t left = core->options.memory_bytes / 3; /* the next one is built beside it */
    for (size_t i = 0; i < core->space_count; i++)
        left -= core->spaces[i] == filter->space ? 0 : (int64_t)core->spaces[i]->stats.filter_bytes;
    return (size_t)max_i64(left, 0);
}

bool tierce__filter_is_ready(const struct filter *filter) {
    const struct core *core = filter->core;
    return filter->bloom.bits && core_now(core) < filter->bloom.ends_at &&
           !filter->space->has_lapsed &&
           core_now_ms(core) <
               atomic_load_explicit(&core->confirmed_until_ms, memory_order_relaxed);
}

uint64_t tierce__filter_hash_to_add(struct filter *filter, struct bytes id) {
    const tierce_space_options *options = &filter->space->options;
    int64_t scanned = options->filter_parts ? options->filter_parts : options->parts, parts = 1;
    while (parts < scanned && leading_parts(id, (size_t)parts).size < id.size)
        parts++;
    if (parts < scanned) /* from now on, reads must look for prefixes of this length too */
        filter->space->filter_depths |= 1U << parts;
    return bloom_hash(leading_parts(id, (size_t)options->filter_parts));
}

void tierce__filter_add(struct filter *filter, struct bytes id) {
    uint64_t hash = tierce__filter_hash_to_add(filter, id);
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

static void on_doubt_due(struct timer *timer) {
    CONTAINER_OF(timer, struct filter, doubt_timer)->space->refusing = NULL;
}

/* Until the next id is to be doubted. */
static void let_hits_refuse(struct filter *filter) {
    struct core *core = filter->core;
    if (filter->space->refusing)
        return;
    filter->space->refusing = &filter->bloom;
    filter->doubt_timer.fire = on_doubt_due;
    tierce__timer_set(&core->timers, &filter->doubt_timer,
                      max_i64(filter->doubts.next_at, core_now(core) + FILTER_PAUSE / 10));
}

NOINLINE enum filter_answer tierce__filter_ask(struct filter *filter, struct bytes id) {
    struct core *core = filter->core;
    /* This node's later writes are in the bits. Earlier ones are there once the log has them. */
    if (!tierce__filter_is_ready(filter) || filter_passes(filter->space, &filter->bloom, id) ||
        tierce__outboxes_hold(core, filter->writes_before))
        return FILTER_PASSES;
    if (!tierce__origin_is_busy(filter->space->account) &&
        !tierce__origin_is_sparing(filter->space->account) &&
        rate_take(&filter->doubts, core_now(core)))
        return FILTER_DOUBTS;
    let_hits_refuse(filter);
    return FILTER_REFUSES;
}
