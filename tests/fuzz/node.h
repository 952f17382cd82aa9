/* The real core on a virtual clock, with one space. Its connections lead to a function, and no
 * socket is ever opened. */
#ifndef TIERCE_FUZZ_NODE_H
#define TIERCE_FUZZ_NODE_H

#include "core/life.h"
#include "core/log/private.h"
#include "fuzz.h"

struct node;

/* Writes the reply to a command, or returns false to leave it to the healthy server. */
typedef bool (*node_impostor)(struct node *node, const redisReply *command, struct buffer *reply);

struct node {
    struct core core;
    tierce_space *space; /* "order" */
    node_impostor impostor;
    struct bytes input; /* the impostor's */

    /* The origin, where every id has this row. */
    const char *row;
    unsigned loads, scans;

    /* The healthy server's log. */
    const char *era;
    uint64_t head;
    struct bytes last_batch;
};

struct node *node_start(const char *url, bool filtered);
void node_stop(struct node *node);

/* Lets time pass. */
void node_run(struct node *node, int64_t duration);

/* Both require that the call ends by its deadline. */
int node_get(struct node *node, const char *id, tierce_value *value);
int node_invalidate(struct node *node, const char *id);

/* Requires that a read gives the origin's row, and says from where. */
tierce_source node_expect_row(struct node *node, const char *id);

/* healthy.c: a Redis, Sentinel or Cluster of one server, which keeps a log but no records. */
void healthy_reply(struct node *node, const redisReply *command, struct buffer *reply);

static inline bool has_word(const redisReply *command, size_t index, const char *word) {
    return index < command->elements &&
           bytes_equal(reply_bytes(command->element[index]), bytes_of(word));
}

#endif
