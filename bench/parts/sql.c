/* Loads from PostgreSQL. Usage: bench-sql URL SIDECAR_PORT, as suite/served.py sets them up. */
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "support/rows.h"
#include "tierce-sql.h"

#define ROWS 100000
#define BATCH 100
#define ROWS_PER_CUSTOMER 1000
#define SELECT "SELECT id, customer_id, status, total, note FROM orders WHERE "

struct rig {
    PGconn *postgres;
    redisContext *sidecar;
    tierce_space *by_customer;
    size_t mgets;
};

static void expect(bool condition, const char *what) {
    if (!condition)
        bench_fail("wrong: %s", what);
}

static size_t mget(struct bench_hand *hand) {
    struct rig *rig = hand->user;
    char keys[BATCH][32], start[32];
    const char *words[1 + BATCH] = {"MGET"};
    size_t first = rig->mgets++ * BATCH;
    expect(first < ROWS, "the table has no more cold rows");
    for (size_t i = 0; i < BATCH; i++) {
        snprintf(keys[i], sizeof keys[i], "order:%zu", first + i);
        words[1 + i] = keys[i];
    }
    redisReply *reply = redisCommandArgv(rig->sidecar, COUNT_OF(words), words, NULL);
    expect(reply && reply->elements == BATCH, "the reply to MGET");
    for (size_t i = 0; i < BATCH; i++) {
        size_t size = (size_t)snprintf(start, sizeof start, "{\"id\":%zu,", first + i);
        expect(reply->element[i]->str && strncmp(reply->element[i]->str, start, size) == 0,
               keys[i]);
    }
    freeReplyObject(reply);
    return 1;
}

static void run_prepared(const struct rig *rig, const char *name, const char *argument, int rows) {
    PGresult *result = PQexecPrepared(rig->postgres, name, 1, &argument, NULL, NULL, 0);
    expect(PQntuples(result) == rows, PQerrorMessage(rig->postgres));
    PQclear(result);
}

static size_t query_alone(struct bench_hand *hand) {
    struct buffer ids = {0};
    for (size_t i = 0; i < BATCH; i++)
        tierce__buffer_format(&ids, "%s%zu", i ? "," : "{", hand->at++ % ROWS);
    tierce__buffer_format(&ids, "}");
    run_prepared(hand->user, "batch", ids.data, BATCH);
    tierce__buffer_free(&ids);
    return 1;
}

static void next_customer(struct bench_hand *hand, char id[16]) {
    snprintf(id, 16, "%zu", hand->at++ % (ROWS / ROWS_PER_CUSTOMER));
}

static size_t rows_as_json(struct bench_hand *hand) {
    char id[16], start[64];
    next_customer(hand, id);
    bench_check(tierce_get(((struct rig *)hand->user)->by_customer, id, strlen(id), &hand->value));
    snprintf(start, sizeof start, ",\"customer_id\":%s,", id);
    expect(hand->value.source == TIERCE_SOURCE_ORIGIN && strstr(hand->value.data, start), "rows");
    return 1;
}

static size_t json_by_postgres(struct bench_hand *hand) {
    char id[16];
    next_customer(hand, id);
    run_prepared(hand->user, "json", id, 1);
    return 1;
}

static size_t rows_alone(struct bench_hand *hand) {
    char id[16];
    next_customer(hand, id);
    run_prepared(hand->user, "rows", id, ROWS_PER_CUSTOMER);
    return 1;
}

static size_t origin_calls(const struct rig *rig) {
    const char label[] = "origin_calls:";
    redisReply *reply = redisCommand(rig->sidecar, "INFO");
    const char *line = reply && reply->str ? strstr(reply->str, label) : NULL;
    if (!line)
        bench_fail("INFO has no %s", label);
    size_t calls = strtoul(line + strlen(label), NULL, 10);
    freeReplyObject(reply);
    return calls;
}

int main(int argc, char **argv) {
    if (argc != 3)
        bench_fail("this is a part of `./dev bench all`");
    struct rig rig = {.postgres = PQconnectdb(argv[1]),
                      .sidecar = redisConnect("127.0.0.1", (int)strtol(argv[2], NULL, 10))};
    const char *statements[][2] = {
        {"batch", SELECT "id = ANY($1)"},
        {"rows", SELECT "customer_id = $1"},
        {"json", "SELECT json_agg(found) FROM (" SELECT "customer_id = $1) found"}};
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        PQclear(PQprepare(rig.postgres, statements[i][0], statements[i][1], 0, NULL));

    bench_compare("MGET of 100 cold ids from PostgreSQL", 1, (struct bench_side){NULL, mget, &rig},
                  (struct bench_side){"the query alone", query_alone, &rig});
    expect(origin_calls(&rig) == rig.mgets, "the number of queries");

    tierce_sql *db;
    struct bench_node node = bench_node_open((tierce_options){.max_entries = 1});
    bench_check(tierce_sql_open(&db, argv[1], NULL));
    bench_check(
        tierce_sql_space_open(&rig.by_customer, node.cache, "customer", db,
                              TIERCE_SQL_OPTIONS(.query = SELECT "customer_id = :id",
                                                 .id = TIERCE_SQL_INT, .result = TIERCE_SQL_ROWS),
                              NULL));
    struct bench_side ours = {NULL, rows_as_json, &rig};
    bench_compare("1,000 rows as JSON", 1, ours,
                  (struct bench_side){"json_agg", json_by_postgres, &rig});
    bench_compare("1,000 rows as JSON", 1, ours,
                  (struct bench_side){"the query alone", rows_alone, &rig});
    bench_node_close(&node);
    tierce_sql_close(db);
    redisFree(rig.sidecar);
    PQfinish(rig.postgres);
    return 0;
}
