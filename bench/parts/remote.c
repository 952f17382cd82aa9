/* Operations that reach a server, beside what an application would send to Redis by itself.
 * Usage: bench-remote [blocking] [async], or bench-remote sidecar PORT, with the sidecar
 * that all.py configures. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/rows.h"

#define MOST_THREADS 64
#define WIDE 64 /* requests in flight, or keys in a batch */

struct rig;
typedef void blocking_call(struct rig *rig, const char *id, tierce_value *value);
typedef int async_call(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async);

enum ids {
    STORED, /* in Redis, and not in L1 unless it is the sidecar's */
    COLD,   /* never read before */
    NO_ROW, /* the same, and not in the origin */
    GONE    /* not in the origin, and read again and again */
};

/* For hiredis: the first %b is the id, and the second the value. */
struct script {
    const char *name;
    const char *commands[2];
    bool waits;  /* for the first reply, before it sends the second */
    bool merges; /* the ids are the keys of one command: the first's only word is its name */
};

struct row {
    const char *work;
    const struct script *baseline;
    enum ids ids;
    blocking_call *call; /* one of these four */
    async_call *async;
    bench_step *step;
    const char *command;
    size_t threads, size, width;
    int64_t parts; /* of the space's ids */
};

struct rig {
    struct row row;
    size_t keys;
    struct bench_node node;
    tierce_space *space;
    size_t open; /* async calls */
};

struct client {
    struct rig *rig;
    struct script script;
    redisContext *connections[MOST_THREADS];
};

static void next_id(const struct rig *rig, struct bench_hand *hand, char *id) {
    static _Atomic size_t cold = 1000000;
    bool repeats = rig->row.ids == STORED || rig->row.ids == GONE;
    bench_id(id, repeats ? (hand->thread * 157 + hand->at++) % rig->keys : cold++);
    if (rig->row.ids == NO_ROW || rig->row.ids == GONE)
        id[0] = '-';
}

static void check_read(const struct rig *rig, const char *id, int result,
                       const tierce_value *value) {
    if (bench_check(result) != (id[0] == '-' ? TIERCE_ABSENT : TIERCE_OK))
        bench_fail("%s: %s", rig->row.work, tierce_result_name(result));
    if (result == TIERCE_OK)
        bench_check_value(value->data, value->size, id, rig->row.size);
}

static void check_write(const struct rig *rig, int result) {
    if (bench_check(result) != TIERCE_OK && result != TIERCE_OVERTAKEN)
        bench_fail("%s: %s", rig->row.work, tierce_result_name(result));
}

/* ---- Through hiredis ---- */

static void check_reply(const struct rig *rig, redisContext *connection, const char *command,
                        const char *id) {
    redisReply *reply;
    if (redisGetReply(connection, (void **)&reply) != REDIS_OK || reply->type == REDIS_REPLY_ERROR)
        bench_fail("%s: %s", command, connection->err ? connection->errstr : reply->str);
    if (strncmp(command, "GET", 3) == 0 &&
        (reply->type != REDIS_REPLY_NIL || rig->row.ids == STORED))
        bench_check_value(reply->str, reply->len, id, rig->row.size);
    freeReplyObject(reply);
}

static void send_merged(const struct client *client, redisContext *connection,
                        char ids[][BENCH_ID_SIZE]) {
    char keys[WIDE][sizeof "plain:" + BENCH_ID_SIZE];
    const char *words[1 + WIDE] = {client->script.commands[0]};
    for (size_t i = 0; i < WIDE; i++) {
        snprintf(keys[i], sizeof keys[i], "plain:%.*s", BENCH_ID_SIZE, ids[i]);
        words[1 + i] = keys[i];
    }
    const char *second = client->script.commands[1];
    redisAppendCommandArgv(connection, 1 + WIDE, words, NULL);
    if (second)
        redisAppendCommand(connection, second, ids, (size_t)WIDE * BENCH_ID_SIZE);
    for (int replies = second ? 2 : 1; replies--;)
        check_reply(client->rig, connection, *words, *ids);
}

