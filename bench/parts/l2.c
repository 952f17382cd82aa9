/* Reads that miss L1 and hit Redis, beside bare hiredis and rueidis.
 * Usage: bench-l2 [blocking] [async] [cluster], with the rueidis peer in TIERCE_RUEIDIS. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "redis/replies.h"
#include "support/rows.h"

#define KEYS 10240 /* few enough that the clients are measured, not Redis's cache misses */
#define L1_ENTRIES 128
#define VALUE_SIZE 256
#define IN_FLIGHT 64
#define ROUND_MS 200
#define PLAIN_PREFIX "plain0:bench:" /* as long as Tierce's */

struct run {
    struct lab_redis *redis;
    struct bench_node node;
    redisContext *connections[IN_FLIGHT];
    size_t callers;
    size_t cursors[IN_FLIGHT];
    int64_t end;
    atomic_size_t plain_reads;
};

/* Nanoseconds for each read: elapsed, and of the client's CPU. */
struct costs {
    struct bench_figures time, cpu;
};

static void add_round(struct costs *costs, double time, double cpu) {
    costs->time.rounds[costs->time.count++] = time;
    costs->cpu.rounds[costs->cpu.count++] = cpu;
}

/* Each caller walks its own share of the keys, so that no two ever share a read. */
static void next_id(char *id, size_t caller, size_t callers, size_t *cursor) {
    bench_id(id, ((*cursor)++ * callers + caller) % KEYS);
}

static void check_value(const char *data, size_t size, const char *id) {
    if (size != VALUE_SIZE || memcmp(data, id, BENCH_ID_SIZE) != 0)
        bench_fail("wrong value for %.*s", BENCH_ID_SIZE, id);
}

static struct bench_node open_filled(const char *url) {
    struct bench_node node =
        bench_node_open((tierce_options){.redis = url, .max_entries = L1_ENTRIES});
    bench_fill(&node, node.space, KEYS, VALUE_SIZE);
    return node;
}

static void prepare(struct run *run) {
    if (run->redis)
        return;
    run->redis = bench_redis();
    run->node = open_filled(run->redis->url);
    for (size_t i = 0; i < IN_FLIGHT; i++)
        run->connections[i] = bench_connect(run->redis);
    if (!lab_redis_run(run->redis, "EVAL %s 0 %s %d %d",
                       "for i = 0, ARGV[2] - 1 do local id = string.format('%08d', i) "
                       "redis.call('SET', ARGV[1] .. id, id .. string.rep('x', ARGV[3] - 8), "
                       "'EX', 600) end",
                       PLAIN_PREFIX, KEYS, VALUE_SIZE))
        bench_fail("%s", tierce_error());
}

static void read_with_hiredis(size_t caller, void *user) {
    struct run *run = user;
    char key[] = PLAIN_PREFIX "00000000", *id = key + strlen(PLAIN_PREFIX);
    size_t cursor = run->cursors[caller], reads = 0;
    for (; clock_now() < run->end; reads++) {
        next_id(id, caller, run->callers, &cursor);
        redisReply *reply =
            redisCommandArgv(run->connections[caller], 2, (const char *[]){"GET", key},
                             (size_t[]){3, sizeof key - 1});
        check_value(reply ? reply->str : NULL, reply ? (size_t)reply->len : 0, id);
        freeReplyObject(reply);
    }
    run->cursors[caller] = cursor;
    run->plain_reads += reads;
}

static void read_blocking(size_t caller, void *user) {
    struct run *run = user;
    char id[BENCH_ID_SIZE];
    tierce_value value = {0};
    size_t cursor = run->cursors[caller];
    while (clock_now() < run->end) {
        next_id(id, caller, run->callers, &cursor);
        int result = bench_check(tierce_get(run->node.space, id, sizeof id, &value));
        check_value(value.data, result == TIERCE_OK ? value.size : 0, id);
    }
    run->cursors[caller] = cursor;
    tierce_value_free(&value);
}

