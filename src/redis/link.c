#include "redis/link.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

/* hiredis moves its whole buffer as it consumes it, so it gets small pieces. */
enum { FEED_SIZE = 16 * 1024 };

/* So many bytes, within one redis_timeout or in one write, take time of their own. The kernel hides
 * how far a write has got, so it is given the time of a slow network. */
enum { BULK_BYTES = 64 * 1024, NANOSECONDS_FOR_A_BYTE = 250 };

static struct expectation *oldest(const struct link *link) {
    return list_empty(&link->expected)
               ? NULL
               : CONTAINER_OF(link->expected.next, struct expectation, node);
}

static void note_change(struct link *link) {
    if (!list_linked(&link->changed))
        list_append(&link->hub->changed, &link->changed);
}

static void watch(struct link *link) {
    struct hub *hub = link->hub;
    if (!timer_armed(&link->watchdog))
        tierce__timer_set(hub->timers, &link->watchdog,
                          hub->timers->now + link->blocks_for + hub->timeout);
}

static void on_watchdog(struct timer *timer) {
    struct link *link = CONTAINER_OF(timer, struct link, watchdog);
    struct hub *hub = link->hub;
    const struct expectation *first = oldest(link);
    if (!first && link->state == LINK_READY)
        return;
    int64_t now = hub->timers->now;
    int64_t due_at = (first ? first->sent_at : link->heard_at) + link->blocks_for;
    if (now < due_at + hub->timeout) {
        tierce__timer_set(hub->timers, timer, due_at + hub->timeout);
    } else if (now - max_i64(due_at, link->heard_at) >= max_i64(SECOND, 2 * hub->timeout)) {
        tierce__link_close(link, link->state != LINK_CONNECTING ? "the server does not answer"
                                 : link->url->tls ? "connecting or the TLS handshake timed out"
                                                  : "connecting timed out");
    } else {
        tierce__timer_set(hub->timers, timer, now + hub->timeout);
        if (link->events->slow)
            link->events->slow(link);
    }
}

static void become_ready(struct link *link) {
    link->state = LINK_READY;
    if (link->spare)
        note_change(link);
    link->events->ready(link);
}

static void on_greeting(struct link *link, const redisReply *reply, const char *refusal) {
    if (!reply)
        return;
    if (reply_failed(reply)) {
        char why[ERROR_SIZE];
        /* The text is cut at a quote, since a server without AUTH repeats the password. */
        snprintf(why, sizeof why, "%s: %.*s", refusal, (int)strcspn(reply->str, "'`"), reply->str);
        tierce__link_close(link, why);
    } else if (list_empty(&link->expected)) {
        become_ready(link);
    }
}

static void on_auth(struct expectation *auth, const redisReply *reply) {
    on_greeting(CONTAINER_OF(auth, struct link, auth), reply, "the user or password was refused");
}

static void on_select(struct expectation *select, const redisReply *reply) {
    on_greeting(CONTAINER_OF(select, struct link, select), reply, "the database was refused");
}

void tierce__link_init(struct link *link, struct hub *hub, const struct link_events *events) {
    *link = (struct link){.hub = hub,
                          .events = events,
                          .watchdog.fire = on_watchdog,
                          .auth.done = on_auth,
                          .select.done = on_select};
    list_init(&link->expected);
}

void tierce__link_open(struct link *link, const struct endpoint *endpoint, const struct url *url,
                       const struct login *login) {
    assert(link->state == LINK_IDLE);
    link->endpoint = *endpoint;
    link->url = url;
    link->login = login;
    link->state = LINK_CONNECTING;
    link->session++;
    link->heard_at = link->hub->timers->now;
    link->round_trip = link->hub->timeout;
    note_change(link);
    watch(link);
}

void tierce__link_close(struct link *link, const char *why) {
    if (link->state == LINK_IDLE)
        return;
    link->state = LINK_IDLE;
    link->session++;
    link->scripts_sent = 0;
    link->reader_busy = false;
    link->busy_until = link->bulk_sent_at = 0;
    note_change(link);
    list_remove(&link->writable);
    tierce__timer_stop(&link->watchdog);
    tierce__buffer_free(&link->out);
    if (link->reader)
        redisReaderFree(link->reader);
    link->reader = NULL;
    struct list lost;
    list_take(&lost, &link->expected);
    for (struct list *node; (node = list_pop(&lost));) {
        struct expectation *expectation = CONTAINER_OF(node, struct expectation, node);
        expectation->done(expectation, NULL);
    }
    link->events->closed(link, why);
}

