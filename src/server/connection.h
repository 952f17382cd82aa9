/* One client. A turn is one read, the commands in it, and one write. The struct outlives the socket
 * until its last command has ended. */
#ifndef TIERCE_SERVER_CONNECTION_H
#define TIERCE_SERVER_CONNECTION_H

#include "server/resp/request.h"
#include "server/worker.h"

/* Between MULTI and EXEC. */
struct batch {
    struct buffer requests;
    size_t count, words;
    bool spoiled;
};

enum connection_phase {
    PHASE_OPEN,
    PHASE_CLOSING,   /* runs no more commands, and closes after the last reply */
    PHASE_LINGERING, /* discards input, since closing on it could destroy an unread reply */
    PHASE_GONE       /* the socket is closed */
};

struct connection {
    struct worker *worker;
    struct stream stream;
    enum connection_phase phase;
    bool readable, hung_up; /* events are edge-triggered, so these remember them */
    bool input_ended;
    bool awaits_room;
    bool has_more; /* whole requests may be left in `in` */
    bool resp3, authenticated;
    bool fetches; /* it has used TIERCE.FETCH */
    bool over_tcp;
    size_t database; /* that it has selected */

    struct buffer in, out;
    size_t in_used, out_sent;
    struct request_progress progress;
    struct batch *batch;
    size_t weight; /* its part of the worker's buffered_bytes */

    /* pipeline.c's. */
    struct list invocations; /* the commands whose replies are not in `out` yet */
    struct list fenced;      /* tasks from the first that waits for a mark, or a mark for a set */
    size_t invocation_count, invocation_bytes, open_tasks, waiting_tasks, open_sets, open_marks,
        open_syncs, placed_tasks;

    struct list in_worker, in_ready;
    struct event *on_input, *on_room, *on_deadline;
    struct mail arrival;
    int64_t id;
    char *name;
};

/* From the accepting thread. False without memory. */
bool connection_hand_over(struct worker *worker, int fd, bool over_tcp);

/* The two halves of a turn. The second may free the connection. */
void connection_take_input(struct connection *connection);
void connection_give_output(struct connection *connection);

/* Reads what has arrived, answers it and closes. */
void connection_wind_down(struct connection *connection);

/* Closes the socket at once. */
void connection_drop(struct connection *connection);

static inline void connection_schedule(struct connection *connection) {
    if (!list_linked(&connection->in_ready))
        list_append(&connection->worker->ready, &connection->in_ready);
}

static inline const struct config_limits *connection_limits(const struct connection *connection) {
    return &connection->worker->server->config->limits;
}

/* Whether a reply of this size keeps it within limits.unread. */
static inline bool connection_has_room(const struct connection *connection, size_t size) {
    return connection->out.size - connection->out_sent + connection->invocation_bytes + size <=
           (size_t)connection_limits(connection)->unread_bytes;
}

#endif
