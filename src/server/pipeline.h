/* Commands that may not end at once.
 *
 * An invocation is one command, and has a task for each of its keys. Tasks run side by side, but
 * those of one connection on one key keep their order. Replies leave in the order of the
 * invocations:
 *
 *   out | invocation: body, with its tasks' replies set in | after | invocation ... | after
 *
 * An invocation whose tasks all end at once writes straight to the output, and allocates nothing.
 */
#ifndef TIERCE_SERVER_PIPELINE_H
#define TIERCE_SERVER_PIPELINE_H

#include "server/connection.h"

struct invocation {
    struct connection *connection;
    bool resp3;
    bool queued;   /* a write of it waits for Redis */
    int64_t total; /* for `finish` */
    union {        /* for its one task */
        tierce_change change;
        uint64_t cursor;
    };
    /* Writes the reply, where that is not just the tasks' replies. */
    void (*finish)(const struct invocation *invocation, struct buffer *out);

    struct buffer *out; /* where answers go while the command runs */
    size_t start;       /* in the connection's output */
    struct buffer error, body, after;
    struct list link, tasks;
    size_t open_tasks, task_bytes, weight;
};

/* Neighbouring tasks on a key run together if their kind is the same, but for sets. */
enum task_kind {
    TASK_READ,
    TASK_LOOK,
    TASK_INVALIDATE,
    TASK_ALIAS, /* invalidates what other sidecars call its key, and keeps no order with the
                   rest */
    TASK_SET,
    TASK_CHANGE, /* the library keeps those of one key in order */
    TASK_SYNC,   /* has no key, and every later task waits for it */
    TASK_MARK,   /* has no one key, and keeps its place among all sets and changes */
    TASK_BARRIER /* runs after every earlier task, and before every later one */
};

struct task;

struct action {
    enum task_kind kind;
    enum record_kind record; /* what state_dir keeps, if the result is TIERCE_QUEUED */
    int (*start)(struct task *task, tierce_value *hit, tierce_async *async);
    /* For a result that is not an error. */
    void (*answer)(struct task *task, const tierce_reply *reply, struct buffer *out);
    /* Runs for TIERCE_QUEUED while tierce_error has the cause. May be NULL. */
    void (*queued)(struct task *task);
    /* Redis's words for an error of the library, or NULL. May be NULL. */
    const char *(*explain)(int result);
};

struct task {
    const struct action *action;
    tierce_space *space;
    struct bytes id, data;
    int64_t ms;

    struct invocation *invocation;
    struct list in_invocation, in_key, in_line;
    uint64_t hash;
    size_t offset; /* of its reply, in the invocation's body */
    bool started;
    struct buffer bytes, reply;
    struct state_entry entry;
};

/* Where the next reply goes. */
struct buffer *pipeline_output(struct connection *connection);

/* Counts what has been written there. */
void pipeline_reweigh(struct connection *connection);

/* Moves the replies that are due to the connection's output. */
void pipeline_collect(struct connection *connection);

/* NULL without memory, which closes the connection. */
struct invocation *invocation_begin(struct connection *connection,
                                    void (*finish)(const struct invocation *, struct buffer *));

/* The words are copied if they are needed later. `ms` is for the action. */
void invocation_add(struct invocation *invocation, const struct action *action, tierce_space *space,
                    struct bytes id, struct bytes data, int64_t ms);

/* The first error is the whole reply. The other tasks still run. */
void invocation_fail(struct invocation *invocation, const char *code, const char *message);
void invocation_end(struct invocation *invocation);

/* Ends a task whose action returned TIERCE_PENDING. A tierce_async callback. */
void task_complete(const tierce_reply *reply, void *task);

#endif