void tierce__link_wants_write(struct link *link) {
    if (!list_linked(&link->writable) && !(link->spare && link->state == LINK_READY))
        list_append(&link->hub->writable, &link->writable);
}

void tierce__link_expect(struct link *link, struct expectation *expectation) {
    assert(!expectation_open(expectation));
    expectation->sent_at = link->hub->timers->now;
    list_append(&link->expected, &expectation->node);
    watch(link);
    tierce__link_wants_write(link);
}

void tierce__link_command(struct link *link, struct expectation *expectation, ...) {
    const char *words[10];
    size_t count = 0;
    va_list arguments;
    va_start(arguments, expectation);
    while ((words[count] = va_arg(arguments, const char *))) {
        count++;
        assert(count < COUNT_OF(words));
    }
    va_end(arguments);
    resp_array(&link->out, count);
    for (size_t i = 0; i < count; i++)
        resp_text(&link->out, words[i]);
    tierce__link_expect(link, expectation);
}

void tierce__link_connected(struct link *link) {
    assert(link->state == LINK_CONNECTING);
    const struct login *login = link->login;
    link->state = LINK_GREETING;
    link->reader = redisReaderCreate();
    if (!link->reader) {
        tierce__link_close(link, "out of memory");
        return;
    }
    link->reader->maxbuf = (size_t)8 * FEED_SIZE;
    if (login->user[0])
        tierce__link_command(link, &link->auth, "AUTH", login->user, login->password, NULL);
    else if (login->password[0])
        tierce__link_command(link, &link->auth, "AUTH", login->password, NULL);
    if (login->database) {
        char number[DECIMAL_SIZE];
        snprintf(number, sizeof number, "%u", login->database);
        tierce__link_command(link, &link->select, "SELECT", number, NULL);
    }
    if (list_empty(&link->expected))
        become_ready(link);
}

static void answer_oldest(struct link *link, const redisReply *reply) {
    assert(!list_empty(&link->expected));
    struct expectation *next = CONTAINER_OF(list_pop(&link->expected), struct expectation, node);
    next->done(next, reply);
}

static void deliver(struct link *link, const redisReply *reply) {
    struct expectation *first = oldest(link);
    if (link->events->pushed && reply_count(reply) == 3 &&
        bytes_equal(reply_bytes(reply->element[0]), bytes_of("message"))) {
        link->events->pushed(link, reply->element[2]);
        return;
    }
    if (!first) {
        tierce__link_close(link, reply_failed(reply) ? reply->str : "a reply to no request");
        return;
    }
    if (first->skips_reply) {
        first->skips_reply = false;
        return;
    }
    uint32_t session = link->session;
    size_t count = first->merged ? first->merged : 1;
    bool split = first->merged && reply_count(reply) == count;
    for (size_t i = 0; i < count && link->session == session; i++)
        answer_oldest(link, split ? reply->element[i] : reply);
}

/* Takes "<type><number>\r\n" off the front. */
static bool take_header(struct bytes *rest, char type, size_t *number) {
    size_t at = 1, end = rest->size < 10 ? rest->size : 10, sum = 0;
    for (unsigned digit; at < end && (digit = (unsigned)(rest->data[at] - '0')) < 10; at++)
        sum = sum * 10 + digit;
    *number = sum;
    if (at == 1 || at + 2 > rest->size || rest->data[0] != type || rest->data[at] != '\r')
        return false;
    *rest = bytes_after(*rest, at + 2);
    return true;
}

/* Takes a whole string or nil off the front. `data` is NULL for nil. */
static bool take_string(struct bytes *rest, struct bytes *string) {
    size_t size;
    if (take_header(rest, '$', &size)) {
        if (size + 2 > rest->size)
            return false;
        *string = (struct bytes){rest->data, size};
        *rest = bytes_after(*rest, size + 2);
        return true;
    }
    struct bytes nil = bytes_of("$-1\r\n");
    if (!bytes_start_with(*rest, nil))
        return false;
    *string = (struct bytes){0};
    *rest = bytes_after(*rest, nil.size);
    return true;
}