static size_t run_script(struct bench_hand *hand) {
    struct client *client = hand->user;
    const struct row *row = &client->rig->row;
    redisContext *connection = client->connections[hand->thread];
    const char *const *commands = client->script.commands;
    char ids[WIDE][BENCH_ID_SIZE];
    for (size_t i = 0; i < row->width; i++)
        next_id(client->rig, hand, ids[i]);
    if (client->script.merges) {
        send_merged(client, connection, ids);
        return WIDE;
    }
    size_t count = commands[1] ? 2 : 1, together = client->script.waits ? 1 : count;
    for (size_t first = 0; first < count; first += together) {
        for (size_t i = 0; i < row->width * together; i++)
            redisAppendCommand(connection, commands[first + i % together], ids[i / together],
                               (size_t)BENCH_ID_SIZE, bench_value(ids[i / together]), row->size);
        for (size_t i = 0; i < row->width * together; i++)
            check_reply(client->rig, connection, commands[first + i % together], ids[i / together]);
    }
    return row->width;
}

static void open_client(struct client *client, int port, bool fills) {
    const struct rig *rig = client->rig;
    for (size_t i = 0; i < rig->row.threads; i++)
        if (!(client->connections[i] = redisConnect("127.0.0.1", port)) ||
            client->connections[i]->err)
            bench_fail("cannot connect to port %d", port);
    char id[BENCH_ID_SIZE];
    for (size_t number = 0; fills && number < rig->keys; number++) {
        bench_id(id, number);
        redisAppendCommand(*client->connections, "SET plain:%b %b", id, sizeof id, bench_value(id),
                           rig->row.size);
    }
    for (size_t number = 0; fills && number < rig->keys; number++)
        check_reply(rig, *client->connections, "SET", id);
}

static void close_client(struct client *client) {
    for (size_t i = 0; i < client->rig->row.threads; i++)
        redisFree(client->connections[i]);
}

/* ---- Through the library ---- */

static void get(struct rig *rig, const char *id, tierce_value *value) {
    check_read(rig, id, tierce_get(rig->space, id, BENCH_ID_SIZE, value), value);
}

static void get_with(struct rig *rig, const char *id, tierce_value *value) {
    int result = tierce_get_with(rig->space, id, BENCH_ID_SIZE, bench_load, &rig->row.size, value);
    check_read(rig, id, result, value);
}

static void set(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    check_write(rig,
                tierce_set(rig->space, id, BENCH_ID_SIZE, bench_value(id), rig->row.size, NULL));
}

static void invalidate(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    check_write(rig, tierce_invalidate(rig->space, id, BENCH_ID_SIZE));
}

static void invalidate_tag(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    check_write(rig, tierce_invalidate_tag(rig->node.cache, id, BENCH_ID_SIZE));
}

enum { PARTS = 3 };
static const tierce_set_options TAGGED = {sizeof TAGGED, .tags = (const char *[]){"shop:1"},
                                          .tag_count = 1};

/* An id of three parts, of which `first` is the first. */
static tierce_id join(char id[TIERCE_MAX_ID], const char *first) {
    const tierce_id parts[PARTS] = {{first, BENCH_ID_SIZE}, {"400", 3}, {"1", 1}};
    size_t size;
    bench_check(tierce_id_join(id, &size, parts, PARTS, PARTS));
    return (tierce_id){id, size};
}

static tierce_id prefix_of(char text[TIERCE_MAX_ID], const char *first) {
    return (tierce_id){text,
                       (size_t)snprintf(text, TIERCE_MAX_ID, "rows:%.*s", BENCH_ID_SIZE, first)};
}

static void get_by_parts(struct rig *rig, const char *id, tierce_value *value) {
    char text[TIERCE_MAX_ID];
    tierce_id whole = join(text, id);
    check_read(rig, id, tierce_get(rig->space, whole.data, whole.size, value), value);
}

static void set_tagged(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    check_write(rig,
                tierce_set(rig->space, id, BENCH_ID_SIZE, bench_value(id), rig->row.size, &TAGGED));
}

