/* The hot keys of each space: threads bring their samples here. */
#include <stdlib.h>

#include "runtime/lanes.h"

/* All spaces share a sixteenth of the budget, and each takes a part of what is left. */
enum { BUDGET_DIVISOR = 16, LEFT_DIVISOR = 32, USUAL_BYTES = 12 << 10, MOST_BYTES = 40 << 10 };

struct hot_keys {
    pthread_mutex_t lock;
    struct hot *hot;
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
    *hot_keys = (struct hot_keys){PTHREAD_MUTEX_INITIALIZER, hot};
    cache->hot_bytes += bytes;
    core->other_bytes += bytes + sizeof *hot_keys;
    return hot_keys;
}

void tierce__hot_keys_free(struct hot_keys *hot_keys) {
    if (!hot_keys)
        return;
    pthread_mutex_destroy(&hot_keys->lock);
    tierce__hot_free(hot_keys->hot);
    free(hot_keys);
}

/* This thread's lanes whose samplers were busy in this second, or in the one before. */
static uint32_t busy_lanes(struct lane *lane, int64_t now_ms) {
    static _Thread_local struct {
        uint32_t second, count, count_before;
    } busy __attribute__((tls_model("initial-exec")));
    uint32_t second = (uint32_t)(now_ms / 1000);
    if (busy.second != second) {
        busy.count_before = busy.second + 1 == second ? busy.count : 0;
        busy.count = 0;
        busy.second = second;
    }
    if (lane->busy_in != second && lane->sampler.samples >= SAMPLER_BUSY) {
        lane->busy_in = second;
        busy.count++;
    }
    return busy.count > busy.count_before ? busy.count : busy.count_before;
}

/* A read never waits for the lock. Its weight then goes to the thread's next sample. */
void tierce__sample(const tierce_space *space, struct lane *lane, const struct key *key,
                    int64_t now_ms) {
    struct hot_keys *hot_keys = atomic_load(&space->lanes)->hot_keys;
    lane->owed +=
        tierce__sampler_take(&lane->sampler, lane_hits(lane), now_ms, busy_lanes(lane, now_ms));
    if (!hot_keys || pthread_mutex_trylock(&hot_keys->lock))
        return;
    tierce__hot_count(hot_keys->hot, key, lane->owed, now_ms);
    pthread_mutex_unlock(&hot_keys->lock);
    lane->owed = 0;
}

int tierce_hot_keys(tierce_space *space, size_t most, tierce_hot_visitor visit, void *user) {
    int result = tierce__check_space(space);
    if (result < 0 || !visit)
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the visitor is NULL");
    const struct lanes *lanes = space->lanes;
    if (!lanes || !lanes->hot_keys)
        return TIERCE_OK;
    pthread_mutex_lock(&lanes->hot_keys->lock);
    struct hot_key *keys = tierce__hot_list(lanes->hot_keys->hot, &most, clock_now() / MILLISECOND);
    pthread_mutex_unlock(&lanes->hot_keys->lock);
    if (!keys)
        return tierce__out_of_memory();
    for (size_t i = 0; i < most; i++)
        visit((tierce_id){keys[i].id, keys[i].id_len}, keys[i].reads_per_second, user);
    free(keys);
    return TIERCE_OK;
}
