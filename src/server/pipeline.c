#include "server/pipeline.h"

#include <assert.h>

#include "base/hash.h"
#include "server/resp/reply.h"
#include "server/spares.h"

static struct call *last_call(const struct connection *connection) {
    return CONTAINER_OF(connection->calls.prev, struct call, link);
}

struct buffer *pipeline_output(struct connection *connection) {
    return connection->call_count ? &last_call(connection)->after : &connection->out;
}

static void weigh(struct call *call) {
    size_t weight = sizeof *call + call->body.size + call->after.size + call->task_bytes;
    call->connection->call_bytes += weight - call->weight;
    call->weight = weight;
}

void pipeline_reweigh(struct connection *connection) {
    if (connection->call_count)
        weigh(last_call(connection));
}

static bool has_failed(const struct call *call) {
    return call->error.size || call->error.failed;
}

void call_fail(struct call *call, const char *code, const char *message) {
    if (!has_failed(call))
        reply_error(&call->error, "%s %s", code, message);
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
    for (struct list *next = connection->calls.next; next != &connection->calls;) {
        struct call *call = CONTAINER_OF(next, struct call, link);
        next = next->next;
        if (call->open_tasks)
            return;
        size_t start = out->size;
        size_t copied = 0;
        for (struct list *link; (link = list_pop(&call->tasks));) {
            struct task *task = CONTAINER_OF(link, struct task, in_call);
            append_part(out, &call->body, copied, task->offset);
            append_all(out, &task->reply);
            copied = task->offset;
            spares_give_task(connection->worker, task);
        }
        append_part(out, &call->body, copied, call->body.size);
        if (has_failed(call)) {
            out->size = start;
            append_all(out, &call->error);
        } else if (call->finish) {
            call->finish(call, out);
        }
        append_all(out, &call->after);
        list_remove(&call->link);
        assert(connection->call_count && connection->call_bytes >= call->weight);
        connection->call_count--;
        connection->call_bytes -= call->weight;
        spares_give_call(connection->worker, call);
    }
}

/* ---- Running one task ---- */

static bool has_room(const struct call *call, const struct buffer *out, size_t size) {
    /* A call is weighed only once its command has run. */
    if (!call->weight && out != &call->connection->out)
        size += out->size + call->task_bytes;
    return connection_has_room(call->connection, size);
}

static inline void answer(struct task *task, const tierce_reply *reply, struct buffer *out) {
    struct call *call = task->call;
    if (reply->result < 0) {
        /* Some clients turn a read's -ERR into nil. */
        bool own_fault = task->action->kind >= TASK_INVALIDATE &&
                         (reply->result == TIERCE_EINVAL || reply->result == TIERCE_ETOOBIG);
        call_fail(call, own_fault ? "ERR" : "UNAVAILABLE", reply->error);
    } else if (reply->result == TIERCE_OK && task->action->kind < TASK_INVALIDATE &&
               !call->finish && !has_room(call, out, reply->value.size)) {
        call_fail(call, "UNAVAILABLE", "this connection's unread replies would pass limits.unread");
    } else {
        call->queued |= reply->result == TIERCE_QUEUED;
        task->action->answer(task, reply, out);
    }
}

static void note_result(struct task *task, int result) {
    if (result == TIERCE_QUEUED && task->action->queued)
        task->action->queued(task);
}

static inline tierce_reply start(struct task *task) {
    struct worker *worker = task->call->connection->worker;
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
    return &task->call->connection->worker->by_key[task->hash % WORKER_KEY_BUCKETS];
}

/* Keys whose hashes collide merely keep an order that they do not need. */
static bool same_key(const struct task *a, const struct task *b) {
    return a->hash == b->hash && a->call->connection == b->call->connection;
}

static bool may_overlap(const struct task *a, const struct task *b) {
    return a->action->kind == b->action->kind && a->action->kind != TASK_SET;
}

static void hash_key(struct task *task) {
    uint64_t seed = (uintptr_t)task->space * 31 + (uintptr_t)task->call->connection +
                    (task->action->kind == TASK_ALIAS);
    task->hash = hash_bytes(task->id.data, task->id.size, seed);
}

/* A mark voids any set that overlaps it, and must not overtake work that waits. */
static bool must_be_fenced(const struct task *task) {
    const struct connection *connection = task->call->connection;
    return (task->action->kind == TASK_MARK &&
            (connection->open_sets || connection->waiting_tasks)) ||
           (task->action->kind == TASK_SET && connection->open_marks);
}

