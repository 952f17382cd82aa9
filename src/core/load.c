/* A flight from the start of its load to its result. */
#include <stdio.h>

#include "core/call.h"
#include "core/core.h"
#include "core/filter.h"
#include "core/guard.h"
#include "core/lease.h"
#include "core/marks.h"
#include "core/spaces.h"

static void close_job_part(struct job *job) {
    if (--job->open)
        return;
    tierce_space *space = job->space;
    tierce__guard_release(job);
    if (job->load || job->load_many || job->scan)
        --*(job->revision == space->revision ? &space->jobs : &space->old_jobs);
    for (size_t i = 0; i < job->count; i++)
        tierce__flight_release(job->loads[i]->flight);
    space->core->other_bytes -= pool_cost(&space->core->job_pool, job->size);
    pool_give(&space->core->job_pool, job, job->size);
}

/* The call that lent its thread waits again, like the others. */
static void take_lender_back(struct flight *flight, struct job *job) {
    struct call *lender = job->lender;
    if (!lender)
        return;
    job->lender = NULL;
    lender->ended = false;
    list_remove(&lender->node);
    list_append(&flight->waiters, &lender->node);
}

static void on_fetch_abandoned(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    flight->origin->stats.origin_timeouts++;
    tierce__guard_release(flight->load.job);
    tierce__flight_end(flight);
}

static void on_overdue(struct timer *timer) {
    struct flight *flight = flight_of_timer(timer);
    struct job *job = flight->load.job;
    const char *why = "the load took longer than load_timeout";
    flight->overdue = true;
    flight->origin->stats.origin_timeouts++;
    tierce__health_note_overdue(job);
    /* One that spent its time in the queue says nothing of the origin. */
    if (core_now(flight->core) - job->started_at >= flight->origin->timeout / 2)
        tierce__health_note_failure(flight, why);
    while (!list_empty(&flight->waiters))
        tierce__give_up(call_at(flight->waiters.next), TIERCE_ETIMEDOUT, why);
}

void tierce__flight_start_loading(struct flight *flight, struct job *job) {
    struct core *core = flight->core;
    flight->state = FLIGHT_LOADING;
    flight->references++;
    flight->generation = core->generation;
    flight->load_began_at = core_now(core);
    flight->schema = flight->space->schema;
    if (flight->token) {
        struct record now = tierce__record_now(&flight->route, flight->schema);
        flight->era = now.era;
        flight->stamp = now.stamp;
    }
    tierce_load *load = &flight->load;
    *load = (tierce_load){.flight = flight,
                          .job = job,
                          .deadline = load->deadline,
                          .tags = {.data = load->tags.data, .capacity = load->tags.capacity}};
    job->loads[job->count++] = load;
    job->open++;
    flight->origin->stats.origin_loads++;
    if (job->fetched)
        flight_set_timer(flight, load->deadline + (core->ring ? core->hub.timeout : 0),
                         on_fetch_abandoned);
    else
        flight_set_timer(flight, load->deadline, on_overdue);
}

APART static void fill(struct flight *flight, const struct copy *copy) {
    struct record record = {
        .kind = copy->terms.absent ? RECORD_ABSENT : RECORD_LOADED,
        .version = copy->version,
        .life_ms = copy->terms.life_ms,
        .families = flight->load.families,
        .tags = {flight->load.tags.data, flight->load.tags.size},
        .value = {copy->value, copy->value_size},
    };
    /* Ids that do not exist are endless, and must not push real rows out of Redis. */
    bool kept = record.life_ms && (!copy->terms.absent ||
                                   rate_take(&flight->core->absent_fills, core_now(flight->core)));
    tierce__lease_fill(flight, kept ? &record : NULL);
}

static int succeed(struct flight *flight, bool absent, struct bytes value) {
    struct core *core = flight->core;
    tierce_space *space = flight->space;
    const tierce_load *load = &flight->load;
    int64_t life_ms = load->ttl_ms ? load->ttl_ms : tierce__draw_life_ms(space, absent);
    int64_t took_ms = core_now_ms(core) - flight->load_began_at / MILLISECOND;
    uint16_t slots[MOST_TAG_MARKS];
    struct copy copy = {
        .terms = {.generation = flight->generation,
                  .expires_at = core_now_ms(core) + life_ms,
                  .life_ms = life_ms,
                  .load_ms = (uint16_t)min_i64(took_ms, TERMS_NOT_LOADED_HERE),
                  .absent = absent},
        .value = value.data,
        .value_size = value.size,
        .tag_slots = slots,
        .tag_count = tierce__tag_slots(
            core, slots, (struct bytes){load->tags.data, load->tags.size}, load->families),
        .version = load->version,
    };
    tierce__set_checks(space, &copy.terms);
    bool overtaken = flight->overtaken || tierce__copy_is_void(space, &copy);
    if (!flight->overdue)
        tierce__health_note_success(flight->origin);
    if (!overtaken && !flight->detached) {
        if (life_ms)
            tierce__store_put(core->store, &flight->key, &copy);
        else
            tierce__store_remove(core->store, &flight->key);
        if (!absent && flight->checks_filter && space->filter)
            tierce__filter_found(space->filter, key_id(&flight->key));
    }
    if (!overtaken && flight->token)
        fill(flight, &copy);
    tierce__flight_deliver(flight, &copy, TIERCE_SOURCE_ORIGIN);
    tierce__flight_end(flight);
    return overtaken ? TIERCE_OVERTAKEN : TIERCE_OK;
}

