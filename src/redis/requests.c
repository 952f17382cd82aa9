/* Requests on records: merging them into commands, and handing out the replies. */
#include <assert.h>
#include <inttypes.h>

#include "base/compiler.h"
#include "base/hash.h"
#include "base/histogram.h"
#include "redis/record.h"
#include "redis/script.h"
#include "redis/server.h"

enum { MOST_RESENDS = 5, MOST_PATIENT = 64 };

/* A side key is renamed or deleted at once. Its lifetime is for a connection that is lost between.
 */
enum { LEAST_STAGED_BYTES = 8192, SIDE_KEY_MS = 10000 };

static struct request *request_at(struct list *node) {
    return CONTAINER_OF(node, struct request, expectation.node);
}

static bool is_read(const struct request *request) {
    return request->class >= REQUEST_CLAIM;
}

COLD static bool resend(struct request *request, const redisReply *error) {
    struct server *server = request->server;
    if (request->resends++ >= MOST_RESENDS)
        return false;
    if (reply_is_error(error, "NOSCRIPT")) {
        server->link.scripts_sent = 0;
        return tierce__server_submit(server, request);
    }
    if (request->staged && reply_is_error(error, "UNSTAGED")) {
        server->refuses_rename |= reply_is_error(error, "UNSTAGED RENAME");
        return tierce__server_submit(server, request);
    }
    if (reply_is_error(error, "CROSSSLOT")) {
        server->split_classes |= 1U << request->class;
        return tierce__server_submit(server, request);
    }
    return server->events->refused(server, request, error);
}

static void finish(struct request *request, const redisReply *reply) {
    struct server *server = request->server;
    if (reply && reply_failed(reply)) {
        if (resend(request, reply))
            return;
        if (!reply_is_error(reply, "OOM") && !reply_is_error(reply, "WRONGTYPE"))
            tierce__server_failed(server, reply->str);
    } else if (reply && is_read(request)) {
        struct hub *hub = server->link.hub;
        int64_t took = hub->timers->now - request->expectation.sent_at;
        server->stats->redis_reads++;
        if (request->expectation.merged)
            histogram_add(&server->stats->redis_latency, took);
        if (took <= hub->timeout && !tierce__server_breaker_open(server))
            server->failures = 0;
    }
    request->done(request, reply);
}

FLATTEN static void on_reply(struct expectation *expectation, const redisReply *reply) {
    struct request *request = request_at(&expectation->node);
    assert(request->server->reads_open || !is_read(request));
    request->server->reads_open -= is_read(request);
    finish(request, reply);
}

bool tierce__request_has_sibling(const struct request *request) {
    const struct list *expected = &request->server->link.expected;
    if (list_empty(expected))
        return false;
    const struct expectation *next = CONTAINER_OF(expected->next, struct expectation, node);
    return next->done == on_reply && next->sent_at == request->expectation.sent_at &&
           request_at(expected->next)->class == REQUEST_CLAIM;
}

static void ask_to_write(struct server *server) {
    if (server->link.state == LINK_READY)
        tierce__link_wants_write(&server->link);
}

static void on_patience_spent(struct timer *timer) {
    ask_to_write(CONTAINER_OF(timer, struct request_queue, patience)->server);
}

/* True if the queue may stay unwritten after this request joins it. It waits as long as its first
 * request allows, unless a later one cannot wait or enough have gathered. */
static bool keeps_waiting(struct request_queue *queue, const struct request *request) {
    if (request->patience && list_empty(&queue->requests)) {
        struct timers *timers = queue->server->link.hub->timers;
        queue->patient = 0;
        queue->patience.fire = on_patience_spent;
        tierce__timer_set(timers, &queue->patience, timers->now + request->patience);
    }
    if (!request->patience || ++queue->patient == MOST_PATIENT)
        tierce__timer_stop(&queue->patience);
    return timer_armed(&queue->patience);
}

