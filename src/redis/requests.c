/* Requests on records: merging them into commands, and handing out the replies. */
#include "base/compiler.h"
#include "base/histogram.h"
#include "redis/script.h"
#include "redis/server.h"

enum { MOST_RESENDS = 5 };

static struct request *request_at(struct list *node) {
    return CONTAINER_OF(node, struct request, expectation.node);
}

static bool resend(struct request *request, const redisReply *error) {
    struct server *server = request->server;
    if (request->resends++ >= MOST_RESENDS)
        return false;
    if (reply_is_error(error, "NOSCRIPT")) {
        server->link.scripts_sent = 0;
        return tierce__server_submit(server, request);
    }
    return server->events->refused(server, request, error);
}

static void finish(struct request *request, const redisReply *reply) {
    struct server *server = request->server;
    if (reply && reply_failed(reply)) {
        if (resend(request, reply))
            return;
        if (!reply_is_error(reply, "OOM"))
            tierce__server_failed(server, reply->str);
    } else if (reply && request->class == REQUEST_GET) {
        struct hub *hub = server->link.hub;
        int64_t took = hub->timers->now - request->expectation.sent_at;
        server->stats->redis_reads++;
        if (request->expectation.shared)
            histogram_add(&server->stats->redis_latency, took);
        if (took <= hub->timeout && !tierce__server_breaker_open(server))
            server->failures = 0;
    }
    request->done(request, reply);
}

static void on_reply(struct expectation *expectation, const redisReply *reply) {
    struct request *request = request_at(&expectation->node);
    request->server->reads_open -= request->class == REQUEST_GET;
    finish(request, reply);
}

bool tierce__server_submit(struct server *server, struct request *request) {
    if (server->link.state == LINK_IDLE)
        return false;
    request->server = server;
    request->expectation = (struct expectation){.done = on_reply};
    server->reads_open += request->class == REQUEST_GET;
    list_append(&server->queued[request->class], &request->expectation.node);
    if (server->link.state == LINK_READY)
        tierce__link_wants_write(&server->link);
    return true;
}

static size_t count_mergeable(struct list *queue) {
    const struct request *first = request_at(queue->next);
    size_t count = 1;
    for (struct list *node = queue->next->next; node != queue && count < MOST_SHARED;
         node = node->next, count++)
        if (first->alone || request_at(node)->alone || request_at(node)->slot != first->slot)
            break;
    return count;
}

static void write_command(struct link *link, struct list *queue) {
    struct buffer *out = &link->out;
    struct request *first = request_at(queue->next);
    size_t count = count_mergeable(queue);
    first->expectation.shared = (uint16_t)count;
    first->expectation.after_asking = first->asking;
    if (first->asking)
        buffer_text(out, "*1\r\n$6\r\nASKING\r\n");
    if (first->class == REQUEST_CHANGE) {
        tierce__script_call(link, SCRIPT_RECORD, count, 4 * count);
    } else {
        resp_array(out, 1 + count);
        /* Not GET, which fails on a key of another type. */
        resp_text(out, first->class == REQUEST_GET ? "MGET" : "DEL");
    }
    struct list *node = queue->next;
    for (size_t i = 0; i < count; i++, node = node->next)
        resp_bytes(out, request_at(node)->key);
    for (size_t i = 0; i < count; i++) {
        struct request *request = request_at(list_pop(queue));
        if (request->class == REQUEST_CHANGE) {
            resp_text(out, request->operation);
            resp_bytes(out, request->check);
            resp_bytes(out, request->record);
            resp_number(out, (uint64_t)request->lifetime_ms);
        }
        tierce__link_expect(link, &request->expectation);
    }
}

void tierce__server_flush(struct server *server) {
    for (size_t class = 0; class < REQUEST_CLASSES; class ++)
        while (!list_empty(&server->queued[class]))
            write_command(&server->link, &server->queued[class]);
}

static void on_spare_reply(struct expectation *expectation, const redisReply *reply) {
    struct request *request = request_at(&expectation->node);
    /* Nothing watches an idle spare, so it may have been closed long ago. */
    if (reply || !tierce__server_submit(request->server, request))
        finish(request, reply);
}

APART struct spare *tierce__server_borrow(struct server *server, struct request *request) {
    if (server->reads_open)
        return NULL;
    for (struct spare *spare = server->spares; spare < server->spares + SPARE_LINKS; spare++) {
        struct link *link = &spare->link;
        if (spare->borrowed)
            continue;
        if (link->state == LINK_IDLE && link->hub->timers->now >= spare->retry_at)
            tierce__link_open(link, &server->endpoint, server->url->tls, &server->url->login);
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
    spare->borrowed = false;
    if (spare->link.state == LINK_READY && !list_empty(&spare->link.expected))
        tierce__link_close(&spare->link, "the server does not answer");
}
