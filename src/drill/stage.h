/* One playing of a plan, in memory that the director and its node processes share. */
#ifndef TIERCE_DRILL_STAGE_H
#define TIERCE_DRILL_STAGE_H

#include "base/error.h"
#include "drill/latency.h"
#include "drill/plan.h"
#include "lab/lab.h"

typedef _Atomic int64_t counter;

/* What one node has seen. */
struct tally {
    /* Its reads. */
    counter errors, related_errors, wrong, stale;
    counter real_reads, real_l1_hits;
    counter waited;     /* for the first query */
    counter pool_waits; /* for a connection to Redis */
    counter longest_call;
    counter shed[2], first_shed[2]; /* in the required and the optional space */

    /* Its queries, as the database saw them. */
    counter queries, troubled_queries, ids, running, peak;

    /* Its cache, sampled as the traffic runs. */
    counter redis_up, redis_reads, filter_bytes;
    counter breaker_opened, redis_reads_while_open;
    counter degraded, last_degraded;

    counter real_refused, new_refused;
};

enum { LIFETIME_STEPS = 100 };

struct outage {
    int64_t length, recovery, time_after;
    int64_t most_ids_during, most_ids_after; /* of any one node */
};

struct stage {
    const struct plan *plan;
    const struct client *client;
    char database[PATH_MAX];
    char redis_url[64];
    int redis_port;

    /* The director's own. */
    struct lab_redis *redis;
    struct lab_relay *relay;
    pid_t nodes[NODES];
    struct outage outage;
    int64_t slow_from, slow_until;

    /* The director gives a cue once every node has arrived for it. */
    counter arrivals, cues;
    char failure[ERROR_SIZE];
    atomic_flag failed;

    counter start;
    atomic_bool measuring, troubled;
    counter query_ms, running, peak, first_query_end;
    counter first_expiry, lifetimes[LIFETIME_STEPS + 1]; /* of warmed keys, in % of the ttl */
    struct latency latency;
    struct latency healthy_latency[2]; /* of the first space, in calm and in trouble */
    struct tally tallies[NODES];
};

/* Plays the plan in `folder` and adds its figures. False sets tierce_error. */
bool stage_play(const struct plan *plan, const struct client *client, const char *folder,
                json_t *figures);

/* Until this long after the traffic's start. */
void stage_sleep_until(const struct stage *stage, int64_t ms);

/* Over the nodes: TOTAL(stage, errors). */
#define TOTAL(stage, field) stage_total(stage, offsetof(struct tally, field))
#define HIGHEST(stage, field) stage_highest(stage, offsetof(struct tally, field))
int64_t stage_total(const struct stage *stage, size_t offset);
int64_t stage_highest(const struct stage *stage, size_t offset);

static inline void counter_raise(counter *highest, int64_t value) {
    int64_t seen = *highest;
    while (value > seen && !atomic_compare_exchange_weak(highest, &seen, value)) {
    }
}

/* Zero means that there was none yet. */
static inline void counter_lower(counter *earliest, int64_t time) {
    int64_t seen = *earliest;
    while ((!seen || time < seen) && !atomic_compare_exchange_weak(earliest, &seen, time)) {
    }
}

#endif
