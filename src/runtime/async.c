/* Queues. Reads that miss L1 are gathered without the lock, and enter the core
 * together at the next poll, which also writes them and the latest writes to Redis itself. */
#include <sched.h>
#include <sys/eventfd.h>

#include "base/value.h"
#include "net/poller.h"
#include "runtime/hit.h"

enum { MOST_SPARE_BYTES = 4 << 20, KEPT_VALUE_BYTES = 4096, MOST_ROUNDS = 8, LEAST_BATCH = 32 };

enum { INTERPRETED_BUSY_CALLS = 4, BYTES_OF_A_WRITE = 256, MOST_UNSENT_BYTES = 32 * 1024 };

struct tierce_request {
    struct list node; /* among its queue's open or spare ones */
    tierce_queue *queue;
    void (*callback)(const tierce_reply *reply, void *user);
    void *user;
    int64_t timeout_ms;
    bool is_write, is_change, is_listing, started, cancelled;
    struct buffer id;
    tierce_value value;
    union {
        struct call call;
        struct read read;
        union write_call write;
    };
};

struct tierce_queue {
    struct sleeper sleeper;
    struct borrowed_poller poller;
    tierce *cache;
    struct list gathered; /* calls that the core has not seen */
    struct list due;      /* calls whose callbacks run next */
    struct list open, spare;
    size_t open_count, spare_bytes;
    size_t unsent_bytes; /* of writes since the last poll */
    unsigned polls;      /* under way: a callback that closes the queue starts a second */
    bool signalled, closing, closed, is_interpreted;
};

static tierce_request *request_of(struct call *call) {
    return CONTAINER_OF(call, tierce_request, call);
}

static void free_request(tierce_request *request) {
    tierce_value_free(&request->value);
    tierce__buffer_free(&request->id);
    free(request);
}

static size_t bytes_of_request(const tierce_request *request) {
    return sizeof *request + request->id.capacity + request->value.capacity;
}

static void recycle(tierce_request *request) {
    tierce_queue *queue = request->queue;
    list_remove(&request->node);
    queue->open_count--;
    if (queue->spare_bytes >= MOST_SPARE_BYTES) {
        free_request(request);
        return;
    }
    if (request->value.capacity > KEPT_VALUE_BYTES)
        tierce_value_free(&request->value);
    list_append(queue->spare.next, &request->node);
    queue->spare_bytes += bytes_of_request(request);
}

static int check_async(const tierce_async *async, const tierce *cache) {
    if (!async || !async->queue || !async->callback || async->queue->cache != cache)
        return tierce__fail(TIERCE_EINVAL,
                            "tierce_async needs a callback and a queue of this cache");
    return async->queue->closing ? tierce__fail(TIERCE_ECLOSED, "the queue is closing") : TIERCE_OK;
}

static tierce_request *open_request(const tierce_async *async, size_t call_size) {
    tierce_queue *queue = async->queue;
    struct list *node = list_pop(&queue->spare);
    tierce_request *request =
        node ? CONTAINER_OF(node, tierce_request, node) : calloc(1, sizeof *request);
    if (node)
        queue->spare_bytes -= bytes_of_request(request);
    if (!request)
        return NULL;
    request->queue = queue;
    request->callback = async->callback;
    request->user = async->user;
    request->timeout_ms = async->timeout_ms;
    request->is_change = request->is_listing = false;
    request->is_write = request->started = request->cancelled = false;
    value_empty(&request->value);
    call_init(&request->call, call_size, &queue->sleeper.mailbox);
    list_append(&queue->open, &request->node);
    queue->open_count++;
    return request;
}

static void ask_for_poll(tierce_queue *queue) {
    if (queue->polls || queue->signalled)
        return;
    queue->signalled = true;
    eventfd_write(queue->sleeper.fd, 1);
}

FLATTEN NOINLINE static int read_async(tierce_space *space, const char *id, size_t id_len,
                                       tierce_value *hit, tierce_async *async, enum role role,
                                       bool refreshes) {
    struct key key;
    int result = tierce__hit(space, id, id_len, role, hit, &key);
    if (result != TIERCE_MISS || (result = check_async(async, cache_of(space))) < 0)
        return result;
    tierce_request *request = open_request(async, sizeof(struct read));
    if (!request)
        return tierce__out_of_memory();
    tierce__buffer_reset(&request->id);
    buffer_reserve(&request->id, 1); /* so that an empty id has an address too */
    buffer_append(&request->id, id, id_len);
    if (request->id.failed) {
        recycle(request);
        return tierce__out_of_memory();
    }
    struct read *read = &request->read;
    read->role = role;
    read->refreshes = refreshes;
    read->space = space;
    read->key = key;
    read->key.id = request->id.data;
    read->value = &request->value;
    read->impatient = role == ROLE_FETCH && async->timeout_ms == TIERCE_OFF;
    list_append(&async->queue->gathered, &read->call.node);
    ask_for_poll(async->queue);
    async->request = request;
    return TIERCE_PENDING;
}

