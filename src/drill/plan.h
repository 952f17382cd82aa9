/* A drill is a list of acts. An act writes a plan, which is played once for each client. */
#ifndef TIERCE_DRILL_PLAN_H
#define TIERCE_DRILL_PLAN_H

#include <jansson.h>

#include "tierce.h"

enum {
    NODES = 3,
    THREADS = 64,
    DATABASE_CONNECTIONS = 64,
    PLAIN_POOL = 16,
    PLAIN_TIMEOUT_MS = 1000
};

/* Ids past the table's end by up to this many are kept for rows that an act adds. */
enum { NEW_ROWS = 100 };

struct stage;
struct node;

struct read {
    int64_t id;
    bool related; /* in the second space */
};

/* What is wrong with the second space while the stage is troubled. */
struct trouble {
    int64_t query_ms;        /* 0: as usual */
    const char *error;       /* of every query */
    int64_t writes_a_second; /* of BUSY_ROW, by the first node */
};

enum { BUSY_ROW = 1 };

struct plan {
    int percent; /* of the full size */
    bool quick;
    char story[512];

    int64_t rows, row_padding, query_ms;
    int64_t warm_keys;    /* ids from 1, read before the traffic */
    bool warm_everywhere; /* by every node, and not by one each */
    bool filter, relay, tierce_only;
    bool related_is_optional;
    struct trouble trouble;

    /* Tierce's settings. The plain client takes the ttl. */
    char settings[512];
    tierce_options cache;
    tierce_origin_options origin;
    tierce_space_options space;

    /* Read number i is due i / rate seconds after the start, on node i % NODES. */
    int64_t reads, rate;
    struct read (*pick)(const struct plan *plan, int64_t read);

    /* These may be NULL. One that returns false sets tierce_error. */
    int64_t (*start)(const struct stage *stage); /* when the traffic begins */
    bool (*direct)(struct stage *stage);         /* what happens to the servers meanwhile */
    bool (*follow_up)(struct node *node);        /* on Tierce's nodes afterwards */
    void (*report)(const struct stage *stage, json_t *figures);
};

struct act {
    const char *name;
    void (*write)(struct plan *plan);
};

struct drill {
    const char *name, *summary;
    struct act acts[4]; /* until one without a name */
};

extern const struct drill penetration_drill, breakdown_drill, avalanche_drill, slow_redis_drill,
    slow_database_drill, neighbours_drill;

/* Sets any of Tierce's options from text, and notes it in `settings`. */
int plan_set(struct plan *plan, const char *name, const char *text);

void plan_tell(struct plan *plan, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int64_t plan_size(const struct plan *plan, int64_t full_size) {
    return full_size * plan->percent / 100;
}

int64_t plan_ttl_ms(const struct plan *plan);

#endif
