/* The rest of a blocking read that was not a plain hit. */
#include "runtime/hit.h"

static void prepare(struct read *read, struct sleeper *sleeper, enum role role, tierce_space *space,
                    const struct key *key, tierce_value *value) {
    call_init(&read->call, sizeof *read, &sleeper->mailbox);
    read->role = role;
    read->space = space;
    read->key = *key;
    read->value = value;
    read->parent = tierce__current_job(space->core);
}

FLATTEN NOINLINE int tierce__read_missed(tierce_space *space, const struct key *key,
                                         tierce_value *value, const struct read_order *order) {
    tierce *cache = cache_of(space);
    struct sleeper sleeper;
    struct read read;
    prepare(&read, &sleeper, order->role, space, key, value);
    read.may_borrow = true;
    read.refreshes = order->refreshes;
    read.impatient = order->role == ROLE_FETCH && order->timeout_ms == TIERCE_OFF;
    tierce__enter_blocking(cache, &sleeper, &read, 1);
    tierce__read(&read, from_ms(max_i64(order->timeout_ms, 0)));
    tierce__await(cache, &sleeper, IO_THREAD_WRITES, order->loader, order->user);
    tierce__read_finish(&read);
    if (order->load && read.job)
        *order->load = read.job->loads[0];
    return tierce__result_of(&read.call);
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

static void read_window(struct batch *batch, struct read *reads, size_t window) {
    tierce_space *space = batch->space;
    tierce *cache = cache_of(space);
    struct sleeper sleeper;
    size_t count = 0;
    for (; batch->next < batch->count && count < window; batch->next++) {
        tierce_id id = batch->ids[batch->next];
        if (batch->results[batch->next] != TIERCE_MISS)
            continue;
        struct key key = space_key(space, (struct bytes){id.data, id.size});
        prepare(&reads[count++], &sleeper, ROLE_GET, space, &key, &batch->values[batch->next]);
    }
    tierce__enter_blocking(cache, &sleeper, reads, count);
    int64_t now = core_now(&cache->core);
    if (!batch->deadline)
        batch->deadline = now + space->timeout;
    sleeper.deadline = batch->deadline;
    for (size_t i = 0; i < count; i++)
        tierce__read(&reads[i], max_i64(batch->deadline - now, 1));
    tierce__await(cache, &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        tierce__read_finish(&reads[i]);
        batch->results[reads[i].value - batch->values] = reads[i].call.result;
        if (reads[i].call.result < 0 && !batch->error[0])
            memcpy(batch->error, reads[i].call.error, sizeof batch->error);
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
    AT_EXIT(free_block) struct read *reads = missed ? malloc(window * sizeof *reads) : NULL;
    for (; reads && missed; missed -= missed < window ? missed : window)
        read_window(&batch, reads, window);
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
