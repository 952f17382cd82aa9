#include "server/connection.h"

#include <assert.h>
#include <event2/event.h>
#include <stdlib.h>

#include "server/commands/commands.h"

enum {
    STRANGER_BYTES =
        16 * 1024, /* what a client may send or leave unread before it has the password */
    STRANGER_SECONDS = 10,
    LINGER_SECONDS = 1,
    KEPT_OUTPUT = 64 * 1024,
    OUTPUT_PER_TURN = 256 * 1024,
    INPUT_PER_TURN = 2 * WORKER_READ_SIZE
};

static void free_event(struct event **event) {
    if (*event)
        event_free(*event);
    *event = NULL;
}

static void reweigh(struct connection *connection) {
    size_t weight = connection->in.capacity + connection->out.capacity +
                    connection->invocation_bytes +
                    (connection->batch ? connection->batch->requests.capacity : 0);
    /* What a closed connection's commands still hold is on its way out. */
    weight = connection->phase == PHASE_GONE ? 0 : weight;
    connection->worker->buffered_bytes += weight - connection->weight;
    connection->weight = weight;
}

void connection_drop(struct connection *connection) {
    free_event(&connection->on_input);
    free_event(&connection->on_room);
    free_event(&connection->on_deadline);
    stream_close(&connection->stream);
    connection->phase = PHASE_GONE;
    reweigh(connection);
    connection_schedule(connection);
}

static void evict(struct connection *connection, const char *why) {
    connection->worker->server->connections_dropped++;
    log_complaint(&connection->worker->complaints, "closed a connection: %s", why);
    connection_drop(connection);
}

static void destroy(struct connection *connection) {
    assert(!connection->open_tasks && !connection->invocation_bytes && !connection->weight);
    list_remove(&connection->in_worker);
    list_remove(&connection->in_ready);
    connection->worker->server->connections--;
    batch_discard(connection);
    free(connection->name);
    free(connection);
}

static void on_event(int fd, short what, void *argument) {
    (void)fd;
    struct connection *connection = argument;
    connection->hung_up |= (what & EV_CLOSED) != 0;
    /* TLS may need to write in order to read. */
    connection->readable |= (what & (EV_READ | EV_CLOSED)) || connection->stream.tls;
    connection->awaits_room &= !(what & EV_WRITE);
    if (what & EV_TIMEOUT)
        connection_drop(connection);
    connection_schedule(connection);
}

static void watch(struct connection *connection, struct event **event, short what, int seconds) {
    if (!*event)
        *event = event_new(connection->worker->base, what ? connection->stream.fd : -1, what,
                           on_event, connection);
    if (!*event || event_add(*event, seconds ? &(struct timeval){.tv_sec = seconds} : NULL))
        evict(connection, "out of memory");
}

static void await_room(struct connection *connection) {
    connection->awaits_room = true;
    watch(connection, &connection->on_room, EV_WRITE | EV_ET, 0);
}

static void on_arrival(struct mail *mail) {
    struct connection *connection = CONTAINER_OF(mail, struct connection, arrival);
    struct worker *worker = connection->worker;
    list_append(&worker->connections, &connection->in_worker);
    if (connection->over_tcp && worker->tls && stream_accept_tls(&connection->stream, worker->tls))
        evict(connection, "out of memory");
    else
        watch(connection, &connection->on_input, EV_READ | EV_CLOSED | EV_ET | EV_PERSIST, 0);
    if (connection->phase == PHASE_OPEN && !connection->authenticated)
        watch(connection, &connection->on_deadline, 0, STRANGER_SECONDS);
}

bool connection_hand_over(struct worker *worker, int fd, bool over_tcp) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return false;
    *connection = (struct connection){
        .worker = worker,
        .stream.fd = fd,
        .over_tcp = over_tcp,
        .authenticated = !worker->server->config->password,
        .id = ++worker->server->connections_accepted,
    };
    list_init(&connection->invocations);
    list_init(&connection->fenced);
    worker->server->connections++;
    mailbox_post(&worker->mailbox, &connection->arrival, on_arrival);
    return true;
}

static size_t unsent(const struct connection *connection) {
    return connection->out.size - connection->out_sent;
}

static size_t backlog(const struct connection *connection) {
    return connection->in.size - connection->in_used;
}

