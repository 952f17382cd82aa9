/* What invalidations cost, beside Pub/Sub on the same Redis.
 * Usage: bench-invalidation [lag] [rate] [clear] [hits] [idle] */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/nodes.h"

#define VALUE_SIZE 100

static redisReply *must(redisReply *reply) {
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        bench_fail("Redis failed: %s", reply ? reply->str : "no reply");
    return reply;
}

static redisReply *next_reply(redisContext *context) {
    void *reply = NULL;
    redisGetReply(context, &reply);
    return must(reply);
}

static double microseconds_since(int64_t began) {
    return (double)(clock_now() - began) / MICROSECOND;
}

/* ---- Lag: one thread sends, and then watches for the effect on the receiver ---- */

#define LAG_SAMPLES 3000

struct subscriber {
    redisContext *context;
    atomic_size_t received;
};

static void *subscribe(void *user) {
    struct subscriber *subscriber = user;
    while (subscriber->received < LAG_SAMPLES) {
        redisReply *message = next_reply(subscriber->context);
        subscriber->received++;
        freeReplyObject(message);
    }
    return NULL;
}

static double publish_lag(redisContext *publisher, struct subscriber *subscriber, const char *id) {
    size_t received = subscriber->received;
    int64_t began = clock_now();
    redisAppendCommand(publisher, "PUBLISH changes %b", id, (size_t)BENCH_ID_SIZE);
    redisBufferWrite(publisher, NULL);
    while (subscriber->received == received)
        sched_yield();
    double lag = microseconds_since(began);
    freeReplyObject(next_reply(publisher));
    return lag;
}

static void note_reply(const tierce_reply *reply, void *replies) {
    bench_check(reply->result);
    ++*(int *)replies;
}

static double invalidation_lag(struct bench_node *writer, struct bench_node *reader,
                               const char *id) {
    int missed = 0;
    tierce_async read = {.queue = reader->queue, .callback = note_reply, .user = &missed};
    tierce_value value = {0};
    if (tierce_peek_async(reader->space, id, BENCH_ID_SIZE, &value, &read) != TIERCE_OK)
        bench_fail("the reader does not hold the key");
    int64_t began = clock_now();
    bench_check(tierce_invalidate(writer->space, id, BENCH_ID_SIZE));
    while (tierce_peek_async(reader->space, id, BENCH_ID_SIZE, &value, &read) == TIERCE_OK)
        sched_yield();
    double lag = microseconds_since(began);
    bench_check(tierce_poll(reader->queue));
    while (!missed)
        bench_turn(reader->queue);
    tierce_value_free(&value);
    return lag;
}

static double report_lag(const char *name, double *samples) {
    double median = bench_median(samples, LAG_SAMPLES), p99 = samples[LAG_SAMPLES * 99 / 100];
    printf("  %-28s p50 %6.0f us, p99 %6.0f us\n", name, median, p99);
    return p99;
}

static void lag_part(void *redis) {
    tierce_options options = {.redis = ((struct lab_redis *)redis)->url};
    struct bench_node writer = bench_node_open(options), reader = bench_node_open(options);
    bench_fill(&reader, reader.space, LAG_SAMPLES, VALUE_SIZE);
    redisContext *publisher = bench_connect(redis);
    struct subscriber subscriber = {.context = bench_connect(redis)};
    freeReplyObject(must(redisCommand(subscriber.context, "SUBSCRIBE changes")));
    pthread_t thread;
    if (pthread_create(&thread, NULL, subscribe, &subscriber))
        bench_fail("cannot start a thread");

    printf("From a write until another node knows, %d interleaved samples\n", LAG_SAMPLES);
    double theirs[LAG_SAMPLES], ours[LAG_SAMPLES];
    for (size_t i = 0; i < LAG_SAMPLES; i++) {
        char id[BENCH_ID_SIZE];
        bench_id(id, i);
        lab_sleep_ms(1);
        theirs[i] = publish_lag(publisher, &subscriber, id);
        lab_sleep_ms(1);
        ours[i] = invalidation_lag(&writer, &reader, id);
    }
    double their_p99 = report_lag("PUBLISH", theirs);
    bench_verdict("ratio of p99", report_lag("Tierce", ours) / their_p99, 3, true);
    pthread_join(thread, NULL);
    redisFree(publisher);
    redisFree(subscriber.context);
    bench_node_close(&reader);
    bench_node_close(&writer);
}

/* ---- Rate ---- */