/* The usual reply, a whole record or array of them, is handed out where it lies: hiredis would copy
 * each record twice and allocate twice. False leaves the bytes for hiredis. */
FLATTEN static bool deliver_in_place(struct link *link, struct bytes *input) {
    const struct expectation *first = oldest(link);
    struct bytes rest = *input;
    struct bytes strings[MOST_MERGED];
    size_t count = 1;
    if (link->reader_busy || !first || !first->merged || first->skips_reply ||
        (*rest.data != '$' && !take_header(&rest, '*', &count)) || count != first->merged)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!take_string(&rest, &strings[i]))
            return false;
    *input = rest;
    uint32_t session = link->session;
    redisReply reply = {0};
    for (size_t i = 0; i < count && link->session == session; i++) {
        reply.type = strings[i].data ? REDIS_REPLY_STRING : REDIS_REPLY_NIL;
        reply.str = (char *)strings[i].data;
        reply.len = strings[i].size;
        answer_oldest(link, &reply);
    }
    return true;
}

/* Gives hiredis a piece, and delivers the replies that it completes. */
static void feed_reader(struct link *link, struct bytes *input) {
    uint32_t session = link->session;
    size_t piece = input->size < FEED_SIZE ? input->size : FEED_SIZE;
    redisReaderFeed(link->reader, input->data, piece); /* a failure shows in the next reply */
    *input = bytes_after(*input, piece);
    link->reader_busy = true;
    while (link->session == session && link->reader_busy) {
        void *reply = NULL;
        if (redisReaderGetReply(link->reader, &reply) != REDIS_OK) {
            char why[ERROR_SIZE];
            snprintf(why, sizeof why, "the reply cannot be read: %s", link->reader->errstr);
            tierce__link_close(link, why);
        }
        if (!reply)
            return;
        link->reader_busy = link->reader->pos < link->reader->len;
        deliver(link, reply);
        freeReplyObject(reply);
    }
}

static void note_heard(struct link *link, size_t size) {
    int64_t now = link->hub->timers->now, timeout = link->hub->timeout;
    if (now - link->counting_since > timeout) {
        link->counting_since = now;
        link->bytes_heard = 0;
    }
    link->bytes_heard += size;
    if (link->bulk_sent_at && (!oldest(link) || oldest(link)->sent_at >= link->bulk_sent_at))
        link->busy_until = link->bulk_sent_at = 0; /* that write is being answered */
    if (link->bytes_heard >= BULK_BYTES)
        link->busy_until = max_i64(link->busy_until, now + timeout);
}

static void note_sent(struct link *link, size_t size) {
    int64_t now = link->hub->timers->now;
    if (size < BULK_BYTES || list_empty(&link->expected))
        return;
    link->bulk_sent_at = CONTAINER_OF(link->expected.prev, struct expectation, node)->sent_at;
    link->busy_until = max_i64(min_i64(link->busy_until, now + SECOND), now) +
                       (int64_t)size * NANOSECONDS_FOR_A_BYTE;
}

void tierce__link_received(struct link *link, const char *bytes, size_t size) {
    uint32_t session = link->session;
    link->heard_at = link->hub->timers->now;
    note_heard(link, size);
    if (oldest(link))
        link->round_trip = min_i64(link->heard_at - oldest(link)->sent_at,
                                   link->round_trip + link->round_trip / 8 + MICROSECOND);
    for (struct bytes input = {bytes, size}; input.size && link->session == session;)
        if (!deliver_in_place(link, &input))
            feed_reader(link, &input);
}

void tierce__link_take(struct link *link, struct buffer *empty) {
    assert(!empty->size);
    if (link->state == LINK_READY && link->events->before_write)
        link->events->before_write(link);
    list_remove(&link->writable);
    if (link->out.failed)
        tierce__link_close(link, "out of memory");
    struct buffer full = link->out;
    note_sent(link, full.size);
    if (full.size) {
        link->out = *empty;
        *empty = full;
    }
}
