/* Jobs, and the permits that they hold. */
#include "core/origin/private.h"

static size_t size_of(size_t capacity) {
    return sizeof(struct job) + capacity * sizeof(tierce_load *);
}

struct job *tierce__job_new(struct account *account, size_t capacity, bool uses_callbacks) {
    tierce_origin *origin = &account->guard->origin;
    tierce_space *space = account->space;
    struct job *job = pool_take(&guard_of(origin)->job_pool, size_of(capacity));
    if (!job)
        return NULL;
    *job = (struct job){.origin = origin,
                        .account = account,
                        .space = space,
                        .user = space->options.user,
                        .started_at = core_now(space->core),
                        .revision = space->revision,
                        .uses_callbacks = uses_callbacks,
                        .capacity = capacity};
    space->jobs += uses_callbacks;
    guard_of(origin)->stats.origin_calls += capacity > 0;
    return job;
}

void tierce__job_take_permit(struct job *job) {
    struct guard *guard = guard_of(job->origin);
    assert(!job->has_permit && guard->health.running < (size_t)job->origin->options.max_loads);
    job->has_permit = true;
    guard->health.running++;
    guard->busy_accounts += !job->account->health.running++;
    guard->permit_taken_at = core_now(job->origin->core);
}

void tierce__job_give_to_worker(struct job *job) {
    tierce_origin *origin = job->origin;
    tierce__job_take_permit(job);
    job->on_worker = true;
    list_append(&origin->ready, &job->node);
    if (!list_linked(&origin->needs_worker))
        list_append(&origin->core->needs_worker, &origin->needs_worker);
}

void tierce__job_enqueue_scan(struct job *job) {
    list_append(&guard_of(job->origin)->scans, &job->node);
    tierce__origin_recheck(job->origin);
}

void tierce__job_return_permit(struct job *job) {
    struct guard *guard = guard_of(job->origin);
    if (!job->has_permit)
        return;
    job->has_permit = false;
    guard->health.running--;
    guard->health.overdue -= job->overdue;
    guard->busy_accounts -= !--job->account->health.running;
    job->account->health.overdue -= job->overdue;
    int64_t duration = core_now(job->origin->core) - job->started_at;
    if (job->count)
        tierce__count_duration(job, duration);
    if (job->count && !job->overdue) {
        note_duration(job->account, duration);
        job->account->finished_at = core_now(job->origin->core);
    }
    if (queued_in_all(guard) || !list_empty(&guard->scans))
        tierce__origin_recheck(job->origin);
}

void tierce__job_free(struct job *job) {
    tierce_space *space = job->space;
    list_remove(&job->node);
    tierce__job_return_permit(job);
    *(job->revision == space->revision ? &space->jobs : &space->old_jobs) -= job->uses_callbacks;
    pool_give(&guard_of(job->origin)->job_pool, job, size_of(job->capacity));
}

struct job *tierce__origin_take_unstarted(tierce_origin *origin) {
    list_splice(&origin->ready, &guard_of(origin)->scans);
    struct list *node = list_pop(&origin->ready);
    return node ? CONTAINER_OF(node, struct job, node) : NULL;
}