static void invalidate_prefix(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    char text[TIERCE_MAX_ID];
    tierce_id prefix = prefix_of(text, id);
    check_write(rig, tierce_invalidate_prefix(rig->node.cache, prefix.data, prefix.size));
}

static void catch_up(struct rig *rig, const char *id, tierce_value *value) {
    (void)id, (void)value;
    check_write(rig, tierce_sync(rig->node.cache, 0));
}

static void clear(struct rig *rig, const char *id, tierce_value *value) {
    (void)id, (void)value;
    check_write(rig, tierce_clear(rig->space));
}

static void clear_module(struct rig *rig, const char *id, tierce_value *value) {
    (void)id, (void)value;
    check_write(rig, tierce_clear_module(rig->node.cache, "rows"));
}

static void inspect(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    tierce_key_info info = TIERCE_INIT(tierce_key_info);
    bench_check(tierce_inspect(rig->space, id, BENCH_ID_SIZE, &info));
    if (info.l2.value_size != rig->row.size)
        bench_fail("an inspection did not find its record");
}

static void metrics(struct rig *rig, const char *id, tierce_value *value) {
    (void)id;
    bench_check(tierce_prometheus(rig->node.cache, value));
}

static size_t call_once(struct bench_hand *hand) {
    struct rig *rig = hand->user;
    char id[BENCH_ID_SIZE];
    next_id(rig, hand, id);
    rig->row.call(rig, id, &hand->value);
    return 1;
}

struct batch {
    char text[WIDE][BENCH_ID_SIZE];
    tierce_id ids[WIDE];
};

static void next_batch(struct bench_hand *hand, struct batch *batch) {
    for (size_t i = 0; i < WIDE; i++) {
        next_id(hand->user, hand, batch->text[i]);
        batch->ids[i] = (tierce_id){batch->text[i], BENCH_ID_SIZE};
    }
}

static size_t get_many(struct bench_hand *hand) {
    struct rig *rig = hand->user;
    struct batch batch;
    tierce_value values[WIDE] = {0};
    int results[WIDE];
    next_batch(hand, &batch);
    tierce_get_many(rig->space, batch.ids, WIDE, values, results);
    for (size_t i = 0; i < WIDE; i++) {
        check_read(rig, batch.text[i], results[i], &values[i]);
        tierce_value_free(&values[i]);
    }
    return WIDE;
}

static size_t invalidate_many(struct bench_hand *hand) {
    const struct rig *rig = hand->user;
    struct batch batch;
    next_batch(hand, &batch);
    check_write(rig, tierce_invalidate_many(rig->space, batch.ids, WIDE));
    return WIDE;
}

static size_t warm(struct bench_hand *hand) {
    enum { BATCHES = 16 };
    struct rig *rig = hand->user;
    struct batch batch;
    uint64_t loads = bench_stats(&rig->node).origin_loads;
    for (int i = 0; i < BATCHES; i++) {
        next_batch(hand, &batch);
        bench_check(tierce_warm(rig->space, batch.ids, WIDE));
    }
    for (tierce_snapshot now; (now = bench_stats(&rig->node)).warm_pending || now.flights;)
        lab_sleep_ms(1);
    return bench_stats(&rig->node).origin_loads - loads;
}

static int get_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    return tierce_get_async(rig->space, id, BENCH_ID_SIZE, hit, async);
}

static int set_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_set_async(rig->space, id, BENCH_ID_SIZE, bench_value(id), rig->row.size, NULL,
                            async);
}

static int invalidate_async(struct rig *rig, const char *id, tierce_value *hit,
                            tierce_async *async) {
    (void)hit;
    return tierce_invalidate_async(rig->space, id, BENCH_ID_SIZE, async);
}

static int tag_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_invalidate_tag_async(rig->node.cache, id, BENCH_ID_SIZE, async);
}