struct loop {
    struct run *run;
    tierce_value hit;
    bool ending;
    size_t open_reads;
    struct slot {
        struct loop *loop;
        char id[BENCH_ID_SIZE];
    } slots[IN_FLIGHT];
};

static void on_reply(const tierce_reply *reply, void *user);

static void start_read(struct slot *slot) {
    struct loop *loop = slot->loop;
    struct run *run = loop->run;
    tierce_async async = {.queue = run->node.queue, .callback = on_reply, .user = slot};
    for (;;) {
        next_id(slot->id, 0, 1, &run->cursors[0]);
        int result = tierce_get_async(run->node.space, slot->id, BENCH_ID_SIZE, &loop->hit, &async);
        if (bench_check(result) == TIERCE_PENDING)
            break;
        check_value(loop->hit.data, result == TIERCE_OK ? loop->hit.size : 0, slot->id);
    }
    loop->open_reads++;
}

static void on_reply(const tierce_reply *reply, void *user) {
    struct slot *slot = user;
    check_value(reply->value.data, reply->result == TIERCE_OK ? reply->value.size : 0, slot->id);
    slot->loop->open_reads--;
    if (!slot->loop->ending)
        start_read(slot);
}

static void read_async(size_t caller, void *user) {
    (void)caller;
    struct loop loop = {.run = user};
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        loop.slots[i].loop = &loop;
        start_read(&loop.slots[i]);
    }
    bench_check(tierce_poll(loop.run->node.queue));
    while (loop.open_reads) {
        loop.ending = clock_now() > loop.run->end;
        bench_turn(loop.run->node.queue);
    }
    tierce_value_free(&loop.hit);
}

/* The most that Redis and the kernel allow: two MGETs in turn, whose replies nobody parses. */
static void read_floor(size_t caller, void *user) {
    struct run *run = user;
    enum { BATCH = IN_FLIGHT / 2 };
    struct buffer request = {0}, reply = {0};
    size_t key_ends[BATCH], reads = 0;
    resp_array(&request, 1 + BATCH);
    resp_text(&request, "MGET");
    resp_array(&reply, BATCH);
    for (size_t i = 0; i < BATCH; i++) {
        resp_text(&request, PLAIN_PREFIX "00000000");
        key_ends[i] = request.size - 2;
        resp_bytes(&reply, (struct bytes){(char[VALUE_SIZE]){0}, VALUE_SIZE});
    }
    int fd = run->connections[caller]->fd;
    for (int open = 0; open || !reads; open--, reads += BATCH) {
        for (; open < 2 && (clock_now() < run->end || !reads); open++) {
            for (size_t i = 0; i < BATCH; i++)
                next_id(request.data + key_ends[i] - BENCH_ID_SIZE, 0, 1, &run->cursors[0]);
            send(fd, request.data, request.size, MSG_NOSIGNAL);
        }
        if (recv(fd, reply.data, reply.size, MSG_WAITALL) != (ssize_t)reply.size)
            bench_fail("Redis gave a short reply");
    }
    run->plain_reads += reads;
    tierce__buffer_free(&request);
    tierce__buffer_free(&reply);
}

/* Only reads that Redis answered count. */
static void measure(struct run *run, size_t callers, void (*read)(size_t, void *),
                    struct costs *costs) {
    tierce_snapshot before = bench_stats(&run->node);
    int64_t cpu = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    run->callers = callers;
    run->plain_reads = 0;
    run->end = clock_now() + from_ms(ROUND_MS);
    double seconds = bench_threads(callers, read, run);
    cpu = clock_read(CLOCK_PROCESS_CPUTIME_ID) - cpu;
    tierce_snapshot after = bench_stats(&run->node);
    uint64_t l2_hits = after.l2_hits - before.l2_hits, l1_hits = after.l1_hits - before.l1_hits;
    if (l1_hits > l2_hits / 20 || after.redis_reads - before.redis_reads < l2_hits)
        bench_fail("the reads did not go to Redis");
    double reads = (double)(l2_hits + run->plain_reads);
    add_round(costs, seconds * SECOND / reads, (double)cpu / reads);
}