static bool may_retry(const struct flight *flight, const struct job *job) {
    const tierce_origin *origin = flight->origin;
    return job->on_worker && !flight->overdue && !flight->detached && !flight->core->closing &&
           !flight->space->closed && flight->tries < origin->options.retries &&
           origin->queued[PRIORITY_NORMAL] + origin->queued[PRIORITY_OPTIONAL] +
                   origin->queued[PRIORITY_BACKGROUND] <=
               job->retried &&
           !tierce__health_breaker_open(origin);
}

static int fail(struct flight *flight, struct job *job, int result, const char *why,
                bool blames_origin) {
    flight->origin->stats.origin_failures++;
    if (blames_origin && may_retry(flight, job)) {
        flight->tries++;
        job->retried++;
        tierce__guard_enter(flight);
        return result;
    }
    if (blames_origin && !flight->overdue)
        tierce__health_note_failure(flight, why);
    tierce__flight_fail(flight, result, why);
    return result;
}

COLD static int conclude_badly(struct flight *flight, struct job *job, enum outcome outcome,
                               struct bytes data) {
    char why[ERROR_SIZE];
    int result = flight->load.spoiled;
    if (outcome == OUTCOME_FAILED || outcome == OUTCOME_REJECTED) {
        snprintf(why, sizeof why, "%.*s", (int)data.size, data.data);
        make_one_line(why);
        result = TIERCE_ELOAD;
    } else if (result < 0) {
        snprintf(why, sizeof why, "the loader's ttl or tag was refused: %s",
                 tierce_result_text(result));
    } else {
        snprintf(why, sizeof why, "the value has %zu bytes, and max_value is %zu", data.size,
                 (size_t)flight->core->options.max_value_bytes);
        result = TIERCE_ETOOBIG;
    }
    return tierce__fail(fail(flight, job, result, why, outcome == OUTCOME_FAILED), "%s", why);
}

static int conclude(struct flight *flight, struct job *job, enum outcome outcome,
                    struct bytes data) {
    bool good = (outcome == OUTCOME_VALUE || outcome == OUTCOME_ABSENT) && !flight->load.spoiled &&
                data.size <= (size_t)flight->core->options.max_value_bytes;
    /* A loader of the space's earlier options may have read another database. */
    if (good && flight->load.dataset && job->revision == flight->space->revision) {
        tierce__space_learn_dataset(flight->space, flight->load.dataset);
        flight->schema = flight->space->schema;
    }
    return good ? succeed(flight, outcome == OUTCOME_ABSENT, data)
                : conclude_badly(flight, job, outcome, data);
}

FLATTEN APART int tierce__load_complete(tierce_load *load, enum outcome outcome,
                                        struct bytes data) {
    struct flight *flight = load->flight;
    struct job *job = load->job;
    if (!job)
        return tierce__fail(TIERCE_EINVAL, "the load was completed already");
    load->job = NULL;
    take_lender_back(flight, job);
    if (outcome == OUTCOME_ABANDONED)
        tierce__flight_end(flight);
    int result =
        flight->state == FLIGHT_LOADING ? conclude(flight, job, outcome, data) : TIERCE_OVERTAKEN;
    close_job_part(job);
    return result;
}

void tierce__job_fail(struct job *job, const char *why) {
    for (size_t i = 0; i < job->count; i++)
        if (job->loads[i]->job == job)
            tierce__load_complete(job->loads[i], OUTCOME_FAILED, bytes_of(why));
}

FLATTEN APART void tierce__job_returned(struct job *job, int result) {
    struct call *lender = job->lender;
    if (job->scan) {
        tierce__filter_scanned(job->scan, result);
    } else if (result == TIERCE_PENDING && lender) {
        take_lender_back(job->loads[0]->flight, job);
        tierce__wait(lender, &(struct verdict){0});
    } else if (result != TIERCE_PENDING) {
        tierce__job_fail(job, result < 0 ? tierce_result_text(result)
                                         : "the loader returned without completing its load");
    }
    close_job_part(job);
}
