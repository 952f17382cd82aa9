/* Tierce as a contender in l1.py, which describes the protocol. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "redis/record.h"
#include "support/nodes.h"
#include "tierce.h"

#define MOST_VALUE_SIZE 4096
#define MOST_ID_SIZE 47
#define BATCH 16
#define FILL_BATCH 512
#define HOUR_MS 3600000
#define KEY_PREFIX "tierce:bench:"
#define MODEL_KEY KEY_PREFIX "model"

static size_t value_size = 100;

struct request {
    uint8_t size;
    char id[];
};

/* Keys lie in the order in which they are read, as they would in requests. */
struct requests {
    char *bytes;
    size_t stride, count;
};

struct turn {
    tierce_space *space;
    struct requests requests; /* a power of two of them */
    size_t threads, first, reads;
    _Atomic size_t *loads;
};

static void check(int result) {
    if (result != TIERCE_OK)
        bench_fail("%s: %s", tierce_result_name(result), tierce_error());
}

static inline struct request *request_at(struct requests requests, size_t at) {
    return (struct request *)(requests.bytes + at * requests.stride);
}

static inline struct request *request_in(const struct turn *turn, size_t at) {
    return request_at(turn->requests, at & (turn->requests.count - 1));
}

static inline tierce_id id_of(const struct request *request) {
    return (tierce_id){request->id, request->size};
}

static struct bytes value_for(char value[MOST_VALUE_SIZE], const char *id, size_t id_len) {
    memset(value, id[id_len - 1], value_size);
    value[0] = id[id_len - 2];
    return (struct bytes){value, value_size};
}

static int load(tierce_load *job, const char *id, size_t id_len, void *user) {
    (void)user;
    char value[MOST_VALUE_SIZE];
    return tierce_load_value(job, value_for(value, id, id_len).data, value_size);
}

static inline void check_value(const tierce_value *value, const struct request *request) {
    if (value->data[0] != request->id[request->size - 2] ||
        value->data[value_size - 1] != request->id[request->size - 1])
        bench_fail("%.*s had a wrong value", request->size, request->id);
}

static inline void check_hit(const tierce_value *value, const struct request *request) {
    if (value->source != TIERCE_SOURCE_L1)
        bench_fail("%.*s was not a hit", request->size, request->id);
    check_value(value, request);
}

static size_t first_of(const struct turn *turn, size_t thread) {
    return turn->first + thread * turn->requests.count / turn->threads;
}

static void read_with_get(size_t thread, void *user) {
    const struct turn turn = *(struct turn *)user;
    tierce_value value = {0};
    for (size_t at = first_of(&turn, thread), end = at + turn.reads; at < end; at++) {
        const struct request *request = request_in(&turn, at);
        check(tierce_get(turn.space, request->id, request->size, &value));
        check_hit(&value, request);
    }
    tierce_value_free(&value);
}

static void read_through(size_t thread, void *user) {
    const struct turn turn = *(struct turn *)user;
    tierce_value value = {0};
    size_t loads = 0;
    for (size_t at = first_of(&turn, thread), end = at + turn.reads; at < end; at++) {
        const struct request *request = request_in(&turn, at);
        check(tierce_get_with(turn.space, request->id, request->size, load, NULL, &value));
        check_value(&value, request);
        loads += value.source == TIERCE_SOURCE_ORIGIN;
    }
    *turn.loads += loads;
    tierce_value_free(&value);
}

static void check_view(const tierce_value *value, void *request) {
    check_hit(value, request);
}

static void read_with_view(size_t thread, void *user) {
    const struct turn turn = *(struct turn *)user;
    for (size_t at = first_of(&turn, thread), end = at + turn.reads; at < end; at++) {
        const struct request *request = request_in(&turn, at);
        check(tierce_view(turn.space, request->id, request->size, check_view, (void *)request));
    }
}

