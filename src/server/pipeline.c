#include "server/pipeline.h"

#include <assert.h>

#include "base/hash.h"
#include "server/resp/reply.h"
#include "server/spares.h"

static struct invocation *last_invocation(const struct connection *connection) {
    return CONTAINER_OF(connection->invocations.prev, struct invocation, link);
}

struct buffer *pipeline_output(struct connection *connection) {
    return connection->invocation_count ? &last_invocation(connection)->after : &connection->out;
}

static void weigh(struct invocation *invocation) {
    size_t weight = sizeof *invocation + invocation->body.size + invocation->after.size +
                    invocation->task_bytes;
    invocation->connection->invocation_bytes += weight - invocation->weight;
    invocation->weight = weight;
}

void pipeline_reweigh(struct connection *connection) {
    if (connection->invocation_count)
        weigh(last_invocation(connection));
}

static bool has_failed(const struct invocation *invocation) {
    return invocation->error.size || invocation->error.failed;
}

void invocation_fail(struct invocation *invocation, const char *code, const char *message) {
    if (!has_failed(invocation))
        reply_error(&invocation->error, "%s %s", code, message);
}

static void append_part(struct buffer *out, const struct buffer *from, size_t start, size_t end) {
    out->failed |= from->failed;
    if (end > start)
        buffer_append(out, from->data + start, end - start);
}

static void append_all(struct buffer *out, const struct buffer *from) {
    append_part(out, from, 0, from->size);
}

void pipeline_collect(struct connection *connection) {
    struct buffer *out = &connection->out;
    for (struct list *next = connection->invocations.next; next != &connection->invocations;) {
        struct invocation *invocation = CONTAINER_OF(next, struct invocation, link);
        next = next->next;
        if (invocation->open_tasks)
            return;
        size_t start = out->size;
        size_t copied = 0;
        for (struct list *link; (link = list_pop(&invocation->tasks));) {
            struct task *task = CONTAINER_OF(link, struct task, in_invocation);
            append_part(out, &invocation->body, copied, task->offset);
            append_all(out, &task->reply);
            copied = task->offset;
            spares_give_task(connection->worker, task);
        }
        append_part(out, &invocation->body, copied, invocation->body.size);
        if (has_failed(invocation)) {
            out->size = start;
            append_all(out, &invocation->error);
        } else if (invocation->finish) {
            invocation->finish(invocation, out);
        }
        append_all(out, &invocation->after);
        list_remove(&invocation->link);
        assert(connection->invocation_count && connection->invocation_bytes >= invocation->weight);
        connection->invocation_count--;
        connection->invocation_bytes -= invocation->weight;
        spares_give_invocation(connection->worker, invocation);
    }
}

/* ---- Running one task ---- */

static bool has_room(const struct invocation *invocation, const struct buffer *out, size_t size) {
    /* An invocation is weighed only once its command has run. */
    if (!invocation->weight && out != &invocation->connection->out)
        size += out->size + invocation->task_bytes;
    return connection_has_room(invocation->connection, size);
}

static inline void answer(struct task *task, const tierce_reply *reply, struct buffer *out) {
    struct invocation *invocation = task->invocation;
    if (reply->load) { /* whatever else holds, it must not be lost */
        task->action->answer(task, reply, out);
    } else if (reply->result < 0 && task->action->explain && task->action->explain(reply->result)) {
        invocation_fail(invocation, "ERR", task->action->explain(reply->result));
    } else if (reply->result < 0) {
        /* Some clients turn a read's -ERR into nil. */
        bool own_fault = task->action->kind >= TASK_INVALIDATE &&
                         (reply->result == TIERCE_EINVAL || reply->result == TIERCE_ETOOBIG);
        invocation_fail(invocation, own_fault ? "ERR" : "UNAVAILABLE", reply->error);
    } else if (reply->result == TIERCE_OK && task->action->kind < TASK_INVALIDATE &&
               !invocation->finish && !has_room(invocation, out, reply->value.size)) {
        invocation_fail(invocation, "UNAVAILABLE",
                        "this connection's unread replies would pass limits.unread");
    } else {
        invocation->queued |= reply->result == TIERCE_QUEUED;
        task->action->answer(task, reply, out);
    }
}

