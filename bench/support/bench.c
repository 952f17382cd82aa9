#include "support/bench.h"

#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"

void bench_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void *bench_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        bench_fail("out of memory");
    return memory;
}

static int ascending(const void *a, const void *b) {
    const double *left = a, *right = b;
    return (*left > *right) - (*left < *right);
}

double bench_median(double *figures, size_t count) {
    qsort(figures, count, sizeof *figures, ascending);
    return (figures[(count - 1) / 2] + figures[count / 2]) / 2;
}

size_t bench_resident_bytes(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || !fgets(line, sizeof line, file))
        bench_fail("cannot read /proc/self/statm");
    fclose(file);
    return strtoul(line + strcspn(line, " "), NULL, 10) * (size_t)getpagesize();
}

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*work)(size_t thread, void *user);
    void *user;
    size_t index;
    int64_t began, ended;
};

static void *run_worker(void *user) {
    struct worker *worker = user;
    pthread_barrier_wait(worker->start);
    worker->began = clock_now();
    worker->work(worker->index, worker->user);
    worker->ended = clock_now();
    return NULL;
}

double bench_threads(size_t threads, void (*work)(size_t thread, void *user), void *user) {
    struct worker *workers = bench_alloc(threads, sizeof *workers);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)threads);
    for (size_t i = 0; i < threads; i++) {
        workers[i] = (struct worker){.start = &start, .work = work, .user = user, .index = i};
        if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) != 0)
            bench_fail("cannot start %zu threads", threads);
    }
    int64_t began = NEVER, ended = 0;
    for (size_t i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        began = min_i64(began, workers[i].began);
        ended = max_i64(ended, workers[i].ended);
    }
    pthread_barrier_destroy(&start);
    free(workers);
    return (double)(ended - began) / (double)SECOND;
}

uint32_t *bench_zipf(size_t count, uint32_t keys, double exponent, uint64_t seed) {
    double *weight_through = bench_alloc(keys, sizeof *weight_through), sum = 0;
    uint32_t *key_of_rank = bench_alloc(keys, sizeof *key_of_rank);
    uint64_t random = seed << 40;
    for (uint32_t rank = 0; rank < keys; rank++) {
        weight_through[rank] = sum += pow(rank + 1, -exponent);
        uint64_t other = random_next(&random) % (rank + 1);
        key_of_rank[rank] = key_of_rank[other];
        key_of_rank[other] = rank;
    }
    uint32_t *draws = bench_alloc(count, sizeof *draws);
    for (size_t i = 0; i < count; i++) {
        double point = sum * (double)random_next(&random) / (double)UINT64_MAX;
        uint32_t low = 0;
        for (uint32_t span = keys; span > 1; span -= span / 2)
            low += weight_through[low + span / 2 - 1] < point ? span / 2 : 0;
        draws[i] = key_of_rank[low];
    }
    free(weight_through);
    free(key_of_rank);
    return draws;
}
