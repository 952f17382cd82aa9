/* Opening, updating and closing spaces and caches. */
#include "fixture.h"

#include <dirent.h>

static void a_cache_with_no_options_at_all_works_in_memory(void **state) {
    (void)state;
    tierce *cache;
    tierce_space *space;
    assert_ok(tierce_open(&cache, NULL));
    assert_ok(tierce_space_open(&space, cache, "order", NULL));
    assert_ok(tierce_set(space, BYTES("1"), BYTES("1=v3"), NULL));
    assert_from(get_in(space, "1"), 3, TIERCE_SOURCE_L1);
    assert_ok(tierce_invalidate(space, BYTES("1")));
    assert_fresh(get_in(space, "1"), 0);
    assert_ok(tierce_close(cache));
}

static void without_redis_max_lag_and_l1_ttl_do_not_apply(void **state) {
    struct fixture *f = *state;
    f->cache = *TIERCE_OPTIONS(.max_lag_ms = 300);
    f->space.l1_ttl_ms = 50;
    struct node *a = node_open(f);
    assert_fresh(get(a, "1"), 1);
    EVENTUALLY(inspect(a, "1").l1.age_ms > 400);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
}

static void a_record_of_another_schema_is_a_miss(void **state) {
    struct fixture *f = *state;
    f->space.schema = "v1";
    struct node *a = node_open(f), *same = node_open(f);
    f->space.schema = "v2";
    struct node *other = node_open(f);
    cache_in_both_levels(a, "1");
    commit(f, "1", 2);
    assert_from(get(same, "1"), 1, TIERCE_SOURCE_L2);
    assert_from(get(other, "1"), 2, TIERCE_SOURCE_ORIGIN);
}

static void an_update_keeps_the_values_unless_the_schema_changes(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "1");
    commit(f, "1", 2);
    f->space.origin = a->guard;
    f->space.ttl_ms = 50000;
    assert_ok(tierce_space_update(a->space, &f->space));
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_L1);
    assert_in_range(get(a, "2").ttl_ms, 1, 50000);

    f->space.schema = "v2";
    assert_ok(tierce_space_update(a->space, &f->space));
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_ORIGIN);

    f->space.jitter_percent = 200;
    assert_refused(tierce_space_update(a->space, &f->space), TIERCE_EINVAL, "jitter");
    assert_from(get(a, "1"), 2, TIERCE_SOURCE_L1);
}

static void *close_space(void *argument) {
    struct call *call = argument;
    call->answer.result = tierce_space_close(call->node->space);
    call->answer.version = CONTAINER_OF(call->node, struct fixture, nodes)->origin->running;
    return NULL;
}

static void closing_a_space_waits_for_its_loader_and_frees_its_name(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    struct call *reader = get_held(f, a, "1"), *closer = call_in_thread(f, a, "", close_space);
    EVENTUALLY(get(a, "2").result == TIERCE_ECLOSED);
    assert_result(tierce_invalidate(a->space, BYTES("2")), TIERCE_ECLOSED);
    origin_release(f->origin);
    assert_ok(finish(closer).result);
    assert_int_equal(closer->answer.version, 0);
    assert_true(finish(reader).result == TIERCE_ECLOSED || reader->answer.version == 1);
    assert_null(tierce_space_at(a->cache, 0));

    assert_ok(tierce_space_close(space_open(f, a, "order:detail")));
    assert_fresh(get_in(space_open(f, a, "order"), "1"), 1);
    assert_fresh(get(a, "1"), 1);
}

static void a_reopened_space_has_missed_no_invalidation(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_ok(tierce_space_close(a->space));
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(b->space, BYTES("1")));
    a->space = space_open(f, a, "order");
    assert_turns(a, "1", 2, PATIENCE_MS);
}

static void closing_a_cache_fails_its_waiters_and_joins_its_loaders(void **state) {
    struct fixture *f = *state;
    f->origin->delay_ms = 300;
    struct node *a = node_open(f);
    struct call *waiter = get_in_thread(f, a, "1");
    EVENTUALLY(f->origin->loads);
    assert_ok(node_close(a));
    assert_int_equal(f->origin->running, 0);
    assert_true(finish(waiter).result == TIERCE_ECLOSED || waiter->answer.version == 1);
    f->origin->delay_ms = 0;
    assert_fresh(finish(get_in_thread(f, node_open(f), "1")), 1);
}

struct pool {
    atomic_int opened, closed;
};

static void *open_connection(void *pool) {
    ((struct pool *)pool)->opened++;
    pthread_t *owner = malloc(sizeof *owner);
    if (owner)
        *owner = pthread_self();
    return owner;
}

static void close_connection(void *owner, void *pool) {
    ((struct pool *)pool)->closed += pthread_equal(*(pthread_t *)owner, pthread_self()) != 0;
    free(owner);
}

static int load_on_own_connection(tierce_load *load, const char *id, size_t id_len, void *origin) {
    const pthread_t *owner = tierce_load_thread_data(load);
    if (!owner || !pthread_equal(*owner, pthread_self()))
        return tierce_load_fail(load, "another thread's connection");
    return origin_load(load, id, id_len, origin);
}

static void each_worker_opens_and_closes_its_own_connection(void **state) {
    struct fixture *f = *state;
    static struct pool pool;
    f->guard.max_loads = 4;
    f->guard.thread_open = open_connection;
    f->guard.thread_close = close_connection;
    f->guard.user = &pool;
    f->space.load = load_on_own_connection;
    f->origin->delay_ms = 1;
    struct node *a = node_open(f);
    assert_int_equal(pool.opened, 0);
    assert_int_equal(read_range(a, "", 100).errors, 0);
    assert_ok(node_close(a));
    assert_in_range(pool.opened, 1, 4);
    assert_int_equal(pool.closed, pool.opened);
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static void closing_leaves_no_thread_or_descriptor_behind(void **state) {
    struct fixture *f = *state;
    assert_ok(node_close(node_open(f)));
    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");
    for (int i = 0; i < 10; i++) {
        struct node *node = i % 2 ? node_open(f) : node_start(f, NULL);
        if (i % 3)
            assert_int_equal(read_range(node, numbered("", i).text, 50).errors, 0);
        assert_ok(node_close(node));
    }
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    EVENTUALLY(count_entries("/proc/self/task") <= threads);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_cache_with_no_options_at_all_works_in_memory),
        CASE(without_redis_max_lag_and_l1_ttl_do_not_apply),
        CASE(a_record_of_another_schema_is_a_miss),
        CASE(an_update_keeps_the_values_unless_the_schema_changes),
        CASE(closing_a_space_waits_for_its_loader_and_frees_its_name),
        CASE(a_reopened_space_has_missed_no_invalidation),
        CASE(closing_a_cache_fails_its_waiters_and_joins_its_loaders),
        CASE(each_worker_opens_and_closes_its_own_connection),
        CASE(closing_leaves_no_thread_or_descriptor_behind),
    };
    return RUN_CASES(cases, argv);
}
