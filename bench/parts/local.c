/* Operations that stay in the process. Usage: bench-local [hits] [misses] [scale] [growth] */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/reads.h"

#define USUAL_KEYS 1000
#define USUAL_SIZE 100
#define MOST_SPACES 1000
#define FLOOR "a bare hash table"

struct shape {
    size_t keys, size, spaces, tags;
    bool absent, filtered;
};

struct rig {
    struct shape shape;
    struct bench_node node;
    tierce_space *spaces[MOST_SPACES];
    struct bench_reads reads;
};

static int load(tierce_load *job, const char *id, size_t id_len, void *user) {
    struct shape *shape = user;
    if (shape->tags) {
        char tag[BENCH_ID_SIZE];
        bench_id(tag, strtoul(id, NULL, 10) % shape->tags);
        tierce_load_tag(job, tag, sizeof tag);
    }
    return bench_load(job, id, id_len, &shape->size);
}

static int scan(tierce_scan *job, void *user) {
    char id[BENCH_ID_SIZE];
    int result = TIERCE_OK;
    for (size_t number = 0; result == TIERCE_OK && number < ((struct shape *)user)->keys;
         number++) {
        bench_id(id, number);
        result = tierce_scan_id(job, id, sizeof id);
    }
    return result;
}

static void read_through(struct rig *rig, size_t number, tierce_value *value) {
    char id[BENCH_ID_SIZE];
    bench_id(id, number);
    if (rig->shape.absent)
        id[0] = '-';
    tierce_space *space = rig->spaces[number % rig->shape.spaces];
    if (bench_check(tierce_get_with(space, id, sizeof id, load, &rig->shape, value)) == TIERCE_OK)
        bench_check_value(value->data, value->size, id, rig->shape.size);
}

static void fill(struct rig *rig, size_t from, size_t to) {
    tierce_value value = {0};
    for (size_t number = from; number < to; number++)
        read_through(rig, number, &value);
    tierce_value_free(&value);
}

static bool has_filter(void *node) {
    return bench_stats(node).filter_ready;
}

static struct rig *open_empty(struct shape shape, tierce_options options) {
    struct rig *rig = bench_alloc(1, sizeof *rig);
    shape.keys = shape.keys ? shape.keys : USUAL_KEYS;
    shape.size = shape.size ? shape.size : USUAL_SIZE;
    shape.spaces = shape.spaces ? shape.spaces : 1;
    rig->shape = shape;
    rig->node = bench_node_open(options);
    for (size_t i = 0; i < shape.spaces; i++) {
        char name[32];
        snprintf(name, sizeof name, "space%zu", i);
        bench_check(tierce_space_open(&rig->spaces[i], rig->node.cache, name,
                                      TIERCE_SPACE_OPTIONS(.load = load, .user = &rig->shape,
                                                           .max_loads = 64,
                                                           .scan = shape.filtered ? scan : NULL)));
    }
    if (shape.filtered && !lab_wait(has_filter, &rig->node, 10000))
        bench_fail("the filter was not built");
    return rig;
}

static void prepare_reads(struct rig *rig, size_t keys) {
    bench_reads_free(&rig->reads);
    rig->reads = (struct bench_reads){.spaces = rig->spaces,
                                      .space_count = rig->shape.spaces,
                                      .keys = keys,
                                      .value_size = rig->shape.size,
                                      .expected = rig->shape.absent ? TIERCE_ABSENT : TIERCE_OK,
                                      .queue = rig->node.queue};
    bench_reads_prepare(&rig->reads);
}

static struct rig *open_filled(struct shape shape) {
    struct rig *rig = open_empty(shape, (tierce_options){.memory_bytes = 256 << 20});
    fill(rig, 0, rig->shape.keys);
    prepare_reads(rig, rig->shape.keys);
    return rig;
}

static void close_rig(struct rig *rig) {
    bench_node_close(&rig->node);
    bench_reads_free(&rig->reads);
    free(rig);
}

static void beside_floor(const char *work, struct rig *rig, size_t threads, bench_step *step) {
    bench_step *floor = step == bench_view ? bench_floor_view : bench_floor_get;
    bench_compare(work, threads, (struct bench_side){NULL, step, &rig->reads},
                  (struct bench_side){FLOOR, floor, &rig->reads});
}