bool tierce__server_submit(struct server *server, struct request *request) {
    if (server->link.state == LINK_IDLE)
        return false;
    request->server = server;
    request->expectation = (struct expectation){.done = on_reply};
    server->reads_open += is_read(request);
    struct request_queue *queue = &server->queued[request->class];
    /* Waiting fills go first, since a `set` compares its version with what they store. */
    if (request->class == REQUEST_CHANGE)
        tierce__timer_stop(&server->queued[REQUEST_SPEND].patience);
    if (!keeps_waiting(queue, request))
        ask_to_write(server);
    list_append(&queue->requests, &request->expectation.node);
    return true;
}

static uint16_t slot_of(const struct request *request) {
    return request->server->split_classes >> request->class & 1 ? tierce__cluster_slot(request->key)
                                                                : request->slot;
}

/* Only at the first try, so that whatever refused it need not be understood. */
static bool should_stage(const struct request *request) {
    return request->record.size >= LEAST_STAGED_BYTES && !request->resends &&
           (request->class == REQUEST_SPEND || request->class == REQUEST_CHANGE) &&
           !request->server->refuses_rename;
}

static bool goes_alone(const struct request *request) {
    return request->alone || request->class == REQUEST_CLAIM || should_stage(request);
}

static size_t count_mergeable(struct list *queue) {
    const struct request *first = request_at(queue->next);
    size_t count = 1;
    if (goes_alone(first))
        return count;
    for (struct list *node = queue->next->next; node != queue && count < MOST_MERGED;
         node = node->next, count++)
        if (goes_alone(request_at(node)) || slot_of(request_at(node)) != slot_of(first))
            break;
    return count;
}

static void write_name(struct link *link, enum request_class class, size_t keys, size_t count) {
    if (class == REQUEST_SPEND) {
        tierce__script_call(link, SCRIPT_SPEND, keys, 3 * count);
    } else if (class == REQUEST_CHANGE || class == REQUEST_SWAP) {
        tierce__script_call(link, class == REQUEST_SWAP ? SCRIPT_SWAP : SCRIPT_RECORD, keys,
                            4 * count);
    } else if (class == REQUEST_AGAIN) {
        tierce__script_call(link, SCRIPT_AGAIN, keys, 0);
    } else if (class == REQUEST_CLAIM) {
        buffer_text(&link->out, "*7\r\n$3\r\nSET\r\n");
    } else {
        resp_array(&link->out, 1 + keys);
        /* Even one key is read with MGET, since GET fails on a key of another type. */
        resp_text(&link->out, class == REQUEST_GET ? "MGET" : "DEL");
    }
}

static void write_value(struct buffer *out, struct bytes record, int64_t lifetime_ms) {
    resp_bytes(out, record);
    resp_text(out, "PX");
    resp_number(out, (uint64_t)lifetime_ms);
}

static void write_arguments(struct buffer *out, const struct request *request) {
    if (request->class == REQUEST_CLAIM) {
        write_value(out, request->record, request->lifetime_ms);
        buffer_text(out, "$2\r\nNX\r\n$3\r\nGET\r\n");
        return;
    }
    if (request->class != REQUEST_SPEND)
        resp_text(out, request->operation);
    resp_bytes(out, request->check);
    resp_bytes(out, request->staged ? (struct bytes){request->record.data, RECORD_HEADER_SIZE}
                                    : request->record);
    if (request->class == REQUEST_SPEND && !request->lifetime_ms)
        resp_text(out, request->operation);
    else
        resp_number(out, (uint64_t)request->lifetime_ms);
}

/* The side key is named after the record's head, which has its checksum and its time. False if the
 * key has braces that keep any other out of its slot. */
