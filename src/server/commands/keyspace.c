/* SCAN, KEYS and FLUSHDB. They concern the connection's "*" alone. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/integer.h"
#include "server/commands/commands.h"

enum { KEYS_AT_ONCE = 2048 };

static void run(struct connection *connection, const struct action *action, struct bytes pattern,
                uint64_t cursor, int64_t count) {
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    const struct served_space *route =
        catalog_database(connection->worker->catalog, connection->database);
    invocation->cursor = cursor;
    if (route)
        invocation_add(invocation, action, route->space, pattern, (struct bytes){0}, count);
    else
        invocation_fail(invocation, "NOSPACE",
                        "this concerns only the space \"*\", which the config does not have; to "
                        "clear another, use TIERCE.INVALIDATE SPACE name");
    invocation_end(invocation);
}

/* ---- Answering with keys ---- */

static int compare_keys(const void *a, const void *b) {
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

/* Each once, and none that this config would send to a space of its own. */
static void reply_keys(struct task *task, const tierce_value *pages, struct buffer *out) {
    const struct catalog *catalog = task->invocation->connection->worker->catalog;
    struct buffer list = {0};
    tierce_id id;
    for (size_t at = 0; tierce_list_next(pages, &at, &id);) {
        struct bytes key = {id.data, id.size}, rest;
        if (catalog_find(catalog, NULL, key, &rest) == catalog->catch_all)
            buffer_append(&list, &key, sizeof key);
    }
    struct bytes *keys = (struct bytes *)list.data;
    size_t count = 0;
    if (list.size)
        qsort(keys, list.size / sizeof *keys, sizeof *keys, compare_keys);
    for (size_t i = 0; i < list.size / sizeof *keys; i++)
        if (!count || !bytes_equal(keys[i], keys[count - 1]))
            keys[count++] = keys[i];
    if (list.failed)
        invocation_fail(task->invocation, "UNAVAILABLE", tierce_result_text(TIERCE_ENOMEM));
    reply_words(out, keys, count);
    tierce__buffer_free(&list);
}

/* ---- SCAN ---- */

static void on_page(const tierce_reply *reply, void *task) {
    ((struct task *)task)->invocation->cursor = reply->cursor;
    task_complete(reply, task);
}

static int start_scan(struct task *task, tierce_value *page, tierce_async *async) {
    async->callback = on_page;
    return tierce_list_async(task->space, task->id.data, task->id.size, (size_t)task->ms,
                             &task->invocation->cursor, page, async);
}

static void answer_scan(struct task *task, const tierce_reply *reply, struct buffer *out) {
    resp_array(out, 2);
    resp_number(out, task->invocation->cursor);
    reply_keys(task, &reply->value, out);
}

static bool read_cursor(struct bytes word, uint64_t *cursor) {
    char text[DECIMAL_SIZE + 1], *end;
    if (!word_to_text(word, text, sizeof text))
        return false;
    errno = 0;
    *cursor = strtoumax(text, &end, 10);
    return !errno && !*end;
}

void command_scan(struct connection *connection, const struct bytes *words, size_t count) {
    static const struct action scan = {TASK_BARRIER, RECORD_NONE, start_scan,
                                       .answer = answer_scan};
    struct bytes pattern = bytes_of("*");
    bool wants_strings = true;
    int64_t hint = 1;
    uint64_t cursor = 0;
    const char *fault = read_cursor(words[0], &cursor) ? NULL : "invalid cursor";
    for (size_t at = 1; !fault && at < count; at += 2) {
        bool has_value = at + 1 < count;
        if (has_value && word_is(words[at], "MATCH"))
            pattern = words[at + 1];
        else if (has_value && word_is(words[at], "TYPE"))
            wants_strings = word_is(words[at + 1], "STRING");
        else if (has_value && word_is(words[at], "COUNT") && !integer_read(words[at + 1], &hint))
            fault = "value is not an integer or out of range";
        else if (!has_value || !word_is(words[at], "COUNT") || hint < 1)
            fault = "syntax error";
    }
    if (fault)
        reply_error(pipeline_output(connection), "ERR %s", fault);
    else if (!wants_strings)
        buffer_text(pipeline_output(connection), "*2\r\n$1\r\n0\r\n*0\r\n");
    else
        run(connection, &scan, pattern, cursor, hint);
}

/* ---- KEYS: all the pages ---- */

struct walk {
    struct task *task;
    uint64_t cursor;
    struct buffer pages;
};

static int keep_page(struct walk *walk, const tierce_value *page) {
    const struct connection *connection = walk->task->invocation->connection;
    buffer_append(&walk->pages, page->data, page->size);
    if (walk->pages.failed)
        return tierce__out_of_memory();
    if (connection->phase == PHASE_GONE || !connection_has_room(connection, walk->pages.size))
        return tierce__fail(TIERCE_ETOOBIG, "the keys would pass limits.unread; use SCAN");
    return TIERCE_OK;
}

static void on_walked(const tierce_reply *reply, void *walk);

/* Goes on for as long as pages come at once. */
static int walk_on(struct walk *walk) {
    const struct task *task = walk->task;
    struct worker *worker = task->invocation->connection->worker;
    int result;
    while ((result = tierce_list_async(task->space, task->id.data, task->id.size, KEYS_AT_ONCE,
                                       &walk->cursor, &worker->hit,
                                       &(tierce_async){worker->queue, on_walked, .user = walk})) ==
               TIERCE_OK &&
           (result = keep_page(walk, &worker->hit)) == TIERCE_OK && walk->cursor)
        continue;
    return result;
}

static tierce_value end_walk(struct walk *walk) {
    tierce_value pages = {walk->pages.data, walk->pages.size, .capacity = walk->pages.capacity};
    free(walk);
    return pages;
}

static void on_walked(const tierce_reply *reply, void *user) {
    struct walk *walk = user;
    struct task *task = walk->task;
    int result = reply->result < 0 ? tierce__fail(reply->result, "%s", reply->error)
                                   : keep_page(walk, &reply->value);
    if (result == TIERCE_OK && (walk->cursor = reply->cursor))
        result = walk_on(walk);
    if (result == TIERCE_PENDING)
        return;
    tierce_reply all = {result, tierce_error(), .value = end_walk(walk)};
    task_complete(&all, task);
    tierce_value_free(&all.value);
}

static int start_keys(struct task *task, tierce_value *pages, tierce_async *async) {
    (void)async;
    struct walk *walk = calloc(1, sizeof *walk);
    if (!walk)
        return tierce__out_of_memory();
    walk->task = task;
    int result = walk_on(walk);
    if (result != TIERCE_PENDING) {
        tierce_value_free(pages);
        *pages = end_walk(walk);
    }
    return result;
}

static void answer_keys(struct task *task, const tierce_reply *reply, struct buffer *out) {
    reply_keys(task, &reply->value, out);
}

void command_keys(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    static const struct action keys = {TASK_BARRIER, RECORD_NONE, start_keys,
                                       .answer = answer_keys};
    run(connection, &keys, words[0], 0, 0);
}

/* ---- FLUSHDB ---- */

/* A clear leaves its records in Redis, and those without a lifetime would stay for a year. A
 * listing removes them, so one runs behind the clear. Only the worker's queue knows of it. */
static void sweep_on(struct sweep *sweep);

static void on_swept(const tierce_reply *reply, void *user) {
    struct sweep *sweep = user;
    sweep->cursor = reply->cursor;
    sweep->is_running = reply->result == TIERCE_OK && (sweep->cursor || sweep->is_wanted);
    if (sweep->is_running)
        sweep_on(sweep);
}

static void sweep_on(struct sweep *sweep) {
    tierce_value unused = {0};
    sweep->is_wanted &= sweep->cursor != 0;
    sweep->is_running =
        tierce_list_async(sweep->space, NULL, 0, 0, &sweep->cursor, &unused,
                          &(tierce_async){sweep->queue, on_swept, .user = sweep}) == TIERCE_PENDING;
    tierce_value_free(&unused);
}

static int start_flush(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_clear_async(task->space, async);
}

static void answer_flush(struct task *task, const tierce_reply *reply, struct buffer *out) {
    struct worker *worker = task->invocation->connection->worker;
    struct sweep *sweep = &worker->sweeps[task->ms];
    reply_status(out, "OK");
    sweep->is_wanted = true;
    if (reply->result == TIERCE_OK && !sweep->is_running && worker->server->config->cache.redis) {
        *sweep = (struct sweep){.space = task->space, .queue = worker->queue};
        sweep_on(sweep);
    }
}

void command_flushdb(struct connection *connection, const struct bytes *words, size_t count) {
    static const struct action flush = {TASK_BARRIER, RECORD_CLEAR, start_flush,
                                        .answer = answer_flush};
    if (count > 1 || (count && !word_is(words[0], "ASYNC") && !word_is(words[0], "SYNC")))
        reply_error(pipeline_output(connection), "ERR syntax error");
    else
        run(connection, &flush, bytes_of(""), 0, (int64_t)connection->database);
}
