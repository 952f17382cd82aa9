/* The core's life, its mode, and the end of each step. */
#include "core/core.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "core/call.h"
#include "core/filter.h"
#include "core/follower.h"
#include "core/guard.h"
#include "core/marks.h"
#include "core/members.h"
#include "core/outbox.h"
#include "core/spaces.h"
#include "core/warm.h"
#include "core/write.h"
#include "options/options.h"

enum {
    ABSENT_FILLS_PER_SECOND = 1000,
    DEFAULT_MODE_MS = 15 * 60 * 1000,
    CHARGE_STEP = 4096,
    LEAST_SHARE = 16 * 1024,
    USUAL_KEY_SIZE = 64,
    MOST_POOLED = 4096, /* blocks */
};
#define POLL_INTERVAL (250 * MILLISECOND)

static size_t bytes_outside_store(const struct core *core) {
    return core->flight_bytes + core->item_bytes + core->backlog_bytes + core->other_bytes +
           core->flight_pool.bytes + core->job_pool.bytes;
}

/* In steps, so that one flight's coming and going does not disturb the store. */
static bool is_charged(const struct core *core) {
    return core->charged - bytes_outside_store(core) < (size_t)2 * CHARGE_STEP;
}

static void charge_store(struct core *core) {
    size_t charged = (bytes_outside_store(core) / CHARGE_STEP + 1) * CHARGE_STEP;
    tierce__store_charge(core->store, (ptrdiff_t)charged - (ptrdiff_t)core->charged);
    core->charged = charged;
}

APART static void do_pending_work(struct core *core) {
    do {
        if (core->stirred) {
            core->stirred = false;
            tierce__members_check(core);
            tierce__wake_parked(core);
            tierce__check_flushes(core);
        }
        if (core->warm_bytes)
            tierce__warm_more(core);
        if (core_has_loads_to_start(core))
            tierce__guard_dispatch(core);
        if (core->wants_sync)
            tierce__sync_shards(core);
    } while (core->stirred);
}

void tierce__core_settle(struct core *core) {
    if (core->stirred || core->warm_bytes || !list_empty(&core->restless) || core->wants_sync)
        do_pending_work(core);
    if (UNLIKELY(!is_charged(core)) && core->store)
        charge_store(core);
}

static void enter_mode(struct core *core, tierce_mode mode) {
    if (mode != core->mode)
        tierce__notice(&core->notices, mode ? TIERCE_LOG_WARNING : TIERCE_LOG_INFO,
                       "the mode is %s", tierce_mode_name(mode));
    core->mode = mode;
    tierce__raise_floors(core);
    for (struct list *node = core->origins.next; node != &core->origins; node = node->next)
        origin_stir(CONTAINER_OF(node, tierce_origin, node));
}

static void on_mode_expired(struct timer *timer) {
    enter_mode(CONTAINER_OF(timer, struct core, mode_timer), TIERCE_MODE_NORMAL);
}

int tierce__set_mode(struct core *core, tierce_mode mode, int64_t for_ms) {
    if (!tierce_mode_name(mode))
        return tierce__fail(TIERCE_EINVAL, "there is no mode %d", (int)mode);
    if (for_ms < 0 || for_ms > TIERCE_MAX_TTL_MS)
        return tierce__fail(TIERCE_EINVAL, "a mode lasts from 1 ms to 365 days");
    enter_mode(core, mode);
    tierce__timer_stop(&core->mode_timer);
    if (mode != TIERCE_MODE_NORMAL)
        tierce__timer_set(&core->timers, &core->mode_timer,
                          core_now(core) + from_ms(for_ms ? for_ms : DEFAULT_MODE_MS));
    return TIERCE_OK;
}

void tierce__cancel(struct call *call) {
    if (call->ended)
        return;
    snprintf(call->error, sizeof call->error, "%s", tierce_result_text(TIERCE_ECANCELED));
    tierce__write_end(call, TIERCE_ECANCELED);
}

static void do_nothing(struct timer *timer) {
    (void)timer;
}

static void init_lists(struct core *core) {
    struct list *const lists[] = {&core->hub.changed, &core->hub.writable, &core->hungry,
                                  &core->origins,     &core->restless,     &core->live_flights,
                                  &core->parked,      &core->shards,       &core->writes,
                                  &core->flushes,     &core->ring_changes};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    tierce__repeats_init(&core->repeats, core, NULL);
    core->mode_timer.fire = on_mode_expired;
    core->warm_timer.fire = core->gathering.fire = do_nothing; /* the step's end does the work */
}

static struct block_pool pool_of(const struct core *core, size_t block_size) {
    int64_t most_bytes = min_i64((int64_t)(MOST_POOLED * block_size), (int64_t)core->share / 8);
    return (struct block_pool){.block_size = block_size, .most_bytes = (size_t)most_bytes};
}

static int take_options(struct core *core, const tierce_options *given) {
    tierce_options *options = &core->options;
    int result = tierce__options_resolve(TIERCE_SCOPE_CACHE, options, given);
    const char *channel = options->channel;
    options->channel = NULL;
    if (result < 0 || (result = tierce__check_name("namespace", options->key_namespace)) < 0)
        return result;
    if (channel && (!*channel || !options->redis))
        return tierce__fail(TIERCE_EINVAL, "channel is empty, or there is no Redis");
    if (channel && !(options->channel = strdup(channel)))
        return tierce__out_of_memory();
    core->namespace_size = 1 + (size_t)snprintf(core->key_namespace, sizeof core->key_namespace,
                                                "%s", options->key_namespace);
    core->max_lag = from_ms(options->max_lag_ms);
    core->share = (size_t)max_i64(options->memory_bytes / 10, LEAST_SHARE);
    core->notices.wanted = options->log;
    core->hub.timeout = from_ms(options->redis_timeout_ms);
    core->hub.poll_interval = min_i64(POLL_INTERVAL, core->max_lag / 4);
    return TIERCE_OK;
}

