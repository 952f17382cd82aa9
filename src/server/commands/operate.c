/* TIERCE.INSPECT and TIERCE.WARM. */
#include <assert.h>
#include <stdlib.h>

#include "base/error.h"
#include "server/commands/commands.h"
#include "server/inspection.h"

/* Inspecting blocks, so it goes to the main thread and back. */
struct errand {
    struct mail mail;
    struct task *task;
    struct worker *worker;
    tierce_space *space;
    tierce_sql_id id;
    char *json;
    char error[ERROR_SIZE];
};

static void on_inspected(struct mail *mail) {
    struct errand *errand = CONTAINER_OF(mail, struct errand, mail);
    tierce_reply reply = {TIERCE_ESYSTEM, .error = errand->error};
    if (errand->json)
        reply = (tierce_reply){TIERCE_OK, .value = {errand->json, .size = strlen(errand->json)}};
    task_complete(&reply, errand->task);
    free(errand->json);
    free(errand);
}

static void on_errand(struct mail *mail) {
    struct errand *errand = CONTAINER_OF(mail, struct errand, mail);
    json_t *json = inspection_of(errand->worker->server->backend.cache, errand->space,
                                 (struct bytes){errand->id.data, errand->id.size});
    if (json && !(errand->json = json_dumps(json, JSON_COMPACT)))
        tierce__out_of_memory();
    json_decref(json);
    snprintf(errand->error, sizeof errand->error, "%s", tierce_error());
    mailbox_post(&errand->worker->mailbox, mail, on_inspected);
}

static int start_inspect(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit, (void)async;
    struct worker *worker = task->invocation->connection->worker;
    struct errand *errand = malloc(sizeof *errand);
    if (!errand)
        return tierce__out_of_memory();
    *errand = (struct errand){.task = task, worker, task->space, .id.size = task->id.size};
    assert(task->id.size <= sizeof errand->id.data);
    memcpy(errand->id.data, task->id.data, task->id.size);
    mailbox_post(&worker->server->mailbox, &errand->mail, on_errand);
    return TIERCE_PENDING;
}

static void answer_inspect(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task;
    resp_bytes(out, (struct bytes){reply->value.data, reply->value.size});
}

void command_inspect(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    static const struct action inspect = {TASK_LOOK, RECORD_NONE, start_inspect,
                                          .answer = answer_inspect};
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    struct routed_key key;
    enum key_status status = key_read(&key, connection, words[0]);
    if (status == KEY_VALID)
        invocation_add(invocation, &inspect, key.route->space, key.id, (struct bytes){0}, 0);
    else
        key_refuse(invocation, status, words[0]);
    invocation_end(invocation);
}

/* Answers with the number of the space's ids that still wait to be read. */
void command_warm(struct connection *connection, const struct bytes *words, size_t count) {
    struct buffer *out = pipeline_output(connection);
    const struct served_space *route = catalog_space(connection->worker->catalog, words[0]);
    if (!route) {
        reply_error(out, "NOSPACE no space is named %s",
                    tierce__quote(words[0].data, words[0].size).text);
        return;
    }
    int result = TIERCE_OK;
    for (size_t i = 1; i < count && result >= 0; i++) {
        struct bytes id = words[i];
        tierce_sql_id room;
        if (route_normalize(route, &id, &room))
            result = tierce_warm(route->space, &(tierce_id){id.data, id.size}, 1);
    }
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    if (result < 0 || tierce_space_stats(route->space, &stats))
        reply_error(out, "UNAVAILABLE %s", tierce_error());
    else
        reply_integer(out, (int64_t)stats.warm_pending);
}
