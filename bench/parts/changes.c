/* Changes that depend on what is cached, beside the same command sent to Redis by itself.
 * Usage: bench-changes, for the library; or bench-changes PORT, for a sidecar that has "*". */
#include <stdlib.h>
#include <string.h>

#include "support/rows.h"

enum { KEYS = 1024, WIDE = 64, VALUE_SIZE = 100, MOST_THREADS = 16 };

enum keys {
    HELD,   /* have a value */
    FRESH,  /* never used before */
    FILLED, /* are given a value first, on both sides, which is timed too */
    COUNTERS,
    ONE_COUNTER
};

struct row {
    const char *work;
    const char *command; /* for hiredis: the first %b is the id, and the second a value */
    enum keys keys;
    tierce_change change;
    size_t width, threads; /* 0: one */
};

struct side {
    const struct row *row;
    struct bench_node node;
    redisContext *connections[MOST_THREADS];
    size_t open; /* async calls */
};

static void next_id(const struct row *row, struct bench_hand *hand, char *id) {
    static _Atomic size_t fresh = 1000000;
    bench_id(id, row->keys == FRESH         ? fresh++
                 : row->keys == ONE_COUNTER ? 0
                                            : (hand->thread * 157 + hand->at++) % KEYS);
    if (row->keys >= COUNTERS)
        id[0] = 'n';
}

/* ---- Through hiredis ---- */

static void send_all(redisContext *connection, const char *command, char ids[][BENCH_ID_SIZE],
                     size_t count) {
    for (size_t i = 0; i < count; i++)
        redisAppendCommand(connection, command, ids[i], (size_t)BENCH_ID_SIZE, bench_value(ids[i]),
                           (size_t)VALUE_SIZE);
    for (redisReply *reply; count--; freeReplyObject(reply)) {
        if (redisGetReply(connection, (void **)&reply) != REDIS_OK)
            bench_fail("%s: %s", command, connection->errstr);
        if (reply->type == REDIS_REPLY_ERROR || reply->type == REDIS_REPLY_NIL ||
            (reply->type == REDIS_REPLY_INTEGER && !reply->integer))
            bench_fail("%s did nothing: %s", command, reply->str ? reply->str : "");
    }
}

static size_t run_commands(struct bench_hand *hand) {
    const struct side *side = hand->user;
    const struct row *row = side->row;
    char ids[WIDE][BENCH_ID_SIZE];
    for (size_t i = 0; i < row->width; i++)
        next_id(row, hand, ids[i]);
    if (row->keys == FILLED)
        send_all(side->connections[hand->thread], "SET %b %b", ids, row->width);
    send_all(side->connections[hand->thread], row->command, ids, row->width);
    return row->width;
}

static struct bench_side open_client(struct side *side, int port) {
    char id[1][BENCH_ID_SIZE];
    for (size_t i = 0; i < side->row->threads; i++)
        if (!(side->connections[i] = redisConnect("127.0.0.1", port)) || side->connections[i]->err)
            bench_fail("cannot connect to port %d", port);
    for (size_t number = 0; side->row->keys == HELD && number < KEYS; number++) {
        bench_id(*id, number);
        send_all(*side->connections, "SET %b %b", id, 1);
    }
    return (struct bench_side){"Redis", run_commands, side};
}

/* ---- Through the library ---- */

static void check(int result) {
    if (bench_check(result) != TIERCE_OK)
        bench_fail("a change gave %s", tierce_result_name(result));
}

static tierce_change change_for(const struct row *row, const char *id,
                                const tierce_set_options *options) {
    tierce_change change = row->change;
    change.size = sizeof change;
    change.data = bench_value(id);
    change.data_size = VALUE_SIZE;
    change.options = options;
    return change;
}

static tierce_value *value_for(const struct row *row, struct bench_hand *hand) {
    return strncmp(row->command, "GET", 3) == 0 ? &hand->value : NULL;
}

static size_t call_once(struct bench_hand *hand) {
    const struct side *side = hand->user;
    const tierce_set_options *options = TIERCE_SET_OPTIONS(.ttl_ms = 600000);
    char id[BENCH_ID_SIZE];
    next_id(side->row, hand, id);
    tierce_change change = change_for(side->row, id, options);
    if (side->row->keys == FILLED)
        check(tierce_set(side->node.space, id, sizeof id, change.data, VALUE_SIZE, NULL));
    check(tierce_apply(side->node.space, id, sizeof id, &change, value_for(side->row, hand)));
    return 1;
}

