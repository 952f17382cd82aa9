/* What the benchmarks on a real Redis share. */
#ifndef TIERCE_BENCH_NODES_H
#define TIERCE_BENCH_NODES_H

#include "lab/lab.h"
#include "support/bench.h"
#include "tierce.h"

#define BENCH_ID_SIZE 8

struct bench_node {
    tierce *cache;
    tierce_space *space; /* "bench" */
    tierce_queue *queue;
};

struct bench_part {
    const char *name;
    void (*run)(void *user);
};

/* Runs the parts that are named, or all if none is. */
void bench_run_parts(const struct bench_part *parts, size_t part_count, char **names, void *user);

/* Passes on anything but an error. */
int bench_check(int result);

/* Removed at exit, also after a failure. */
struct lab_redis *bench_redis(void);
redisContext *bench_connect(const struct lab_redis *redis);

/* Returns once the node uses its Redis. Timeouts are long: a stall must not change the work. */
struct bench_node bench_node_open(tierce_options options);
void bench_node_close(struct bench_node *node);
tierce_snapshot bench_stats(const struct bench_node *node);

/* Eight digits, without a NUL. */
void bench_id(char *id, size_t number);

/* Sleeps until the queue has work, and runs it. */
void bench_turn(tierce_queue *queue);

/* Sets ids 0 to count - 1 to values that begin with the id. */
void bench_fill(const struct bench_node *node, tierce_space *space, size_t count, size_t size);

/* Prints a ratio beside its target, which is a least value or, with `at_most`, a greatest. */
void bench_verdict(const char *what, double ratio, double target, bool at_most);

#endif
