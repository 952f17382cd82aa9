#include "runtime/threads.h"
#include "runtime/hit.h"

enum { MOST_THREADS = 65536, LEAST_STATES = 8 };

/* ---- Thread numbers, which all caches share ---- */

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

/* ---- States ---- */

int tierce__hits_start(tierce *cache) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    cache->coarse_slack = 2 * (uint32_t)resolution.tv_nsec;
    cache->forks = tierce__forks;
    return process_failed ? tierce__out_of_memory() : TIERCE_OK;
}

static void free_states(struct thread_states *states) {
    if (states)
        tierce__hot_keys_free(states->hot_keys);
    for (size_t i = 0; states && i < states->count; i++)
        free(states->of[i]);
    for (struct thread_states *shorter; states; states = shorter) {
        shorter = states->shorter;
        free(states);
    }
}

void tierce__hits_free(tierce *cache) {
    for (size_t i = 0; i < cache->core.space_count; i++)
        free_states(cache->core.spaces[i]->threads);
}

static struct thread_states *states_with_room(tierce_space *space, size_t number) {
    struct thread_states *old = space->threads;
    if (old && number < old->count)
        return old;
    size_t count = number < LEAST_STATES ? LEAST_STATES : 2 * number;
    size_t size = sizeof *old + count * sizeof(struct thread_state *);
    struct thread_states *states = calloc(1, size);
    if (!states)
        return NULL;
    space->core->held_bytes += size;
    if (old)
        memcpy(states, old, sizeof *old + old->count * sizeof(struct thread_state *));
    else
        states->hot_keys = tierce__hot_keys_new(cache_of(space));
    states->count = count;
    states->shorter = old;
    atomic_store(&space->threads, states);
    return states;
}

/* A thread's states in one cache share a reader. */
static struct reader *reader_for_thread(struct core *core) {
    for (size_t i = 0; i < core->space_count; i++) {
        const struct thread_state *state = own_state(core->spaces[i]);
        if (state)
            return state->reader;
    }
    return tierce__reader_new(core->store);
}

static struct thread_state *add_state(tierce_space *space, size_t number) {
    struct thread_states *states = states_with_room(space, number);
    if (!states)
        return NULL;
    struct thread_state *state = aligned_alloc(_Alignof(struct thread_state), sizeof *state);
    struct reader *reader = state ? reader_for_thread(space->core) : NULL;
    if (!reader) {
        free(state);
        return NULL;
    }
    *state = (struct thread_state){.reader = reader, .sampler.random = (uint64_t)number << 40};
    space->core->held_bytes += sizeof *state;
    return states->of[number] = state;
}

struct thread_state *tierce__thread_state_open(tierce_space *space) {
    if (!tierce__thread_number && !(tierce__thread_number = take_number()))
        return NULL;
    struct thread_state *state = own_state(space);
    if (state)
        return state;
    tierce__enter(cache_of(space));
    state = add_state(space, tierce__thread_number);
    tierce__leave(cache_of(space), IO_THREAD_WRITES);
    return state;
}

void tierce__count_hits(const tierce_space *space, tierce_snapshot *snapshot) {
    const struct thread_states *states = space->threads;
    for (size_t i = 0; states && i < states->count; i++) {
        if (!states->of[i])
            continue;
        snapshot->l1_hits += states->of[i]->hits;
        snapshot->absent += states->of[i]->absent + states->of[i]->filtered;
        snapshot->stale += states->of[i]->stale;
        snapshot->filtered += states->of[i]->filtered;
    }
}
