/* MULTI, EXEC and DISCARD. A batch has the limits of one request. */
#include <assert.h>
#include <stdlib.h>

#include "server/commands/commands.h"

static void free_batch(struct batch *batch) {
    if (batch)
        tierce__buffer_free(&batch->requests);
    free(batch);
}

void batch_discard(struct connection *connection) {
    free_batch(connection->batch);
    connection->batch = NULL;
}

void batch_add(struct connection *connection, const struct bytes *words, size_t count) {
    struct batch *batch = connection->batch;
    if (!batch->spoiled) {
        reply_words(&batch->requests, words, count);
        batch->count++;
        batch->words += count;
        batch->spoiled =
            batch->requests.failed || batch->words > REQUEST_MAX_WORDS ||
            batch->requests.size > (size_t)connection_limits(connection)->request_bytes;
        if (batch->spoiled) {
            reply_error(pipeline_output(connection), "ERR the batch is too large");
            return;
        }
    }
    reply_status(pipeline_output(connection), "QUEUED");
}

void command_multi(struct connection *connection, const struct bytes *words, size_t count) {
    (void)words, (void)count;
    struct buffer *out = pipeline_output(connection);
    if (connection->batch)
        reply_error(out, "ERR MULTI calls can not be nested");
    else if ((connection->batch = calloc(1, sizeof *connection->batch)))
        reply_status(out, "OK");
    else
        connection->out.failed = true;
}

void command_discard(struct connection *connection, const struct bytes *words, size_t count) {
    (void)words, (void)count;
    if (connection->batch)
        reply_status(pipeline_output(connection), "OK");
    else
        reply_error(pipeline_output(connection), "ERR DISCARD without MULTI");
    batch_discard(connection);
}

void batch_run(struct connection *connection, command_function *run) {
    struct batch *batch = connection->batch;
    struct buffer *out = pipeline_output(connection);
    connection->batch = NULL;
    if (!batch) {
        reply_error(out, "ERR EXEC without MULTI");
    } else if (batch->spoiled) {
        reply_error(out, "EXECABORT Transaction discarded because of previous errors.");
    } else {
        resp_array(out, batch->count);
        struct request request = {.words = connection->worker->words};
        for (size_t at = 0; at < batch->requests.size; at += request.size) {
            request.size = 0;
            request_parse(&request, &(struct request_progress){0}, batch->requests.data + at,
                          batch->requests.size - at, SIZE_MAX);
            assert(request.size && request.count); /* batch_add wrote only whole commands */
            run(connection, request.words, request.count);
        }
    }
    free_batch(batch);
}