static void report(const char *work, const struct costs *ours, const char *peer,
                   const struct costs *theirs) {
    char with_cpu[128];
    snprintf(with_cpu, sizeof with_cpu, "%s, client's CPU", work);
    bench_print_row(work, "ns", &ours->time, peer, &theirs->time);
    bench_print_row(with_cpu, "ns", &ours->cpu, peer, &theirs->cpu);
}

static void blocking_part(void *user) {
    struct run *run = user;
    prepare(run);
    for (size_t callers = 1; callers <= IN_FLIGHT; callers *= IN_FLIGHT) {
        struct costs theirs = {0}, ours = {0};
        for (size_t i = 0; i < BENCH_ROUNDS; i++) {
            measure(run, callers, read_with_hiredis, &theirs);
            measure(run, callers, read_blocking, &ours);
        }
        report(callers == 1 ? "L2 hit, 1 blocking caller" : "L2 hit, 64 blocking callers", &ours,
               "hiredis", &theirs);
    }
}

/* Runs the peer at `settings`, or at all that it knows if that is "". Leaves the best there. */
static void measure_rueidis(const struct run *run, char settings[static 64], struct costs *costs) {
    char command[256];
    snprintf(command, sizeof command, "\"$TIERCE_RUEIDIS\" %d %s %d %d %d %d %s",
             run->redis->port.number, PLAIN_PREFIX, KEYS, VALUE_SIZE, IN_FLIGHT,
             *settings ? ROUND_MS : ROUND_MS / 2, settings);
    double per_second, cpu_us;
    FILE *peer = popen(command, "re");
    if (!peer || fscanf(peer, "%lf %lf %63s", &per_second, &cpu_us, settings) != 3 || pclose(peer))
        bench_fail("the rueidis peer failed; `./dev bench all l2` builds it");
    add_round(costs, SECOND / per_second, cpu_us * MICROSECOND);
}

static void async_part(void *user) {
    struct run *run = user;
    prepare(run);
    char settings[64] = "";
    struct costs trial = {0}, bare = {0}, theirs = {0}, ours = {0};
    measure_rueidis(run, settings, &trial);
    for (size_t i = 0; i < BENCH_ROUNDS; i++) {
        measure(run, 1, read_floor, &bare);
        measure_rueidis(run, settings, &theirs);
        measure(run, 1, read_async, &ours);
    }
    report("L2 hit, 64 in flight", &ours, "rueidis", &theirs);
    report("The same", &ours, "a bare socket", &bare);
}

static void close_cluster(int status, void *cluster) {
    (void)status;
    lab_cluster_close(cluster);
}

static void cluster_part(void *user) {
    struct run *single = user;
    prepare(single);
    struct lab_cluster *cluster = lab_cluster_open(false, NULL);
    if (!cluster)
        bench_fail("%s", tierce_error());
    on_exit(close_cluster, cluster);
    struct run spread = {.node = open_filled(cluster->url)};
    const struct {
        const char *name;
        size_t callers;
        void (*read)(size_t, void *);
    } ways[] = {{"Cluster, 1 blocking caller", 1, read_blocking},
                {"Cluster, 64 blocking callers", IN_FLIGHT, read_blocking},
                {"Cluster, 64 in flight", 1, read_async}};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        struct costs one = {0}, three = {0};
        for (size_t i = 0; i < BENCH_ROUNDS; i++) {
            measure(single, ways[way].callers, ways[way].read, &one);
            measure(&spread, ways[way].callers, ways[way].read, &three);
        }
        report(ways[way].name, &three, "one server", &one);
    }
    bench_node_close(&spread.node);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct bench_part parts[] = {
        {"blocking", blocking_part}, {"async", async_part}, {"cluster", cluster_part}};
    struct run run = {0};
    bench_run_parts(parts, COUNT_OF(parts), argv + 1, &run);
    for (size_t i = 0; i < IN_FLIGHT; i++)
        redisFree(run.connections[i]);
    bench_node_close(&run.node);
    return 0;
}
