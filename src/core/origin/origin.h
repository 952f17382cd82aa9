/* An origin is a database, or whatever else loaders call. This part protects it with permits, a
 * rate limit, a queue and breakers. It knows nothing of Redis or of L1.
 *
 * Each space has an account at its origin, with its own queue, load times and breaker. So a space
 * whose query fails or hangs does not fail the others. */
#ifndef TIERCE_ORIGIN_H
#define TIERCE_ORIGIN_H

#include "core/shared/core.h"

struct tierce_origin {
    /* Read by hits: `outage_reloads` allows no reload just now. */
    _Alignas(CACHE_LINE) atomic_bool reloads_spent;

    _Alignas(CACHE_LINE) struct core *core;
    struct list node, needs_worker;
    char name[NAME_SIZE];
    tierce_origin_options options;
    struct list ready;              /* jobs that hold a permit, and wait for a worker */
    struct loader_threads *workers; /* belongs to runtime/ */
};

tierce_origin *tierce__origin_new(struct core *core, const char *name); /* NULL without memory */
void tierce__origin_configure(tierce_origin *origin, const tierce_origin_options *options);
void tierce__origin_free(tierce_origin *origin);
void tierce__origin_stats(const tierce_origin *origin, tierce_snapshot *snapshot); /* adds to it */

/* Moves the space to that origin. False without memory. */
bool tierce__origin_join(tierce_origin *origin, tierce_space *space);
void tierce__origin_part(tierce_space *space);               /* as it closes */
bool tierce__breaker_is_open(const struct account *account); /* the space's own */

/* ---- The queue ---- */

enum priority { PRIORITY_NORMAL, PRIORITY_OPTIONAL, PRIORITY_BACKGROUND, PRIORITIES };

/* A load that wants a permit. */
struct applicant {
    struct list place;
    tierce_origin *origin;
    struct account *account;
    enum priority priority;
    double cost;   /* in calls of the loader */
    bool is_trial; /* it may pass an open breaker */
    /* It must leave the queue. Unless it is refused, it may take a permit. */
    void (*decided)(struct applicant *applicant, const char *refusal);
};

/* Why the load should not even queue, or NULL. `has_permit`: it can run on another load's. */
const char *tierce__origin_refusal(struct applicant *applicant, bool has_permit);
/* Changes nothing, and is false at any doubt. */
bool tierce__origin_would_admit(const struct applicant *applicant);

/* True if a load may skip the queue and take a permit at once. */
bool tierce__origin_take_turn(struct account *account);

void tierce__origin_enqueue(struct applicant *applicant);
void tierce__origin_leave(struct applicant *applicant);

/* Has the queue looked at again, at the end of this step. */
void tierce__origin_recheck(tierce_origin *origin);
void tierce__origins_dispatch(struct core *core);

bool tierce__origin_is_busy(const struct account *account); /* readers are queued ahead of it */
bool tierce__origin_take_outage_reload(tierce_origin *origin);

/* ---- Jobs ---- */

enum { MOST_BATCHED = 1024 }; /* the top of max_batch */

/* One call of a loader or of a scanner. */
struct job {
    struct list node;
    tierce_origin *origin;
    struct account *account;
    tierce_space *space;
    tierce_loader load;
    tierce_batch_loader load_many; /* used in place of `load` if set */
    tierce_scan *scan;             /* or this is run */
    void *user;
    void *thread_data;   /* belongs to runtime/ */
    struct read *lender; /* whose thread runs it */
    struct job *parent;  /* whose loader made that read */
    int64_t started_at;
    uint32_t revision; /* of the space's options */
    size_t open;       /* loads not completed, plus one until the loader returns */
    bool on_worker, fetched, overdue, has_permit, uses_callbacks, has_failed;
    size_t retried; /* its own loads that are back in the queue */
    size_t capacity, count;
    tierce_load *loads[];
};

/* With room for that many loads; a scan has none. NULL without memory. */
struct job *tierce__job_new(struct account *account, size_t capacity, bool uses_callbacks);
void tierce__job_take_permit(struct job *job);
void tierce__job_give_to_worker(struct job *job); /* with a permit */
void tierce__job_enqueue_scan(struct job *job);   /* behind all loads */
void tierce__job_return_permit(struct job *job);  /* if it still has one */
void tierce__job_free(struct job *job);

/* A job that has not begun and never will, as the cache closes; NULL after the last. */
struct job *tierce__origin_take_unstarted(tierce_origin *origin);

/* ---- Health ---- */

/* True while stale copies are served at once, and optional spaces do not load. */
bool tierce__origin_is_sparing(const struct account *account);
/* True while a breaker is open and no trial is due. */
bool tierce__origin_is_resting(const struct account *account);
int64_t tierce__origin_usual_duration(const struct account *account);
size_t tierce__origin_running(const tierce_origin *origin);

/* True if a failed load of this job may be tried again. */
bool tierce__origin_may_retry(const struct job *job, unsigned tries);

void tierce__origin_note_success(struct account *account);
/* A failure counts against the space, unless the origin could not be reached at all. */
void tierce__origin_note_failure(struct account *account, bool unreachable, uint64_t key_hash,
                                 const char *why);
void tierce__origin_note_overdue(struct job *job);
void tierce__origin_note_overload(struct account *account);

/* ---- Symptoms: what operators are told of a space's loads. They steer nothing. ---- */

enum load_failure { LOAD_FAILED, LOAD_UNREACHABLE, LOAD_TIMED_OUT };
void tierce__count_load(struct job *job);
COLD void tierce__count_failure(struct job *job, enum load_failure failure, struct bytes id,
                                const char *why);
/* For a load that found the value that was cached, and for one that found another. */
void tierce__count_reload(struct account *account);
void tierce__count_unannounced(struct account *account, struct bytes id);

bool tierce__loads_are_failing(const struct account *account);
bool tierce__loads_are_slow(const struct account *account);
void tierce__describe_symptoms(const struct account *account, tierce_space_info *info);

#endif
