/* Steps that read held keys in a Zipf order, from Tierce or from the floor: a read-only hash
 * table with the same hash, and no expiry, eviction or protection from writers. */
#ifndef TIERCE_BENCH_READS_H
#define TIERCE_BENCH_READS_H

#include "support/rows.h"

struct bench_reads {
    tierce_space **spaces;
    size_t space_count;
    size_t keys, value_size;
    int expected; /* TIERCE_OK, or TIERCE_ABSENT */
    tierce_queue *queue;

    size_t draw_count;
    struct bench_draw {
        char id[BENCH_ID_SIZE];
        tierce_space *space;
    } * draws;
    size_t slot_count;
    uint32_t *slots; /* 1 + the key's number */
    char *values;
};

/* Once the first group of fields is set. Key n is in space n % space_count. */
void bench_reads_prepare(struct bench_reads *reads);
void bench_reads_free(struct bench_reads *reads);

/* Their user is a struct bench_reads. */
bench_step bench_get, bench_view, bench_peek, bench_get_16, bench_get_async;
bench_step bench_floor_get, bench_floor_view;

#endif
