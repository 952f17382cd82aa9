#include "runtime/hit.h"

#include <stdlib.h>

#include "core/call.h"
#include "core/hit.h"

enum { MOST_THREADS = 65536 }; /* further ones take the lock */

struct tally {
    _Atomic uint64_t hits, absent;
};

/* One thread's part of a cache. It passes to the next thread that gets its number. */
struct local {
    struct reader *reader;
    struct tally *tallies; /* by space */
    size_t tally_count;
};

/* ---- Thread numbers, which all caches share. 0 is none. ---- */

unsigned tierce__forks;
static _Thread_local uint32_t thread_number __attribute__((tls_model("initial-exec")));
static _Atomic uint64_t numbers_taken[MOST_THREADS / 64] = {1};
static pthread_key_t exit_key;
static int process_error;

static void give_back_number(void *unused) {
    (void)unused;
    atomic_fetch_and(&numbers_taken[thread_number / 64], ~(UINT64_C(1) << thread_number % 64));
    thread_number = 0;
}

static void take_number(void) {
    if (pthread_setspecific(exit_key, &exit_key))
        return;
    for (uint32_t word = 0; word < COUNT_OF(numbers_taken); word++)
        for (uint64_t taken; ~(taken = atomic_load(&numbers_taken[word]));) {
            uint64_t bit = ~taken & (taken + 1);
            if (!(atomic_fetch_or(&numbers_taken[word], bit) & bit)) {
                thread_number = word * 64 + (uint32_t)__builtin_ctzll(bit);
                return;
            }
        }
}

static void note_fork(void) {
    tierce__forks++;
}

static void start_process(void) {
    process_error =
        pthread_key_create(&exit_key, give_back_number) || pthread_atfork(NULL, NULL, note_fork);
}

int tierce__hits_start(tierce *cache) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    cache->coarse_slack = 2 * resolution.tv_nsec;
    cache->forks = tierce__forks;
    cache->locals = calloc(MOST_THREADS, sizeof(struct local *));
    return cache->locals && !process_error ? TIERCE_OK : tierce__out_of_memory();
}

void tierce__hits_free(tierce *cache) {
    for (size_t i = 0; i < cache->local_count; i++) {
        if (cache->locals[i])
            free(cache->locals[i]->tallies);
        free(cache->locals[i]);
    }
    free(cache->locals);
}

static struct local *make_local(tierce *cache) {
    if (!thread_number)
        take_number();
    if (!thread_number)
        return NULL;
    tierce__enter(cache);
    struct local *local = cache->locals[thread_number];
    if (!local && (local = cache->locals[thread_number] = calloc(1, sizeof *local)) &&
        thread_number >= cache->local_count)
        cache->local_count = thread_number + 1;
    if (local && !local->reader)
        local->reader = tierce__reader_new(cache->core.store);
    size_t count = (cache->core.space_count | 3) + 1;
    struct tally *tallies =
        local && local->reader ? aligned_alloc(CACHE_LINE, count * sizeof *tallies) : NULL;
    if (tallies) {
        memset(tallies, 0, count * sizeof *tallies);
        if (local->tally_count)
            memcpy(tallies, local->tallies, local->tally_count * sizeof *tallies);
        free(local->tallies);
        local->tallies = tallies;
        local->tally_count = count;
    }
    tierce__leave(cache, IO_THREAD_WRITES);
    return tallies ? local : NULL;
}

void tierce__count_hits(const tierce_space *space, tierce_snapshot *snapshot) {
    const tierce *cache = cache_of(space);
    for (size_t i = 0; i < cache->local_count; i++) {
        const struct local *local = cache->locals[i];
        if (!local || space->index >= local->tally_count)
            continue;
        snapshot->l1_hits +=
            atomic_load_explicit(&local->tallies[space->index].hits, memory_order_relaxed);
        snapshot->absent +=
            atomic_load_explicit(&local->tallies[space->index].absent, memory_order_relaxed);
    }
}

/* ---- Hits ---- */

static inline void count_one(_Atomic uint64_t *counter) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* On TIERCE_OK or TIERCE_ABSENT, `lent` points into an entry that `*reader` has pinned. */
static inline int pin(tierce_space *space, const char *id, size_t id_len, struct key *key,
                      tierce_value *lent, struct reader **reader) {
    if (!space || cache_of(space)->forks != tierce__forks || !id || id_len - 1 >= TIERCE_MAX_ID)
        return tierce__check_key(space, id, id_len);
    tierce *cache = cache_of(space);
    *key = space_key(space, (struct bytes){id, id_len});
    struct local *local = cache->locals[thread_number];
    if ((!local || space->index >= local->tally_count) && !(local = make_local(cache)))
        return TIERCE_MISS;
    int64_t now_ms = (clock_read(CLOCK_MONOTONIC_COARSE) + cache->coarse_slack) / MILLISECOND;
    const struct entry *entry = core_pin_fresh(space, local->reader, key, now_ms);
    if (!entry)
        return TIERCE_MISS;
    struct copy copy = tierce__entry_copy(entry);
    entry_touch(entry);
    count_one(&local->tallies[space->index].hits);
    if (copy.terms.absent)
        count_one(&local->tallies[space->index].absent);
    *reader = local->reader;
    *lent = (tierce_value){.data = (char *)copy.value,
                           .size = copy.value_size,
                           .ttl_ms = copy.terms.expires_at - now_ms};
    lent->age_ms = copy.terms.life_ms - lent->ttl_ms;
    return copy.terms.absent ? TIERCE_ABSENT : TIERCE_OK;
}

int tierce__hit(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                struct key *key) {
    if (!value)
        return tierce__fail(TIERCE_EINVAL, "the value is NULL");
    tierce_value lent = {0};
    struct reader *reader = NULL;
    int result = pin(space, id, id_len, key, &lent, &reader);
    if (!reader)
        return result;
    if (tierce__value_assign(value, (struct bytes){lent.data, lent.size})) {
        lent.data = value->data;
        lent.capacity = value->capacity;
        *value = lent;
    } else {
        result = tierce__out_of_memory();
    }
    tierce__reader_unpin(reader);
    return result;
}

int tierce_get(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    struct key key;
    int result = tierce__hit(space, id, id_len, value, &key);
    return result == TIERCE_MISS ? tierce__get_missed(space, &key, value) : result;
}

int tierce_view(tierce_space *space, const char *id, size_t id_len, tierce_viewer viewer,
                void *user) {
    if (!viewer)
        return tierce__fail(TIERCE_EINVAL, "the viewer is NULL");
    struct key key;
    tierce_value value = {0};
    struct reader *reader = NULL;
    int result = pin(space, id, id_len, &key, &value, &reader);
    if (result == TIERCE_MISS)
        result = tierce__get_missed(space, &key, &value);
    if (result == TIERCE_OK)
        viewer(&value, user);
    if (reader)
        tierce__reader_unpin(reader);
    else
        tierce_value_free(&value);
    return result;
}

int tierce_get_many(tierce_space *space, const tierce_id *ids, size_t count, tierce_value *values,
                    int *results) {
    if (count && (!ids || !values || !results))
        return tierce__fail(TIERCE_EINVAL, "the ids, the values or the results are NULL");
    bool all_hit = true;
    for (size_t i = 0; i < count; i++) {
        struct key key;
        results[i] = tierce__hit(space, ids[i].data, ids[i].size, &values[i], &key);
        all_hit &= results[i] == TIERCE_OK || results[i] == TIERCE_ABSENT;
    }
    return all_hit ? TIERCE_OK : tierce__get_many_missed(space, ids, count, values, results);
}
