/* Latency when Redis is a network away. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/rows.h"

#define KEYS 20000
#define L1_ENTRIES 2000
#define LRU_HIT_RATIO 0.80
#define NEW_EVERY 100 /* reads */
#define DRAWS 200000
#define THREADS 16
#define ORIGIN_MS 10
#define FAR_MS 20 /* each way, to count round trips */

struct scene {
    struct bench_node node;
    redisContext *connections[THREADS];
    const uint32_t *draws;
    size_t value_size, end;
    int64_t origin_ms;
    _Atomic size_t next, waited_ns;
    void (*read)(struct scene *scene, size_t thread, const char *id);
};

static uint32_t *draw(double exponent) {
    uint32_t *draws = bench_zipf(DRAWS, KEYS, exponent, 1);
    for (uint32_t at = 0; at < DRAWS; at += NEW_EVERY)
        draws[at] = KEYS + at / NEW_EVERY;
    return draws;
}

static double lru_hit_ratio(const uint32_t *draws) {
    struct list *nodes = bench_alloc(KEYS + DRAWS / NEW_EVERY, sizeof *nodes), by_age;
    list_init(&by_age);
    size_t hits = 0, held = 0;
    for (size_t at = 0; at < DRAWS; at++) {
        struct list *node = &nodes[draws[at]];
        if (list_linked(node))
            hits++;
        else if (++held > L1_ENTRIES)
            list_pop(&by_age);
        list_remove(node);
        list_append(&by_age, node);
    }
    free(nodes);
    return (double)hits / DRAWS;
}

static uint32_t *draw_for_lru_hit_ratio(void) {
    double exponent = 1;
    for (int halving = 1; halving <= 10; halving++) {
        uint32_t *draws = draw(exponent);
        exponent += ldexp(lru_hit_ratio(draws) < LRU_HIT_RATIO ? 1 : -1, -halving);
        free(draws);
    }
    return draw(exponent);
}

static int load(tierce_load *job, const char *id, size_t id_len, void *user) {
    struct scene *scene = user;
    lab_sleep_ms(scene->origin_ms);
    return bench_load(job, id, id_len, &scene->value_size);
}

static void read_tierce(struct scene *scene, size_t thread, const char *id) {
    (void)thread;
    tierce_value value = {0};
    bench_check(tierce_get_with(scene->node.space, id, BENCH_ID_SIZE, load, scene, &value));
    bench_check_value(value.data, value.size, id, scene->value_size);
    tierce_value_free(&value);
}

static redisReply *answered(void *reply) {
    if (!reply || ((redisReply *)reply)->type == REDIS_REPLY_ERROR)
        bench_fail("Redis did not answer");
    return reply;
}

static void store_plain(const struct scene *scene, redisContext *redis, const char *id) {
    freeReplyObject(answered(redisCommand(redis, "SET %b %b", id, (size_t)BENCH_ID_SIZE,
                                          bench_value(id), scene->value_size)));
}

static void read_redis_alone(struct scene *scene, size_t thread, const char *id) {
    redisContext *redis = scene->connections[thread];
    redisReply *reply = answered(redisCommand(redis, "GET %b", id, (size_t)BENCH_ID_SIZE));
    if (reply->type == REDIS_REPLY_NIL) {
        lab_sleep_ms(scene->origin_ms);
        store_plain(scene, redis, id);
    } else {
        bench_check_value(reply->str, reply->len, id, scene->value_size);
    }
    freeReplyObject(reply);
}

static void read_draws(size_t thread, void *user) {
    struct scene *scene = user;
    char id[BENCH_ID_SIZE];
    for (size_t at; (at = scene->next++) < scene->end;) {
        bench_id(id, scene->draws[at]);
        int64_t began = clock_now();
        scene->read(scene, thread, id);
        scene->waited_ns += (size_t)(clock_now() - began);
    }
}

static double mean_latency(struct scene *scene, size_t first, size_t count, bool tierce_reads) {
    scene->read = tierce_reads ? read_tierce : read_redis_alone;
    scene->next = first;
    scene->end = first + count;
    scene->waited_ns = 0;
    bench_threads(THREADS, read_draws, scene);
    return (double)scene->waited_ns / (double)count;
}

static void compare_means(struct scene *scene, struct lab_relay *relay) {
    const size_t warm_up = DRAWS / 2, turn = (DRAWS - warm_up) / BENCH_ROUNDS;
    mean_latency(scene, 0, warm_up, true);
    scene->origin_ms = ORIGIN_MS;
    lab_relay_set(relay, (struct lab_rule){.request_delay_ms = 1, .reply_delay_ms = 1});
    struct bench_figures ours = {.count = BENCH_ROUNDS}, theirs = ours;
    for (size_t round = 0; round < BENCH_ROUNDS; round++) {
        ours.rounds[round] = mean_latency(scene, warm_up + round * turn, turn, true);
        theirs.rounds[round] = mean_latency(scene, warm_up + round * turn, turn / 5, false);
    }
    bench_print_row("Mean latency, Redis 2 ms away", "ns", &ours, "Redis alone", &theirs);
}

static void count_round_trips(struct scene *scene, struct lab_relay *relay) {
    scene->origin_ms = 0;
    lab_relay_set(relay, (struct lab_rule){.request_delay_ms = FAR_MS, .reply_delay_ms = FAR_MS});
    struct bench_figures sides[2] = {{.count = BENCH_ROUNDS}, {.count = BENCH_ROUNDS}};
    for (size_t turn = 0; turn < (size_t)2 * BENCH_ROUNDS; turn++) {
        char id[BENCH_ID_SIZE];
        bench_id(id, DRAWS + turn);
        int64_t began = clock_now();
        freeReplyObject(answered(redisCommand(*scene->connections, "PING")));
        int64_t pinged = clock_now();
        (turn % 2 ? read_redis_alone : read_tierce)(scene, 0, id);
        double trips = (double)(clock_now() - pinged) / (double)(pinged - began);
        sides[turn % 2].rounds[turn / 2] = round(trips * 10) / 10;
    }
    bench_print_row("A cold miss, until the caller has its value", "round trips", &sides[0],
                    "GET, then SET", &sides[1]);
}

int main(void) {
    struct lab_redis *redis = bench_redis();
    struct lab_relay *relay = lab_relay_open(redis->port.number);
    if (!relay)
        bench_fail("%s", tierce_error());
    struct scene scene = {.draws = draw_for_lru_hit_ratio(), .value_size = 100};
    struct bench_node filler = bench_node_open((tierce_options){.redis = redis->url});
    bench_fill(&filler, filler.space, KEYS, scene.value_size);
    bench_node_close(&filler);
    redisContext *direct = bench_connect(redis);
    for (size_t number = 0; number < KEYS; number++) {
        char id[BENCH_ID_SIZE];
        bench_id(id, number);
        store_plain(&scene, direct, id);
    }
    redisFree(direct);

    scene.node =
        bench_node_open((tierce_options){.redis = lab_relay_url(relay), .max_entries = L1_ENTRIES});
    for (size_t i = 0; i < THREADS; i++)
        if (!(scene.connections[i] = redisConnect("127.0.0.1", lab_relay_port(relay))))
            bench_fail("out of memory");
    compare_means(&scene, relay);
    count_round_trips(&scene, relay);
    for (size_t i = 0; i < THREADS; i++)
        redisFree(scene.connections[i]);
    bench_node_close(&scene.node);
    lab_relay_close(relay);
    free((void *)scene.draws);
    return 0;
}
