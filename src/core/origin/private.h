#ifndef TIERCE_ORIGIN_PRIVATE_H
#define TIERCE_ORIGIN_PRIVATE_H

#include "base/buffer.h"
#include "base/pool.h"
#include "base/rate.h"
#include "core/origin/origin.h"

/* An origin has one of these, and so has each space on it. */
struct health {
    tierce_origin *origin;
    const char *kind, *name; /* for the log: "origin" or "space" */
    size_t running, overdue; /* jobs with a permit */

    int64_t failures;     /* in a row */
    uint64_t last_failed; /* the key's hash */
    int64_t next_trial_at;

    bool degraded;
    int64_t overloaded_since, overloaded_at;
    struct timer recovery;
};

struct guard {
    tierce_origin origin;
    tierce_snapshot stats;
    struct health health;
    struct list accounts;
    size_t open_accounts, busy_accounts; /* of spaces that load here now, and that hold a permit */
    int64_t permit_taken_at;
    struct block_pool job_pool;

    struct list needs_dispatch, scans;
    struct list turns[PRIORITIES]; /* the accounts with loads of that priority, next first */
    size_t queued[PRIORITIES];
    struct rate load_rate, outage_rate;
    struct timer rate_timer, reload_timer;
};

struct account_queue {
    struct list turn, applicants;
    struct account *account;
    double calls;
};

struct last_failure {
    int64_t at;
    bool is_unreachable;
    bool is_latest; /* no load has gone well since */
    struct buffer why, id;
};

struct pace {
    int64_t recent; /* the mean duration of the last loads */
    int64_t normal; /* the same over a longer time, without those that were much slower */
    int64_t slow;   /* of the slow ones */
    int64_t first_slow_at, last_slow_at;
    int slowness; /* rises with each slow load, and falls with each other */
    bool is_slow;
};

struct reload_tally {
    int64_t period;                  /* the number of the current one */
    uint64_t reloads[2], changes[2]; /* in that, and in the one before */
    int64_t logged_at;
    struct buffer changed_id;
};

struct symptoms {
    struct pace pace;
    struct last_failure failure;
    int64_t limited_at; /* when a load last lacked a permit */
    struct reload_tally tally;
};

struct account {
    struct list node;
    struct guard *guard;
    tierce_space *space;
    bool is_open;
    struct health health;
    int64_t usual_duration, finished_at; /* of its loads */
    struct account_queue queues[PRIORITIES];
    struct symptoms symptoms;
};

static inline struct guard *guard_of(const tierce_origin *origin) {
    return CONTAINER_OF(origin, struct guard, origin);
}

static inline size_t queued_in_all(const struct guard *guard) {
    return guard->queued[PRIORITY_NORMAL] + guard->queued[PRIORITY_OPTIONAL] +
           guard->queued[PRIORITY_BACKGROUND];
}

static inline bool breaker_is_open(const struct health *health) {
    int64_t most = health->origin->options.breaker_failures;
    return most && health->failures >= most;
}

/* True while its own query is the trouble, as far as can be told. */
static inline bool is_troubled(const struct account *account) {
    return account->health.overdue || account->health.failures;
}

static inline void note_duration(struct account *account, int64_t duration) {
    account->usual_duration +=
        (min_i64(duration, account->space->timeout) - account->usual_duration) / 8;
}

/* ---- symptoms.c ---- */

void tierce__count_duration(const struct job *job, int64_t duration);
void tierce__symptoms_free(struct symptoms *symptoms);

/* ---- cause.c ---- */

/* Writes an error without what may be private or differ from key to key: the id, quoted text and
 * words with a digit. */
void tierce__cause_of(char *cause, size_t capacity, struct bytes error, struct bytes id);

/* ---- shares.c: how spaces share the permits ---- */

/* True if the space may not take another permit, even if the origin has one free. */
bool tierce__has_its_share(const struct account *account);

/* True if more is queued ahead of a load of this priority than can start in time. */
bool tierce__queue_is_too_long(const struct account *account, enum priority priority);

#endif
