/* A simulated world: nodes that run the real core, the servers that they share, the
 * network between them and an origin. One seed decides everything, on a virtual clock. */
#ifndef TIERCE_WORLD_H
#define TIERCE_WORLD_H

#include "core/life.h"
#include "core/log/private.h"
#include "fake.h"
#include "runtime/cache.h"

enum { MOST_SPACES = 3, MOST_NODES = 32, MOST_SHARDS = 4, CLUSTER_SEATS = 3, ROWS = 256, TAGS = 3 };

struct space_plan {
    const char *name;
    tierce_space_options options; /* without callbacks, origin and limits */
    bool loaderless, batches, filtered;
    bool own_origin;
    bool nests; /* its loader sometimes reads the first space */
    int rows;   /* that exist from the start */
};

struct plan {
    uint64_t seed;
    enum topology topology;
    int shards; /* 0: no Redis; more than 1: a ring */
    bool hides_info, versioned_loads;
    bool follows;           /* no writer tells the cache: a feed does */
    tierce_options options; /* without `redis` */
    tierce_origin_options origin;
    struct space_plan spaces[MOST_SPACES];
    int space_count;
    uint64_t log_length; /* 0: as shipped */
    size_t busy_loads;   /* the same */
    int64_t lease;       /* the same */
    int64_t latency;     /* the longest, one way */
    int64_t load_time;   /* the usual one */
    int64_t replica_lag; /* the longest */
    int64_t clock_tick;  /* of the coarse clock that hits read */
};

struct version {
    int64_t visible_at;
    bool absent;
    unsigned tags; /* a bit for each */
};

struct row {
    char name[32]; /* space:id */
    const char *id;
    int space;
    ARRAY(struct version) versions;
};

struct commit {
    const struct row *row;
    int64_t visible_at;
};

/* One life of a server process. A restart or a failover makes another. */
struct machine {
    struct fake fake;
    struct world *world;
    struct seat *seat;
    int number, port, epoch;
    bool sentinel, down, polled;
    int64_t born_at, clock_offset;
    int64_t deposed_at; /* from then it hears no news */
    int64_t news_delay;
    struct machine *before;    /* in this seat */
    struct handover *handover; /* that ended its time there */
    struct list connections;
};

/* The place of a primary. */
struct seat {
    int shard, index;
    struct machine *primary;
    bool changing;
};

/* What the library sees of a node. Of the cache, only the core and the hit path are run. */
struct process {
    tierce cache;
    struct node *node;
};

struct node {
    struct world *world;
    struct core *core;  /* NULL once it has gone */
    tierce_value value; /* that its hits read into */
    tierce_origin *shared_origin;
    tierce_space *spaces[MOST_SPACES];
    struct leader *leader; /* NULL unless it stands for the feed */
    int number;
    int64_t clock_offset, paused_until, closing_since, gone_at;
    struct timer alarm, flush;
    struct list operations, works, connections, losses;
    int depth; /* of nested steps */
    bool batching;

    /* What has been told to the oracle. */
    bool had_items, had_journal;
    uint64_t gap_generation, collapses;
    int64_t gap_at, informed_as_of, overflow_since;
    int64_t allocated, peak_bytes, peak_uncounted;
};

enum direction { REQUESTS = 1, REPLIES = 2, BOTH_WAYS = 3 };

/* Delays or holds the packets between some nodes and some machines. */
struct hindrance {
    const struct node *node;       /* NULL: all */
    const struct machine *machine; /* NULL: all */
    bool only_sentinels;
    enum direction directions;
    int64_t delay; /* 0: held until the end */
    int64_t until;
};

struct world {
    struct plan plan;
    struct timers timers;
    uint64_t random;
    struct history *history;
    struct interpreter *interpreter;
    FILE *trace;         /* may be NULL */
    char complaint[256]; /* the first fault that is not the oracle's to find */
    ARRAY(void *) owned;

    struct node *nodes[MOST_NODES]; /* by number, from 1 */
    int node_count;
    ARRAY(struct machine *) machines;
    struct seat seats[MOST_SHARDS][CLUSTER_SEATS];
    ARRAY(struct hindrance) hindrances;
    ARRAY(struct connection *) connections;
    ARRAY(struct bytes) words;
    struct buffer scratch, value;
    void (*tap)(const struct machine *machine, struct command command, void *user);
    void *tap_user;

    struct row *rows[MOST_SPACES][ROWS];
    ARRAY(struct commit) commits;
    uint64_t slot; /* a position in the feed is of use only while this stays */
    int64_t feed_stalls_until;
    int64_t slow_until, slow_load_time, failing_until;
    int troubled_space;  /* whose queries those concern, or -1 for all */
    bool is_unreachable; /* that is why they fail */
    int64_t calm_at;     /* the end of the last fault */
    size_t operations, faults, loads;
    struct contests *contests; /* or NULL */
};

