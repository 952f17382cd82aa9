/* A busy key or a broken query harms only itself. */
#include "fixture.h"

static atomic_int stuck, broken_calls;
static atomic_bool is_locked;

static int load_broken(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    broken_calls++;
    return tierce_load_fail(load, "no such column");
}

static int load_unreachable(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    return tierce_load_unreachable(load, "connection refused");
}

static int load_locked(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    stuck++;
    for (int64_t end = clock_now() + PATIENCE_MS * MILLISECOND; is_locked && lab_keep_waiting(end);)
        continue;
    return tierce_load_absent(load);
}

static struct node neighbour(struct fixture *f, const struct node *node, const char *name,
                             tierce_loader load) {
    f->space.load = load;
    stuck = broken_calls = 0;
    is_locked = true;
    return (struct node){.cache = node->cache,
                         .queue = node->queue,
                         .space = space_open(f, (struct node *)node, name)};
}

static tierce_snapshot stats_of(tierce_space *space) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    assert_ok(tierce_space_stats(space, &snapshot));
    return snapshot;
}

static void a_broken_query_opens_only_the_breaker_of_its_space(void **state) {
    struct fixture *f = *state;
    f->guard.breaker_pause_ms = 60000;
    f->guard.retries = TIERCE_OFF;
    struct node *a = node_open(f), broken = neighbour(f, a, "broken", load_broken);
    for (int i = 0; i < 50; i++) {
        assert_true(get(&broken, numbered("", i).text).result < 0);
        assert_fresh(get(a, numbered("", i).text), 1);
    }
    assert_contains(get(&broken, "x").error, "the space's breaker is open");
    assert_int_equal(broken_calls, 8);
    assert_true(stats_of(broken.space).breaker_open && !stats_of(a->space).breaker_open);
    EVENTUALLY(node_logged(a, "the breaker of the space broken is open: no such column"));
}

static void a_database_that_cannot_be_reached_opens_the_breaker_of_the_origin(void **state) {
    struct fixture *f = *state;
    f->guard.breaker_pause_ms = 60000;
    f->guard.retries = TIERCE_OFF;
    struct node *a = node_open(f), other = neighbour(f, a, "other", load_unreachable);
    for (int i = 0; i < 8; i++)
        assert_result(get(&other, numbered("", i).text).result, TIERCE_ELOAD);
    assert_contains(get(a, "1").error, "the origin's breaker is open");
    assert_int_equal(f->origin->loads, 0);
}

static void spaces_whose_queries_hang_leave_permits_to_the_others(void **state) {
    struct fixture *f = *state;
    f->guard.max_loads = 16;
    struct node *a = node_open(f);
    struct node locked[] = {neighbour(f, a, "first", load_locked),
                            neighbour(f, a, "second", load_locked)};
    struct call *calls[2][40];
    for (size_t space = 0; space < 2; space++) {
        for (int i = 0; i < 40; i++)
            calls[space][i] = get_async(f, &locked[space], numbered("", i).text);
        EVENTUALLY(tierce_poll(a->queue) >= 0 && stuck == (space ? 15 : 12));
        assert_int_equal(read_range(a, space ? "a" : "b", 50).errors, 0);
    }
    is_locked = false;
    for (int i = 0; i < 80; i++)
        assert_result(finish(calls[i % 2][i / 2]).result, TIERCE_ABSENT);
}

static void a_space_has_its_own_limits_on_a_shared_origin(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->space.max_loads = 2;
    f->space.load_timeout_ms = 50;
    struct node locked = neighbour(f, a, "locked", load_locked);
    for (int i = 0; stuck < 2 || i < 4; i++)
        assert_true(get(&locked, numbered("", i).text).result < 0);
    assert_int_equal(stuck, 2);
    EVENTUALLY(node_logged(a, "a load of locked"));
    f->origin->delay_ms = 100;
    assert_fresh(get(a, "1"), 1);
    is_locked = false;

    tierce_space *refused;
    assert_refused(tierce_space_open(&refused, a->cache, "greedy",
                                     TIERCE_SPACE_OPTIONS(.origin = a->guard, .max_loads = 4000)),
                   TIERCE_EINVAL, "above its origin's");
}

