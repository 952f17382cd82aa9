/* The core's life, its mode, and the end of each step. */
#include "core/life.h"

#include <stdio.h>

#include "core/filter/filter.h"
#include "options/options.h"

enum { DEFAULT_MODE_MS = 15 * 60 * 1000, CHARGE_STEP = 4096, LEAST_SHARE = 16 * 1024 };
#define POLL_INTERVAL (250 * MILLISECOND)

/* In steps, so that one flight's coming and going does not disturb the store. */
static bool is_charged(const struct core *core) {
    return core->charged_bytes - core->held_bytes < (size_t)2 * CHARGE_STEP;
}

static void charge_store(struct core *core) {
    size_t charged = (core->held_bytes / CHARGE_STEP + 1) * CHARGE_STEP;
    tierce__store_charge(core->store, (ptrdiff_t)charged - (ptrdiff_t)core->charged_bytes);
    core->charged_bytes = charged;
}

NOINLINE static void do_pending_work(struct core *core) {
    do {
        if (core->needs_recheck) {
            core->needs_recheck = false;
            tierce__log_recheck(core);
            tierce__wake_parked(core);
            tierce__swaps_recheck(core);
            tierce__listings_recheck(core);
        }
        tierce__restart_reads(core);
        if (core->warm_bytes)
            tierce__warm_more(core);
        if (core_has_loads_to_start(core))
            tierce__origins_dispatch(core);
        if (core->needs_poll)
            tierce__log_poll(core);
    } while (core->needs_recheck || core->needs_room_check || !list_empty(&core->needs_restart));
}

void tierce__core_settle(struct core *core) {
    if (core->needs_recheck || core->needs_room_check || core->warm_bytes || core->needs_poll ||
        !list_empty(&core->needs_dispatch) || !list_empty(&core->needs_restart))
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
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        tierce__origin_recheck(origin);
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
    core->hub.key_namespace = core->key_namespace;
    core->has_redis = options->redis;
    core->max_lag = from_ms(options->max_lag_ms);
    core->share = (size_t)max_i64(options->memory_bytes / 10, LEAST_SHARE);
    core->notices.wanted = options->log;
    core->hub.timeout = from_ms(options->redis_timeout_ms);
    core->hub.poll_interval = min_i64(POLL_INTERVAL, core->max_lag / 4);
    return TIERCE_OK;
}

static void lose_filters(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++)
        tierce__filter_lose(core->spaces[i]);
}

int tierce__core_start(struct core *core, const tierce_options *options, uint64_t seed) {
    static const struct log_events events = {tierce__apply_here, lose_filters};
    struct list *const lists[] = {&core->hub.changed,    &core->hub.writable,  &core->origins,
                                  &core->needs_dispatch, &core->needs_restart, &core->needs_worker,
                                  &core->swaps.live,     &core->swaps.crowded, &core->listings};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    core->swaps.by_key.tally = &core->held_bytes;
    core->mode_timer.fire = on_mode_expired;
    core->hub.timers = &core->timers;
    core->hub.notices = &core->notices;
    core->random = seed;
    core->spaces_by_name.tally = &core->held_bytes;
    int result = take_options(core, options);
    if (result < 0)
        return result;

    size_t memory = (size_t)core->options.memory_bytes;
    size_t slots = TAG_SLOTS;
    while (slots * sizeof(struct mark) > memory / 64)
        slots /= 2;
    core->store_seed = random_next(&core->random);
    core->tag_mask = slots - 1;
    core->store =
        tierce__store_new(&(struct store_config){.memory_bytes = memory,
                                                 .max_entries = (size_t)core->options.max_entries,
                                                 .seed = core->store_seed,
                                                 .is_dead = tierce__entry_is_dead,
                                                 .owner = core});
    if (!tierce__tag_marks_start(core, &core->tag_marks) || !core->store ||
        !tierce__flights_start(core))
        return tierce__out_of_memory();
    return tierce__log_start(core, &events);
}

void tierce__core_refuse(struct core *core) {
    core->closing = true;
    tierce__raise_floors(core);
    lose_filters(core);
    for (size_t i = 0; i < core->space_count; i++) {
        tierce__warm_stop(core->spaces[i]);
        tierce__end_flights(core->spaces[i]);
    }
    tierce__swaps_refuse(core);
    tierce__listings_refuse(core);
    tierce__log_refuse(core);
}

bool tierce__core_drained(const struct core *core) {
    return !core->has_redis ||
           !(tierce__flights_await_redis(core) || tierce__log_unfinished(core).any);
}

size_t tierce__core_stop(struct core *core) {
    return core->log && core->has_redis ? tierce__log_stop(core) : 0;
}

void tierce__core_free(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++) {
        tierce__warm_stop(core->spaces[i]);
        tierce__filter_free(core->spaces[i]);
        free((char *)core->spaces[i]->options.fallback);
        free(core->spaces[i]);
    }
    if (core->log)
        tierce__log_free(core);
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        tierce__origin_free(origin);
    if (core->store)
        tierce__store_free(core->store);
    tierce__map_free(&core->spaces_by_name, NULL);
    tierce__map_free(&core->swaps.by_key, NULL);
    tierce__buffer_free(&core->notices.lines);
    free((char *)core->options.channel);
    free(core->spaces);
    tierce__tag_marks_free(core, &core->tag_marks);
}