static void on_reply(const tierce_reply *reply, void *side) {
    check(reply->result);
    ((struct side *)side)->open--;
}

static size_t call_async(struct bench_hand *hand) {
    struct side *side = hand->user;
    const tierce_set_options *options = TIERCE_SET_OPTIONS(.ttl_ms = 600000);
    tierce_async async = {side->node.queue, on_reply, .user = side};
    for (size_t i = 0; i < WIDE; i++) {
        char id[BENCH_ID_SIZE];
        next_id(side->row, hand, id);
        tierce_change change = change_for(side->row, id, options);
        if (side->row->keys == FILLED)
            side->open += bench_check(tierce_set_async(side->node.space, id, sizeof id, change.data,
                                                       VALUE_SIZE, NULL, &async)) == TIERCE_PENDING;
        side->open +=
            bench_check(tierce_apply_async(side->node.space, id, sizeof id, &change,
                                           value_for(side->row, hand), &async)) == TIERCE_PENDING;
    }
    for (bench_check(tierce_poll(side->node.queue)); side->open;)
        bench_turn(side->node.queue);
    return WIDE;
}

static struct bench_side open_library(struct side *side, const struct lab_redis *redis) {
    side->node = bench_node_open((tierce_options){.redis = redis->url});
    /* Second deletes come at once, so that a turn pays for its own. */
    bench_check(tierce_space_update(side->node.space, TIERCE_SPACE_OPTIONS(.second_delete_ms = 1)));
    if (side->row->keys == HELD)
        bench_fill(&side->node, side->node.space, KEYS, VALUE_SIZE);
    return (struct bench_side){NULL, side->row->width > 1 ? call_async : call_once, side};
}

/* ---- The rows ---- */

static void run_row(struct row row, const struct lab_redis *redis, int sidecar_port) {
    if (!bench_wanted(row.work))
        return;
    row.width = row.width ? row.width : 1;
    row.threads = row.threads ? row.threads : 1;
    struct side ours = {.row = &row}, theirs = ours;
    lab_redis_run(redis, "FLUSHALL");
    bench_compare(row.work, row.threads,
                  sidecar_port ? open_client(&ours, sidecar_port) : open_library(&ours, redis),
                  open_client(&theirs, redis->port.number));
    for (size_t i = 0; i < row.threads; i++) {
        redisFree(ours.connections[i]);
        redisFree(theirs.connections[i]);
    }
    if (!sidecar_port)
        bench_node_close(&ours.node);
}

int main(int argc, char **argv) {
    const tierce_change add = {.only_if = TIERCE_IF_ABSENT},
                        replace = {.only_if = TIERCE_IF_PRESENT};
    const tierce_change increment = {.action = TIERCE_ACTION_INCREMENT, .by = 1};
    const tierce_change expire = {.action = TIERCE_ACTION_EXPIRE};
    const tierce_change deletion = {.action = TIERCE_ACTION_DELETE};
    const struct row rows[] = {
        {"SET NX", "SET %b %b NX EX 600", FRESH, .change = add},
        {"SET NX, 64 at a time", "SET %b %b NX EX 600", FRESH, add, .width = WIDE},
        {"SET XX", "SET %b %b XX EX 600", HELD, .change = replace},
        {"INCR", "INCR %b", COUNTERS, .change = increment},
        {"INCR, 64 at a time", "INCR %b", COUNTERS, increment, .width = WIDE},
        {"INCR of one key, 64 at a time", "INCR %b", ONE_COUNTER, increment, .width = WIDE},
        {"INCR of one key, 16 threads", "INCR %b", ONE_COUNTER, increment, .threads = MOST_THREADS},
        {"EXPIRE", "EXPIRE %b 600", HELD, .change = expire},
        {"GETEX", "GETEX %b EX 600", HELD, .change = expire},
        {"SET, then GETDEL", "GETDEL %b", FILLED, .change = deletion},
        {"SET, then DEL", "DEL %b", FILLED, .change = deletion},
        {"SET, then DEL, 64 at a time", "DEL %b", FILLED, deletion, .width = WIDE},
    };
    const struct lab_redis *redis = bench_redis();
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        run_row(rows[i], redis, argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0);
    return 0;
}
