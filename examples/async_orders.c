/* The order look-up of orders.c on a libuv loop. No call blocks: answers are
 * printed as they come, and the ids of one turn of the loop load as one batch.
 *
 *   cc async_orders.c $(pkg-config --cflags --libs tierce-sql libuv) -o async_orders
 *   seq 3 | ./async_orders sqlite:shop.db redis://127.0.0.1 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tierce-sql.h>
#include <uv.h>

struct service {
    tierce_space *orders;
    tierce_queue *queue;
    tierce_value hit; /* for answers that L1 gives at once */
    uv_loop_t loop;
    uv_poll_t replies;
    uv_fs_t reading;
    size_t unfinished; /* requests, and the input until it ends */
    bool failed;
    char input[4096];
    char line[TIERCE_MAX_ID];
    size_t line_size; /* counts on past the end of `line` */
};

struct request {
    struct service *service;
    bool changed;
    tierce_sql_id id;
};

static void finish_one(struct service *service) {
    if (--service->unfinished == 0)
        uv_close((uv_handle_t *)&service->replies, NULL);
}

static void fail(struct service *service, const char *why) {
    fprintf(stderr, "async_orders: %s\n", why);
    service->failed = true;
}

static void on_reply(const tierce_reply *reply, void *user) {
    struct request *request = user;
    const char *id = request->id.data;
    if (reply->result < 0)
        printf("%s: error: %s\n", id, reply->error);
    else if (reply->result == TIERCE_ABSENT)
        printf("%s: no such order\n", id);
    else if (request->changed)
        printf("%s: invalidated\n", id);
    else
        printf("%s: %.*s from %s\n", id, (int)reply->value.size, reply->value.data,
               tierce_source_name(reply->value.source));
    fflush(stdout);
    finish_one(request->service);
    free(request);
}

static void start_request(struct service *service, const char *line, size_t size) {
    struct request *request = calloc(1, sizeof *request);
    if (!request) {
        fail(service, "out of memory");
        return;
    }
    request->service = service;
    request->changed = size >= 8 && memcmp(line, "changed ", 8) == 0;
    size_t skip = request->changed ? 8 : 0;
    tierce_sql_id *id = &request->id;
    if (tierce_sql_normalize(TIERCE_SQL_INT, line + skip, size - skip, id) != TIERCE_OK) {
        fail(service, "an order's id is a whole number");
        free(request);
        return;
    }

    service->unfinished++;
    tierce_async async = {.queue = service->queue, .callback = on_reply, .user = request};
    int result = request->changed
                     ? tierce_invalidate_async(service->orders, id->data, id->size, &async)
                     : tierce_get_async(service->orders, id->data, id->size, &service->hit, &async);
    if (result != TIERCE_PENDING) /* the answer itself: no callback follows */
        on_reply(&(tierce_reply){.result = result, .error = tierce_error(), .value = service->hit},
                 request);
}

static void on_replies(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    struct service *service = handle->loop->data;
    if (tierce_poll(service->queue) < 0)
        fail(service, tierce_error());
}

static void end_line(struct service *service) {
    if (service->line_size > sizeof service->line)
        fail(service, "a line is too long");
    else if (service->line_size)
        start_request(service, service->line, service->line_size);
    service->line_size = 0;
}

static void read_input(struct service *service);

static void on_input(uv_fs_t *reading) {
    struct service *service = reading->loop->data;
    ssize_t size = reading->result;
    uv_fs_req_cleanup(reading);
    for (ssize_t i = 0; i < size; i++) {
        if (service->input[i] == '\n' || service->input[i] == '\r')
            end_line(service);
        else if (service->line_size++ < sizeof service->line)
            service->line[service->line_size - 1] = service->input[i];
    }
    if (size > 0) {
        read_input(service);
        return;
    }
    if (size < 0)
        fail(service, uv_strerror((int)size));
    else
        end_line(service);
    finish_one(service);
}

/* Unlike a stream, this reads files as well as pipes and terminals. */
static void read_input(struct service *service) {
    uv_buf_t buffer = uv_buf_init(service->input, sizeof service->input);
    uv_fs_read(&service->loop, &service->reading, fileno(stdin), &buffer, 1, -1, on_input);
}

static void run(struct service *service) {
    int error = uv_loop_init(&service->loop);
    if (!error)
        error = uv_poll_init(&service->loop, &service->replies, tierce_queue_fd(service->queue));
    if (error) {
        fail(service, uv_strerror(error));
        return;
    }
    service->loop.data = service;
    service->unfinished = 1;
    uv_poll_start(&service->replies, UV_READABLE, on_replies);
    read_input(service);
    uv_run(&service->loop, UV_RUN_DEFAULT);
    uv_loop_close(&service->loop);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: async_orders DATABASE_URL [REDIS_URL]\n", stderr);
        return 2;
    }
    const tierce_sql_options *query =
        TIERCE_SQL_OPTIONS(.id = TIERCE_SQL_INT,
                           .query = "SELECT id, status, total FROM orders WHERE id = :id",
                           .batch_query =
                               "SELECT id, status, total FROM orders WHERE id IN (:ids)");
    struct service service = {0};
    tierce_sql *db = NULL;
    tierce *cache = NULL;
    if (tierce_sql_open(&db, argv[1], NULL) ||
        tierce_open(&cache, TIERCE_OPTIONS(.redis = argv[2])) ||
        tierce_sql_space_open(&service.orders, cache, "order:detail", db, query, NULL) ||
        tierce_queue_open(&service.queue, cache))
        fail(&service, tierce_error());
    else
        run(&service);

    tierce_value_free(&service.hit);
    tierce_queue_close(service.queue);
    if (tierce_close(cache) != TIERCE_OK)
        fail(&service, tierce_error());
    tierce_sql_close(db);
    return service.failed;
}