#define WRITERS 64
#define RATE_ROUNDS 3
#define RATE_ROUND_MS 800
#define SECOND_DELETE_MS 1000

struct flood {
    struct lab_redis *redis;
    tierce_space *space; /* NULL for hiredis */
    int64_t count_from, end;
    atomic_size_t writes;
};

static void delete_and_publish(redisContext *context, const char *id) {
    size_t size = BENCH_ID_SIZE;
    freeReplyObject(must(redisCommand(context, "DEL plain0:bench:%b", id, size)));
    freeReplyObject(must(redisCommand(context, "PUBLISH changes plain0:bench:%b", id, size)));
}

static void write_flat_out(size_t writer, void *user) {
    struct flood *flood = user;
    redisContext *context = flood->space ? NULL : bench_connect(flood->redis);
    size_t counted = 0;
    int64_t now = 0;
    for (size_t i = writer; now < flood->end; i += WRITERS) {
        char id[BENCH_ID_SIZE];
        bench_id(id, i);
        if (context)
            delete_and_publish(context, id);
        else if (tierce_invalidate(flood->space, id, sizeof id) != TIERCE_OK)
            bench_fail("an invalidation did not reach Redis");
        now = clock_now();
        counted += now >= flood->count_from && now < flood->end;
    }
    flood->writes += counted;
    redisFree(context);
}

static double measure_rate(struct lab_redis *redis, tierce_space *space, int64_t lead_in_ms) {
    struct flood flood = {.redis = redis, .space = space};
    flood.count_from = clock_now() + from_ms(lead_in_ms);
    flood.end = flood.count_from + from_ms(RATE_ROUND_MS);
    bench_threads(WRITERS, write_flat_out, &flood);
    return (double)flood.writes * 1000 / RATE_ROUND_MS;
}

static void rate_part(void *user) {
    struct lab_redis *redis = user;
    /* Room for a second of pending deletes: a full outbox would turn into one cheap clear. */
    struct bench_node node =
        bench_node_open((tierce_options){.redis = redis->url, .memory_bytes = 1 << 30});
    printf("%d blocking writers, counted while second deletes go out too\n", WRITERS);
    double theirs[RATE_ROUNDS], ours[RATE_ROUNDS];
    for (size_t i = 0; i < RATE_ROUNDS; i++) {
        theirs[i] = measure_rate(redis, NULL, 100);
        ours[i] = measure_rate(redis, node.space, SECOND_DELETE_MS);
        bench_check(tierce_flush(node.cache, 0));
    }
    if (bench_stats(&node).outbox_collapses)
        bench_fail("the outbox overflowed");
    double their_rate = bench_median(theirs, RATE_ROUNDS), rate = bench_median(ours, RATE_ROUNDS);
    printf("  %-28s %9.0f a second\n", "hiredis, DEL then PUBLISH", their_rate);
    printf("  %-28s %9.0f a second\n", "Tierce", rate);
    bench_verdict("ratio", rate / their_rate, 1, false);
    bench_node_close(&node);
}

/* ---- Clear ---- */

#define CLEARS 201

static void clear_part(void *user) {
    struct lab_redis *redis = user;
    struct bench_node node =
        bench_node_open((tierce_options){.redis = redis->url, .memory_bytes = 1 << 30});
    const size_t sizes[] = {10, 1000000};
    tierce_space *spaces[2];
    for (size_t i = 0; i < 2; i++) {
        bench_check(tierce_space_open(&spaces[i], node.cache, i ? "large" : "small", NULL));
        bench_fill(&node, spaces[i], sizes[i], BENCH_ID_SIZE);
    }
    if (bench_stats(&node).entries < sizes[1] ||
        lab_redis_integer(redis, "DBSIZE") < (int64_t)sizes[1])
        bench_fail("the large space is not all cached");
    bench_check(tierce_clear(node.space));

    double times[2][CLEARS], medians[2];
    for (size_t i = 0; i < 2 * (size_t)CLEARS; i++) {
        int64_t began = clock_now();
        if (tierce_clear(spaces[i % 2]) != TIERCE_OK)
            bench_fail("a clear did not reach Redis");
        times[i % 2][i / 2] = microseconds_since(began);
    }
    printf("Clearing a space whose keys are in both levels, %d times each\n", CLEARS);
    for (size_t i = 0; i < 2; i++) {
        double first = times[i][0];
        medians[i] = bench_median(times[i], CLEARS);
        printf("  %7zu keys %16s median %4.0f us, first %4.0f us\n", sizes[i], "", medians[i],
               first);
    }
    bench_verdict("ratio", medians[1] / medians[0], 1.5, true);
    bench_node_close(&node);
    lab_redis_run(redis, "FLUSHALL");
}

