#include "support/nodes.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

#define PATIENCE_MS 20000
#define SETS_IN_FLIGHT 1000

void bench_run_parts(const struct bench_part *parts, size_t part_count, char **names, void *user) {
    unsigned chosen = *names ? 0 : ~0U;
    for (; *names; names++) {
        size_t i = 0;
        while (i < part_count && strcmp(parts[i].name, *names) != 0)
            i++;
        if (i == part_count) {
            struct buffer known = {0};
            for (i = 0; i < part_count; i++)
                tierce__buffer_format(&known, " %s", parts[i].name);
            bench_fail("no part is called \"%s\"; choose from%s", *names, known.data);
        }
        chosen |= 1U << i;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < part_count; i++)
        if (chosen >> i & 1)
            parts[i].run(user);
}

int bench_check(int result) {
    if (result < 0)
        bench_fail("%s: %s", tierce_result_name(result), tierce_error());
    return result;
}

static void close_redis(int status, void *redis) {
    (void)status;
    lab_redis_close(redis);
}

struct lab_redis *bench_redis(void) {
    struct lab_redis *redis = lab_redis_open(NULL);
    if (!redis)
        bench_fail("%s", tierce_error());
    on_exit(close_redis, redis);
    return redis;
}

redisContext *bench_connect(const struct lab_redis *redis) {
    redisContext *context = lab_redis_connect(redis);
    if (!context)
        bench_fail("%s", tierce_error());
    return context;
}

tierce_snapshot bench_stats(const struct bench_node *node) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    bench_check(tierce_stats(node->cache, &snapshot));
    return snapshot;
}

static bool connected(void *node) {
    tierce_snapshot now = bench_stats(node);
    return now.redis_up == now.shards;
}

struct bench_node bench_node_open(tierce_options options) {
    struct bench_node node;
    options.size = sizeof options;
    options.redis_timeout_ms = 1000;
    bench_check(tierce_open(&node.cache, &options));
    bench_check(tierce_space_open(&node.space, node.cache, "bench", NULL));
    bench_check(tierce_queue_open(&node.queue, node.cache));
    if (!lab_wait(connected, &node, PATIENCE_MS))
        bench_fail("cannot reach %s", options.redis);
    return node;
}

void bench_node_close(struct bench_node *node) {
    tierce_queue_close(node->queue);
    bench_check(tierce_close(node->cache));
}

void bench_id(char *id, size_t number) {
    memset(id, '0', BENCH_ID_SIZE);
    decimal_before(id + BENCH_ID_SIZE, number);
}

void bench_turn(tierce_queue *queue) {
    if (poll(&(struct pollfd){.fd = tierce_queue_fd(queue), .events = POLLIN}, 1, PATIENCE_MS) < 1)
        bench_fail("no reply came");
    bench_check(tierce_poll(queue));
}

static void count_set(const tierce_reply *reply, void *done) {
    if (reply->result != TIERCE_OK)
        bench_fail("a set gave %s", tierce_result_name(reply->result));
    ++*(size_t *)done;
}

void bench_fill(const struct bench_node *node, tierce_space *space, size_t count, size_t size) {
    char *value = memset(bench_alloc(size, 1), 'x', size);
    size_t sent = 0, done = 0;
    tierce_async async = {.queue = node->queue, .callback = count_set, .user = &done};
    while (done < count) {
        for (; sent < count && sent - done < SETS_IN_FLIGHT; sent++) {
            bench_id(value, sent);
            done += bench_check(tierce_set_async(space, value, BENCH_ID_SIZE, value, size, NULL,
                                                 &async)) != TIERCE_PENDING;
        }
        if (!bench_check(tierce_poll(node->queue)) && done < sent)
            bench_turn(node->queue);
    }
    free(value);
}

void bench_verdict(const char *what, double ratio, double target, bool at_most) {
    printf("  %s: %.2f (target: at %s %g, %s)\n\n", what, ratio, at_most ? "most" : "least", target,
           (at_most ? ratio <= target : ratio >= target) ? "met" : "MISSED");
}
