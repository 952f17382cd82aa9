/* The hot keys of each space: threads bring their samples here. */
#include "runtime/threads.h"

/* All spaces share a sixteenth of the budget, and each takes a part of what is left. */
enum { BUDGET_DIVISOR = 16, LEFT_DIVISOR = 32, USUAL_BYTES = 12 << 10, MOST_BYTES = 40 << 10 };

/* Counts the states whose samplers are busy, by the second. */
struct census {
    uint32_t second, count, count_before;
};

struct hot_keys {
    pthread_mutex_t lock;
    struct hot *hot;
    struct census threads;
    _Atomic uint32_t busy_threads;
};

struct hot_keys *tierce__hot_keys_new(tierce *cache) {
    struct core *core = &cache->core;
    int64_t left = core->options.memory_bytes / BUDGET_DIVISOR - (int64_t)cache->hot_bytes;
    int64_t part = min_i64(max_i64(left / LEFT_DIVISOR, USUAL_BYTES), MOST_BYTES);
    size_t bytes = (size_t)min_i64(part, left / 2);
    struct hot_keys *hot_keys = bytes < HOT_LEAST_BYTES ? NULL : malloc(sizeof *hot_keys);
    struct hot *hot = hot_keys ? tierce__hot_new(bytes, core_now_ms(core)) : NULL;
    if (!hot) {
        free(hot_keys);
        return NULL;
    }
    *hot_keys = (struct hot_keys){.lock = PTHREAD_MUTEX_INITIALIZER, .hot = hot};
    cache->hot_bytes += bytes;
    core->held_bytes += bytes + sizeof *hot_keys;
    return hot_keys;
}

void tierce__hot_keys_free(struct hot_keys *hot_keys) {
    if (!hot_keys)
        return;
    pthread_mutex_destroy(&hot_keys->lock);
    tierce__hot_free(hot_keys->hot);
    free(hot_keys);
}

/* Returns the count of this second, or of the one before if that is higher. */
static uint32_t census_add(struct census *census, uint32_t second, bool one_more) {
    if (second > census->second)
        *census = (struct census){second, 0, census->second + 1 == second ? census->count : 0};
    census->count += one_more;
    return census->count > census->count_before ? census->count : census->count_before;
}

/* A thread's spaces share one allowance, and so do a space's threads.
 * A read never waits for the lock. Its weight then goes to the thread's next sample. */
void tierce__sample(const tierce_space *space, struct thread_state *state, const struct key *key,
                    int64_t now_ms) {
    static _Thread_local struct census spaces __attribute__((tls_model("initial-exec")));
    struct hot_keys *hot_keys = atomic_load(&space->threads)->hot_keys;
    uint32_t second = (uint32_t)(now_ms / 1000);
    bool newly_busy = state->busy_in != second && state->sampler.samples >= SAMPLER_BUSY;
    if (newly_busy)
        state->busy_in = second;
    uint32_t rivals = census_add(&spaces, second, newly_busy);
    uint32_t threads =
        hot_keys ? atomic_load_explicit(&hot_keys->busy_threads, memory_order_relaxed) : 0;
    state->owed += tierce__sampler_take(&state->sampler, hits_counted(state), now_ms,
                                        rivals > threads ? rivals : threads);
    if (!hot_keys || pthread_mutex_trylock(&hot_keys->lock))
        return;
    atomic_store_explicit(&hot_keys->busy_threads,
                          census_add(&hot_keys->threads, second, newly_busy), memory_order_relaxed);
    tierce__hot_count(hot_keys->hot, key, state->owed, now_ms);
    pthread_mutex_unlock(&hot_keys->lock);
    state->owed = 0;
}

int tierce_hot_keys(tierce_space *space, size_t most, tierce_hot_visitor visit, void *user) {
    int result = tierce__check_space(space);
    if (result < 0 || !visit)
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the visitor is NULL");
    const struct thread_states *states = space->threads;
    if (!states || !states->hot_keys)
        return TIERCE_OK;
    pthread_mutex_lock(&states->hot_keys->lock);
    AT_EXIT(free_block)
    struct hot_key *keys =
        tierce__hot_list(states->hot_keys->hot, &most, clock_now() / MILLISECOND);
    pthread_mutex_unlock(&states->hot_keys->lock);
    if (!keys)
        return tierce__out_of_memory();
    for (size_t i = 0; i < most; i++)
        visit((tierce_id){keys[i].id, keys[i].id_len}, keys[i].reads_per_second, user);
    return TIERCE_OK;
}
