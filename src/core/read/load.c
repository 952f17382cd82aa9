/* What a driver reports of a job: each load as it is completed, and the return of the loader. */
#include "core/read/private.h"

static void close_job_part(struct job *job) {
    assert(job->open);
    if (--job->open)
        return;
    for (size_t i = 0; i < job->count; i++)
        tierce__flight_release(flight_of_load(job->loads[i]));
    tierce__job_free(job);
}

/* The read that lent its thread waits again, like the others. */
static void take_lender_back(struct job *job) {
    struct read *lender = job->lender;
    if (!lender)
        return;
    job->lender = NULL;
    lender->call.ended = false;
    list_remove(&lender->call.node);
    list_append(&flight_of_load(job->loads[0])->waiters, &lender->call.node);
}

FLATTEN NOINLINE int tierce__load_complete(tierce_load *load, enum outcome outcome,
                                           struct bytes data) {
    struct flight *flight = flight_of_load(load);
    struct job *job = load->job;
    if (!job)
        return tierce__fail(TIERCE_EINVAL, "the load was completed already");
    load->job = NULL;
    take_lender_back(job);
    if (outcome == OUTCOME_ABANDONED)
        tierce__flight_end(flight);
    int result = flight->state == FLIGHT_DONE
                     ? tierce__fail(TIERCE_OVERTAKEN,
                                    "not stored, because the load took longer than load_timeout")
                     : tierce__flight_loaded(flight, job, outcome, data);
    close_job_part(job);
    return result;
}

void tierce__load_fall_back(tierce_load *load, struct bytes why, struct read *read) {
    struct flight *flight = flight_of_load(load);
    flight->references++;
    read->role = ROLE_FETCH;
    read->space = flight->space;
    read->key = flight->key;
    tierce__load_complete(load, OUTCOME_FAILED, why);
    if (tierce__call_begin(&read->call, flight->core, flight->space))
        tierce__give_up(read, TIERCE_ELOAD, why.data);
    tierce__flight_release(flight);
}

void tierce__job_fail(struct job *job, const char *why) {
    for (size_t i = 0; i < job->count; i++)
        if (job->loads[i]->job == job)
            tierce__load_complete(job->loads[i], OUTCOME_FAILED, bytes_of(why));
}

FLATTEN NOINLINE void tierce__job_returned(struct job *job, int result) {
    if (job->scan) {
        tierce__scan_returned(job->scan, result);
        return;
    }
    if (result != TIERCE_PENDING) {
        tierce__job_fail(job, result < 0 ? tierce_result_text(result)
                                         : "the loader returned without completing its load");
    } else if (job->lender) {
        tierce__limit_wait(job->lender, &(struct verdict){0});
        take_lender_back(job);
    }
    close_job_part(job);
}

size_t tierce__abandon_loads(struct core *core) {
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        for (struct job *job; (job = tierce__origin_take_unstarted(origin));)
            tierce__job_returned(job, TIERCE_ECLOSED);
    size_t count = 0;
    LIST_EACH (struct flight, flight, &core->flights->live, live) {
        if (!flight->load.job)
            continue;
        flight->references++;
        count++;
        tierce__load_complete(&flight->load, OUTCOME_ABANDONED, bytes_of(""));
    }
    return count;
}
