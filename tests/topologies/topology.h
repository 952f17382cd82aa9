/* What the cases on several servers share. */
#ifndef TIERCE_TOPOLOGY_H
#define TIERCE_TOPOLOGY_H

#include "fixture.h"
#include "oracle.h"

struct text {
    char text[1024];
};

struct text text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define assert_runs(redis, ...)                                                                    \
    (lab_redis_run(redis, __VA_ARGS__) ? (void)0                                                   \
                                       : check_contains(tierce_error(), "OK", __FILE__, __LINE__))

/* Returns once the replica has all that the primary had at the call. */
void await_replica(const struct lab_redis *primary, const struct lab_redis *replica);

/* The replica keeps its data, and gets no more. */
void stop_replication(const struct lab_redis *replica);

/* Caches v1 of "1" in 100 spaces, calls `diverge`, changes and invalidates them all, and calls
 * `lose`, which brings the old records back. No node may then give one as fresh. */
void assert_lost_writes_stay_void(struct fixture *f, void (*diverge)(void *servers),
                                  void (*lose)(void *servers), void *servers);

/* Fills L2, calls `upheaval`, and expects the records still to be hits. */
void assert_l2_stays_warm(struct fixture *f, void (*upheaval)(void *servers), void *servers);

/* ---- Steady reads and writes on three nodes, judged by the simulation's oracle ---- */

#define TRAFFIC_KEYS 48 /* ids "0" and so on */

/* Shortens the fixture's timeouts, and opens the nodes. */
struct traffic *traffic_start(struct fixture *f);

/* Lets it run for at least this long, and until every node has read and written. */
void traffic_run(struct traffic *traffic, int64_t ms);

/* Tells the oracle of a fault that lasts from now... */
void traffic_expect(struct traffic *traffic, enum fault_kind fault);

/* ...until every node is back on Redis and has an empty outbox, which this waits for. */
void traffic_settle(struct traffic *traffic);

/* Settles, stops, and fails the case for any violation or failed read. */
void traffic_finish(struct traffic *traffic);

#endif