static bool must_wait(const struct task *task) {
    if (task->action->kind == TASK_MARK)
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
    task->call->connection->waiting_tasks += !started;
    task->call->connection->open_sets += task->action->kind == TASK_SET;
    if (task->action->kind == TASK_MARK)
        task->call->connection->open_marks++;
    else
        list_append(bucket_of(task), &task->in_key);
}

/* Adds to `due` the tasks that waited for this one. */
static void leave_place(struct task *task, struct list *due) {
    struct connection *connection = task->call->connection;
    struct list *bucket = bucket_of(task);
    const struct task *first = NULL;
    list_remove(&task->in_key);
    connection->open_marks -= task->action->kind == TASK_MARK;
    connection->open_sets -= task->action->kind == TASK_SET;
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
    struct call *call = task->call;
    assert(task->started && call->open_tasks);
    answer(task, reply, &task->reply);
    leave_place(task, due);
    call->task_bytes += task->reply.size - task->bytes.size;
    spares_empty(&task->bytes);
    weigh(call);
    call->connection->open_tasks--;
    if (!--call->open_tasks)
        connection_schedule(call->connection);
}

static void on_saved(struct mail *mail);

static void save(struct task *task) {
    struct worker *worker = task->call->connection->worker;
    enum record_kind kind = task->action->record;
    struct record record = {kind, task->space ? tierce_space_name(task->space) : "", task->id};
    if (kind == RECORD_CLEAR && !task->space)
        record = (struct record){kind, .name = task->id.data};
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
        if (next->action->kind >= TASK_INVALIDATE || next->call->connection->phase != PHASE_GONE)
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

/* ---- Making calls ---- */

struct call *call_begin(struct connection *connection,
                        void (*finish)(const struct call *, struct buffer *)) {
    struct worker *worker = connection->worker;
    if (!worker->next_call && !(worker->next_call = spares_take_call(worker))) {
        connection->out.failed = true;
        return NULL;
    }
    struct call *call = worker->next_call;
    assert(!call->open_tasks);
    call->connection = connection;
    call->resp3 = connection->resp3;
    call->queued = false;
    call->total = 0;
    call->finish = finish;
    call->out = pipeline_output(connection);
    call->start = call->out->size;
    return call;
}

/* Copies what the task needs from the request. */
static bool keep_words(struct task *task, bool with_data) {
    size_t data_size = with_data ? task->data.size : 0;
    if (!buffer_reserve(&task->bytes, task->id.size + 1 + data_size)) {
        task->id = task->data = bytes_of("");
        call_fail(task->call, "UNAVAILABLE", tierce_result_text(TIERCE_ENOMEM));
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
    struct call *call = task->call;
    call->connection->worker->next_task = NULL;
    if (call->out != &call->body) {
        append_part(&call->body, call->out, call->start, call->out->size);
        call->out->size = call->start;
        call->out = &call->body;
    }
    task->offset = call->body.size;
    list_append(&call->tasks, &task->in_call);
    call->task_bytes += sizeof *task + task->bytes.size;
    call->open_tasks++;
    call->connection->open_tasks++;
}

static void defer(struct task *task, bool fenced) {
    if (!keep_words(task, true)) {
        tierce__buffer_free(&task->bytes);
        return;
    }
    attach(task);
    if (fenced)
        list_append(&task->call->connection->fenced, &task->in_line);
    else
        take_place(task, false);
}

void call_add(struct call *call, const struct action *action, tierce_space *space, struct bytes id,
              struct bytes data, int64_t ms) {
    struct connection *connection = call->connection;
    struct task *task = connection->worker->next_task;
    if (!task && !(task = connection->worker->next_task = spares_take_task(connection->worker))) {
        call_fail(call, "UNAVAILABLE", tierce_result_text(TIERCE_ENOMEM));
        return;
    }
    task->action = action;
    task->space = space;
    task->id = id;
    task->data = data;
    task->ms = ms;
    task->call = call;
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
        answer(task, &reply, call->out);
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

void call_end(struct call *call) {
    struct connection *connection = call->connection;
    if (call->open_tasks) {
        connection->worker->next_call = NULL;
        pipeline_reweigh(connection);
        list_append(&connection->calls, &call->link);
        connection->call_count++;
        weigh(call);
    } else if (has_failed(call)) {
        call->out->size = call->start;
        append_all(call->out, &call->error);
        tierce__buffer_reset(&call->error);
    } else if (call->finish) {
        call->finish(call, call->out);
    }
}
