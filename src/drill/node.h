/* A node process, and the two clients that it can read through. */
#ifndef TIERCE_DRILL_NODE_H
#define TIERCE_DRILL_NODE_H

#include "drill/stage.h"

struct node {
    int index;
    struct stage *stage;
    const struct plan *plan;
    struct tally *tally;
    void *client; /* the client's own */
    counter next_read, threads_running;
    int64_t writes;
};

/* One of a node's threads. */
struct caller {
    struct node *node;
    int index;
    tierce_value value;
};

/* A function that fails sets tierce_error. */
struct client {
    const char *name;
    bool (*open)(struct node *node); /* `close` follows even if it fails */
    void (*close)(struct node *node);
    /* Reads every `step`th id from `first` to `last`, as fast as it can. */
    bool (*warm)(struct node *node, int64_t first, int64_t last, int64_t step);
    /* As tierce_get, into the caller's value. */
    int (*read)(struct caller *caller, struct read read);
    void (*invalidate)(struct node *node, struct read read);
    void (*sample)(struct node *node); /* may be NULL */
};

extern const struct client plain_client, tierce_client;

/* The life of a node process; returns its exit code. */
int node_run(struct stage *stage, int index);

/* Waits until every node has come here and the director has given the cue. */
void node_meet(struct node *node);

/* Notes the life of a key that was warmed. */
void node_note_life(struct node *node, int64_t age_ms, int64_t left_ms);

/* Tierce's follow-up to a flood: counts the real and the new ids that are refused. */
bool node_look_for_refusals(struct node *node);

#endif