/* ---- Hits ---- */

#define READ_KEYS 20000
#define DRAWS (1 << 18)
#define HIT_ROUNDS 7
#define HIT_ROUND_MS 200

struct reading {
    struct bench_node *reader, *writer; /* the writer may be NULL */
    const char *ids;
    size_t invalidated;
    double hit_ns;
};

/* The writer names keys that the reader holds but does not read, so that every read is a hit. */
static void read_or_write(size_t thread, void *user) {
    struct reading *reading = user;
    int64_t began = clock_now(), end = began + from_ms(HIT_ROUND_MS);
    if (thread) {
        for (int64_t due = began; reading->writer && due < end; due += MILLISECOND) {
            char id[BENCH_ID_SIZE];
            bench_id(id, READ_KEYS + reading->invalidated++);
            lab_sleep_until(due);
            bench_check(tierce_invalidate(reading->writer->space, id, sizeof id));
        }
        return;
    }
    tierce_value value = {0};
    size_t hits = 0;
    for (; hits % 4096 || clock_now() < end; hits++)
        if (tierce_get(reading->reader->space, reading->ids + hits % DRAWS * BENCH_ID_SIZE,
                       BENCH_ID_SIZE, &value) != TIERCE_OK ||
            value.source != TIERCE_SOURCE_L1)
            bench_fail("a read missed L1");
    reading->hit_ns = (double)(clock_now() - began) / (double)hits;
    tierce_value_free(&value);
}

static void hits_part(void *redis) {
    tierce_options options = {.redis = ((struct lab_redis *)redis)->url};
    struct bench_node writer = bench_node_open(options), follower = bench_node_open(options);
    struct bench_node alone = bench_node_open((tierce_options){0});
    /* One log entry for each invalidation. */
    bench_check(
        tierce_space_update(writer.space, TIERCE_SPACE_OPTIONS(.second_delete_ms = TIERCE_OFF)));
    size_t invalidations = (size_t)HIT_ROUNDS * HIT_ROUND_MS;
    bench_fill(&follower, follower.space, READ_KEYS + invalidations, VALUE_SIZE);
    bench_fill(&alone, alone.space, READ_KEYS + invalidations, VALUE_SIZE);
    uint32_t *draws = bench_zipf(DRAWS, READ_KEYS, 0.99, 1);
    char *ids = bench_alloc(DRAWS, BENCH_ID_SIZE);
    for (size_t i = 0; i < DRAWS; i++)
        bench_id(ids + i * BENCH_ID_SIZE, draws[i]);

    struct reading readings[] = {{.reader = &alone, .ids = ids},
                                 {.reader = &follower, .ids = ids},
                                 {.reader = &follower, .writer = &writer, .ids = ids}};
    const char *const names[] = {"no Redis", "following a quiet log", "1,000 arriving a second"};
    double times[3][HIT_ROUNDS], medians[3];
    for (size_t i = 0; i < 3 * (size_t)HIT_ROUNDS; i++) {
        bench_threads(2, read_or_write, &readings[i % 3]);
        times[i % 3][i / 3] = readings[i % 3].hit_ns;
    }
    if (bench_stats(&follower).log_applied < invalidations * 99 / 100)
        bench_fail("the invalidations did not arrive");
    printf("L1 hits on one thread, %d keys, Zipf 0.99\n", READ_KEYS);
    for (size_t i = 0; i < 3; i++)
        printf("  %-28s %6.1f ns\n", names[i], medians[i] = bench_median(times[i], HIT_ROUNDS));
    bench_verdict("speed beside no Redis", medians[0] / medians[2], 0.9, false);
    free(draws);
    free(ids);
    bench_node_close(&alone);
    bench_node_close(&follower);
    bench_node_close(&writer);
}

static void idle_part(void *user) {
    struct lab_redis *redis = user;
    struct bench_node node = bench_node_open((tierce_options){.redis = redis->url});
    puts("An idle node");
    bench_verdict("requests a second", lab_redis_requests_per_second(redis, 2000), 20, true);
    bench_node_close(&node);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct bench_part parts[] = {{"lag", lag_part},
                                       {"rate", rate_part},
                                       {"clear", clear_part},
                                       {"hits", hits_part},
                                       {"idle", idle_part}};
    bench_run_parts(parts, COUNT_OF(parts), argv + 1, bench_redis());
    return 0;
}