int tierce_get_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                     tierce_async *async) {
    return read_async(space, id, id_len, hit, async, ROLE_GET, false);
}

int tierce_peek_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                      tierce_async *async) {
    return read_async(space, id, id_len, hit, async, ROLE_PEEK, false);
}

int tierce_fetch_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                       tierce_async *async) {
    return read_async(space, id, id_len, hit, async, ROLE_FETCH, false);
}

int tierce_fetch_ahead_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                             tierce_async *async) {
    return read_async(space, id, id_len, hit, async, ROLE_FETCH, true);
}

int tierce__write_async(tierce *cache, struct write_order *order, tierce_async *async) {
    int result = check_async(async, cache);
    tierce_request *request = result < 0 ? NULL : open_request(async, sizeof(union write_call));
    if (!request) {
        if (order->set)
            tierce__pending_set_free(order->set);
        return result < 0 ? result : tierce__out_of_memory();
    }
    struct call *call = &request->call;
    request->is_write = request->started = true;
    request->is_change = order->kind == WRITE_CHANGE;
    request->is_listing = order->kind == WRITE_LIST;
    tierce_value *at_once = order->result;
    order->result = at_once ? &request->value : NULL;
    tierce__enter(cache);
    tierce__write(&request->write, &cache->core, order);
    result = call->ended ? write_result(&request->write, order) : TIERCE_PENDING;
    if (call->ended)
        list_remove(&call->node);
    tierce_queue *queue = async->queue;
    queue->poller.reads++;
    queue->unsent_bytes += BYTES_OF_A_WRITE + order->value.size;
    if (result != TIERCE_PENDING || queue->unsent_bytes > MOST_UNSENT_BYTES ||
        (queue->is_interpreted && queue->open_count == 1)) {
        queue->unsent_bytes = 0;
        tierce__leave(cache, THIS_THREAD_WRITES);
    } else { /* the next poll sends it, with the writes that follow */
        tierce__leave_for_now(cache);
        ask_for_poll(queue);
    }
    if (result == TIERCE_PENDING) {
        async->request = request;
        return result;
    }
    if (at_once) {
        tierce_value unused = *at_once;
        *at_once = request->value;
        request->value = unused;
    }
    recycle(request);
    return result;
}

void tierce__queue_of_interpreter(tierce_queue *queue, bool has_event_loop) {
    queue->is_interpreted = true;
    if (has_event_loop)
        queue->poller.busy_reads = INTERPRETED_BUSY_CALLS;
}

void tierce__nest(tierce_request *fetch) {
    assert(!fetch->started);
    fetch->read.is_nested = true;
}

void tierce_cancel(tierce_request *request) {
    if (!request || request->cancelled || tierce__check_cache(request->queue->cache) < 0)
        return;
    request->cancelled = true;
    if (!request->started)
        return;
    tierce__enter(request->queue->cache);
    tierce__cancel(&request->call);
    tierce__leave(request->queue->cache, IO_THREAD_WRITES);
}

static void recycle_after_callback(tierce_request *const *request) {
    recycle(*request);
}

static void call_back(tierce_request *ended) {
    AT_EXIT(recycle_after_callback) tierce_request *const request = ended;
    struct call *call = &request->call;
    if (!request->is_write)
        tierce__read_finish(&request->read);
    tierce_reply reply = {
        .result = call->result,
        .error = call->result < 0 ? call->error : NULL,
        .value = !request->is_write || request->is_change || request->is_listing
                     ? request->value
                     : (tierce_value){0},
        .cursor = request->is_listing ? request->write.listing.cursor : 0,
        .sum = request->is_change ? request->write.change.sum : 0,
        .load = !request->is_write && request->read.job ? request->read.job->loads[0] : NULL};
    if (request->cancelled && reply.load) {
        tierce__enter(request->queue->cache);
        tierce__load_complete(reply.load, OUTCOME_ABANDONED, bytes_of(""));
        tierce__leave(request->queue->cache, IO_THREAD_WRITES);
    }
    if (request->cancelled)
        reply = (tierce_reply){.result = TIERCE_ECANCELED,
                               .error = tierce_result_text(TIERCE_ECANCELED)};
    request->cancelled = true; /* too late for that */
    if (reply.result == TIERCE_QUEUED || reply.result == TIERCE_BUSY)
        tierce__result_of(call);
    request->callback(&reply, request->user);
}

FLATTEN static void start_gathered(tierce_queue *queue) {
    size_t count = queue->unsent_bytes = 0;
    for (struct list *node; (node = list_pop(&queue->gathered)); count++) {
        tierce_request *request = request_of(call_at(node));
        request->started = true;
        if (request->cancelled)
            list_append(&queue->sleeper.mailbox.ended, node);
        else
            tierce__read(&request->read, from_ms(max_i64(request->timeout_ms, 0)));
    }
    tierce__poller_note_poll(&queue->cache->net, &queue->poller, count);
}

