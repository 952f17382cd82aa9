#include "server/server.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "server/admin/admin.h"
#include "server/control.h"
#include "server/listeners.h"
#include "server/notify.h"
#include "server/reload.h"
#include "server/state/datasets.h"
#include "server/worker.h"

enum {
    FIRST_CONTACT_MS = 250, /* spares the first requests a Redis that is only still connecting */
    SWEEP_MICROSECONDS = 100000,
    SPARE_FILES = 256 /* for Redis, databases and state_dir */
};

enum { ON_TERM, ON_INT, ON_HUP, ON_MAIL, ON_SWEEP, EVENT_COUNT };

struct process {
    struct server server;
    struct listeners listeners;
    struct event *events[EVENT_COUNT];
    struct event *on_control; /* or NULL */
    struct mail stop;
};

static void stop_workers(struct mail *mail) {
    struct process *process = CONTAINER_OF(mail, struct process, stop);
    /* On the accepting thread, so that no connection reaches a worker after its stop. */
    listeners_close(&process->listeners);
    for (size_t i = 0; i < process->server.worker_count; i++)
        worker_stop(&process->server.workers[i]);
}

static void on_stop_signal(int signal, short what, void *argument) {
    (void)what;
    struct process *process = argument;
    struct server *server = &process->server;
    if (server->stopping)
        return;
    server->stopping = true;
    admin_drain(server->admin);
    log_line(server->log, TIERCE_LOG_INFO, "stopping on %s",
             signal == SIGTERM ? "SIGTERM" : "SIGINT");
    mailbox_post(&server->workers[0].mailbox, &process->stop, stop_workers);
}

static void on_reload_signal(int signal, short what, void *argument) {
    (void)signal, (void)what;
    struct server *server = argument;
    struct buffer report = {0};
    if (!server->stopping)
        server_reload(server, &report);
    tierce__buffer_free(&report);
}

static void on_reload_request(int listener, short what, void *argument) {
    (void)what;
    struct process *process = argument;
    struct server *server = &process->server;
    struct buffer report = {0};
    int caller = control_accept(listener);
    if (caller < 0) { /* it may be for lack of descriptors, so wait for the next sweep */
        event_del(process->on_control);
        return;
    }
    if (server->stopping)
        buffer_text(&report, "the sidecar is stopping");
    control_answer(caller, !server->stopping && server_reload(server, &report), &report);
    tierce__buffer_free(&report);
}

static void open_control(struct process *process) {
    struct server *server = &process->server;
    int listener = control_listen();
    if (listener < 0)
        log_line(server->log, TIERCE_LOG_WARNING, "%s", tierce_error());
    else if ((process->on_control = event_new(server->base, listener, EV_READ | EV_PERSIST,
                                              on_reload_request, process)))
        event_add(process->on_control, NULL);
    else
        close(listener);
}

static void close_control(struct process *process) {
    if (!process->on_control)
        return;
    int listener = event_get_fd(process->on_control);
    event_free(process->on_control);
    close(listener);
}

static void save_datasets(struct server *server) {
    int error = datasets_save(server->config->state_dir, &server->backend);
    if (error)
        log_line(server->log, TIERCE_LOG_WARNING, "cannot save the datasets: %s", strerror(error));
}

static void on_sweep(int fd, short what, void *argument) {
    (void)fd, (void)what;
    struct process *process = argument;
    struct server *server = &process->server;
    if (process->on_control)
        event_add(process->on_control, NULL);
    tokens_expire(&server->tokens, clock_now());
    save_datasets(server);
}

static int open_loop(struct process *process) {
    struct server *server = &process->server;
    int result = mailbox_open(&server->mailbox);
    if (result)
        return result;
    struct event_base *base = server->base = event_base_new();
    if (!base)
        return tierce__fail(TIERCE_ESYSTEM, "cannot make an event loop");
    struct event **events = process->events;
    events[ON_TERM] = evsignal_new(base, SIGTERM, on_stop_signal, process);
    events[ON_INT] = evsignal_new(base, SIGINT, on_stop_signal, process);
    events[ON_HUP] = evsignal_new(base, SIGHUP, on_reload_signal, server);
    events[ON_MAIL] = event_new(base, server->mailbox.fd, EV_READ | EV_PERSIST, mailbox_on_event,
                                &server->mailbox);
    events[ON_SWEEP] = event_new(base, -1, EV_PERSIST, on_sweep, process);
    const struct timeval sweep = {.tv_usec = SWEEP_MICROSECONDS};
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (!events[i] || event_add(events[i], i == ON_SWEEP ? &sweep : NULL))
            return tierce__out_of_memory();
    return TIERCE_OK;
}