static void note_result(struct task *task, int result) {
    if (result == TIERCE_QUEUED && task->action->queued)
        task->action->queued(task);
}

static inline tierce_reply start(struct task *task) {
    struct worker *worker = task->invocation->connection->worker;
    tierce_async async = {worker->queue, task_complete, .user = task};
    int result = task->action->start(task, &worker->hit, &async);
    worker->must_poll |= result == TIERCE_PENDING;
    note_result(task, result);
    return (tierce_reply){result, result < 0 ? tierce_error() : NULL, .value = worker->hit};
}

static bool must_be_saved(const struct task *task, int result) {
    return result == TIERCE_QUEUED && task->action->record;
}

/* ---- The order of a connection's tasks ---- */

static struct list *bucket_of(const struct task *task) {
    return &task->invocation->connection->worker->by_key[task->hash % WORKER_KEY_BUCKETS];
}

/* Keys whose hashes collide merely keep an order that they do not need. */
static bool same_key(const struct task *a, const struct task *b) {
    return a->hash == b->hash && a->invocation->connection == b->invocation->connection;
}

static bool may_overlap(const struct task *a, const struct task *b) {
    return a->action->kind == b->action->kind && a->action->kind != TASK_SET;
}

static void hash_key(struct task *task) {
    uint64_t seed = (uintptr_t)task->space * 31 + (uintptr_t)task->invocation->connection +
                    (task->action->kind == TASK_ALIAS);
    task->hash = hash_bytes(task->id.data, task->id.size, seed);
}

static bool stores(const struct task *task) {
    return task->action->kind == TASK_SET || task->action->kind == TASK_CHANGE;
}

static bool holds_back_later_tasks(const struct task *task) {
    return task->action->kind == TASK_SYNC || task->action->kind == TASK_BARRIER;
}

/* A mark voids any set that overlaps it, and must not overtake work that waits. */
static bool must_be_fenced(const struct task *task) {
    const struct connection *connection = task->invocation->connection;
    return (connection->open_syncs && task->action->kind != TASK_SYNC) ||
           (task->action->kind == TASK_MARK &&
            (connection->open_sets || connection->waiting_tasks)) ||
           (stores(task) && connection->open_marks) ||
           (task->action->kind == TASK_BARRIER && connection->placed_tasks);
}

static bool must_wait(const struct task *task) {
    if (task->action->kind >= TASK_SYNC)
        return false;
    const struct list *bucket = bucket_of(task);
    for (const struct list *link = bucket->prev; link != bucket; link = link->prev) {
        const struct task *earlier = CONTAINER_OF(link, struct task, in_key);
        if (same_key(earlier, task))
            return !earlier->started || !may_overlap(earlier, task);
    }
    return false;
}

static void take_place(struct task *task, bool started) {
    task->started = started;
    task->invocation->connection->waiting_tasks += !started;
    task->invocation->connection->placed_tasks++;
    task->invocation->connection->open_sets += stores(task);
    task->invocation->connection->open_marks += task->action->kind == TASK_MARK;
    task->invocation->connection->open_syncs += holds_back_later_tasks(task);
    if (task->action->kind < TASK_SYNC)
        list_append(bucket_of(task), &task->in_key);
}