static int get_by_parts_async(struct rig *rig, const char *id, tierce_value *hit,
                              tierce_async *async) {
    char text[TIERCE_MAX_ID];
    tierce_id whole = join(text, id);
    return tierce_get_async(rig->space, whole.data, whole.size, hit, async);
}

static int set_tagged_async(struct rig *rig, const char *id, tierce_value *hit,
                            tierce_async *async) {
    (void)hit;
    return tierce_set_async(rig->space, id, BENCH_ID_SIZE, bench_value(id), rig->row.size, &TAGGED,
                            async);
}

static int prefix_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    (void)hit;
    char text[TIERCE_MAX_ID];
    tierce_id prefix = prefix_of(text, id);
    return tierce_invalidate_prefix_async(rig->node.cache, prefix.data, prefix.size, async);
}

static int sync_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    (void)id, (void)hit;
    return tierce_sync_async(rig->node.cache, async);
}

static int clear_async(struct rig *rig, const char *id, tierce_value *hit, tierce_async *async) {
    (void)id, (void)hit;
    return tierce_clear_async(rig->space, async);
}

struct request {
    struct rig *rig;
    char id[BENCH_ID_SIZE];
};

static void on_reply(const tierce_reply *reply, void *user) {
    struct request *request = user;
    if (request->rig->row.async == get_async || request->rig->row.async == get_by_parts_async)
        check_read(request->rig, request->id, reply->result, &reply->value);
    else
        check_write(request->rig, reply->result);
    request->rig->open--;
}

static size_t call_async(struct bench_hand *hand) {
    struct rig *rig = hand->user;
    struct request requests[WIDE];
    rig->open = WIDE;
    for (struct request *request = requests; request < requests + WIDE; request++) {
        request->rig = rig;
        next_id(rig, hand, request->id);
        tierce_async async = {.queue = rig->node.queue, .callback = on_reply, .user = request};
        int result = rig->row.async(rig, request->id, &hand->value, &async);
        if (result != TIERCE_PENDING)
            on_reply(&(tierce_reply){.result = result, .value = hand->value}, request);
    }
    for (bench_check(tierce_poll(rig->node.queue)); rig->open;)
        bench_turn(rig->node.queue);
    return WIDE;
}

/* ---- The rows ---- */

struct servers {
    struct lab_redis *redis;
    int sidecar_port;
};

static void open_library(struct rig *rig, const struct lab_redis *redis, bool fills) {
    rig->node = bench_node_open(
        (tierce_options){.redis = redis->url, .max_entries = rig->row.ids == STORED});
    /* Second deletes come at once, so that a turn pays for its own. */
    bench_check(tierce_space_open(&rig->space, rig->node.cache, "rows",
                                  TIERCE_SPACE_OPTIONS(.load = bench_load, .user = &rig->row.size,
                                                       .max_loads = WIDE, .parts = rig->row.parts,
                                                       .second_delete_ms = 1)));
    if (fills)
        bench_fill(&rig->node, rig->space, rig->keys, rig->row.size);
}

static void run_row(struct row row, const struct servers *servers) {
    if (!bench_wanted(row.work))
        return;
    row.threads = row.threads ? row.threads : 1;
    row.size = row.size ? row.size : 100;
    row.width = row.width ? row.width : row.async || row.step ? WIDE : 1;
    struct rig rig = {.row = row,
                      .keys = row.size > 4096 || row.ids == GONE ? 16
                              : row.threads > 2                  ? 10000
                                                                 : 1000};
    struct client baseline = {.rig = &rig, .script = *row.baseline};
    struct client sidecar = {.rig = &rig,
                             .script = {.commands = {row.command}, .merges = row.baseline->merges}};
    bool fills = row.ids == STORED;
    lab_redis_run(servers->redis, "FLUSHALL");
    open_client(&baseline, servers->redis->port.number, fills);
    struct bench_side ours = {NULL, row.call ? call_once : row.async ? call_async : row.step, &rig};
    if (row.command) {
        open_client(&sidecar, servers->sidecar_port, fills);
        ours = (struct bench_side){NULL, run_script, &sidecar};
    } else {
        open_library(&rig, servers->redis, fills);
    }
    bench_compare(row.work, row.threads, ours,
                  (struct bench_side){baseline.script.name, run_script, &baseline});
    if (row.command)
        close_client(&sidecar);
    else
        bench_node_close(&rig.node);
    close_client(&baseline);
}