/* Callbacks often start the next reads. Sending those in two halves lets Redis work on one
 * while this thread handles the other; in one batch they would take turns. */
static void take_ended(tierce_queue *queue) {
    int64_t most = max_i64((int64_t)(queue->open_count + 1) / 2, LEAST_BATCH);
    for (struct list *node; most-- && (node = list_pop(&queue->sleeper.mailbox.ended));)
        list_append(&queue->due, node);
}

static void read_descriptors(tierce_queue *queue) {
    if (!queue->poller.sockets) {
        eventfd_read(queue->sleeper.fd, &(eventfd_t){0});
        return;
    }
    pthread_mutex_lock(&queue->cache->lock);
    queue->sleeper.mailbox.asleep = false; /* or it would wake itself */
    pthread_mutex_unlock(&queue->cache->lock);
    tierce__poller_read(&queue->poller);
}

static void free_queue(tierce_queue *queue) {
    LIST_EACH (tierce_request, request, &queue->spare, node)
        free_request(request);
    free(queue);
}

struct poll {
    tierce_queue *queue;
    bool more; /* is left for the next one */
};

static void end_poll(const struct poll *poll) {
    tierce_queue *queue = poll->queue;
    if (--queue->polls)
        return;
    if (queue->closed)
        free_queue(queue);
    else if (poll->more)
        ask_for_poll(queue);
}

/* After a callback has closed the queue, the cache may be gone too. */
static int run_poll(tierce_queue *queue) {
    AT_EXIT(end_poll) struct poll poll = {queue, true};
    struct mailbox *mailbox = &queue->sleeper.mailbox;
    queue->polls++;
    /* A lone call that is new has no reply yet, so it is sent before anything is read. */
    int reading_round = queue->signalled && queue->open_count == 1;
    queue->signalled = false;
    int count = 0;
    for (int round = 0; poll.more && round <= MOST_ROUNDS && !queue->closed; round++) {
        /* A batch for several servers is several writes, so it waits for replies that are here. */
        bool gathers = queue->poller.sockets > 1 && round < MOST_ROUNDS;
        if (round == reading_round || gathers)
            read_descriptors(queue);
        tierce__enter(queue->cache);
        mailbox->asleep = false;
        if (!gathers || list_empty(&mailbox->ended))
            start_gathered(queue);
        tierce__core_settle(&queue->cache->core);
        poll.more =
            round < reading_round || !list_empty(&mailbox->ended) || !list_empty(&queue->due);
        mailbox->asleep = !poll.more;
        if (round < MOST_ROUNDS) /* or the caller's loop would never get its turn */
            take_ended(queue);
        tierce__leave(queue->cache, THIS_THREAD_WRITES);
        for (struct list *node; (node = list_pop(&queue->due)); count++)
            call_back(request_of(call_at(node)));
    }
    return count;
}

int tierce_poll(tierce_queue *queue) {
    if (!queue)
        return tierce__fail(TIERCE_EINVAL, "the queue is NULL");
    int result = tierce__check_cache(queue->cache);
    if (result == TIERCE_OK && queue->polls)
        result = tierce__fail(TIERCE_EINVAL, "tierce_poll was called from its own callback");
    return result < 0 ? result : run_poll(queue);
}

int tierce_queue_open(tierce_queue **opened, tierce *cache) {
    int result = tierce__check_cache(cache);
    if (result < 0 || !opened)
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the place for the queue is NULL");
    tierce_queue *queue = *opened = calloc(1, sizeof *queue);
    if (!queue)
        return tierce__out_of_memory();
    if ((result = tierce__poller_open(&queue->poller)) < 0) {
        free(queue);
        *opened = NULL;
        return result;
    }
    queue->sleeper.fd = queue->poller.signal_fd;
    queue->cache = cache;
    queue->sleeper.mailbox.eager = queue->sleeper.mailbox.asleep = true;
    list_init(&queue->sleeper.mailbox.ended);
    list_init(&queue->gathered);
    list_init(&queue->due);
    list_init(&queue->open);
    list_init(&queue->spare);
    return TIERCE_OK;
}

int tierce_queue_fd(const tierce_queue *queue) {
    return queue->poller.fd;
}

void tierce_queue_close(tierce_queue *queue) {
    if (!queue || queue->closed || tierce__check_cache(queue->cache) < 0)
        return;
    /* The last poll to end frees the queue, and any callback from here on may close it too. */
    AT_EXIT(end_poll) struct poll poll = {queue, false};
    poll.queue->polls++;
    queue->closing = true;
    LIST_EACH (tierce_request, request, &queue->open, node)
        tierce_cancel(request);
    while (run_poll(queue) > 0)
        continue;
    if (queue->closed)
        return;
    while (atomic_load(&queue->sleeper.wakers))
        sched_yield();
    tierce__enter(queue->cache);
    tierce__poller_close(&queue->cache->net, &queue->poller);
    tierce__leave(queue->cache, IO_THREAD_WRITES);
    queue->closed = true;
}
