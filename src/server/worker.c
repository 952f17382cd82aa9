#include "server/worker.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"
#include "server/connection.h"
#include "server/spares.h"

enum { STOP_SECONDS = 10, ROUND_BYTES = 512 * 1024 };

static void on_replies(int fd, short what, void *argument) {
    (void)fd, (void)what;
    ((struct worker *)argument)->must_poll = true;
}

static void each_connection(struct worker *worker, void (*visit)(struct connection *)) {
    for (struct list *link = worker->connections.next; link != &worker->connections;
         link = link->next)
        visit(CONTAINER_OF(link, struct connection, in_worker));
}

static void on_deadline(int fd, short what, void *worker) {
    (void)fd, (void)what;
    each_connection(worker, connection_drop);
}

static void on_stop(struct mail *mail) {
    struct worker *worker = CONTAINER_OF(mail, struct worker, stop);
    worker->stopping = true;
    each_connection(worker, connection_wind_down);
    evtimer_add(worker->on_deadline, &(struct timeval){.tv_sec = STOP_SECONDS});
}

static void on_stopped(struct mail *mail) {
    CONTAINER_OF(mail, struct worker, stopped)->server->workers_running--;
}

static void take_generation(struct worker *worker) {
    worker->catalog = worker->server->current.catalog;
    worker->tls = worker->server->current.tls;
    worker->likely_route = NULL;
}

static void on_adopt(struct mail *mail) {
    struct worker *worker = CONTAINER_OF(mail, struct worker, adopt);
    take_generation(worker);
    sem_post(&worker->adopted);
}

/* Some reads and then their writes: the kernel's paths for each stay in the processor's caches. */
static void serve_ready(struct worker *worker) {
    struct list due;
    list_take(&due, &worker->ready);
    while (!list_empty(&due)) {
        struct connection *round[WORKER_ROUND];
        size_t count = 0;
        for (size_t bytes = 0; count < WORKER_ROUND && bytes < ROUND_BYTES && !list_empty(&due);
             count++) {
            round[count] = CONTAINER_OF(list_pop(&due), struct connection, in_ready);
            connection_take_input(round[count]);
            bytes += round[count]->out.size;
        }
        for (size_t i = 0; i < count; i++)
            connection_give_output(round[i]);
    }
}

static void poll_if_due(struct worker *worker) {
    if (!worker->must_poll)
        return;
    worker->must_poll = false;
    tierce_poll(worker->queue);
}

static void *run(void *argument) {
    struct worker *worker = argument;
    while (!worker->stopping || !list_empty(&worker->connections)) {
        bool busy = worker->must_poll || !list_empty(&worker->ready);
        event_base_loop(worker->base, EVLOOP_ONCE | (busy ? EVLOOP_NONBLOCK : 0));
        poll_if_due(worker);
        bool is_lone = worker->ready.next == worker->ready.prev;
        serve_ready(worker);
        if (is_lone) /* no other connection's requests are likely to share its write to Redis */
            poll_if_due(worker);
    }
    mailbox_post(&worker->server->mailbox, &worker->stopped, on_stopped);
    return NULL;
}

static struct event_base *new_base(void) {
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

int worker_open(struct worker *worker, struct server *server) {
    *worker = (struct worker){.server = server, .complaints.log = server->log};
    list_init(&worker->connections);
    list_init(&worker->ready);
    list_init(&worker->spare_invocations);
    list_init(&worker->spare_tasks);
    sem_init(&worker->adopted, 0, 0);
    take_generation(worker);
    int result;
    if ((result = mailbox_open(&worker->mailbox)) ||
        (result = tierce_queue_open(&worker->queue, server->backend.cache)))
        return result;
    if (!(worker->base = new_base()))
        return tierce__fail(TIERCE_ESYSTEM, "cannot make an event loop");
    worker->input = malloc(WORKER_READ_SIZE);
    worker->words = malloc(REQUEST_MAX_WORDS * sizeof *worker->words);
    worker->by_key = malloc(WORKER_KEY_BUCKETS * sizeof *worker->by_key);
    worker->on_mail = event_new(worker->base, worker->mailbox.fd, EV_READ | EV_PERSIST,
                                mailbox_on_event, &worker->mailbox);
    worker->on_replies = event_new(worker->base, tierce_queue_fd(worker->queue),
                                   EV_READ | EV_PERSIST, on_replies, worker);
    worker->on_deadline = evtimer_new(worker->base, on_deadline, worker);
    if (!worker->input || !worker->words || !worker->by_key || !worker->on_mail ||
        !worker->on_replies || !worker->on_deadline || event_add(worker->on_mail, NULL) ||
        event_add(worker->on_replies, NULL))
        return tierce__out_of_memory();
    for (size_t i = 0; i < WORKER_KEY_BUCKETS; i++)
        list_init(&worker->by_key[i]);
    return TIERCE_OK;
}

int worker_start(struct worker *worker) {
    int result = tierce__thread_start(&worker->thread, "tierce-serve", run, worker);
    if (result)
        return result;
    worker->started = true;
    worker->server->workers_running++;
    return TIERCE_OK;
}

void worker_adopt_generation(struct worker *worker) {
    mailbox_post(&worker->mailbox, &worker->adopt, on_adopt);
    while (sem_wait(&worker->adopted))
        continue;
}

void worker_stop(struct worker *worker) {
    mailbox_post(&worker->mailbox, &worker->stop, on_stop);
}

void worker_close(struct worker *worker) {
    if (worker->started && !worker->server->stopping)
        worker_stop(worker);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    struct event *events[] = {worker->on_mail, worker->on_replies, worker->on_deadline};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (worker->base)
        event_base_free(worker->base);
    if (worker->queue)
        tierce_queue_close(worker->queue);
    spares_free(worker);
    mailbox_close(&worker->mailbox);
    sem_destroy(&worker->adopted);
    tierce_value_free(&worker->hit);
    while (worker->output_count)
        tierce__buffer_free(&worker->outputs[--worker->output_count]);
    free(worker->input);
    free(worker->words);
    free(worker->by_key);
}