/* Adds to `due` the tasks that waited for this one. */
static void leave_place(struct task *task, struct list *due) {
    struct connection *connection = task->invocation->connection;
    struct list *bucket = bucket_of(task);
    const struct task *first = NULL;
    list_remove(&task->in_key);
    connection->open_marks -= task->action->kind == TASK_MARK;
    connection->open_syncs -= holds_back_later_tasks(task);
    connection->open_sets -= stores(task);
    connection->placed_tasks--;
    for (struct list *link = bucket->next; link != bucket; link = link->next) {
        struct task *next = CONTAINER_OF(link, struct task, in_key);
        if (!same_key(next, task))
            continue;
        if (next->started || (first && !may_overlap(first, next)))
            break;
        first = next;
        next->started = true;
        assert(connection->waiting_tasks);
        connection->waiting_tasks--;
        list_append(due, &next->in_line);
    }
    while (!list_empty(&connection->fenced)) {
        struct task *next = CONTAINER_OF(connection->fenced.next, struct task, in_line);
        if (must_be_fenced(next))
            break;
        bool waits = must_wait(next);
        list_remove(&next->in_line);
        take_place(next, !waits);
        if (!waits)
            list_append(due, &next->in_line);
    }
}

/* ---- Ending tasks ---- */

static void end_task(struct task *task, const tierce_reply *reply, struct list *due) {
    struct invocation *invocation = task->invocation;
    assert(task->started && invocation->open_tasks);
    answer(task, reply, &task->reply);
    leave_place(task, due);
    invocation->task_bytes += task->reply.size - task->bytes.size;
    spares_empty(&task->bytes);
    weigh(invocation);
    invocation->connection->open_tasks--;
    if (!--invocation->open_tasks)
        connection_schedule(invocation->connection);
}

static void on_saved(struct mail *mail);

static void save(struct task *task) {
    struct worker *worker = task->invocation->connection->worker;
    enum record_kind kind = task->action->record;
    struct journal_record record = {kind, task->space ? tierce_space_name(task->space) : "",
                                    task->id};
    if (kind == RECORD_CLEAR && !task->space)
        record = (struct journal_record){kind, .name = task->id.data};
    task->entry = (struct state_entry){.record = record, &worker->mailbox, on_saved};
    state_save(worker->server->state, &task->entry);
}

/* A loop, not recursion: each task that ends at once may release the next. */
static void end_and_go_on(struct task *task, const tierce_reply *reply) {
    struct list due;
    list_init(&due);
    end_task(task, reply, &due);
    for (struct list *link; (link = list_pop(&due));) {
        struct task *next = CONTAINER_OF(link, struct task, in_line);
        tierce_reply outcome = {TIERCE_ECANCELED, .error = "the client has left"};
        if (next->action->kind >= TASK_INVALIDATE ||
            next->invocation->connection->phase != PHASE_GONE)
            outcome = start(next);
        if (must_be_saved(next, outcome.result))
            save(next);
        else if (outcome.result != TIERCE_PENDING)
            end_task(next, &outcome, &due);
    }
}

static void on_saved(struct mail *mail) {
    struct task *task = CONTAINER_OF(mail, struct task, entry.mail);
    char error[160];
    tierce_reply reply = {.result = TIERCE_QUEUED};
    if (task->entry.error) {
        snprintf(error, sizeof error,
                 "Redis is away, and state_dir cannot keep the invalidation: %s",
                 strerror(task->entry.error));
        reply = (tierce_reply){TIERCE_ESYSTEM, .error = error};
    }
    end_and_go_on(task, &reply);
}

void task_complete(const tierce_reply *reply, void *task) {
    note_result(task, reply->result);
    if (must_be_saved(task, reply->result) && !((struct task *)task)->bytes.failed)
        save(task);
    else
        end_and_go_on(task, reply);
}

/* ---- Making invocations ---- */

struct invocation *invocation_begin(struct connection *connection,
                                    void (*finish)(const struct invocation *, struct buffer *)) {
    struct worker *worker = connection->worker;
    if (!worker->next_invocation && !(worker->next_invocation = spares_take_invocation(worker))) {
        connection->out.failed = true;
        return NULL;
    }
    struct invocation *invocation = worker->next_invocation;
    assert(!invocation->open_tasks);
    invocation->connection = connection;
    invocation->resp3 = connection->resp3;
    invocation->queued = false;
    invocation->total = 0;
    invocation->finish = finish;
    invocation->out = pipeline_output(connection);
    invocation->start = invocation->out->size;
    return invocation;
}

