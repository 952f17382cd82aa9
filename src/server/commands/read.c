/* The commands that read. */
#include "server/commands/read.h"

#include "base/clock.h"

enum { RETRY_MS = 20 };

static int start_get(struct task *task, tierce_value *hit, tierce_async *async) {
    return tierce_get_async(task->space, task->id.data, task->id.size, hit, async);
}

static int start_peek(struct task *task, tierce_value *hit, tierce_async *async) {
    return tierce_peek_async(task->space, task->id.data, task->id.size, hit, async);
}

static int start_fetch(struct task *task, tierce_value *hit, tierce_async *async) {
    async->timeout_ms = task->ms;
    return tierce_fetch_async(task->space, task->id.data, task->id.size, hit, async);
}

static int start_fetch_ahead(struct task *task, tierce_value *hit, tierce_async *async) {
    async->timeout_ms = task->ms;
    return tierce_fetch_ahead_async(task->space, task->id.data, task->id.size, hit, async);
}

static int start_sync(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_sync_async(task->invocation->connection->worker->server->backend.cache, async);
}

static void answer_value(struct task *task, const tierce_reply *reply, struct buffer *out) {
    if (reply->result == TIERCE_OK)
        resp_bytes(out, (struct bytes){reply->value.data, reply->value.size});
    else
        reply_nil(out, task->invocation->resp3);
}

static void answer_exists(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)out;
    task->invocation->total += reply->result == TIERCE_OK;
}

static void answer_type(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task;
    reply_status(out, reply->result == TIERCE_OK ? "string" : "none");
}

static void answer_length(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task;
    reply_integer(out, reply->result == TIERCE_OK ? (int64_t)reply->value.size : 0);
}

/* The value's end, counted from `start_ms` in the task's units. */
static int64_t end_of(const struct task *task, const tierce_reply *reply, int64_t start_ms) {
    if (reply->result != TIERCE_OK || reply->value.source == TIERCE_SOURCE_FALLBACK)
        return -2;
    if (reply->value.ttl_ms > TIERCE_MAX_TTL_MS)
        return -1;
    return (start_ms + reply->value.ttl_ms + task->ms / 2) / task->ms;
}

static void answer_ttl(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)out;
    task->invocation->total = end_of(task, reply, 0);
}

static void answer_end(struct task *task, const tierce_reply *reply, struct buffer *out) {
    reply_integer(out, end_of(task, reply, clock_read(CLOCK_REALTIME) / MILLISECOND));
}

static void answer_load(struct task *task, const tierce_reply *reply, struct buffer *out) {
    tierce_load *load = reply->load;
    bool has_value = reply->result == TIERCE_OK;
    struct connection *connection = task->invocation->connection;
    int64_t lease_ms = tierce_load_time_left_ms(load);
    char token[TOKEN_SIZE];
    if (connection->phase == PHASE_GONE) {
        tierce_load_reject(load, "the client that was to load it has left");
    } else if (tokens_issue(&connection->worker->server->tokens, task->space, load, token)) {
        invocation_fail(task->invocation, "UNAVAILABLE", tierce_error());
    } else {
        resp_array(out, 3 + has_value);
        resp_text(out, has_value ? "refresh" : "load");
        resp_bytes(out, (struct bytes){token, sizeof token});
        reply_integer(out, lease_ms);
        if (has_value)
            answer_value(task, reply, out);
    }
}

void reply_marked(struct buffer *out, int result, const tierce_value *value, bool resp3) {
    resp_array(out, 4);
    resp_text(out, result == TIERCE_ABSENT                   ? "absent"
                   : value->source == TIERCE_SOURCE_FALLBACK ? "fallback"
                   : value->stale                            ? "stale"
                                                             : "hit");
    if (result == TIERCE_OK)
        resp_bytes(out, (struct bytes){value->data, value->size});
    else
        reply_nil(out, resp3);
    resp_text(out, tierce_source_name(value->source));
    reply_integer(out, value->age_ms);
}

static void answer_marked(struct task *task, const tierce_reply *reply, struct buffer *out) {
    if (reply->load) {
        answer_load(task, reply, out);
    } else if (reply->result == TIERCE_BUSY || reply->result == TIERCE_FULL) {
        resp_array(out, 2);
        resp_text(out, reply->result == TIERCE_BUSY ? "wait" : "full");
        reply_integer(out, RETRY_MS);
    } else if (reply->result == TIERCE_MISS) {
        resp_array(out, 1);
        resp_text(out, "miss");
    } else {
        reply_marked(out, reply->result, &reply->value, task->invocation->resp3);
    }
}

static void answer_synced(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task, (void)reply;
    buffer_text(out, "+OK\r\n");
}