/* A client that loads may have its TIERCE.FILL behind any number of reads that wait for it. */
static bool pipeline_full(const struct connection *connection) {
    if (!connection->invocation_count)
        return false;
    const struct config_limits *limits = connection_limits(connection);
    return connection->invocation_bytes >= (size_t)limits->unread_bytes / 2 ||
           (connection->invocation_count >= (size_t)limits->pipeline && !connection->fetches);
}

static size_t output_limit(const struct connection *connection) {
    size_t most = (size_t)connection_limits(connection)->unread_bytes / 2;
    return !connection->authenticated ? STRANGER_BYTES
           : most < OUTPUT_PER_TURN   ? most
                                      : OUTPUT_PER_TURN;
}

static void refuse(struct connection *connection, const char *why) {
    reply_error(pipeline_output(connection), "ERR Protocol error: %s", why);
    connection->phase = PHASE_CLOSING;
    connection->worker->server->connections_dropped++;
    log_complaint(&connection->worker->complaints, "closed a connection: %s", why);
}

/* Runs commands, and returns the bytes that they took. `*more`: it stopped before the input did. */
static size_t execute(struct connection *connection, char *data, size_t size, bool *more) {
    struct request request = {.words = connection->worker->words};
    size_t most_input = (size_t)connection_limits(connection)->request_bytes;
    size_t most_output = output_limit(connection);
    size_t used = 0;
    *more = false;
    while (used < size && connection->phase == PHASE_OPEN) {
        *more = unsent(connection) >= most_output || used >= INPUT_PER_TURN ||
                pipeline_full(connection);
        if (*more)
            break;
        enum request_status status =
            request_parse(&request, &connection->progress, data + used, size - used,
                          connection->authenticated ? most_input : STRANGER_BYTES);
        if (status == REQUEST_REFUSED)
            refuse(connection, request.error);
        if (status != REQUEST_READY)
            break;
        assert(request.size && request.size <= size - used);
        used += request.size;
        if (request.count)
            command_run(connection, request.words, request.count);
    }
    return used;
}

/* Into the worker's buffer. Returns the number of bytes. */
static size_t receive(struct connection *connection) {
    ssize_t got = stream_read(&connection->stream, connection->worker->input, WORKER_READ_SIZE);
    /* A short read has emptied the socket, but its end is a read of its own. */
    connection->readable =
        got == WORKER_READ_SIZE || (got > 0 && (connection->hung_up || connection->stream.tls));
    connection->input_ended = got == 0;
    if (got == STREAM_FAILED)
        connection_drop(connection);
    else if (got == STREAM_NEEDS_ROOM)
        await_room(connection);
    return got > 0 ? (size_t)got : 0;
}

/* Frees the front once that is worth the copy, and the whole once it is empty. */
static void trim(struct buffer *buffer, size_t *used) {
    if (*used <= buffer->size / 2)
        return;
    tierce__buffer_consume(buffer, *used);
    *used = 0;
    if (!buffer->size)
        tierce__buffer_free(buffer);
}

/* Returns whether whole requests may be left. */
static bool read_and_execute(struct connection *connection) {
    struct buffer *in = &connection->in;
    char *input = connection->worker->input;
    bool more = false;
    if (in->size)
        connection->in_used +=
            execute(connection, in->data + connection->in_used, backlog(connection), &more);
    /* Many clients send a whole pipeline before they read, so reading goes on while they do not. */
    bool wanted = !more || (connection->awaits_room && !pipeline_full(connection));
    if (wanted && connection->readable && !connection->input_ended &&
        connection->phase == PHASE_OPEN) {
        size_t size = receive(connection);
        bool direct = !backlog(connection);
        size_t used = direct ? execute(connection, input, size, &more) : 0;
        buffer_append(in, input + used, size - used);
        if (!direct && !more && size && !in->failed)
            connection->in_used +=
                execute(connection, in->data + connection->in_used, backlog(connection), &more);
        /* A reset that came with these bytes shows in no event: only a write or a read finds it. */
        connection->readable |= size && !unsent(connection) && !connection->invocation_count;
    }
    size_t most = connection->authenticated ? (size_t)connection_limits(connection)->unread_bytes
                                            : STRANGER_BYTES + WORKER_READ_SIZE;
    if (in->failed)
        evict(connection, "out of memory");
    else if (more && connection->awaits_room && backlog(connection) > most + WORKER_READ_SIZE)
        evict(connection, "it sent more than limits.unread without reading its replies");
    trim(in, &connection->in_used);
    bool last = connection->input_ended || (connection->worker->stopping && !connection->readable);
    if (connection->phase == PHASE_OPEN && last && !more)
        connection->phase = PHASE_CLOSING;
    return more;
}