/* ---- world.c ---- */

struct world *world_new(const struct plan *plan, struct interpreter *interpreter, FILE *trace);

/* Ends the nodes that are left, and frees all but the history, which it returns. */
struct history *world_end(struct world *world);

void world_run(struct world *world, int64_t duration);

/* Zeroed memory that lasts as long as the world. */
void *world_alloc(struct world *world, size_t size);

/* Runs `action` after `delay`. One of a node waits while that is paused, and is dropped with it. */
void later(struct world *world, struct node *node, int64_t delay, void (*action)(void *subject),
           void *subject);

void record(struct world *world, const struct event *event);
void complain(struct world *world, const char *format, ...) __attribute__((format(printf, 2, 3)));
void trace_line(struct world *world, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define TRACE(world, ...) ((world)->trace ? trace_line(world, __VA_ARGS__) : (void)0)

static inline int64_t now(const struct world *world) {
    return world->timers.now;
}

/* A time that no other event has. */
static inline int64_t instant(struct world *world) {
    return ++world->timers.now;
}

/* From 0 to `limit` - 1. */
int64_t draw(struct world *world, int64_t limit);
/* Between the two, and as likely in one order of magnitude as in another. */
int64_t draw_time(struct world *world, int64_t least, int64_t most);

static inline bool chance(struct world *world, int percent) {
    return draw(world, 100) < percent;
}

/* ---- patches.c ---- */

/* A fault that can be put into the library, and how the oracle's verdict on it begins. */
struct sabotage {
    const char *name, *verdict;
};

extern const struct sabotage sabotages[]; /* ends with a NULL name */
const struct sabotage *sabotage_named(const char *name);

/* For every world from now on; NULL for none. The second also gives the interpreter to use. */
void sabotage_choose(const char *name);
struct interpreter *sabotage_begin(const char *name);

void patches_follow(const struct plan *plan);

/* ---- allocator.c ---- */

/* What the library allocates from now on is this node's, or nobody's. Returns the one before. */
struct node *allocator_charge(struct node *node);
void *counted_malloc(size_t size);
void *counted_calloc(size_t count, size_t size);
void counted_free(void *address);

/* ---- hits.c ---- */

/* Through any of the library's ways to a hit. TIERCE_MISS if the read needs the core. */
int try_hit(struct node *node, const struct row *row, enum role role, tierce_value *value);

/* ---- machines.c ---- */

void machines_start(struct world *world);
struct machine *machine_new(struct world *world, struct seat *seat, int port, bool sentinel);
struct machine *machine_at(const struct world *world, int port); /* NULL if none listens */
void machine_run(struct machine *machine, struct node *from, struct command command,
                 struct buffer *reply);
/* Its keys, with its clock set. */
struct fake *machine_fake(struct machine *machine);
/* The URL of one shard. */
const char *shard_url(struct world *world, int shard);

/* The longest that sentinels and Cluster members take to learn of a failover. */
#define LONGEST_NEWS_DELAY (30 * MILLISECOND)

/* ---- network.c ---- */

/* Connects, disconnects and, if `writes`, sends what the node's links ask for. */
void network_serve(struct node *node, bool writes);
void network_send(struct node *node, struct link *link);
/* Resets a machine's connections, or a node's; `percent` of them. */
void network_reset_machine(struct machine *machine);
void network_reset_node(struct node *node, int percent);
/* They stay open, and deliver nothing ever again. */
void network_silence(struct node *node, int percent);
void network_forget(struct node *node);
void network_free(struct world *world);

/* ---- node.c ---- */

struct node *node_start(struct world *world);
struct node *node_start_with_clock(struct world *world, int64_t offset);
void node_update_space(struct node *node, int index); /* to the same options */
void node_kill(struct node *node);
/* As tierce_close; the node has gone some time later. */
void node_close(struct node *node);

/* Around anything that touches the core. */
void node_enter(struct node *node);
void node_leave(struct node *node);

/* Tells the oracle how far the node has followed the log. */
void node_report_progress(struct node *node);
tierce_snapshot node_stats(struct node *node);
struct route node_route(const struct node *node, const struct row *row);

/* If the node is paused, sets the timer for soon after that and returns true. */
bool node_defers(struct node *node, struct timer *timer);

static inline bool node_takes_calls(const struct node *node) {
    return node->core && !node->closing_since && node->paused_until <= now(node->world);
}

/* ---- calls.c ---- */

/* How a call ended, for those who wait for it. */
struct answer {
    bool ended;
    int result;
    struct event event;
    int64_t ttl_ms;
};

struct read_plan {
    enum role role;
    int timeout_ms;
    bool impatient, borrows, refreshes;
    int64_t cancel_after;
    struct work *parent;
    struct answer *answer;
};

struct write_plan {
    enum event_kind kind;
    struct row *row;  /* invalidate and set */
    const char *name; /* of a tag, a space or a module */
    int64_t version;  /* set */
    bool versioned;
    struct answer *answer;
};

void call_read(struct node *node, struct row *row, struct read_plan plan);
void call_write(struct node *node, struct write_plan plan);
/* Reads the row as soon as the sync has ended. */
void call_sync(struct node *node, struct row *row);
void call_change_ring(struct node *node, int shard, bool adds, struct answer *answer);

/* Calls of which the history knows nothing. Their end goes to `done`. */
typedef void call_done(struct node *node, int result, const tierce_value *value, void *subject);
void call_peek_for(struct node *node, tierce_space *space, struct bytes id, call_done *done,
                   void *subject);
void call_write_for(struct node *node, struct write_order order, bool wants_value, call_done *done,
                    void *subject);

/* The driver's side: goes on with the calls that the last step has moved. */
void calls_wake(struct node *node);
void calls_abandon(struct node *node);
struct operation;
void call_resume(struct operation *operation);

/* ---- contests.c ---- */

struct contests *contests_new(const struct plan *plan);
void contests_free(struct contests *contests);
/* If the world has contests, starts one. Until `faults_until` it brings faults of its own. */
void contest_later(struct world *world, int64_t delay, int64_t faults_until);

/* ---- origin.c ---- */

struct row *row_at(struct world *world, int space, int id);
struct row *row_named(struct world *world, struct bytes name); /* NULL if it is not one */
/* Returns the new version. */
int64_t row_commit(struct world *world, struct row *row, bool absent, unsigned tags);
const char *tag_name(int tag);

/* A version as the bytes of a value, valid until the next call, and back; -1 if they are not. */
struct bytes row_value(struct world *world, const struct row *row, int64_t version);
int64_t row_version_in(const struct row *row, struct bytes value);

/* Runs a job on a worker, or for `lender` on its thread. */
void work_start(struct node *node, struct job *job, struct operation *lender);
struct job *work_job(const struct work *work);
void work_resume(struct work *work);
/* True while a loader runs that tierce_close would wait for. */
bool works_running(const struct node *node);
void works_abandon(struct node *node);
int origin_scan(tierce_scan *scan, void *user);

/* ---- feed.c ---- */

void feed_open(struct node *node); /* inside a step, if the plan follows */
void feed_close(struct node *node);
bool feed_leads(struct node *node);
void fault_feed(struct world *world, int64_t duration, bool loses_slot);

/* ---- faults.c ---- */

/* The world is not calm before this has passed. note_fault also tells the oracle. */
void note_trouble(struct world *world, int64_t duration);
void note_fault(struct world *world, enum fault_kind kind, const struct node *node,
                int64_t duration);
void fault_hinder(struct world *world, struct hindrance hindrance, int64_t duration);
void fault_pause(struct node *node, int64_t duration);
void fault_step_clock(struct machine *machine, int64_t step);

/* The queries of one space, or with -1 of all, fail or are slow. */
void fault_origin(struct world *world, int space, bool fails, int64_t duration);

void kill_all(void *subject); /* every node of that world */

/* ---- successions.c ---- */

struct succession {
    int64_t lost;      /* the successor lacks the writes of this long before it */
    int64_t downtime;  /* between the end of one and the start of the other */
    int64_t lingering; /* or the old one goes on for this long */
    bool restart, empty;
    bool kills_nodes; /* all of them, as the old one ends */
};

/* A restart or a failover, which begins after `lost`. */
void fault_replace(struct world *world, struct seat *seat, struct succession how);

/* A loss is healed for a node when it has reached the successor and said what it knows. */
void losses_inherit(struct node *node);
void losses_note_contact(struct node *node, const struct machine *machine, bool polled);
void losses_settle(struct node *node, bool drained);
/* Once every node has gone. */
void losses_conclude(struct world *world);

/* ---- random_faults.c ---- */

/* Any one of the faults, from now. */
void fault_at_random(struct world *world);

/* ---- plans.c ---- */

struct plan plan_of(uint64_t seed);

/* ---- seeds.c ---- */

struct outcome_of_seed {
    struct judgement judgement; /* a complaint counts as a violation of "liveness" */
    size_t nodes, operations, faults, events;
    int64_t duration;
    uint64_t digest; /* of the history */
};

struct seed_options {
    bool alone; /* one node, without Redis */
    bool follows;
    struct interpreter *interpreter;
    FILE *trace, *report, *history;
    bool changes; /* with contests */
    void (*tap)(const struct machine *machine, struct command command, void *user);
    void *tap_user;
};

struct outcome_of_seed run_seed(uint64_t seed, const struct seed_options *options);

#endif