static const struct script GET = {"GET", {"GET plain:%b"}, .waits = false};
static const struct script ASIDE = {
    "GET, then SET", {"GET plain:%b", "SET plain:%b %b EX 600"}, .waits = true};
static const struct script SET = {
    "SET and PUBLISH", {"SET plain:%b %b EX 600", "PUBLISH news %b"}, .waits = false};
static const struct script DEL = {
    "DEL and PUBLISH", {"DEL plain:%b", "PUBLISH news %b"}, .waits = false};
static const struct script BUMP = {
    "INCR and PUBLISH", {"INCR version", "PUBLISH news %b"}, .waits = false};
static const struct script DEL_MANY = {
    "one DEL and one PUBLISH", {"DEL", "PUBLISH news %b"}, .merges = true};
static const struct script PING = {"PING", {"PING"}, .waits = false};
static const struct script INFO = {"INFO", {"INFO"}, .waits = false};

static void time_blocking(void *servers) {
    const struct row rows[] = {
        {"L2 hit", &GET, STORED, .call = get},
        {"L2 hit, 2 threads", &GET, STORED, .call = get, .threads = 2},
        {"L2 hit, 64 threads", &GET, STORED, .call = get, .threads = 64},
        {"L2 hit, 16 B", &GET, STORED, .call = get, .size = 16},
        {"L2 hit, 1 KB", &GET, STORED, .call = get, .size = 1 << 10},
        {"L2 hit, 64 KB", &GET, STORED, .call = get, .size = 64 << 10},
        {"L2 hit, 1 MB", &GET, STORED, .call = get, .size = 1 << 20},
        {"L2 hit, 64 keys a call", &GET, STORED, .step = get_many},
        {"Cold miss, caller's loader", &ASIDE, COLD, .call = get_with},
        {"Cold miss, on a worker", &ASIDE, COLD, .call = get},
        {"Cold miss, 64 threads", &ASIDE, COLD, .call = get, .threads = 64},
        {"Cold miss, 64 KB", &ASIDE, COLD, .call = get, .size = 64 << 10},
        {"Cold miss, 1 MB", &ASIDE, COLD, .call = get, .size = 1 << 20},
        {"Cold miss, 64 keys a call", &ASIDE, COLD, .step = get_many},
        {"Cold miss, no such row", &ASIDE, NO_ROW, .call = get},
        {"Cold miss, id of three parts", &ASIDE, COLD, .call = get_by_parts, .parts = PARTS},
        {"Warming", &ASIDE, COLD, .step = warm},
        {"Set", &SET, COLD, .call = set},
        {"Set, 64 threads", &SET, COLD, .call = set, .threads = 64},
        {"Set, 1 KB", &SET, COLD, .call = set, .size = 1 << 10},
        {"Set, 64 KB", &SET, COLD, .call = set, .size = 64 << 10},
        {"Set, 1 MB", &SET, COLD, .call = set, .size = 1 << 20},
        {"Set, with a tag", &SET, COLD, .call = set_tagged},
        {"Invalidate", &DEL, COLD, .call = invalidate},
        {"Invalidate, 64 threads", &DEL, COLD, .call = invalidate, .threads = 64},
        {"Invalidate, 64 keys a call", &DEL_MANY, COLD, .step = invalidate_many},
        {"Invalidate a prefix", &BUMP, COLD, .call = invalidate_prefix, .parts = PARTS},
        {"Invalidate a tag", &BUMP, COLD, .call = invalidate_tag},
        {"Clear a space", &BUMP, COLD, .call = clear},
        {"Clear a module", &BUMP, COLD, .call = clear_module},
        {"Sync", &PING, COLD, .call = catch_up},
        {"Inspect", &GET, STORED, .call = inspect},
        {"Metrics as text", &INFO, COLD, .call = metrics},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        run_row(rows[i], servers);
}

static void time_async(void *servers) {
    const struct row rows[] = {
        {"L2 hit", &GET, STORED, .async = get_async},
        {"L2 hit, 1 KB", &GET, STORED, .async = get_async, .size = 1 << 10},
        {"Cold miss", &ASIDE, COLD, .async = get_async},
        {"Cold miss, no such row", &ASIDE, NO_ROW, .async = get_async},
        {"Cold miss, id of three parts", &ASIDE, COLD, .async = get_by_parts_async, .parts = PARTS},
        {"Set", &SET, COLD, .async = set_async},
        {"Set, with a tag", &SET, COLD, .async = set_tagged_async},
        {"Invalidate", &DEL, COLD, .async = invalidate_async},
        {"Invalidate a prefix", &BUMP, COLD, .async = prefix_async, .parts = PARTS},
        {"Invalidate a tag", &BUMP, COLD, .async = tag_async},
        {"Clear a space", &BUMP, COLD, .async = clear_async},
        {"Sync", &PING, COLD, .async = sync_async},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        run_row(rows[i], servers);
}

static void time_sidecar(const struct servers *servers) {
    const char *get_held = "GET plain:%b", *set_held = "SET plain:%b %b EX 600";
    const struct row rows[] = {
        {"GET, L1 hit", &GET, STORED, .command = get_held},
        {"GET, 2 connections", &GET, STORED, .command = get_held, .threads = 2},
        {"GET, 64 connections", &GET, STORED, .command = get_held, .threads = 64},
        {"GET, 16 B", &GET, STORED, .command = get_held, .size = 16},
        {"GET, 1 KB", &GET, STORED, .command = get_held, .size = 1 << 10},
        {"GET, 64 KB", &GET, STORED, .command = get_held, .size = 64 << 10},
        {"GET, 1 MB", &GET, STORED, .command = get_held, .size = 1 << 20},
        {"GET, absent id", &GET, GONE, .command = "GET loaded:%b"},
        {"GET, filtered id", &GET, NO_ROW, .command = "GET filtered:%b"},
        {"GET, cold, from SQLite", &ASIDE, COLD, .command = "GET loaded:%b"},
        {"GET, cold, 64 pipelined", &ASIDE, COLD, .command = "GET loaded:%b", .width = WIDE},
        {"SET", &SET, COLD, .command = set_held},
        {"SET, 64 pipelined", &SET, COLD, .command = set_held, .width = WIDE},
        {"SET, 64 KB", &SET, COLD, .command = set_held, .size = 64 << 10},
        {"DEL", &DEL, COLD, .command = "DEL plain:%b"},
        {"DEL, 64 pipelined", &DEL, COLD, .command = "DEL plain:%b", .width = WIDE},
        {"DEL of 64 keys", &DEL_MANY, COLD, .command = "DEL", .width = WIDE},
        {"Invalidate a prefix", &BUMP, COLD, .command = "TIERCE.INVALIDATE PREFIX paged:%b"},
        {"Invalidate a tag", &BUMP, COLD, .command = "TIERCE.INVALIDATE TAG %b"},
        {"Clear a space", &BUMP, COLD, .command = "TIERCE.INVALIDATE SPACE plain"},
        {"Sync", &PING, COLD, .command = "TIERCE.SYNC"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        run_row(rows[i], servers);
}

int main(int argc, char **argv) {
    /* Left to itself, malloc moves these as it goes, and a row's time would depend on those before.
     */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    struct servers servers = {.redis = bench_redis()};
    const struct bench_part parts[] = {{"blocking", time_blocking}, {"async", time_async}};
    if (argc == 3 && strcmp(argv[1], "sidecar") == 0) {
        servers.sidecar_port = (int)strtol(argv[2], NULL, 10);
        time_sidecar(&servers);
    } else {
        bench_run_parts(parts, COUNT_OF(parts), argv + 1, &servers);
    }
    return 0;
}
