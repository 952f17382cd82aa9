#include "runtime/lanes.h"

#include <stdlib.h>

#include "runtime/hit.h"

enum { MOST_THREADS = 65536, LEAST_LANES = 8 };

/* ---- Thread numbers, which all caches share ---- */

unsigned tierce__forks;
_Thread_local uint32_t tierce__thread_number __attribute__((tls_model("initial-exec")));
static _Atomic uint64_t numbers_taken[MOST_THREADS / 64], numbers_ever_taken[MOST_THREADS / 64];
static pthread_key_t exit_key;
static bool process_failed;

static void give_back_number(void *unused) {
    (void)unused;
    uint32_t bit = tierce__thread_number - 1;
    if (tierce__thread_number)
        atomic_fetch_and(&numbers_taken[bit / 64], ~(UINT64_C(1) << bit % 64));
    tierce__thread_number = 0;
}

static uint32_t take_number(void) {
    if (pthread_setspecific(exit_key, &exit_key))
        return 0;
    for (uint32_t word = 0; word < COUNT_OF(numbers_taken); word++)
        for (uint64_t taken; ~(taken = atomic_load(&numbers_taken[word]));) {
            uint64_t bit = ~taken & (taken + 1);
            if (atomic_fetch_or(&numbers_taken[word], bit) & bit)
                continue;
            atomic_fetch_or(&numbers_ever_taken[word], bit);
            return word * 64 + (uint32_t)__builtin_ctzll(bit) + 1;
        }
    return 0;
}

static void start_child(void) {
    tierce__forks++;
    tierce__thread_number = 0;
    for (size_t word = 0; word < COUNT_OF(numbers_taken); word++)
        if (numbers_ever_taken[word])
            numbers_taken[word] = numbers_ever_taken[word];
}

static void start_process(void) {
    process_failed =
        pthread_key_create(&exit_key, give_back_number) || pthread_atfork(NULL, NULL, start_child);
}

/* ---- Lanes ---- */

int tierce__hits_start(tierce *cache) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    cache->coarse_slack = 2 * (uint32_t)resolution.tv_nsec;
    cache->forks = tierce__forks;
    return process_failed ? tierce__out_of_memory() : TIERCE_OK;
}

static void free_lanes(struct lanes *lanes) {
    if (lanes)
        tierce__hot_keys_free(lanes->hot_keys);
    for (size_t i = 0; lanes && i < lanes->count; i++)
        free(lanes->of[i]);
    for (struct lanes *shorter; lanes; lanes = shorter) {
        shorter = lanes->shorter;
        free(lanes);
    }
}

void tierce__hits_free(tierce *cache) {
    for (size_t i = 0; i < cache->core.space_count; i++)
        free_lanes(cache->core.spaces[i]->lanes);
}

static struct lanes *lanes_with_room(tierce_space *space, size_t number) {
    struct lanes *old = space->lanes;
    if (old && number < old->count)
        return old;
    size_t count = number < LEAST_LANES ? LEAST_LANES : 2 * number;
    size_t size = sizeof *old + count * sizeof(struct lane *);
    struct lanes *lanes = calloc(1, size);
    if (!lanes)
        return NULL;
    space->core->other_bytes += size;
    if (old)
        memcpy(lanes, old, sizeof *old + old->count * sizeof(struct lane *));
    else
        lanes->hot_keys = tierce__hot_keys_new(cache_of(space));
    lanes->count = count;
    lanes->shorter = old;
    atomic_store(&space->lanes, lanes);
    return lanes;
}

/* A thread's lanes in one cache share a reader. */
static struct reader *reader_for_thread(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++) {
        const struct lane *lane = lane_of(core->spaces[i]);
        if (lane)
            return lane->reader;
    }
    return tierce__reader_new(core->store);
}

static struct lane *add_lane(tierce_space *space, size_t number) {
    struct lanes *lanes = lanes_with_room(space, number);
    if (!lanes)
        return NULL;
    struct lane *lane = aligned_alloc(_Alignof(struct lane), sizeof *lane);
    struct reader *reader = lane ? reader_for_thread(space->core) : NULL;
    if (!reader) {
        free(lane);
        return NULL;
    }
    *lane = (struct lane){.reader = reader, .sampler.random = (uint64_t)number << 40};
    space->core->other_bytes += sizeof *lane;
    return lanes->of[number] = lane;
}

struct lane *tierce__lane_open(tierce_space *space) {
    if (!tierce__thread_number && !(tierce__thread_number = take_number()))
        return NULL;
    struct lane *lane = lane_of(space);
    if (lane)
        return lane;
    tierce__enter(cache_of(space));
    lane = add_lane(space, tierce__thread_number);
    tierce__leave(cache_of(space), IO_THREAD_WRITES);
    return lane;
}

void tierce__count_hits(const tierce_space *space, tierce_snapshot *snapshot) {
    const struct lanes *lanes = space->lanes;
    for (size_t i = 0; lanes && i < lanes->count; i++) {
        if (!lanes->of[i])
            continue;
        snapshot->l1_hits += lanes->of[i]->hits;
        snapshot->absent += lanes->of[i]->absent;
    }
}
