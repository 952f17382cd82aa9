/* The ways in which a read ends. */
#include "base/value.h"
#include "core/read/private.h"

enum { LEAST_SHARED = 4096 }; /* bytes */

struct shared_value {
    atomic_size_t holders;
    const char *source;
    size_t size;
    char data[];
};

static void let_go(struct shared_value **shared) {
    if (*shared && atomic_fetch_sub(&(*shared)->holders, 1) == 1)
        free(*shared);
    *shared = NULL;
}

void tierce__begin_sharing(const struct flight *flight) {
    flight->core->flights->shares = flight->waiters.next != flight->waiters.prev;
}

void tierce__end_sharing(const struct flight *flight) {
    flight->core->flights->shares = false;
    let_go(&flight->core->flights->shared);
}

NOINLINE static bool share(struct read *read, const struct copy *copy) {
    struct shared_value **shared = &read->call.core->flights->shared;
    if (*shared && (*shared)->source != copy->value)
        let_go(shared);
    if (!*shared && (*shared = malloc(sizeof **shared + copy->value_size))) {
        **shared = (struct shared_value){1, copy->value, copy->value_size};
        memcpy((*shared)->data, copy->value, copy->value_size);
    }
    if ((read->shared = *shared))
        atomic_fetch_add(&read->shared->holders, 1);
    return read->shared;
}

void tierce__read_finish(struct read *read) {
    const struct shared_value *shared = read->shared;
    if (shared && !tierce__value_assign(read->value, (struct bytes){shared->data, shared->size})) {
        read->call.result = TIERCE_ENOMEM;
        strcpy(read->call.error, "out of memory for the value");
    }
    let_go(&read->shared);
}

void tierce__answer_error(struct read *read, int result, const char *why) {
    read->space->stats.errors++;
    tierce__call_fail(&read->call, result, "%s %s: %s", read->space->name,
                      tierce__quote(read->key.id, read->key.id_len).text, why);
}

void tierce__answer(struct read *read, const struct copy *copy, tierce_source source, bool stale) {
    tierce_value *value = read->value;
    bool shares = copy->value_size >= LEAST_SHARED && read->call.core->flights->shares;
    if (shares ? !share(read, copy)
               : !tierce__value_assign(value, (struct bytes){copy->value, copy->value_size})) {
        tierce__answer_error(read, TIERCE_ENOMEM, "out of memory for the value");
        return;
    }
    int64_t left_ms = copy->terms.expires_at - core_now_ms(read->call.core);
    value->source = source;
    value->stale = stale;
    value->ttl_ms = max_i64(left_ms, 0);
    value->age_ms = max_i64(copy->terms.life_ms - left_ms, 0);

    tierce_snapshot *stats = &read->space->stats;
    uint64_t *const counters[] = {&stats->l1_hits, &stats->l2_hits, &stats->origin_answers,
                                  &stats->fallbacks};
    ++*counters[source];
    stats->stale += stale;
    stats->absent += copy->terms.absent;
    tierce__call_end(&read->call, copy->terms.absent ? TIERCE_ABSENT : TIERCE_OK);
}

static void answer_miss(struct read *read, int result) {
    value_empty(read->value);
    read->space->stats.misses++;
    tierce__call_end(&read->call, result);
}

void tierce__answer_busy(struct read *read) {
    bool lacks_permit = !read->flight || read->flight->state == FLIGHT_QUEUED;
    snprintf(read->call.error, sizeof read->call.error, "%s",
             tierce_result_text(lacks_permit ? TIERCE_FULL : TIERCE_BUSY));
    answer_miss(read, lacks_permit && read->refreshes ? TIERCE_FULL : TIERCE_BUSY);
}

void tierce__answer_filtered(struct read *read) {
    value_empty(read->value);
    read->space->stats.filtered++;
    read->space->stats.absent++;
    tierce__call_end(&read->call, TIERCE_ABSENT);
}

/* An expired copy stands in for a load. To a read that cannot load, the key has simply expired. */
NOINLINE bool tierce__answer_stale(struct read *read, const struct verdict *verdict) {
    if (!verdict->if_error || read->call.core->mode == TIERCE_MODE_BYPASS ||
        (verdict->expired && !verdict->while_refresh && !can_load(read)))
        return false;
    entry_touch(verdict->entry);
    tierce__allow_stale_hits(read->space, verdict);
    tierce__answer(read, &verdict->copy, TIERCE_SOURCE_L1, true);
    return true;
}

bool tierce__answer_from_l1(struct read *read) {
    struct verdict verdict = tierce__judge(read->space, &read->key);
    if (verdict.standing != COPY_FRESH || read->call.core->mode == TIERCE_MODE_BYPASS)
        return tierce__answer_stale(read, &verdict);
    tierce__answer(read, &verdict.copy, TIERCE_SOURCE_L1, false);
    return true;
}

NOINLINE void tierce__give_up(struct read *read, int result, const char *why) {
    struct copy fallback = {.terms.expires_at = core_now_ms(read->call.core),
                            .value = read->space->options.fallback,
                            .value_size = read->space->options.fallback_size};
    if (result != TIERCE_ECLOSED && tierce__answer_from_l1(read))
        return;
    if (result != TIERCE_ECLOSED && fallback.value)
        tierce__answer(read, &fallback, TIERCE_SOURCE_FALLBACK, false);
    else
        tierce__answer_error(read, result, why);
}

NOINLINE void tierce__answer_nothing(struct read *read, bool outage) {
    struct verdict verdict = tierce__judge(read->space, &read->key);
    if (!(verdict.while_refresh || outage) || !tierce__answer_stale(read, &verdict))
        answer_miss(read, read->role == ROLE_PEEK ? TIERCE_MISS : TIERCE_ABSENT);
}

static void on_timeout(struct timer *timer) {
    struct read *read = CONTAINER_OF(timer, struct read, call.timer);
    struct core *core = read->call.core;
    if (tierce__answer_from_l1(read))
        return;
    if (core_now(core) < read->deadline) /* the soft timeout, and the stale copy has gone */
        tierce__timer_set(&core->timers, timer, read->deadline);
    else if (read->role == ROLE_FETCH)
        tierce__answer_busy(read);
    else if (read->role == ROLE_PEEK)
        answer_miss(read, TIERCE_MISS);
    else if (!read->flight)
        tierce__give_up(read, TIERCE_ESHED,
                        "more keys are being read at once than `memory` allows");
    else
        tierce__give_up(read, TIERCE_ETIMEDOUT, "no value before the deadline");
}

void tierce__limit_wait(struct read *read, const struct verdict *verdict) {
    int64_t soft_timeout = from_ms(read->space->options.soft_timeout_ms);
    int64_t at = read->deadline;
    if (verdict->if_error && soft_timeout)
        at = min_i64(at, read->joined_at + soft_timeout);
    if (read->has_copy) /* it waits for the lease, and no longer */
        at = min_i64(at, read->joined_at + read->call.core->hub.timeout);
    read->call.timer.fire = on_timeout;
    timer_set_by(&read->call.core->timers, &read->call.timer, at);
}