static void finish_total(const struct invocation *invocation, struct buffer *out) {
    reply_integer(out, invocation->total);
}

static const struct action get = {TASK_READ, RECORD_NONE, start_get, .answer = answer_value};
static const struct action exists = {TASK_READ, RECORD_NONE, start_get, .answer = answer_exists};
static const struct action marked_get = {TASK_READ, RECORD_NONE, start_get,
                                         .answer = answer_marked};
static const struct action fetch = {TASK_READ, RECORD_NONE, start_fetch, .answer = answer_marked};
static const struct action fetch_ahead = {TASK_READ, RECORD_NONE, start_fetch_ahead,
                                          .answer = answer_marked};
static const struct action sync_log = {TASK_SYNC, RECORD_NONE, start_sync, .answer = answer_synced};
static const struct action peek = {TASK_LOOK, RECORD_NONE, start_peek, .answer = answer_marked};
static const struct action ttl = {TASK_LOOK, RECORD_NONE, start_peek, .answer = answer_ttl};
static const struct action end = {TASK_LOOK, RECORD_NONE, start_peek, .answer = answer_end};
static const struct action type = {TASK_READ, RECORD_NONE, start_get, .answer = answer_type};
static const struct action length = {TASK_READ, RECORD_NONE, start_get, .answer = answer_length};

static inline void read_key(struct invocation *invocation, const struct action *action,
                            struct bytes text, int64_t ms) {
    struct routed_key key;
    enum key_status status = key_read(&key, invocation->connection, text);
    if (status == KEY_VALID) {
        /* A space with a query does its own loading. */
        action =
            (action == &fetch || action == &fetch_ahead) && key.route->query ? &marked_get : action;
        invocation_add(invocation, action, key.route->space, key.id, (struct bytes){0}, ms);
    } else if (status == KEY_MALFORMED || word_is(text, "__BOOKSLEEVE_TIEBREAK")) {
        /* The second is part of StackExchange.Redis's handshake. */
        struct task task = {action, .ms = ms, .invocation = invocation};
        action->answer(&task, &(tierce_reply){.result = TIERCE_ABSENT}, invocation->out);
    } else {
        key_refuse(invocation, status, text);
    }
}

static inline void read_keys(struct connection *connection, const struct action *action,
                             const struct bytes *keys, size_t count, int64_t ms) {
    struct invocation *invocation =
        invocation_begin(connection, action == &exists || action == &ttl ? finish_total : NULL);
    if (!invocation)
        return;
    for (size_t i = 0; i < count; i++)
        read_key(invocation, action, keys[i], ms);
    invocation_end(invocation);
}

void command_get(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &get, words, count, 0);
}

void command_mget(struct connection *connection, const struct bytes *words, size_t count) {
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    resp_array(invocation->out, count);
    for (size_t i = 0; i < count && !invocation->error.size; i++)
        read_key(invocation, &get, words[i], 0);
    invocation_end(invocation);
}

void command_exists(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &exists, words, count, 0);
}

void command_ttl(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &ttl, words, count, SECOND / MILLISECOND);
}

void command_pttl(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &ttl, words, count, 1);
}

void command_expiretime(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &end, words, count, SECOND / MILLISECOND);
}

void command_pexpiretime(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &end, words, count, 1);
}

void command_type(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &type, words, count, 0);
}

void command_strlen(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &length, words, count, 0);
}

void command_marked_get(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &marked_get, words, count, 0);
}

void command_peek(struct connection *connection, const struct bytes *words, size_t count) {
    read_keys(connection, &peek, words, count, 0);
}

void command_fetch(struct connection *connection, const struct bytes *words, size_t count) {
    int64_t wait_ms = TIERCE_OFF;
    bool refreshes = false, is_valid = true;
    for (size_t at = 1; is_valid && at < count; at++)
        if (word_is(words[at], "REFRESH"))
            refreshes = true;
        else
            is_valid = word_is(words[at], "BLOCK") && ++at < count &&
                       bytes_to_range(words[at], 0, INT64_MAX, &wait_ms);
    if (!is_valid) {
        reply_error(pipeline_output(connection),
                    "ERR syntax: TIERCE.FETCH key [BLOCK ms] [REFRESH]");
        return;
    }
    connection->fetches = true;
    read_keys(connection, refreshes ? &fetch_ahead : &fetch, words, 1,
              min_i64(wait_ms, TIERCE_MAX_TTL_MS));
}

void command_sync(struct connection *connection, const struct bytes *words, size_t count) {
    (void)words, (void)count;
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    invocation_add(invocation, &sync_log, NULL, bytes_of(""), (struct bytes){0}, 0);
    invocation_end(invocation);
}
