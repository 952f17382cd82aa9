/* A history, sorted for judging. Each oracle_*.c judges what its name says. */
#ifndef TIERCE_COURT_H
#define TIERCE_COURT_H

#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "history.h"

typedef ARRAY(const struct event *) events;

/* A write, or its second delete. */
struct write {
    const struct event *call;
    int64_t covers;  /* the commits that every loader saw by then */
    int64_t here;    /* from then it holds on its node */
    int64_t reached; /* by then Redis had it */
    int64_t
        taken_over; /* by then another node has sent this second delete, if all are well; or 0 */
};

typedef ARRAY(struct write) writes;

struct key {
    struct space_rules space; /* without a name if it has none */
    events commits, sets, loads, reads;
    writes writes;
};

struct court {
    const struct history *history;
    const struct limits *limits;
    int64_t slack, overrun, max_lag;
    struct key *keys; /* by the number of their name */
    writes marks;
    events all[EVENT_KINDS]; /* by their beginning */
    FILE *report;
    struct judgement judgement;
};

#define LATEST_TAKEOVER (2500 * MILLISECOND) /* of a second delete whose writer has gone */
#define LOOKING_AGAIN (25 * MILLISECOND)     /* of a node that waits for another */

#define KIND(fault) (1U << (fault))
#define SPLITS (KIND(FAULT_SPLIT) | KIND(FAULT_LOST))
#define TROUBLE (SPLITS | KIND(FAULT_REDIS) | KIND(FAULT_PAUSE))

void court_convict(struct court *court, const char *promise, const char *why,
                   const struct event *event, const struct event *against);

/* When the faults of these kinds that touch the node between two times stop showing, or 0. */
int64_t court_troubled_until(const struct court *court, unsigned kinds, int node, int64_t begin,
                             int64_t end, int64_t lingering);

/* The same for TROUBLE and the recovery from it, and for one kind during an event. */
bool court_was_troubled(const struct court *court, int node, int64_t begin, int64_t end);
bool court_was_in(const struct court *court, enum fault_kind kind, const struct event *event);

/* A short log may lose the keys whose second deletes a node left behind. Their space is cleared. */
bool court_may_clear_for_lost_keys(const struct court *court, int64_t begin, int64_t end);

/* Adds the write to the list, and its second delete if it has one. */
void court_note_write(struct court *court, const struct event *call, writes *list);

/* When the write had reached Redis, as far as something that ended at `time` is concerned. */
int64_t court_reached_for(const struct court *court, const struct write *write, int64_t time);

bool commit_has_tag(const struct event *commit, const char *tag);

/* The earliest that the flight of a load or a read can have looked for its key. */
int64_t court_began(const struct court *court, const struct event *event);

/* LATER_WRITES leaves out the `set` that began at `begin`. */
enum counted_writes { ALL_WRITES, LATER_WRITES, ALL_BUT_SETS, ALL_BUT_VERSIONED_SETS };

/* True if a write to the event's key may have taken effect on its node between two times. */
bool court_was_written(const struct court *court, const struct event *event, int64_t begin,
                       int64_t end, enum counted_writes counted);

/* True for two events of one node at one origin. */
bool court_share_permits(const struct court *court, const struct event *a, const struct event *b);

void court_judge_read(struct court *court, const struct event *read);
void court_judge_stored(struct court *court, const struct event *stored);
void court_judge_loads(struct court *court);

/* For a complete history: needless loads, needless errors, and the limits on rates. */
void court_judge_calm(struct court *court);
void court_judge_rates(struct court *court);

static inline bool is_under(const char *name, const char *module) {
    size_t size = strlen(module);
    return !strncmp(name, module, size) && (!size || !name[size] || name[size] == ':');
}

static inline struct key *key_of(const struct court *court, const struct event *event) {
    return &court->keys[CONTAINER_OF(event->name, struct name, text)->number];
}

#endif
