#include "server/spares.h"

#include <stdlib.h>

enum { SMALL_BUFFER = 512, MOST_SPARE_BYTES = 2 << 20 };

void spares_empty(struct buffer *buffer) {
    if (buffer->capacity > SMALL_BUFFER)
        tierce__buffer_free(buffer);
    buffer->size = 0;
    buffer->failed = false;
}

static size_t bytes_of_invocation(const struct invocation *invocation) {
    return sizeof *invocation + invocation->error.capacity + invocation->body.capacity +
           invocation->after.capacity;
}

static size_t bytes_of_task(const struct task *task) {
    return sizeof *task + task->bytes.capacity + task->reply.capacity;
}

static void free_invocation(struct invocation *invocation) {
    tierce__buffer_free(&invocation->error);
    tierce__buffer_free(&invocation->body);
    tierce__buffer_free(&invocation->after);
    free(invocation);
}

static void free_task(struct task *task) {
    tierce__buffer_free(&task->bytes);
    tierce__buffer_free(&task->reply);
    free(task);
}

struct invocation *spares_take_invocation(struct worker *worker) {
    struct list *link = list_pop(&worker->spare_invocations);
    struct invocation *invocation =
        link ? CONTAINER_OF(link, struct invocation, link) : calloc(1, sizeof *invocation);
    if (link)
        worker->spare_bytes -= bytes_of_invocation(invocation);
    else if (invocation)
        list_init(&invocation->tasks);
    return invocation;
}

struct task *spares_take_task(struct worker *worker) {
    struct list *link = list_pop(&worker->spare_tasks);
    if (!link)
        return calloc(1, sizeof(struct task));
    struct task *task = CONTAINER_OF(link, struct task, in_invocation);
    worker->spare_bytes -= bytes_of_task(task);
    return task;
}

void spares_give_invocation(struct worker *worker, struct invocation *invocation) {
    if (worker->spare_bytes >= MOST_SPARE_BYTES) {
        free_invocation(invocation);
        return;
    }
    spares_empty(&invocation->error);
    spares_empty(&invocation->body);
    spares_empty(&invocation->after);
    invocation->task_bytes = invocation->weight = 0;
    worker->spare_bytes += bytes_of_invocation(invocation);
    list_append(worker->spare_invocations.next, &invocation->link);
}

void spares_give_task(struct worker *worker, struct task *task) {
    if (worker->spare_bytes >= MOST_SPARE_BYTES) {
        free_task(task);
        return;
    }
    spares_empty(&task->bytes);
    spares_empty(&task->reply);
    worker->spare_bytes += bytes_of_task(task);
    list_append(worker->spare_tasks.next, &task->in_invocation);
}

void spares_free(struct worker *worker) {
    if (worker->next_invocation)
        free_invocation(worker->next_invocation);
    if (worker->next_task)
        free_task(worker->next_task);
    while (!list_empty(&worker->spare_invocations))
        free_invocation(spares_take_invocation(worker));
    while (!list_empty(&worker->spare_tasks))
        free_task(spares_take_task(worker));
}