static void transmit(struct connection *connection) {
    if (connection->out.failed) {
        evict(connection, "out of memory");
        return;
    }
    while (unsent(connection) && !connection->awaits_room) {
        ssize_t sent = stream_write(
            &connection->stream, connection->out.data + connection->out_sent, unsent(connection));
        if (sent > 0) {
            connection->out_sent += (size_t)sent;
        } else if (sent == STREAM_NEEDS_ROOM) {
            await_room(connection);
        } else {
            connection_drop(connection);
            return;
        }
    }
}

static void borrow_output(struct connection *connection) {
    struct worker *worker = connection->worker;
    if (!connection->out.data && worker->output_count)
        connection->out = worker->outputs[--worker->output_count];
}

static void return_output(struct connection *connection) {
    struct worker *worker = connection->worker;
    if (unsent(connection) && connection->phase != PHASE_GONE) {
        trim(&connection->out, &connection->out_sent);
        return;
    }
    /* Only the first may be large, so that a burst does not stay resident. */
    size_t most = worker->output_count ? KEPT_OUTPUT : 4 * OUTPUT_PER_TURN;
    if (worker->output_count == WORKER_ROUND || connection->out.failed ||
        connection->out.capacity > most) {
        tierce__buffer_free(&connection->out);
    } else {
        worker->outputs[worker->output_count++] =
            (struct buffer){connection->out.data, .capacity = connection->out.capacity};
        connection->out = (struct buffer){0};
    }
    connection->out_sent = 0;
}

static bool may_close_now(const struct connection *connection) {
    return connection->input_ended ||
           (connection->worker->stopping && stream_delivered(&connection->stream));
}

static void linger(struct connection *connection) {
    if (connection->invocation_count || unsent(connection))
        return;
    if (connection->phase == PHASE_CLOSING && !may_close_now(connection)) {
        stream_end(&connection->stream);
        connection->phase = PHASE_LINGERING;
        watch(connection, &connection->on_deadline, 0, LINGER_SECONDS);
    }
    if (connection->phase == PHASE_LINGERING && connection->readable)
        receive(connection);
    if (may_close_now(connection))
        connection_drop(connection);
    else if (connection->readable)
        connection_schedule(connection);
}

static void keep_within_budget(struct worker *worker) {
    const struct server *server = worker->server;
    while (worker->buffered_bytes * server->worker_count >
           (uint64_t)server->config->limits.buffers_bytes) {
        struct connection *heaviest = NULL;
        for (struct list *link = worker->connections.next; link != &worker->connections;
             link = link->next) {
            struct connection *each = CONTAINER_OF(link, struct connection, in_worker);
            heaviest = heaviest && heaviest->weight >= each->weight ? heaviest : each;
        }
        assert(heaviest && heaviest->weight);
        evict(heaviest, "it held the most when limits.buffers was reached");
    }
}

void connection_take_input(struct connection *connection) {
    borrow_output(connection);
    if (connection->invocation_count)
        pipeline_collect(connection);
    connection->has_more = connection->phase == PHASE_OPEN && read_and_execute(connection);
}

void connection_give_output(struct connection *connection) {
    if (connection->phase < PHASE_LINGERING)
        transmit(connection);

    if (connection->phase == PHASE_OPEN) {
        if (connection->authenticated)
            free_event(&connection->on_deadline);
        bool unread = connection->readable && !connection->input_ended;
        if (!pipeline_full(connection) &&
            (unread || (connection->has_more && !connection->awaits_room)))
            connection_schedule(connection);
    } else {
        tierce__buffer_free(&connection->in);
        connection->in_used = 0;
        if (connection->phase != PHASE_GONE)
            linger(connection);
    }
    return_output(connection);
    reweigh(connection);
    if (connection->phase == PHASE_GONE && !connection->invocation_count)
        destroy(connection);
    else if (connection->weight)
        keep_within_budget(connection->worker);
}

void connection_wind_down(struct connection *connection) {
    connection->readable = true;
    connection_schedule(connection);
}
