/* The oracle judges a history against the promises, and against what a user expects of a cache.
 *
 * A history is a list of events, in any order. As text, each is one line: its
 * kind, then `field=value` words. Blank lines and those that begin with # are
 * skipped, so the files of several processes may simply be joined. Times are
 * nanoseconds of one clock (CLOCK_MONOTONIC). Take `begin` before a call and
 * `end` after it; `end` defaults to `begin`. A node is a number from 1, and a
 * restarted process is a new node. A key is `space:id`, without blanks.
 *
 *   limits  max_lag_ms=5000 redis_timeout_ms=100 memory_bytes=67108864
 *           slack_ms=0        how late a timer or a clock reading may be
 *           overrun_ms=0      and how much later still a call may return, on a busy machine
 *           prompt_ms=0       P3's "few round trips" between healthy nodes; 0 leaves only max_lag
 *           recovery_ms=2000  how long after its end a fault still shows
 *           complete=0        1: no fault or load is left out, so more is judged: see court.h
 *           has_redis=1
 *           l1_holds_all=0    1: no copy is evicted for lack of room
 *           log_holds_all=0   1: no healthy node falls behind the start of the log
 *   space   name= ttl_ms=600000 absent_ttl_ms=30000 stale_ms=600000 (the longer window)
 *           second_delete_ms=1000 load_timeout_ms=2000 max_loads=16
 *           if_error_ms=600000 jitter_percent=15 refresh_ahead_percent=20 l1_ttl_ms=60000
 *           max_load_rate=0 breaker_failures=8 breaker_pause_ms=1000 outage_reloads=100
 *           origin=0          spaces with one number above 0 share their permits
 *           filter=0          1: it has a key filter
 *           loaderless=0      1: a miss is reported as absent
 *           followed=0        1: a feed invalidates it, so P11 binds each commit, and P4 is not
 * judged
 *
 * Those are the defaults, and 0 is "off". Every key's space must be declared.
 *
 *   commit      begin= end= name=KEY version= [absent=1] [tags=A,B]
 *               Versions of a key rise from 1, and before them the row is absent. A loader
 *               may see it from `begin`, and every loader does from `end`. Time 0: it has
 *               always been there. absent=1 deletes the row. Its loader names these tags.
 *   invalidate  node= begin= end= name=KEY result=
 *   set         node= begin= end= name=KEY version= result=     of a committed version
 *               [versioned=1: it gave that version to the cache]
 *   tag         node= begin= end= name=TAG result=
 *   clear       node= begin= end= name=SPACE_OR_MODULE result=
 *   flush       node= begin= end= result=
 *   sync        node= begin= end= result=
 *               A result is ok (the default), queued, overtaken, absent, or error, which also
 *               stands for a call that never returned. With at_once=1 a write holds on
 *               its node from `begin`: take that as an async call returns TIERCE_PENDING.
 *   read        node= begin= end= name=KEY result= version= source=l1|l2|origin|fallback
 *               [stale=1] [ttl_ms=] [timeout_ms=: or it was to be cancelled then]
 *               [lent=1: it ran a loader] [nested=1: a loader made it]
 *   load        node= begin= end= name=KEY version=    what it saw; 0 is absent
 *               [result=error] [unreachable=1: it could not reach the database]
 *               [free=1: it took no permit of its own: nested, or in a batch]
 *               [deadline=: from tierce_load_time_left_ms; without it, as if it had not queued]
 *               Without any load in the history, lifetimes are not judged.
 *   fault       kind= [node=: else all] begin= end=
 *     redis       Redis, or the way to it, was down, slow or changed
 *     outage      the node could reach no server at all; a `redis` fault goes with it
 *     origin      queries failed or were slow; with name=SPACE, only those of that space
 *     pause       the process did not run
 *     start, stop the process started; or it was closing, and gone at `end`
 *     split       nodes disagreed on a key's server: a failover, or a change of the ring
 *     lost        as split, and the node's writes of this time may be lost. They are missed
 *                 from `from=` (default: begin), and hold again from `healed=`, when a node
 *                 that saw them had reconnected (default: never).
 *     clock       the server's clock was stepped, or another took over
 *     overflow    the outbox collapsed into a clear, or repeated its last minute of writes
 *     bypass, cache_only, degraded    the mode
 *
 * A killed writer needs no event: a queued write binds other nodes only after a
 * later flush or `drained` of its node. These make the verdict stricter:
 *
 *   drained     node= begin=          its outbox was empty
 *   informed    node= from= begin= end=
 *               By `end` it had applied the log as of `begin`, with no gap since `from`.
 *   stored      begin= name=KEY version=    Redis took a record of this version
 *   memory      node= begin= bytes= [uncounted=: more than the node took from its budget] */