int tierce__core_start(struct core *core, const tierce_options *options, uint64_t seed) {
    init_lists(core);
    core->hub.timers = &core->timers;
    core->hub.notices = &core->notices;
    core->random = seed;
    core->flights.tally = core->spaces_by_name.tally = &core->other_bytes;
    rate_set(&core->absent_fills, ABSENT_FILLS_PER_SECOND);
    int result = take_options(core, options);
    if (result < 0)
        return result;

    core->flight_pool = pool_of(core, sizeof(struct flight) + USUAL_KEY_SIZE);
    core->job_pool = pool_of(core, sizeof(struct job) + sizeof(tierce_load *));
    size_t memory = (size_t)core->options.memory_bytes;
    size_t slots = TAG_SLOTS;
    while (slots * sizeof(struct mark) > memory / 64)
        slots /= 2;
    core->writer_name = random_next(&core->random);
    core->store_seed = random_next(&core->random);
    core->tag_mask = slots - 1;
    core->tag_marks = calloc(tag_mark_count(core), sizeof(struct mark));
    core->other_bytes += tag_mark_count(core) * sizeof(struct mark);
    core->store =
        tierce__store_new(&(struct store_config){.memory_bytes = memory,
                                                 .max_entries = (size_t)core->options.max_entries,
                                                 .seed = core->store_seed,
                                                 .is_dead = tierce__entry_is_dead,
                                                 .owner = core});
    if (!core->tag_marks || !core->store)
        return tierce__out_of_memory();
    tierce__log_keys_init(&core->log_keys, core->key_namespace);
    tierce__publish_confirmation(core);
    return core->options.redis ? tierce__members_start(core, core->options.redis) : TIERCE_OK;
}

void tierce__core_refuse(struct core *core) {
    core->closing = true;
    tierce__raise_floors(core);
    for (size_t i = 0; i < core->space_count; i++) {
        tierce__warm_stop(core->spaces[i]);
        tierce__filter_lose(core->spaces[i]);
    }
    tierce__end_flights(core, NULL);
    struct list *const waiting[] = {&core->writes, &core->flushes, &core->ring_changes};
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        while (!list_empty(waiting[i]))
            tierce__write_end(call_at(waiting[i]->next), TIERCE_QUEUED);
}

bool tierce__core_drained(const struct core *core) {
    for (const struct list *node = core->live_flights.next; node != &core->live_flights;
         node = node->next)
        if (expectation_open(&CONTAINER_OF(node, struct flight, live)->request.expectation))
            return false;
    for (const struct list *node = core->shards.next; node != &core->shards; node = node->next)
        if (shard_at(node)->debts.is_paying || expectation_open(&shard_at(node)->debts.takeover))
            return false;
    return !core->ring ||
           (!core->item_bytes && !tierce__repeats_pending(core, core->unshared_until));
}

size_t tierce__core_stop(struct core *core) {
    size_t unsent = 0;
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next)
        tierce__shard_stop(shard_at(node));
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next)
        unsent += tierce__outbox_free(shard_at(node));
    unsent += tierce__repeats_pending(core, core->unshared_until);
    tierce__repeats_free(&core->repeats);
    for (size_t i = 0; i < core->space_count; i++)
        tierce__repeats_free(&core->spaces[i]->repeats);
    return core->ring ? unsent : 0;
}

size_t tierce__core_abandon_loads(struct core *core) {
    for (struct list *node = core->origins.next; node != &core->origins; node = node->next) {
        tierce_origin *origin = CONTAINER_OF(node, tierce_origin, node);
        list_splice(&origin->ready, &origin->scans);
        for (struct list *job; (job = list_pop(&origin->ready));)
            tierce__job_returned(CONTAINER_OF(job, struct job, node), TIERCE_ECLOSED);
    }
    size_t count = 0;
    for (struct list *node = core->live_flights.next; node != &core->live_flights;
         node = node->next) {
        struct flight *flight = CONTAINER_OF(node, struct flight, live);
        if (!flight->load.job)
            continue;
        flight->references++;
        count++;
        tierce__load_complete(&flight->load, OUTCOME_ABANDONED, bytes_of(""));
    }
    return count;
}

void tierce__core_free_loads(struct core *core) {
    while (!list_empty(&core->live_flights))
        tierce__flight_release(CONTAINER_OF(core->live_flights.next, struct flight, live));
    pool_free(&core->flight_pool);
}

void tierce__core_free(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++)
        tierce__space_free(core->spaces[i]);
    for (struct list *node; (node = list_pop(&core->shards));)
        tierce__shard_free(shard_at(node));
    for (struct list *node; (node = list_pop(&core->origins));)
        free(CONTAINER_OF(node, tierce_origin, node));
    if (core->urls)
        explicit_bzero(core->urls, core->url_count * sizeof *core->urls);
    if (core->store)
        tierce__store_free(core->store);
    pool_free(&core->job_pool);
    tierce__ring_free(core->ring);
    tierce__map_free(&core->flights, NULL);
    tierce__map_free(&core->spaces_by_name, NULL);
    tierce__buffer_free(&core->batch);
    tierce__buffer_free(&core->notices.lines);
    free((char *)core->options.channel);
    free(core->urls);
    free(core->spaces);
    free(core->tag_marks);
}
