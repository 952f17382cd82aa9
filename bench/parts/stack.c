/* Tierce as a contender in suite/stack.py, which describes the protocol. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "support/rows.h"

#define THREADS 64
#define VALUE_SIZE 256

struct replay {
    tierce_space *space;
    const char *ids;
    size_t requests, write_every;
    _Alignas(64) _Atomic size_t next;
    _Atomic size_t loads;
};

static int load(tierce_load *job, const char *id, size_t id_len, void *user) {
    ((struct replay *)user)->loads++;
    lab_sleep_ms(1);
    char value[VALUE_SIZE] = {0};
    return tierce_load_value(job, memcpy(value, id, id_len), sizeof value);
}

static void read_trace(size_t thread, void *user) {
    (void)thread;
    struct replay *replay = user;
    tierce_value value = {0};
    for (size_t at; (at = replay->next++) < replay->requests;) {
        const char *id = replay->ids + at * BENCH_ID_SIZE;
        if (replay->write_every && (at + 1) % replay->write_every == 0) {
            bench_check(tierce_invalidate(replay->space, id, BENCH_ID_SIZE));
            continue;
        }
        bench_check(tierce_get_with(replay->space, id, BENCH_ID_SIZE, load, replay, &value));
        bench_check_value(value.data, value.size, id, VALUE_SIZE);
    }
    tierce_value_free(&value);
}

int main(int argc, char **argv) {
    FILE *file = argc == 4 ? fopen(argv[3], "re") : NULL;
    if (!file)
        bench_fail("this is a part of `./dev bench all`");
    char line[64], url[64], id[BENCH_ID_SIZE];
    struct buffer ids = {0};
    while (fgets(line, sizeof line, file)) {
        bench_id(id, strtoul(line, NULL, 10));
        buffer_append(&ids, id, sizeof id);
    }
    fclose(file);
    snprintf(url, sizeof url, "redis://127.0.0.1:%s", argv[1]);
    while (fgets(line, sizeof line, stdin)) {
        struct bench_node node = bench_node_open(
            (tierce_options){.redis = url, .memory_bytes = strtol(argv[2], NULL, 10)});
        /* The peers do not bound their loads. */
        bench_check(tierce_space_update(node.space, TIERCE_SPACE_OPTIONS(.max_loads = THREADS)));
        char *rest;
        struct replay replay = {node.space, ids.data, .requests = strtoul(line, &rest, 10)};
        replay.write_every = strtoul(rest, NULL, 10);
        bench_threads(THREADS, read_trace, &replay);
        bench_check(tierce_flush(node.cache, 5000)); /* so that all second deletes count */
        bench_node_close(&node);
        printf("%zu\n", (size_t)replay.loads);
        fflush(stdout);
    }
    tierce__buffer_free(&ids);
    return 0;
}
