#include "support/reads.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

#define STEP 256
#define BATCH 16

static size_t slot_of(const struct bench_reads *reads, const char *id) {
    size_t slot = hash_bytes(id, BENCH_ID_SIZE, 1) & (reads->slot_count - 1);
    while (reads->slots[slot] &&
           memcmp(reads->values + (reads->slots[slot] - 1) * reads->value_size, id,
                  BENCH_ID_SIZE) != 0)
        slot = (slot + 1) & (reads->slot_count - 1);
    return slot;
}

void bench_reads_prepare(struct bench_reads *reads) {
    reads->draw_count = reads->keys > 10000 ? 1 << 21 : 1 << 16;
    reads->draws = bench_alloc(reads->draw_count, sizeof *reads->draws);
    uint32_t *numbers = bench_zipf(reads->draw_count, (uint32_t)reads->keys, 0.99, 1);
    for (size_t i = 0; i < reads->draw_count; i++) {
        bench_id(reads->draws[i].id, numbers[i]);
        if (reads->expected == TIERCE_ABSENT)
            reads->draws[i].id[0] = '-';
        reads->draws[i].space = reads->spaces[numbers[i] % reads->space_count];
    }
    free(numbers);

    for (reads->slot_count = 1; reads->slot_count < 4 * reads->keys;)
        reads->slot_count *= 2;
    reads->slots = bench_alloc(reads->slot_count, sizeof *reads->slots);
    reads->values = bench_alloc(reads->keys, reads->value_size);
    for (uint32_t number = 0; number < reads->keys; number++) {
        char *value = memset(reads->values + number * reads->value_size, 1, reads->value_size);
        bench_id(value, number);
        reads->slots[slot_of(reads, value)] = number + 1;
    }
}

void bench_reads_free(struct bench_reads *reads) {
    free(reads->draws);
    free(reads->slots);
    free(reads->values);
}

typedef int reader(const struct bench_reads *reads, const struct bench_draw *draw,
                   tierce_value *value);

static const struct bench_draw *next_draws(struct bench_hand *hand, size_t count) {
    const struct bench_reads *reads = hand->user;
    return reads->draws +
           (((hand->at += count) + hand->thread * 997 * STEP) & (reads->draw_count - 1));
}

static inline void check(const struct bench_reads *reads, const struct bench_draw *draw, int result,
                         const tierce_value *value) {
    if (result != reads->expected)
        bench_fail("%.*s gave %s", BENCH_ID_SIZE, draw->id, tierce_result_name(result));
    if (result == TIERCE_OK)
        bench_check_value(value->data, value->size, draw->id, reads->value_size);
    if (result == TIERCE_OK && value->source != TIERCE_SOURCE_L1)
        bench_fail("%.*s was not in L1", BENCH_ID_SIZE, draw->id);
}

static inline size_t read_some(struct bench_hand *hand, reader *read, tierce_value *value) {
    const struct bench_reads *reads = hand->user;
    size_t count = reads->value_size > 4096 ? 1 : STEP;
    const struct bench_draw *draws = next_draws(hand, count);
    for (size_t i = 0; i < count; i++)
        check(reads, &draws[i], read(reads, &draws[i], value), value);
    return count;
}

static int get(const struct bench_reads *reads, const struct bench_draw *draw,
               tierce_value *value) {
    (void)reads;
    return tierce_get(draw->space, draw->id, BENCH_ID_SIZE, value);
}

size_t bench_get(struct bench_hand *hand) {
    return read_some(hand, get, &hand->value);
}

static int peek(const struct bench_reads *reads, const struct bench_draw *draw,
                tierce_value *value) {
    (void)reads;
    return tierce_peek(draw->space, draw->id, BENCH_ID_SIZE, value);
}

size_t bench_peek(struct bench_hand *hand) {
    return read_some(hand, peek, &hand->value);
}

static void never_called(const tierce_reply *reply, void *user) {
    (void)reply, (void)user;
}

static int get_async(const struct bench_reads *reads, const struct bench_draw *draw,
                     tierce_value *value) {
    return tierce_get_async(draw->space, draw->id, BENCH_ID_SIZE, value,
                            &(tierce_async){.queue = reads->queue, .callback = never_called});
}

size_t bench_get_async(struct bench_hand *hand) {
    return read_some(hand, get_async, &hand->value);
}

static void keep_start(const tierce_value *lent, void *user) {
    tierce_value *value = user;
    memcpy(value->data, lent->data, BENCH_ID_SIZE);
    value->size = lent->size;
    value->source = lent->source;
}

static size_t view_some(struct bench_hand *hand, reader *read) {
    size_t count = 0;
    char start[BENCH_ID_SIZE];
    while (count < STEP)
        count += read_some(hand, read, &(tierce_value){.data = start});
    return count;
}

static int view(const struct bench_reads *reads, const struct bench_draw *draw,
                tierce_value *value) {
    (void)reads;
    return tierce_view(draw->space, draw->id, BENCH_ID_SIZE, keep_start, value);
}

size_t bench_view(struct bench_hand *hand) {
    return view_some(hand, view);
}

size_t bench_get_16(struct bench_hand *hand) {
    const struct bench_reads *reads = hand->user;
    tierce_value values[BATCH] = {0};
    for (size_t batch = 0; batch < STEP; batch++) {
        const struct bench_draw *draws = next_draws(hand, BATCH);
        tierce_id ids[BATCH];
        int results[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            ids[i] = (tierce_id){draws[i].id, BENCH_ID_SIZE};
        tierce_get_many(draws->space, ids, BATCH, values, results);
        for (size_t i = 0; i < BATCH; i++)
            check(reads, &draws[i], results[i], &values[i]);
    }
    for (size_t i = 0; i < BATCH; i++)
        tierce_value_free(&values[i]);
    return (size_t)STEP * BATCH;
}

static int floor_copy(const struct bench_reads *reads, const char *id, tierce_value *value,
                      size_t size) {
    size_t number = reads->slots[slot_of(reads, id)];
    if (!number)
        return TIERCE_ABSENT;
    memcpy(value->data, reads->values + (number - 1) * reads->value_size, size);
    value->size = reads->value_size;
    return TIERCE_OK;
}

static int floor_get(const struct bench_reads *reads, const struct bench_draw *draw,
                     tierce_value *value) {
    return floor_copy(reads, draw->id, value, reads->value_size);
}

size_t bench_floor_get(struct bench_hand *hand) {
    if (!hand->value.data)
        hand->value.data = bench_alloc(((struct bench_reads *)hand->user)->value_size, 1);
    return read_some(hand, floor_get, &hand->value);
}

static int floor_view(const struct bench_reads *reads, const struct bench_draw *draw,
                      tierce_value *value) {
    return floor_copy(reads, draw->id, value, BENCH_ID_SIZE);
}

size_t bench_floor_view(struct bench_hand *hand) {
    return view_some(hand, floor_view);
}
