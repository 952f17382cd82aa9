/* Blocking reads that need the core, and the calls that a loader makes. */
#include <stdlib.h>

#include "core/flight.h"
#include "options/options.h"
#include "runtime/hit.h"

struct read_plan {
    enum role role;
    int64_t timeout_ms;
    tierce_loader loader;
    void *user;
    tierce_load **load;
};

static void prepare(struct call *call, struct sleeper *sleeper, enum role role, tierce_space *space,
                    const struct key *key, tierce_value *value) {
    call_init(call, &sleeper->mailbox, role);
    call->space = space;
    call->key = *key;
    call->value = value;
    call->parent = tierce__current_job(space->core);
}

FLATTEN APART static int read_missed(tierce_space *space, const struct key *key,
                                     tierce_value *value, const struct read_plan *plan) {
    tierce *cache = cache_of(space);
    struct sleeper sleeper;
    struct call call;
    prepare(&call, &sleeper, plan->role, space, key, value);
    call.may_borrow = true;
    call.impatient = plan->role == ROLE_FETCH && plan->timeout_ms == TIERCE_OFF;
    tierce__enter_blocking(cache, &sleeper, &call, 1);
    tierce__read(&call, from_ms(max_i64(plan->timeout_ms, 0)));
    tierce__await(cache, &sleeper, IO_THREAD_WRITES, plan->loader, plan->user);
    if (plan->load && call.result == TIERCE_LOAD)
        *plan->load = call.job->loads[0];
    return tierce__result_of(&call);
}

static int read_key(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                    const struct read_plan *plan) {
    struct key key;
    int result = tierce__hit(space, id, id_len, value, &key);
    return result == TIERCE_MISS ? read_missed(space, &key, value, plan) : result;
}

int tierce__get_missed(tierce_space *space, const struct key *key, tierce_value *value) {
    return read_missed(space, key, value, &(struct read_plan){.role = ROLE_GET});
}

int tierce_get_within(tierce_space *space, const char *id, size_t id_len, int64_t timeout_ms,
                      tierce_value *value) {
    if (timeout_ms < 0)
        return tierce__fail(TIERCE_EINVAL, "timeout_ms is negative");
    return read_key(space, id, id_len, value,
                    &(struct read_plan){.role = ROLE_GET, .timeout_ms = timeout_ms});
}

int tierce_peek(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    return read_key(space, id, id_len, value, &(struct read_plan){.role = ROLE_PEEK});
}

int tierce_get_with(tierce_space *space, const char *id, size_t id_len, tierce_loader loader,
                    void *user, tierce_value *value) {
    if (!loader)
        return tierce__fail(TIERCE_EINVAL, "the loader is NULL");
    return read_key(space, id, id_len, value,
                    &(struct read_plan){.role = ROLE_LEND, .loader = loader, .user = user});
}

int tierce_fetch(tierce_space *space, const char *id, size_t id_len, int64_t wait_ms,
                 tierce_value *value, tierce_load **load) {
    if (!load || wait_ms < TIERCE_OFF)
        return tierce__fail(TIERCE_EINVAL,
                            "the place for the load is NULL, or wait_ms is negative");
    *load = NULL;
    return read_key(space, id, id_len, value,
                    &(struct read_plan){.role = ROLE_FETCH, .timeout_ms = wait_ms, .load = load});
}

/* ---- Batches ---- */

struct batch {
    tierce_space *space;
    const tierce_id *ids;
    size_t count, next;
    tierce_value *values;
    int *results;
    int64_t deadline;       /* 0 until the first window */
    char error[ERROR_SIZE]; /* of the lowest index so far */
};

static void read_window(struct batch *batch, struct call *calls, size_t window) {
    tierce_space *space = batch->space;
    tierce *cache = cache_of(space);
    struct sleeper sleeper;
    size_t count = 0;
    for (; batch->next < batch->count && count < window; batch->next++) {
        tierce_id id = batch->ids[batch->next];
        if (batch->results[batch->next] != TIERCE_MISS)
            continue;
        struct key key = space_key(space, (struct bytes){id.data, id.size});
        prepare(&calls[count++], &sleeper, ROLE_GET, space, &key, &batch->values[batch->next]);
    }
    tierce__enter_blocking(cache, &sleeper, calls, count);
    int64_t now = core_now(&cache->core);
    if (!batch->deadline)
        batch->deadline = now + space->origin->timeout;
    for (size_t i = 0; i < count; i++)
        tierce__read(&calls[i], max_i64(batch->deadline - now, 1));
    tierce__await(cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        batch->results[calls[i].value - batch->values] = calls[i].result;
        if (calls[i].result < 0 && !batch->error[0])
            memcpy(batch->error, calls[i].error, sizeof batch->error);
    }
}

int tierce__get_many_missed(tierce_space *space, const tierce_id *ids, size_t count,
                            tierce_value *values, int *results) {
    struct batch batch = {
        .space = space, .ids = ids, .count = count, .values = values, .results = results};
    size_t missed = 0;
    for (size_t i = 0; i < count; i++)
        missed += results[i] == TIERCE_MISS;
    /* Well inside what the flights may take of the memory. */
    int64_t room = missed ? (int64_t)flights_budget(space->core) : 0;
    size_t window =
        (size_t)min_i64(max_i64(room / 8192, min_i64(room / 2048, 128)), (int64_t)missed);
    AT_EXIT(free_block) struct call *calls = missed ? malloc(window * sizeof *calls) : NULL;
    for (; calls && missed; missed -= missed < window ? missed : window)
        read_window(&batch, calls, window);
    for (size_t i = 0; missed && i < count; i++)
        if (results[i] == TIERCE_MISS)
            results[i] = TIERCE_ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (results[i] < 0 && tierce__check_key(space, ids[i].data, ids[i].size) == TIERCE_OK)
            return tierce__fail(results[i], "%s",
                                batch.error[0] ? batch.error : tierce_result_text(results[i]));
        else if (results[i] < 0)
            return results[i];
    return TIERCE_OK;
}

int tierce_warm(tierce_space *space, const tierce_id *ids, size_t count) {
    int result = tierce__check_space(space);
    if (result < 0 || (count && !ids))
        return result < 0 ? result : tierce__fail(TIERCE_EINVAL, "the ids are NULL");
    tierce__enter(cache_of(space));
    result = tierce__warm(space, ids, count);
    tierce__leave(cache_of(space), IO_THREAD_WRITES);
    return result;
}