/* Copies what the task needs from the request. */
static bool keep_words(struct task *task, bool with_data) {
    size_t data_size = with_data ? task->data.size : 0;
    if (!buffer_reserve(&task->bytes, task->id.size + 1 + data_size)) {
        task->id = task->data = bytes_of("");
        invocation_fail(task->invocation, "UNAVAILABLE", tierce_result_text(TIERCE_ENOMEM));
        return false;
    }
    buffer_append(&task->bytes, task->id.data, task->id.size);
    buffer_byte(&task->bytes, 0);
    buffer_append(&task->bytes, task->data.data, data_size);
    task->id.data = task->bytes.data;
    task->data = (struct bytes){task->bytes.data + task->id.size + 1, data_size};
    return true;
}

static void attach(struct task *task) {
    struct invocation *invocation = task->invocation;
    invocation->connection->worker->next_task = NULL;
    if (invocation->out != &invocation->body) {
        append_part(&invocation->body, invocation->out, invocation->start, invocation->out->size);
        invocation->out->size = invocation->start;
        invocation->out = &invocation->body;
    }
    task->offset = invocation->body.size;
    list_append(&invocation->tasks, &task->in_invocation);
    invocation->task_bytes += sizeof *task + task->bytes.size;
    invocation->open_tasks++;
    invocation->connection->open_tasks++;
}

static void defer(struct task *task, bool fenced) {
    if (!keep_words(task, true)) {
        tierce__buffer_free(&task->bytes);
        return;
    }
    attach(task);
    if (fenced)
        list_append(&task->invocation->connection->fenced, &task->in_line);
    else
        take_place(task, false);
}

void invocation_add(struct invocation *invocation, const struct action *action, tierce_space *space,
                    struct bytes id, struct bytes data, int64_t ms) {
    struct connection *connection = invocation->connection;
    struct task *task = connection->worker->next_task;
    if (!task && !(task = connection->worker->next_task = spares_take_task(connection->worker))) {
        invocation_fail(invocation, "UNAVAILABLE", tierce_result_text(TIERCE_ENOMEM));
        return;
    }
    task->action = action;
    task->space = space;
    task->id = id;
    task->data = data;
    task->ms = ms;
    task->invocation = invocation;
    if (connection->open_tasks) {
        bool fenced = !list_empty(&connection->fenced) || must_be_fenced(task);
        hash_key(task);
        if (fenced || must_wait(task)) {
            defer(task, fenced);
            return;
        }
    }
    tierce_reply reply = start(task);
    if (reply.result != TIERCE_PENDING && !must_be_saved(task, reply.result)) {
        answer(task, &reply, invocation->out);
        return;
    }
    hash_key(task);
    if (!keep_words(task, false) && reply.result != TIERCE_PENDING) {
        tierce__buffer_free(&task->bytes);
        return;
    }
    attach(task);
    take_place(task, true);
    if (reply.result != TIERCE_PENDING)
        save(task);
}

void invocation_end(struct invocation *invocation) {
    struct connection *connection = invocation->connection;
    if (invocation->open_tasks) {
        connection->worker->next_invocation = NULL;
        pipeline_reweigh(connection);
        list_append(&connection->invocations, &invocation->link);
        connection->invocation_count++;
        weigh(invocation);
    } else if (has_failed(invocation)) {
        invocation->out->size = invocation->start;
        append_all(invocation->out, &invocation->error);
        tierce__buffer_reset(&invocation->error);
    } else if (invocation->finish) {
        invocation->finish(invocation, invocation->out);
    }
}
