/* Nodes in other processes: crowding, killed, suspended and forked. */
#include "fixture.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESSES 4
#define THREADS 64

/* The children meet on the counters of a row that nobody loads. */
static void *get_with_the_crowd(void *argument) {
    struct call *call = argument;
    struct fixture *f = CONTAINER_OF(call->node, struct fixture, nodes);
    atomic_int *arrived = &origin_row(f->origin, "meeting")->loads;
    for (++*arrived; *arrived < PROCESSES * THREADS;)
        lab_sleep_ms(2);
    call->answer = get(call->node, call->id.text);
    return NULL;
}

static bool miss_from_many_threads(struct fixture *f, struct node *node) {
    struct call *calls[THREADS];
    for (int i = 0; i < THREADS; i++)
        calls[i] = call_in_thread(f, node, "hot", get_with_the_crowd);
    int right = 0;
    for (int i = 0; i < THREADS; i++)
        right += finish(calls[i]).version == 1;
    return right == THREADS;
}

static void a_crowd_in_four_processes_causes_one_query(void **state) {
    struct fixture *f = *state;
    f->origin->delay_ms = 200;
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++)
        children[i] = child_start(f, miss_from_many_threads);
    for (int i = 0; i < PROCESSES; i++)
        assert_true(child_succeeded(f, children[i]));
    assert_int_equal(f->origin->loads, 1);
}

static bool read_once(struct fixture *f, struct node *node) {
    (void)f;
    get(node, "1");
    return true;
}

/* Leaves a child inside its load of v1, with a lease of a second or so. */
static pid_t start_lease_holder(struct fixture *f) {
    tierce_options cache = f->cache;
    tierce_origin_options guard = f->guard;
    f->cache.redis_timeout_ms = 500;
    f->guard.load_timeout_ms = 700;
    f->origin->holds = 1;
    pid_t holder = child_start(f, read_once);
    f->cache = cache;
    f->guard = guard;
    EVENTUALLY(f->origin->held);
    return holder;
}

static void assert_waiters_get(struct fixture *f, struct node *b, struct node *c, int version) {
    struct call *waiters[50];
    for (int i = 0; i < 50; i++)
        waiters[i] = get_in_thread(f, i % 2 ? b : c, "1");
    for (int i = 0; i < 50; i++)
        assert_fresh(finish(waiters[i]), version);
    assert_int_equal(f->origin->loads, 2);
}

static void one_node_takes_over_the_lease_of_a_killed_one(void **state) {
    struct fixture *f = *state;
    kill(start_lease_holder(f), SIGKILL);
    struct node *b = node_open(f), *c = node_open(f);
    assert_waiters_get(f, b, c, 1);
}

static void a_resumed_lease_holder_cannot_replace_a_newer_value(void **state) {
    struct fixture *f = *state;
    pid_t holder = start_lease_holder(f);
    kill(holder, SIGSTOP);
    assert_int_equal(waitpid(holder, NULL, WUNTRACED), holder);
    struct node *b = node_open(f), *c = node_open(f);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(b->space, BYTES("1")));
    EVENTUALLY(stats(c).log_applied);
    assert_waiters_get(f, b, c, 2);

    origin_release(f->origin);
    kill(holder, SIGCONT);
    assert_true(child_succeeded(f, holder));
    assert_from(get(node_open(f), "1"), 2, TIERCE_SOURCE_L2);
}

static bool use_inherited_cache_then_own(struct fixture *f, struct node *node) {
    struct node *inherited = &f->nodes[0];
    tierce_value value = {0};
    tierce_space *space;
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    assert_refused(tierce_get(inherited->space, BYTES("warm"), &value), TIERCE_EFORKED, "fork");
    EVENTUALLY(loads_of(f, "warm") == 2);
    assert_result(get(inherited, "warm").result, TIERCE_EFORKED);
    assert_result(get(inherited, "cold").result, TIERCE_EFORKED);
    assert_result(get(inherited, "held").result, TIERCE_EFORKED);
    assert_result(tierce_peek(inherited->space, BYTES("warm"), &value), TIERCE_EFORKED);
    for (enum voiding how = 0; how < VOIDINGS; how++)
        assert_result(void_value(inherited, "warm", how), TIERCE_EFORKED);
    assert_result(tierce_set(inherited->space, BYTES("warm"), BYTES("x"), NULL), TIERCE_EFORKED);
    assert_result(tierce_flush(inherited->cache, 0), TIERCE_EFORKED);
    assert_result(tierce_stats(inherited->cache, &snapshot), TIERCE_EFORKED);
    assert_result(tierce_space_open(&space, inherited->cache, "new", NULL), TIERCE_EFORKED);
    assert_result(tierce_poll(inherited->queue), TIERCE_EFORKED);
    assert_result(node_close(inherited), TIERCE_EFORKED);
    return get(node, "warm").version == 2;
}

static void a_forked_child_is_refused_and_leaves_its_parent_unharmed(void **state) {
    if (EMULATED) /* qemu 7.2 aborts when the child of a threaded process starts a thread */
        skip();
    struct fixture *f = *state;
    struct node *a = node_open(f);
    cache_in_both_levels(a, "warm");
    struct call *held = get_held(f, a, "held");
    pid_t child = child_start(f, use_inherited_cache_then_own);
    commit(f, "warm", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("warm")));
    assert_fresh(get(a, "warm"), 2);
    assert_true(child_succeeded(f, child));

    origin_release(f->origin);
    assert_fresh(finish(held), 1);
    assert_fresh(finish(get_async(f, a, "cold")), 1);
    assert_ok(tierce_invalidate(a->space, BYTES("cold")));
    assert_int_equal(stats(a).redis_failures, 0);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_crowd_in_four_processes_causes_one_query),
        CASE(one_node_takes_over_the_lease_of_a_killed_one),
        CASE(a_resumed_lease_holder_cannot_replace_a_newer_value),
        CASE(a_forked_child_is_refused_and_leaves_its_parent_unharmed),
    };
    return RUN_CASES(cases, argv);
}