static void read_in_batches(size_t thread, void *user) {
    const struct turn turn = *(struct turn *)user;
    tierce_id ids[BATCH];
    tierce_value values[BATCH] = {0};
    int results[BATCH];
    size_t first = first_of(&turn, thread) / BATCH * BATCH;
    for (size_t at = first; at < first + turn.reads; at += BATCH) {
        for (size_t i = 0; i < BATCH; i++)
            ids[i] = id_of(request_in(&turn, at + i));
        check(tierce_get_many(turn.space, ids, BATCH, values, results));
        for (size_t i = 0; i < BATCH; i++)
            check_hit(&values[i], request_in(&turn, at + i));
    }
    for (size_t i = 0; i < BATCH; i++)
        tierce_value_free(&values[i]);
}

static void put_records(redisContext *redis, struct record record, const tierce_id *ids,
                        size_t count) {
    struct buffer bytes = {0};
    for (size_t i = 0; i < count; i++) {
        char key[64], value[MOST_VALUE_SIZE];
        size_t key_size =
            (size_t)snprintf(key, sizeof key, KEY_PREFIX "%.*s", (int)ids[i].size, ids[i].data);
        record.value = value_for(value, ids[i].data, ids[i].size);
        bytes.size = 0;
        tierce__record_write(&bytes, (struct bytes){key, key_size}, &record);
        redisAppendCommand(redis, "SET %s %b", key, bytes.data, bytes.size);
    }
    for (void *reply; count--; freeReplyObject(reply))
        if (redisGetReply(redis, &reply) != REDIS_OK)
            bench_fail("Redis: %s", redis->errstr);
    tierce__buffer_free(&bytes);
}

/* L1 fills from L2. The records there are patterned on one that the cache wrote, since
 * millions of leases would take longer than the benchmark. */
static void fill(tierce_space *space, const struct lab_redis *server, struct requests keys) {
    check(tierce_set(space, "model", strlen("model"), "", 0, NULL));
    redisContext *redis = lab_redis_connect(server);
    redisReply *model = redis ? redisCommand(redis, "GET " MODEL_KEY) : NULL;
    struct record record;
    if (!model || !tierce__record_read(&record, (struct bytes){MODEL_KEY, strlen(MODEL_KEY)},
                                       (struct bytes){model->str, model->len}))
        bench_fail("the cache wrote no record");

    tierce_id ids[FILL_BATCH];
    tierce_value values[FILL_BATCH] = {0};
    int results[FILL_BATCH];
    for (size_t first = 0; first < keys.count; first += FILL_BATCH) {
        size_t count = keys.count - first < FILL_BATCH ? keys.count - first : FILL_BATCH;
        for (size_t i = 0; i < count; i++)
            ids[i] = id_of(request_at(keys, first + i));
        put_records(redis, record, ids, count);
        check(tierce_get_many(space, ids, count, values, results));
    }
    freeReplyObject(model);
    redisFree(redis);
    for (size_t i = 0; i < FILL_BATCH; i++)
        tierce_value_free(&values[i]);
}

static FILE *open_file(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        bench_fail("cannot read %s", path);
    return file;
}

static struct requests read_keys(const char *path) {
    FILE *file = open_file(path);
    struct requests keys = {0};
    char line[MOST_ID_SIZE + 2];
    for (; fgets(line, sizeof line, file); keys.count++)
        keys.stride = (size_t)max_i64((int64_t)keys.stride, (int64_t)(strlen(line) + 7) / 8 * 8);
    keys.bytes = bench_alloc(keys.count, keys.stride);
    rewind(file);
    for (size_t i = 0; i < keys.count && fgets(line, sizeof line, file); i++) {
        struct request *key = request_at(keys, i);
        key->size = (uint8_t)strcspn(line, "\n");
        memcpy(key->id, line, key->size);
    }
    fclose(file);
    return keys;
}

static struct requests read_requests(const char *path, struct requests keys) {
    FILE *file = open_file(path);
    fseek(file, 0, SEEK_END);
    size_t count = (size_t)ftell(file) / sizeof(uint32_t);
    struct requests requests = {bench_alloc(count, keys.stride), keys.stride, count};
    rewind(file);
    uint32_t draw;
    for (size_t i = 0; i < count && fread(&draw, sizeof draw, 1, file) == 1; i++)
        memcpy(request_at(requests, i), request_at(keys, draw), keys.stride);
    fclose(file);
    return requests;
}

