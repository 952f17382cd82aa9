/* A thread with an event loop and its connections. It lends them its buffers while it serves them,
 * so an idle connection holds none. */
#ifndef TIERCE_SERVER_WORKER_H
#define TIERCE_SERVER_WORKER_H

#include <semaphore.h>

#include "server/server.h"

enum { WORKER_READ_SIZE = 64 * 1024, WORKER_KEY_BUCKETS = 4096, WORKER_ROUND = 64 };

/* A listing that runs behind a FLUSHDB. */
struct sweep {
    tierce_space *space;
    tierce_queue *queue;
    uint64_t cursor;
    bool is_running, is_wanted; /* the second: once more, from the start */
};

struct worker {
    _Alignas(64) struct server *server;
    const struct catalog *catalog;
    const struct served_space *likely_route;
    tierce_queue *queue;
    bool must_poll; /* the queue has replies, or requests to send */
    bool stopping;
    atomic_uint_fast64_t commands; /* only this thread writes it */

    char *input; /* WORKER_READ_SIZE bytes */
    struct bytes *words;
    struct buffer outputs[WORKER_ROUND];
    size_t output_count;
    tierce_value hit;
    struct invocation *next_invocation; /* for a command that may turn out to need it */
    struct task *next_task;
    struct list spare_invocations, spare_tasks; /* with their buffers, if those are small */
    size_t spare_bytes;

    struct list connections;
    struct list ready;     /* connections that are due a turn */
    struct list *by_key;   /* open tasks, in order, by a hash of their connection and key */
    size_t buffered_bytes; /* what its connections hold */
    struct complaints complaints;
    struct sweep sweeps[DATABASES];

    SSL_CTX *tls;
    struct event_base *base;
    struct event *on_mail, *on_replies, *on_deadline;
    struct worker_inbox mailbox;
    struct mail adopt, stop, stopped;
    sem_t adopted;
    pthread_t thread;
    bool started;
};

/* Close the worker even if this fails. */
int worker_open(struct worker *worker, struct server *server);
int worker_start(struct worker *worker);

/* Returns once the worker uses the server's current generation. */
void worker_adopt_generation(struct worker *worker);

/* It finishes the requests that have arrived, then counts itself out of `workers_running`. */
void worker_stop(struct worker *worker);
void worker_close(struct worker *worker);

/* The commands that all of them have run. Any thread may ask. */
static inline uint64_t workers_commands(const struct server *server) {
    uint64_t commands = 0;
    for (size_t i = 0; i < server->worker_count; i++)
        commands += server->workers[i].commands;
    return commands;
}

#endif