NOINLINE static bool stage(struct link *link, const struct request *request, struct buffer *name) {
    struct bytes tag = tierce__cluster_tag(request->key);
    tierce__buffer_format(name, "%s:{", link->hub->key_namespace);
    buffer_append(name, tag.data, tag.size);
    tierce__buffer_format(name, "}:%016" PRIx64,
                          hash_bytes(request->record.data, RECORD_HEADER_SIZE, 0));
    struct bytes side_key = {name->data, name->size};
    if (name->failed || tierce__cluster_slot(side_key) != tierce__cluster_slot(request->key))
        return false;
    buffer_reserve(&link->out,
                   request->record.size + LEAST_STAGED_BYTES); /* to copy it just once */
    resp_array(&link->out, 5);
    resp_text(&link->out, "SET");
    resp_bytes(&link->out, side_key);
    write_value(&link->out, request->record, SIDE_KEY_MS);
    return true;
}

static void write_command(struct link *link, struct list *queue) {
    struct request *first = request_at(queue->next);
    enum request_class class = first->class;
    size_t count = count_mergeable(queue);
    struct buffer side_key = {0};
    bool staged = should_stage(first) && stage(link, first, &side_key);
    first->expectation.merged = (uint16_t)count;
    first->expectation.skips_reply = first->asking || staged;
    if (first->asking)
        buffer_text(&link->out, "*1\r\n$6\r\nASKING\r\n");
    write_name(link, class, count + staged, count);
    struct list *node = queue->next;
    for (size_t i = 0; i < count; i++, node = node->next)
        resp_bytes(&link->out, request_at(node)->key);
    if (staged)
        resp_bytes(&link->out, (struct bytes){side_key.data, side_key.size});
    free(side_key.data);
    for (size_t i = 0; i < count; i++) {
        struct request *request = request_at(list_pop(queue));
        request->staged = staged;
        if (class != REQUEST_GET && class != REQUEST_DELETE && class != REQUEST_AGAIN)
            write_arguments(&link->out, request);
        tierce__link_expect(link, &request->expectation);
    }
}

void tierce__server_flush(struct server *server) {
    for (struct request_queue *queue = server->queued; queue < server->queued + REQUEST_CLASSES;
         queue++)
        while (!list_empty(&queue->requests) && !timer_armed(&queue->patience))
            write_command(&server->link, &queue->requests);
}

void tierce__server_fail_queued(struct server *server) {
    for (struct request_queue *queue = server->queued; queue < server->queued + REQUEST_CLASSES;
         queue++) {
        tierce__timer_stop(&queue->patience);
        for (struct list *node; (node = list_pop(&queue->requests));)
            on_reply(&request_at(node)->expectation, NULL);
    }
}

static void on_spare_reply(struct expectation *expectation, const redisReply *reply) {
    struct request *request = request_at(&expectation->node);
    /* Nothing watches an idle spare, so it may have been closed long ago. A claim is never sent
     * twice: the first could arrive after an invalidation, and bring the revoked lease back. */
    if (reply || request->class == REQUEST_CLAIM ||
        !tierce__server_submit(request->server, request))
        finish(request, reply);
}

NOINLINE struct spare *tierce__server_borrow(struct server *server, struct request *request) {
    if (server->reads_open)
        return NULL;
    for (struct spare *spare = server->spares; spare < server->spares + SPARE_LINKS; spare++) {
        struct link *link = &spare->link;
        if (spare->borrowed)
            continue;
        if (link->state == LINK_IDLE && link->hub->timers->now >= spare->retry_at)
            tierce__link_open(link, &server->endpoint, server->url, &server->url->login);
        if (link->state != LINK_READY || spare->ready_at > server->verified_at ||
            list_linked(&link->changed))
            return NULL;
        struct list queue;
        list_init(&queue);
        request->server = server;
        request->expectation = (struct expectation){.done = on_spare_reply};
        list_append(&queue, &request->expectation.node);
        write_command(link, &queue);
        spare->borrowed = true;
        return spare;
    }
    return NULL;
}

void tierce__server_give_back(struct spare *spare) {
    assert(spare->borrowed);
    spare->borrowed = false;
    if (spare->link.state == LINK_READY && !list_empty(&spare->link.expected))
        tierce__link_close(&spare->link, "the server does not answer");
}