static void contend(struct requests keys, const char *draws, size_t capacity) {
    struct lab_redis *redis = capacity < keys.count ? NULL : bench_redis();
    struct bench_node node = bench_node_open(
        (tierce_options){.redis = redis ? redis->url : NULL,
                         .max_entries = redis ? 0 : (int64_t)capacity,
                         .memory_bytes = (64 << 20) + (int64_t)(keys.count * (value_size + 156))});
    _Atomic size_t loads;
    struct turn turn = {.space = node.space, .loads = &loads};
    /* Long lives, so that nothing expires. The checks are made all the same. */
    check(tierce_space_update(turn.space,
                              TIERCE_SPACE_OPTIONS(.load = load, .load_timeout_ms = 60000,
                                                   .ttl_ms = HOUR_MS, .l1_ttl_ms = HOUR_MS)));
    if (redis)
        fill(turn.space, redis, keys);
    turn.requests = read_requests(draws, keys);
    free(keys.bytes);

    char line[128], *next;
    for (puts("ready"); fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        turn.threads = strtoul(line, &next, 10);
        turn.first = strtoul(next, &next, 10);
        turn.reads = strtoul(next, &next, 10);
        void (*read)(size_t thread, void *user) = !redis                  ? read_through
                                                  : strstr(next, "view")  ? read_with_view
                                                  : strstr(next, "batch") ? read_in_batches
                                                                          : read_with_get;
        loads = 0;
        double seconds = bench_threads(turn.threads, read, &turn);
        printf("%.9f %zu\n", seconds, (size_t)loads);
    }
    free(turn.requests.bytes);
    bench_node_close(&node);
}

/* Prints the bytes beyond ids and values, as counted and as resident, for each entry of a
 * cache that has been evicting for a while. */
static void weigh(size_t entries) {
    char id[sizeof "order:12345678"];
    size_t before = bench_resident_bytes();
    tierce *cache;
    tierce_space *space;
    tierce_value value = {0};
    check(tierce_open(&cache, TIERCE_OPTIONS(.max_entries = (int64_t)entries,
                                             .memory_bytes = (int64_t)entries * 512)));
    check(tierce_space_open(&space, cache, "bench", NULL));
    for (size_t number = 0; number < entries / 2 * 3; number++) {
        snprintf(id, sizeof id, "order:%08u", (unsigned)number % 100000000);
        check(tierce_get_with(space, id, sizeof id - 1, load, NULL, &value));
    }
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    check(tierce_stats(cache, &stats));
    double payload = (double)(sizeof id - 1 + value_size), held = (double)stats.entries;
    printf("%f %f\n", (double)stats.memory_bytes / held - payload,
           (double)(bench_resident_bytes() - before) / held - payload);
    tierce_value_free(&value);
    tierce_close(cache);
}

static void draw(size_t keys, size_t count, double exponent) {
    uint32_t *draws = bench_zipf(count, (uint32_t)keys, exponent, 1);
    if (fwrite(draws, sizeof *draws, count, stdout) != count)
        bench_fail("cannot write the draws");
    free(draws);
}

int main(int argc, char **argv) {
    const char *job = argc > 2 ? argv[1] : "";
    size_t keys = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    if (argc == 6)
        value_size = strtoul(argv[5], NULL, 10);
    if (strcmp(job, "weigh") == 0)
        weigh(keys);
    else if (argc == 5 && strcmp(job, "draw") == 0)
        draw(keys, strtoul(argv[3], NULL, 10), strtod(argv[4], NULL));
    else if (argc == 6 && strcmp(job, "contend") == 0 && value_size <= MOST_VALUE_SIZE)
        contend(read_keys(argv[2]), argv[3], strtoul(argv[4], NULL, 10));
    else
        bench_fail("this is a part of `./dev bench l1`");
    return 0;
}