static void a_node_runs_two_loads_of_a_key_and_later_reads_share_the_next(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f);
    struct call *calls[6];
    origin_row(f->origin, "1")->holds = 2;
    for (int i = 0; i < 6; i++) {
        commit(f, "1", i + 1);
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
        calls[i] = get_async(f, a, "1");
        EVENTUALLY(tierce_poll(a->queue) >= 0 && f->origin->held == (i ? 2 : 1));
    }
    EVENTUALLY(tierce_poll(a->queue) >= 0 && stats(a).flights == 3);
    assert_int_equal(loads_of(f, "1"), 2);
    origin_release(f->origin);
    for (int i = 0; i < 6; i++)
        assert_fresh(finish(calls[i]), i < 2 ? i + 1 : 6);
    assert_int_equal(loads_of(f, "1"), 3);
}

/* The lowest bit of a lease's length says that another node waits for it. */
static bool is_awaited(struct fixture *f) {
    redisReply *reply = lab_redis_command(f->redis, "GETRANGE tierce:order:1 4 4");
    bool awaited = reply && reply->len && reply->str[0] % 2;
    freeReplyObject(reply);
    return awaited;
}

static void a_load_whose_lease_was_revoked_still_answers_the_nodes_that_waited(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    for (int how = 0, version = 1; how < VOIDINGS; how++, version += 2) {
        commit(f, "1", version);
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
        assert_ok(tierce_sync(b->cache, PATIENCE_MS));
        int loads = loads_of(f, "1");
        struct call *holder = get_held(f, a, "1"), *early = get_in_thread(f, b, "1");
        EVENTUALLY(is_awaited(f));
        commit(f, "1", version + 1);
        assert_ok(void_value(b, "1", (enum voiding)how));
        struct call *late = get_async(f, b, "1");
        origin_release(f->origin);
        assert_fresh(finish(holder), version);
        assert_fresh(finish(early), version);
        assert_fresh(finish(late), version + 1);
        assert_int_equal(loads_of(f, "1"), loads + 2);
    }
}

static void a_value_that_is_too_large_is_not_loaded_again_until_it_is_invalidated(void **state) {
    struct fixture *f = *state;
    f->cache.max_value_bytes = 100;
    f->origin->tag = TAG;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f);
    for (int how = 0; how < VOIDINGS; how++) {
        struct id id = numbered("", how);
        f->origin->value_size = 101;
        for (int i = 0; i < 10; i++)
            assert_contains(get(a, id.text).error, "max_value is 100");
        assert_int_equal(loads_of(f, id.text), 1);
        f->origin->value_size = 100;
        assert_ok(void_value(a, id.text, (enum voiding)how));
        assert_fresh(get(a, id.text), 1);
    }
    EVENTUALLY(
        node_logged(a, "a load of order \"0\" from database failed: the value has 101 bytes"));
}

static void count_answer(const tierce_reply *reply, void *answers) {
    ((int *)answers)[reply->result == TIERCE_OK]++;
}

static void more_reads_than_memory_has_flights_for_proceed_in_parts(void **state) {
    enum { READS = 3000 };
    struct fixture *f = *state;
    f->cache.memory_bytes = 256 << 10;
    struct node *a = node_open(f);
    int answers[2] = {0};
    tierce_value value = {0};
    for (int i = 0; i < READS; i++) {
        tierce_async async = {a->queue, count_answer, .user = answers};
        assert_result(tierce_get_async(a->space, BYTES(numbered("", i).text), &value, &async),
                      TIERCE_PENDING);
    }
    EVENTUALLY(tierce_poll(a->queue) >= 0 && answers[0] + answers[1] == READS);
    assert_int_equal(answers[1], READS);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_broken_query_opens_only_the_breaker_of_its_space),
        CASE(a_database_that_cannot_be_reached_opens_the_breaker_of_the_origin),
        CASE(spaces_whose_queries_hang_leave_permits_to_the_others),
        CASE(a_space_has_its_own_limits_on_a_shared_origin),
        CASE(a_node_runs_two_loads_of_a_key_and_later_reads_share_the_next),
        CASE(a_load_whose_lease_was_revoked_still_answers_the_nodes_that_waited),
        CASE(a_value_that_is_too_large_is_not_loaded_again_until_it_is_invalidated),
        CASE(more_reads_than_memory_has_flights_for_proceed_in_parts),
    };
    return RUN_CASES(cases, argv);
}