static void limit_connections(struct server *server) {
    const struct config *config = server->config;
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    int64_t most = files.rlim_max < INT32_MAX ? (int64_t)files.rlim_max : INT32_MAX;
    int64_t spare = SPARE_FILES + 4 * config->threads;
    for (size_t i = 0; i < config->origin_count; i++)
        spare += config->origins[i].options.max_loads;
    server->max_connections = min_i64(config->limits.connections, max_i64(most - spare, most / 2));
    if (server->max_connections < config->limits.connections)
        log_line(server->log, TIERCE_LOG_WARNING,
                 "the limit on open files leaves room for %lld connections",
                 (long long)server->max_connections);
}

static int open_workers(struct server *server) {
    size_t count = (size_t)server->config->threads;
    if (!(server->workers = aligned_alloc(_Alignof(struct worker), count * sizeof(struct worker))))
        return tierce__out_of_memory();
    int result = TIERCE_OK;
    while (server->worker_count < count && !result)
        result = worker_open(&server->workers[server->worker_count++], server);
    return result;
}

static int start(struct process *process) {
    struct server *server = &process->server;
    limit_connections(server);
    int result;
    if ((result = open_loop(process)) ||
        (result = backend_open(&server->backend, server->config, server->log)))
        return result;
    datasets_recall(server->config->state_dir, &server->backend);
    if ((result = generation_open(&server->current, &server->backend, NULL)) ||
        (result = state_open(&server->state, server->config->state_dir, server->log)))
        return result;
    save_datasets(server);
    backend_await_redis(&server->backend, FIRST_CONTACT_MS);
    if ((result = feeds_start(&server->feeds, &server->backend, server->current.catalog)) ||
        (result = state_start(server->state, server->backend.cache, server->current.catalog)) ||
        (result = open_workers(server)) || (result = listeners_open(&process->listeners, server)) ||
        (result = admin_open(&server->admin, server)))
        return result;
    /* The accepting one is last, so that a failure leaves no connection behind. */
    for (size_t i = server->worker_count; i-- && !result;)
        result = worker_start(&server->workers[i]);
    return result;
}

static void announce(const struct server *server) {
    const struct address_list *listen = &server->config->listen;
    char addresses[512] = "";
    for (size_t i = 0, used = 0; i < listen->count; i++, used = strlen(addresses))
        snprintf(addresses + used, sizeof addresses - used, "%s%s", i ? ", " : "",
                 listen->items[i].text);
    log_line(server->log, TIERCE_LOG_INFO, "Tierce %s is ready for connections on %s",
             TIERCE_VERSION, addresses);
    if (notify_ready())
        log_line(server->log, TIERCE_LOG_WARNING, "%s", tierce_error());
}

/* TIERCE_QUEUED if Redis lacks invalidations. */
static int close_cache(struct server *server) {
    tokens_expire(&server->tokens, NEVER);
    feeds_stop(&server->feeds, &server->backend, NULL);
    if (server->state)
        state_stop(server->state);
    generation_free(&server->current, NULL);
    int result = backend_close(&server->backend);
    if (result == TIERCE_QUEUED && server->stopping)
        log_line(server->log, TIERCE_LOG_WARNING, "%s; state_dir keeps them for the next start",
                 tierce_error());
    if (server->state)
        state_close(server->state, result == TIERCE_OK);
    return result;
}

static int finish(struct process *process) {
    struct server *server = &process->server;
    close_control(process);
    admin_close(server->admin);
    listeners_close(&process->listeners);
    for (size_t i = 0; i < server->worker_count; i++)
        worker_close(&server->workers[i]);
    free(server->workers);
    int result = close_cache(server);
    if (server->stopping)
        log_line(server->log, TIERCE_LOG_INFO, "stopped");
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (process->events[i])
            event_free(process->events[i]);
    if (server->base)
        event_base_free(server->base);
    mailbox_close(&server->mailbox);
    if (server->current.config != server->config)
        config_free(server->current.config);
    config_free(server->config);
    return result;
}

/* Holds the signals back while the main thread's loop is not there to take them. */
static void mask_signals(int how) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(how, &signals, NULL);
}

int server_run(const char *config_path, bool json_log) {
    struct process process = {.server.started_at = clock_now()};
    struct server *server = &process.server;
    int result = config_load(&server->config, config_path);
    if (result)
        return result;
    server->current.config = server->config;
    server->log = &server->config->log;
    server->log->json |= json_log;
    tokens_init(&server->tokens);
    feeds_init(&server->feeds);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    mask_signals(SIG_BLOCK);

    if ((result = start(&process))) {
        char error[ERROR_SIZE];
        snprintf(error, sizeof error, "%s", tierce_error());
        finish(&process);
        return tierce__fail(result, "%s", error);
    }
    open_control(&process);
    announce(server);
    mask_signals(SIG_UNBLOCK);
    while (server->workers_running)
        event_base_loop(server->base, EVLOOP_ONCE);
    mask_signals(SIG_BLOCK);
    return finish(&process);
}
