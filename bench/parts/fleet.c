/* What an invalidation costs Redis when 50 nodes hear of it, beside DEL and PUBLISH to as many. */
#include <time.h>

#include "support/rows.h"

#define NODES 50
#define ROUND (250 * MILLISECOND)
#define WARM_UP_ROUNDS 5 /* until second deletes, which take 1 s, go out as fast as the writes */
#define PATIENCE_MS 20000

/* Neither side's writer waits for its replies, so both keep the pace. */
typedef void send_write(const char *id, void *user);

static int64_t cpu_time(pid_t process) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0)
        bench_fail("cannot read Redis's CPU time");
    return used.tv_sec * SECOND + used.tv_nsec;
}

/* Returns the number of writes. */
static size_t pace(const struct lab_redis *redis, int64_t per_second, send_write *send, void *user,
                   size_t warm_up_rounds, struct bench_figures *figures) {
    size_t sent = 0, per_round = (size_t)(per_second * ROUND / SECOND);
    int64_t began = clock_now();
    for (size_t round = 0; round < warm_up_rounds + BENCH_ROUNDS; round++) {
        int64_t before = cpu_time(redis->pid);
        for (size_t i = 0; i < per_round; i++) {
            char id[BENCH_ID_SIZE];
            bench_id(id, sent++);
            send(id, user);
            lab_sleep_until(began + (int64_t)sent * SECOND / per_second);
        }
        if (round >= warm_up_rounds)
            figures->rounds[figures->count++] =
                (double)(cpu_time(redis->pid) - before) / (double)per_round;
    }
    return sent;
}

/* ---- Tierce ---- */

struct fleet {
    struct bench_node nodes[NODES]; /* the first writes */
    size_t writes, replies;
};

static void check_written(const tierce_reply *reply, void *fleet) {
    ((struct fleet *)fleet)->replies++;
    if (reply->result != TIERCE_OK)
        bench_fail("an invalidation gave %s", tierce_result_name(reply->result));
}

static void invalidate(const char *id, void *user) {
    const struct bench_node *writer = ((struct fleet *)user)->nodes;
    tierce_async async = {.queue = writer->queue, .callback = check_written, .user = user};
    bench_check(tierce_invalidate_async(writer->space, id, BENCH_ID_SIZE, &async));
    bench_check(tierce_poll(writer->queue));
}

static bool all_have_heard(void *user) {
    struct fleet *fleet = user;
    bench_check(tierce_poll(fleet->nodes->queue));
    for (size_t i = 1; i < NODES; i++)
        if (bench_stats(&fleet->nodes[i]).log_applied < fleet->writes)
            return false;
    return fleet->replies == fleet->writes;
}

static void time_tierce(const struct lab_redis *redis, int64_t rate,
                        struct bench_figures *figures) {
    struct fleet fleet = {0};
    for (size_t i = 0; i < NODES; i++)
        fleet.nodes[i] = bench_node_open((tierce_options){.redis = redis->url});
    fleet.writes = pace(redis, rate, invalidate, &fleet, WARM_UP_ROUNDS, figures);
    if (!lab_wait(all_have_heard, &fleet, PATIENCE_MS))
        bench_fail("not every node heard of every write");
    for (size_t i = NODES; i--;)
        bench_node_close(&fleet.nodes[i]);
}

/* ---- DEL and PUBLISH ---- */

struct audience {
    const struct lab_redis *redis;
    redisContext *writer, *subscribers[NODES];
    int64_t rate;
    struct bench_figures *figures;
};

static void publish(const char *id, void *user) {
    redisContext *writer = user;
    redisAppendCommand(writer, "DEL plain:%b", id, (size_t)BENCH_ID_SIZE);
    redisAppendCommand(writer, "PUBLISH news %b", id, (size_t)BENCH_ID_SIZE);
    for (int done = 0; !done;)
        if (redisBufferWrite(writer, &done) != REDIS_OK)
            bench_fail("cannot publish: %s", writer->errstr);
}

/* Ends once the subscriber has had every message. Each has a thread, as a node has. */
static void listen_to_news(const struct audience *audience, redisContext *subscriber) {
    for (int64_t left = (1 + BENCH_ROUNDS) * audience->rate * ROUND / SECOND; left--;) {
        redisReply *message;
        if (redisGetReply(subscriber, (void **)&message) != REDIS_OK)
            bench_fail("a subscriber missed a message: %s", subscriber->errstr);
        freeReplyObject(message);
    }
}

static void publish_or_listen(size_t thread, void *user) {
    struct audience *audience = user;
    if (thread < NODES)
        listen_to_news(audience, audience->subscribers[thread]);
    else
        pace(audience->redis, audience->rate, publish, audience->writer, 1, audience->figures);
}

static void time_publish(const struct lab_redis *redis, int64_t rate,
                         struct bench_figures *figures) {
    struct audience audience = {redis, bench_connect(redis), .rate = rate, .figures = figures};
    for (size_t i = 0; i < NODES; i++) {
        audience.subscribers[i] = bench_connect(redis);
        freeReplyObject(redisCommand(audience.subscribers[i], "SUBSCRIBE news"));
    }
    bench_threads(NODES + 1, publish_or_listen, &audience);
    for (size_t i = 0; i < NODES; i++)
        redisFree(audience.subscribers[i]);
    redisFree(audience.writer);
}

int main(void) {
    const struct {
        const char *work;
        int64_t rate;
    } rows[] = {{"A write with 50 nodes, 200 a second", 200},
                {"A write with 50 nodes, 5,000 a second", 5000}};
    const struct lab_redis *redis = bench_redis();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (!bench_wanted(rows[i].work))
            continue;
        struct bench_figures ours = {0}, theirs = {0};
        lab_redis_run(redis, "FLUSHALL");
        time_tierce(redis, rows[i].rate, &ours);
        time_publish(redis, rows[i].rate, &theirs);
        bench_print_row(rows[i].work, "ns", &ours, "DEL and PUBLISH", &theirs);
    }
    return 0;
}
