/* Fails allocation 1, then 2, and so on through a cache's whole life, until none is reached.
 * The linker sends the library's allocations here. Leaks are AddressSanitizer's to find. */
#include "fixture.h"

#include <errno.h>

static atomic_int allocations, first_failure;
static atomic_bool persistent;

static bool must_fail(void) {
    int first = first_failure, number = first ? ++allocations : 0;
    bool fails = first && (persistent ? number >= first : number == first);
    if (fails)
        errno = ENOMEM;
    return fails;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return must_fail() ? (failure) : __real_##name arguments;                                  \
    }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, aligned_alloc, NULL, (size_t align, size_t size), (align, size))
WRAP(int, posix_memalign, ENOMEM, (void **out, size_t align, size_t size), (out, align, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t size), (text, size))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool went_well(int result) {
    if (result >= 0)
        return true;
    if (result != TIERCE_ENOMEM && !strstr(tierce_error(), "memory"))
        fail_msg("allocation %d: %s: %s", first_failure, tierce_result_name(result),
                 tierce_error());
    return false;
}

static void read_expecting(tierce_space *space, const char *id, int version) {
    struct answer answer = get_in(space, id);
    if (went_well(answer.result) && answer.version != version)
        fail_msg("allocation %d: %s is v%d, not v%d", first_failure, id, answer.version, version);
}

static void on_reply(const tierce_reply *reply, void *replies) {
    (void)reply;
    ++*(int *)replies;
}

static void read_async(tierce *cache, tierce_space *space) {
    tierce_queue *queue;
    if (!went_well(tierce_queue_open(&queue, cache)))
        return;
    int replies = 0;
    tierce_value hit = {0};
    tierce_async async = {.queue = queue, .callback = on_reply, .user = &replies};
    int result = tierce_get_async(space, BYTES("async"), &hit, &async);
    EVENTUALLY(!went_well(result) || result != TIERCE_PENDING ||
               (tierce_poll(queue), replies == 1));
    tierce_queue_close(queue);
    tierce_value_free(&hit);
}

static void use(struct fixture *f, tierce *cache, tierce_space *space) {
    read_expecting(space, "1", 1);
    read_expecting(space, "1", 1);
    read_expecting(space, "missing", 0);
    int version = 1;
    for (enum voiding how = 0; how < VOIDINGS; how++) {
        commit(f, "1", ++version);
        /* A write that fails for want of memory has promised nothing. */
        if (!went_well(void_value(&(struct node){.cache = cache, .space = space}, "1", how)))
            return;
        read_expecting(space, "1", version);
    }
    commit(f, "1", 9);
    if (went_well(tierce_set(space, BYTES("1"), BYTES("1=v9"), NULL)))
        read_expecting(space, "1", 9);
    read_async(cache, space);

    tierce_id ids[] = {{BYTES("2")}, {BYTES("3")}};
    tierce_value values[2] = {0};
    int results[2];
    went_well(tierce_get_many(space, ids, 2, values, results));
    tierce_value_free(&values[0]);
    tierce_value_free(&values[1]);
}

/* With this short redis_timeout a change may fail, but the count is never wrong. */
static void change(tierce *cache) {
    tierce_space *space;
    tierce_value value = {0};
    int64_t sum = 0;
    if (!went_well(tierce_space_open(&space, cache, "count", NULL)))
        return;
    const tierce_set_options *tagged =
        TIERCE_SET_OPTIONS(.tags = (const char *[]){TAG}, .tag_count = 1);
    if (tierce_add(space, BYTES("n"), BYTES("1"), tagged) == TIERCE_OK &&
        tierce_increment_existing(space, BYTES("n"), 1, &sum) == TIERCE_OK) {
        assert_int_equal(sum, 2);
        tierce_list(space, NULL, 0, 0, &(uint64_t){0}, &value);
        if (tierce_take(space, BYTES("n"), &value) == TIERCE_OK)
            assert_string_equal(value.data, "2");
    }
    went_well(tierce_delete(space, BYTES("n")));
    tierce_value_free(&value);
}

/* Each life has a namespace of its own, so that none meets another's lease or record. */
static void live_once(struct fixture *f, int failure) {
    struct id namespace = numbered("life", failure);
    f->cache.key_namespace = namespace.text;
    commit(f, "1", 1);
    allocations = 0;
    first_failure = failure;
    tierce *cache;
    tierce_space *space;
    if (went_well(tierce_open(&cache, &f->cache))) {
        if (went_well(tierce_space_open(&space, cache, "order", &f->space)))
            use(f, cache, space);
        change(cache);
        assert_true(tierce_close(cache) >= 0);
    }
    first_failure = 0;
}

static void sweep(struct fixture *f, bool persistently) {
    f->cache.memory_bytes = 1 << 20;
    f->cache.redis_timeout_ms = 50;
    f->space.load_timeout_ms = PATIENCE_MS;
    f->space.schema = "v1";
    f->origin->tag = TAG;
    persistent = persistently;
    int failure = 0;
    do
        live_once(f, ++failure);
    while (allocations >= failure);
    assert_true(failure > 10);
}

static void any_one_allocation_may_fail(void **state) {
    sweep(*state, false);
}

static void memory_may_run_out_for_good_at_any_point(void **state) {
    sweep(*state, true);
}

static void allocations_may_fail_without_redis_too(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    sweep(f, false);
    sweep(f, true);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(any_one_allocation_may_fail),
        CASE(memory_may_run_out_for_good_at_any_point),
        CASE(allocations_may_fail_without_redis_too),
    };
    return RUN_CASES(cases, argv);
}
