#include "server/spares.h"

#include <stdlib.h>

enum { SMALL_BUFFER = 512, MOST_SPARE_BYTES = 2 << 20 };

void spares_empty(struct buffer *buffer) {
    if (buffer->capacity > SMALL_BUFFER)
        tierce__buffer_free(buffer);
    buffer->size = 0;
    buffer->failed = false;
}

static size_t bytes_of_call(const struct call *call) {
    return sizeof *call + call->error.capacity + call->body.capacity + call->after.capacity;
}

static size_t bytes_of_task(const struct task *task) {
    return sizeof *task + task->bytes.capacity + task->reply.capacity;
}

static void free_call(struct call *call) {
    tierce__buffer_free(&call->error);
    tierce__buffer_free(&call->body);
    tierce__buffer_free(&call->after);
    free(call);
}

static void free_task(struct task *task) {
    tierce__buffer_free(&task->bytes);
    tierce__buffer_free(&task->reply);
    free(task);
}

struct call *spares_take_call(struct worker *worker) {
    struct list *link = list_pop(&worker->spare_calls);
    struct call *call = link ? CONTAINER_OF(link, struct call, link) : calloc(1, sizeof *call);
    if (link)
        worker->spare_bytes -= bytes_of_call(call);
    else if (call)
        list_init(&call->tasks);
    return call;
}

struct task *spares_take_task(struct worker *worker) {
    struct list *link = list_pop(&worker->spare_tasks);
    if (!link)
        return calloc(1, sizeof(struct task));
    struct task *task = CONTAINER_OF(link, struct task, in_call);
    worker->spare_bytes -= bytes_of_task(task);
    return task;
}

void spares_give_call(struct worker *worker, struct call *call) {
    if (worker->spare_bytes >= MOST_SPARE_BYTES) {
        free_call(call);
        return;
    }
    spares_empty(&call->error);
    spares_empty(&call->body);
    spares_empty(&call->after);
    call->task_bytes = call->weight = 0;
    worker->spare_bytes += bytes_of_call(call);
    list_append(worker->spare_calls.next, &call->link);
}

void spares_give_task(struct worker *worker, struct task *task) {
    if (worker->spare_bytes >= MOST_SPARE_BYTES) {
        free_task(task);
        return;
    }
    spares_empty(&task->bytes);
    spares_empty(&task->reply);
    worker->spare_bytes += bytes_of_task(task);
    list_append(worker->spare_tasks.next, &task->in_call);
}

void spares_free(struct worker *worker) {
    if (worker->next_call)
        free_call(worker->next_call);
    if (worker->next_task)
        free_task(worker->next_task);
    while (!list_empty(&worker->spare_calls))
        free_call(spares_take_call(worker));
    while (!list_empty(&worker->spare_tasks))
        free_task(spares_take_task(worker));
}