static void time_hits(void *unused) {
    (void)unused;
    const struct {
        const char *work;
        bench_step *step;
        size_t threads;
        struct shape shape;
    } rows[] = {
        {"Hit", bench_get, 1, {0}},
        {"Hit, 2 threads", bench_get, 2, {0}},
        {"Hit, 64 threads", bench_get, 64, {0}},
        {"Hit, 16 B", bench_get, 1, {.size = 16}},
        {"Hit, 1 KB", bench_get, 1, {.size = 1 << 10}},
        {"Hit, 64 KB", bench_get, 1, {.size = 64 << 10, .keys = 100}},
        {"Hit, 1 MB", bench_get, 1, {.size = 1 << 20, .keys = 50}},
        {"Hit with a tag", bench_get, 1, {.tags = 100}},
        {"View", bench_view, 1, {0}},
        {"View, 1 MB", bench_view, 1, {.size = 1 << 20, .keys = 50}},
        {"Peek", bench_peek, 1, {0}},
        {"Hit, 16 keys a call", bench_get_16, 1, {0}},
        {"Hit, async", bench_get_async, 1, {0}},
        {"Absent id, cached", bench_get, 1, {.absent = true}},
        {"Filtered id", bench_get, 1, {.absent = true, .filtered = true}},
        {"Filtered id, 2 threads", bench_get, 2, {.absent = true, .filtered = true}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig *rig = open_filled(rows[i].shape);
        beside_floor(rows[i].work, rig, rows[i].threads, rows[i].step);
        close_rig(rig);
    }
}

/* ---- Misses and writes, in a cache that is full ---- */

static size_t next_number(struct bench_hand *hand) {
    return hand->thread * 1000000 + USUAL_KEYS + hand->at++ % 900000;
}

typedef void operation(struct rig *rig, const char *id, tierce_value *value);

static size_t repeat(struct bench_hand *hand, operation *operate) {
    enum { TIMES = 16 };
    for (int i = 0; i < TIMES; i++) {
        char id[BENCH_ID_SIZE];
        bench_id(id, next_number(hand));
        operate(hand->user, id, &hand->value);
    }
    return TIMES;
}

static void expect_loaded(struct rig *rig, const char *id, int result, const tierce_value *value) {
    bench_check(result);
    bench_check_value(value->data, value->size, id, rig->shape.size);
}

static void get_with(struct rig *rig, const char *id, tierce_value *value) {
    expect_loaded(
        rig, id, tierce_get_with(*rig->spaces, id, BENCH_ID_SIZE, load, &rig->shape, value), value);
}

static void get_on_worker(struct rig *rig, const char *id, tierce_value *value) {
    expect_loaded(rig, id, tierce_get(*rig->spaces, id, BENCH_ID_SIZE, value), value);
}

static void fetch(struct rig *rig, const char *id, tierce_value *value) {
    tierce_load *job;
    if (bench_check(tierce_fetch(*rig->spaces, id, BENCH_ID_SIZE, 0, value, &job)) == TIERCE_LOAD)
        bench_check(load(job, id, BENCH_ID_SIZE, &rig->shape));
}

static void set(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    bench_check(
        tierce_set(*rig->spaces, id, BENCH_ID_SIZE, bench_value(id), rig->shape.size, NULL));
}

static void invalidate(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    bench_check(tierce_invalidate(*rig->spaces, id, BENCH_ID_SIZE));
}

static void invalidate_tag(struct rig *rig, const char *id, tierce_value *value) {
    (void)value;
    bench_check(tierce_invalidate_tag(rig->node.cache, id, BENCH_ID_SIZE));
}

static void clear(struct rig *rig, const char *id, tierce_value *value) {
    (void)id, (void)value;
    bench_check(tierce_clear(*rig->spaces));
}

struct writing {
    struct rig rig; /* first, since the operations get this as a rig */
    operation *operate;
    pthread_mutex_t lock;
    char *held[USUAL_KEYS];
    size_t next;
};

static void keep_a_copy(struct rig *rig, const char *id, tierce_value *value) {
    struct writing *writing = CONTAINER_OF(rig, struct writing, rig);
    char *copy = malloc(rig->shape.size);
    if (!copy)
        bench_fail("out of memory");
    memcpy(copy, bench_value(id), rig->shape.size);
    pthread_mutex_lock(&writing->lock);
    char **slot = &writing->held[writing->next++ % rig->shape.keys], *old = *slot;
    *slot = copy;
    pthread_mutex_unlock(&writing->lock);
    free(old);
    (void)value;
}

static size_t write_some(struct bench_hand *hand) {
    return repeat(hand, ((struct writing *)hand->user)->operate);
}

static size_t keep_some(struct bench_hand *hand) {
    return repeat(hand, keep_a_copy);
}

static void time_misses(void *unused) {
    (void)unused;
    const struct {
        const char *work;
        operation *operate;
        size_t threads, size;
    } rows[] = {
        {"Miss, caller's loader", get_with, 1, 0},
        {"Miss, caller's loader, 2 threads", get_with, 2, 0},
        {"Miss, caller's loader, 64 threads", get_with, 64, 0},
        {"Miss, caller's loader, 16 B", get_with, 1, 16},
        {"Miss, caller's loader, 1 KB", get_with, 1, 1 << 10},
        {"Miss, caller's loader, 64 KB", get_with, 1, 64 << 10},
        {"Miss, caller's loader, 1 MB", get_with, 1, 1 << 20},
        {"Miss, fetched", fetch, 1, 0},
        {"Miss, on a worker", get_on_worker, 1, 0},
        {"Miss, on a worker, 64 threads", get_on_worker, 64, 0},
        {"Set", set, 1, 0},
        {"Invalidate", invalidate, 1, 0},
        {"Invalidate a tag", invalidate_tag, 1, 0},
        {"Clear", clear, 1, 0},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct shape shape = {.size = rows[i].size, .keys = rows[i].size > 4096 ? 50 : USUAL_KEYS};
        struct rig *rig = open_empty(shape, (tierce_options){.max_entries = (int64_t)shape.keys});
        fill(rig, 0, shape.keys);
        struct writing writing = {
            .rig = *rig, .operate = rows[i].operate, .lock = PTHREAD_MUTEX_INITIALIZER};
        bench_compare(
            rows[i].work, rows[i].threads, (struct bench_side){NULL, write_some, &writing},
            (struct bench_side){"malloc, copy and free, under a mutex", keep_some, &writing});
        for (size_t slot = 0; slot < COUNT_OF(writing.held); slot++)
            free(writing.held[slot]);
        close_rig(rig);
    }
}

/* ---- Ten times as many ---- */

static void read_for_a_second(size_t thread, void *user) {
    (void)thread;
    struct bench_hand *hands = user;
    for (int64_t end = clock_now() + SECOND; clock_now() < end;)
        bench_get(&hands[0]), bench_get(&hands[1]);
    tierce_value_free(&hands[0].value);
    tierce_value_free(&hands[1].value);
}

static void time_scale(void *unused) {
    (void)unused;
    const struct {
        const char *work, *baseline;
        struct shape many, few;
    } rows[] = {
        {"Hit, 100 spaces", "10 spaces", {.spaces = 100}, {.spaces = 10}},
        {"Hit, 1,000 spaces", "100 spaces", {.spaces = 1000}, {.spaces = 100}},
        {"Hit, 1,000 tags", "100 tags", {.tags = 1000}, {.tags = 100}},
        {"Hit, 10,000 tags",
         "1,000 tags",
         {.keys = 10000, .tags = 10000},
         {.keys = 10000, .tags = 1000}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct rig *many = open_filled(rows[i].many), *few = open_filled(rows[i].few);
        /* Hot-key sampling starts with every read of every space, and then backs off. */
        struct bench_hand hands[] = {{.user = &many->reads}, {.user = &few->reads}};
        bench_threads(1, read_for_a_second, hands);
        bench_compare(rows[i].work, 1, (struct bench_side){NULL, bench_get, &many->reads},
                      (struct bench_side){rows[i].baseline, bench_get, &few->reads});
        close_rig(many);
        close_rig(few);
    }
}

/* ---- Growing to ten million entries, while another thread reads ---- */

#define MOST_PAUSE_US 100000

struct growth {
    struct rig *rig;
    void (*disturb)(struct growth *growth);
    size_t from, to;
    atomic_bool over;
    size_t reads, pauses[MOST_PAUSE_US + 1]; /* by microseconds, rounded up */
};

static void grow(struct growth *growth) {
    fill(growth->rig, growth->from, growth->to);
}

static void clear_often(struct growth *growth) {
    for (int i = 0; i < 50; i++, lab_sleep_ms(10))
        bench_check(tierce_clear(*growth->rig->spaces));
}

static void keep_a_core_busy(struct growth *growth) {
    (void)growth;
    for (int64_t end = clock_now() + SECOND / 2; clock_now() < end;)
        continue;
}

static void read_or_disturb(size_t thread, void *user) {
    struct growth *growth = user;
    tierce_value value = {0};
    if (thread == 0) {
        growth->disturb(growth);
        growth->over = true;
    }
    for (int64_t before = clock_now(), after; !growth->over; before = after) {
        read_through(growth->rig, growth->reads++ % USUAL_KEYS, &value);
        after = clock_now();
        growth->pauses[min_i64((after - before) / MICROSECOND + 1, MOST_PAUSE_US)]++;
    }
    tierce_value_free(&value);
}

static void disturb_reader(struct growth *growth, void (*disturb)(struct growth *growth)) {
    growth->disturb = disturb;
    growth->over = false;
    bench_threads(2, read_or_disturb, growth);
}

/* Also starts the count again. */
static struct bench_figures take_p9999(struct growth *growth) {
    size_t microseconds = MOST_PAUSE_US;
    for (size_t slower = 0; (slower += growth->pauses[microseconds]) <= growth->reads / 10000;)
        microseconds--;
    memset(growth->pauses, 0, sizeof growth->pauses);
    growth->reads = 0;
    return (struct bench_figures){{(double)microseconds * MICROSECOND}, 1};
}

static void time_growth(void *unused) {
    (void)unused;
    struct growth *growth = bench_alloc(1, sizeof *growth);
    struct rig *rig = growth->rig =
        open_empty((struct shape){0}, (tierce_options){.memory_bytes = INT64_C(3) << 30});
    fill(rig, 0, USUAL_KEYS);
    disturb_reader(growth, keep_a_core_busy);
    struct bench_figures calm = take_p9999(growth), bytes = {.count = 1}, fewer = bytes;
    uint64_t first_bytes = bench_stats(&rig->node).memory_bytes;

    const char *names[] = {"1,000", "10,000", "100,000", "1,000,000", "10,000,000"};
    growth->to = USUAL_KEYS;
    for (size_t i = 1; i < COUNT_OF(names); i++) {
        growth->from = growth->to;
        growth->to *= 10;
        disturb_reader(growth, grow);
        char work[64], baseline[64];
        snprintf(work, sizeof work, "Hit, %s keys", names[i]);
        prepare_reads(rig, growth->to);
        beside_floor(work, rig, 1, bench_get);
        fewer = bytes;
        bytes.rounds[0] = (double)(bench_stats(&rig->node).memory_bytes - first_bytes) /
                          (double)(growth->to - USUAL_KEYS);
        snprintf(work, sizeof work, "Memory for an entry, %s keys", names[i]);
        snprintf(baseline, sizeof baseline, "%s keys", names[i - 1]);
        if (i > 1)
            bench_print_row(work, "bytes", &bytes, baseline, &fewer);
    }
    struct bench_figures pause = take_p9999(growth);
    bench_print_row("p99.99 of a read while L1 grows to 10,000,000", "ns", &pause, "no writer",
                    &calm);
    disturb_reader(growth, clear_often);
    pause = take_p9999(growth);
    bench_print_row("p99.99 of a read while that is cleared", "ns", &pause, "no writer", &calm);
    close_rig(rig);
    free(growth);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct bench_part parts[] = {{"hits", time_hits},
                                       {"misses", time_misses},
                                       {"scale", time_scale},
                                       {"growth", time_growth}};
    bench_run_parts(parts, COUNT_OF(parts), argv + 1, NULL);
    return 0;
}
