#include "node.h"

#include "core/filter/filter.h"

#define ROUND_TRIP (200 * MICROSECOND)
#define DEADLINE (300 * MILLISECOND)

/* The core only tests this for NULL: run_job plays the loader. */
static int load_row(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)load, (void)id, (void)id_len, (void)user;
    abort();
}

static int scan_ids(tierce_scan *scan, void *node) {
    ((struct node *)node)->scans++;
    return tierce_scan_id(scan, "1", 1);
}

static void log_nothing(tierce_log_level level, const char *line, void *user) {
    (void)level, (void)line, (void)user;
}

static void run_job(struct node *node, struct job *job) {
    node->loads += !job->scan;
    tierce__job_returned(
        job, job->scan ? tierce__scan_run(job->scan)
                       : tierce__load_complete(job->loads[0], OUTCOME_VALUE, bytes_of(node->row)));
}

/* Also requires that the node writes only whole, well-formed commands. */
static void serve(struct node *node, struct link *link) {
    struct buffer sent = {0};
    struct buffer replies = {0};
    tierce__link_take(link, &sent);
    redisReader *reader = redisReaderCreate();
    redisReaderFeed(reader, sent.data, sent.size);
    for (void *command;; freeReplyObject(command)) {
        REQUIRE(redisReaderGetReply(reader, &command) == REDIS_OK);
        if (!command)
            break;
        REQUIRE(reply_count(command));
        if (!node->impostor || !node->impostor(node, command, &replies))
            healthy_reply(node, command, &replies);
    }
    REQUIRE(reader->pos == reader->len && reader->ridx <= 0);
    redisReaderFree(reader);
    if (replies.size) {
        core_begin(&node->core, core_now(&node->core) + ROUND_TRIP);
        tierce__link_received(link, replies.data, replies.size);
    }
    tierce__buffer_free(&sent);
    tierce__buffer_free(&replies);
}

static void check_notices(struct buffer *lines) {
    for (size_t at = 0; at < lines->size; at += strlen(lines->data + at + 1) + 2)
        REQUIRE(is_one_line(lines->data + at + 1));
    lines->size = 0;
}

/* Performs one effect, or else moves the clock to the next timer, but not past `until`. */
static void step(struct node *node, int64_t until) {
    struct core *core = &node->core;
    struct list *next;
    tierce__timers_run(&core->timers);
    tierce__core_settle(core);
    check_notices(&core->notices.lines);
    if ((next = list_pop(&core->hub.changed))) {
        struct link *link = CONTAINER_OF(next, struct link, changed);
        if (link->state == LINK_CONNECTING)
            tierce__link_connected(link);
    } else if ((next = list_pop(&core->needs_worker))) {
        for (struct list *job;
             (job = list_pop(&CONTAINER_OF(next, tierce_origin, needs_worker)->ready));)
            run_job(node, CONTAINER_OF(job, struct job, node));
    } else if (!list_empty(&core->hub.writable)) {
        serve(node, CONTAINER_OF(core->hub.writable.next, struct link, writable));
    } else {
        core_begin(core, min_i64(timers_next(&core->timers), until));
    }
}

void node_run(struct node *node, int64_t duration) {
    int64_t until = core_now(&node->core) + duration;
    while (core_now(&node->core) < until)
        step(node, until);
}

static int await(struct node *node, const struct call *call) {
    int64_t latest = core_now(&node->core) + DEADLINE + 20 * MILLISECOND;
    while (!call->ended) {
        REQUIRE(core_now(&node->core) < latest);
        step(node, core_now(&node->core) + 10 * MILLISECOND);
    }
    return call->result;
}

int node_get(struct node *node, const char *id, tierce_value *value) {
    struct mailbox mailbox = {0};
    list_init(&mailbox.ended);
    struct read read = {.call.mailbox = &mailbox,
                        .space = node->space,
                        .key = space_key(node->space, bytes_of(id)),
                        .value = value};
    tierce__read(&read, 0);
    return await(node, &read.call);
}

int node_invalidate(struct node *node, const char *id) {
    struct mailbox mailbox = {0};
    union write_call write;
    list_init(&mailbox.ended);
    call_init(&write.call, sizeof write, &mailbox);
    tierce__write(
        &write, &node->core,
        &(struct write_order){.kind = WRITE_KEY, .space = node->space, .name = bytes_of(id)});
    return await(node, &write.call);
}

tierce_source node_expect_row(struct node *node, const char *id) {
    tierce_value value = {0};
    REQUIRE(node_get(node, id, &value) == TIERCE_OK && !strcmp(value.data, node->row));
    tierce_source source = value.source;
    tierce_value_free(&value);
    return source;
}

struct node *node_start(const char *url, bool filtered) {
    struct node *node = aligned_alloc(CACHE_LINE, sizeof *node);
    REQUIRE(node);
    *node = (struct node){.row = "first", .era = "one", .head = 10};
    core_begin(&node->core, 1000 * SECOND);
    const tierce_options *options =
        TIERCE_OPTIONS(.redis = url, .memory_bytes = 256 << 10, .log = log_nothing);
    const tierce_space_options *space_options =
        TIERCE_SPACE_OPTIONS(.load = load_row, .scan = filtered ? scan_ids : NULL, .user = node,
                             .load_timeout_ms = DEADLINE / MILLISECOND);
    REQUIRE(tierce__core_start(&node->core, options, 1) == TIERCE_OK);
    REQUIRE(tierce__space_open(&node->core, &node->space, "order", space_options, 0) == TIERCE_OK);
    return node;
}

void node_stop(struct node *node) {
    tierce__core_refuse(&node->core);
    tierce__abandon_loads(&node->core);
    tierce__core_stop(&node->core);
    tierce__core_free(&node->core);
    tierce__flights_free(&node->core);
    free(node);
}