#ifndef TIERCE_ORACLE_H
#define TIERCE_ORACLE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "tierce.h"

enum event_kind {
    EVENT_COMMIT,
    EVENT_INVALIDATE,
    EVENT_SET,
    EVENT_TAG,
    EVENT_CLEAR,
    EVENT_FLUSH,
    EVENT_SYNC,
    EVENT_READ,
    EVENT_LOAD,
    EVENT_FAULT,
    EVENT_DRAINED,
    EVENT_INFORMED,
    EVENT_STORED,
    EVENT_MEMORY,
    EVENT_KINDS
};

enum fault_kind {
    FAULT_REDIS,
    FAULT_PAUSE,
    FAULT_SPLIT,
    FAULT_LOST,
    FAULT_CLOCK,
    FAULT_OVERFLOW,
    FAULT_BYPASS,
    FAULT_CACHE_ONLY,
    FAULT_DEGRADED,
    FAULT_OUTAGE,
    FAULT_ORIGIN,
    FAULT_START,
    FAULT_STOP,
};

/* In C a result is what the call returned, and a source a tierce_source. */
struct event {
    enum event_kind kind;
    enum fault_kind fault;
    const char *name, *tags;
    int64_t begin, end, version, deadline, from, healed, bytes, uncounted, ttl_ms;
    int node, result, source, timeout_ms;
    bool absent, stale, lent, free, at_once, nested, versioned, unreachable;
};

struct limits {
    int64_t max_lag_ms, redis_timeout_ms, memory_bytes, slack_ms, overrun_ms, prompt_ms,
        recovery_ms;
    bool complete, has_redis, l1_holds_all, log_holds_all;
};

struct space_rules {
    const char *name;
    int64_t ttl_ms, absent_ttl_ms, stale_ms, second_delete_ms, load_timeout_ms, max_loads, origin;
    int64_t if_error_ms, jitter_percent, refresh_ahead_percent, l1_ttl_ms;
    int64_t max_load_rate, breaker_failures, breaker_pause_ms, outage_reloads;
    bool filter, loaderless, followed;
};

struct limits limits_default(void);
struct space_rules space_rules_default(const char *name);

/* Each writes one line. */
void limits_print(FILE *to, const struct limits *limits);
void space_rules_print(FILE *to, const struct space_rules *rules);
void event_print(FILE *to, const struct event *event);

/* Not for several threads at once. Strings are copied. Out of memory ends the program. */
struct history *history_new(void);
void history_free(struct history *history);
void history_set_limits(struct history *history, const struct limits *limits);
void history_add_space(struct history *history, const struct space_rules *rules);
void history_add(struct history *history, const struct event *event);
void history_print(FILE *to, const struct history *history);

/* Adds the lines of a file. False at the first bad one, which is named in `report`. */
bool history_read(struct history *history, FILE *from, FILE *report);

struct judgement {
    size_t violations;
    const char
        *first; /* a promise such as "P3", a rule such as "waste", or "history" for nonsense */
    /* Reads that gave an answer, and those of them that an earlier write put to the test. */
    size_t answers, answers_after_writes;
    size_t ordered_changes; /* of contests in which no value was allowed to vanish */
};

/* Describes the first few violations in `report`, unless that is NULL. */
struct judgement oracle_judge(struct history *history, FILE *report);

#endif
