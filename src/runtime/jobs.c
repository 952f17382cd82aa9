/* Running a loader or a scanner on this thread. */
#include "core/filter/filter.h"
#include "runtime/cache.h"

static _Thread_local struct job *current_job __attribute__((tls_model("initial-exec")));

struct job *tierce__current_job(const struct core *core) {
    return current_job && current_job->space->core == core ? current_job : NULL;
}

NOINLINE static int run_batch(const struct job *job) {
    tierce_load *loads[MOST_BATCHED]; /* the loader may reorder its own copy */
    memcpy(loads, job->loads, job->count * sizeof(tierce_load *));
    return job->load_many(loads, job->count, job->user);
}

static void return_to(struct job *const *outer) {
    current_job = *outer;
}

int tierce__run_job(struct job *job, tierce_loader own, void *user) {
    AT_EXIT(return_to) __attribute__((unused)) struct job *const outer = current_job;
    current_job = job;
    if (job->scan)
        return tierce__scan_run(job->scan);
    if (job->load_many)
        return run_batch(job);
    tierce_id id = job->loads[0]->id;
    return (own ? own : job->load)(job->loads[0], id.data, id.size, own ? user : job->user);
}
