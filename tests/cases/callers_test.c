/* What callers do that is unusual but allowed: ids inside values, closing from a callback, loads
 * that outlive their cache, and C++ exceptions. */
#include "exceptions.h"
#include "fixture.h"

static void put_in(tierce_value *value, const char *text) {
    value->data = strdup(text);
    value->size = strlen(text);
    value->capacity = value->size + 1;
}

static void an_id_may_lie_in_the_value_of_a_read_that_reloads_behind_it(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 300;
    f->space.refresh_ahead_percent = 90;
    f->space.stale_while_refresh_ms = TIERCE_FOREVER;
    struct node *a = node_open(f);
    f->origin->value_size = 100;
    for (int64_t left_ms = 200; left_ms >= 0; left_ms -= 200) {
        int loads = loads_of(f, "u42") + !loads_of(f, "u42");
        if (left_ms)
            assert_fresh(get(a, "u42"), 1);
        EVENTUALLY(!stats(a).flights && inspect(a, "u42").l1.ttl_ms <= left_ms);
        tierce_value value = {0};
        put_in(&value, "to u42");
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the read takes the buffer over. */
        assert_ok(tierce_get(a->space, value.data + 3, 3, &value));
        assert_int_equal(version_in(&value, "u42"), 1);
        tierce_value_free(&value);
        EVENTUALLY(loads_of(f, "u42") == loads + 1);
    }
    assert_int_equal(f->origin->row_count, 1);
}

static void the_ids_of_a_batch_may_lie_in_any_of_its_values(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_fresh(get(a, "b"), 1);
    tierce_value values[3] = {0};
    put_in(&values[1], "a b c, and room for a row");
    tierce_id ids[] = {{values[1].data, 1}, {values[1].data + 2, 1}, {values[1].data + 4, 1}};
    int results[3];
    assert_ok(tierce_get_many(a->space, ids, 3, values, results));
    for (int i = 0; i < 3; i++) {
        assert_int_equal(version_in(&values[i], (char[]){(char)('a' + i), 0}), 1);
        tierce_value_free(&values[i]);
    }
}

struct closer {
    struct node *node;
    int answered, cancelled;
};

static void close_everything(const tierce_reply *reply, void *user) {
    struct closer *closer = user;
    closer->cancelled += reply->result == TIERCE_ECANCELED;
    if (reply->result == TIERCE_ECANCELED || closer->answered++)
        return;
    assert_ok(node_close(closer->node));
    assert_int_equal(closer->cancelled, 3);
}

static void a_callback_may_close_its_queue_and_then_the_cache(void **state) {
    struct fixture *f = *state;
    struct closer closer = {.node = node_open(f)};
    tierce_queue *queue = closer.node->queue;
    tierce_async async = {.queue = queue, .callback = close_everything, .user = &closer};
    tierce_value hit = {0};
    for (int i = 0; i < 4; i++)
        assert_result(tierce_get_async(closer.node->space, i ? "1" : "2", 1, &hit, &async),
                      TIERCE_PENDING);
    EVENTUALLY(tierce_poll(queue) > 0);
    assert_int_equal(closer.answered, 1);
}

static void expect_no_value(const tierce_reply *reply, void *user) {
    assert_ok(reply->result);
    assert_null(reply->value.data);
    assert_int_equal(reply->value.size + reply->value.capacity, 0);
    *(bool *)user = true;
}

static void the_reply_to_a_write_has_no_value(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_fresh(finish(get_async(f, a, "1")), 1);
    bool ended = false;
    tierce_async async = {.queue = a->queue, .callback = expect_no_value, .user = &ended};
    assert_result(tierce_invalidate_async(a->space, BYTES("1"), &async), TIERCE_PENDING);
    EVENTUALLY(tierce_poll(a->queue) >= 0 && ended);
}

static tierce_load *_Atomic put_off;

static int load_later(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    put_off = load;
    return TIERCE_PENDING;
}

static void loads_that_outlive_their_cache_are_told_so(void **state) {
    struct fixture *f = *state;
    f->space.load = load_later;
    f->space.load_many = NULL;
    struct node *a = node_open(f);
    tierce_value value = {0};
    tierce_load *fetched;
    assert_result(tierce_get_within(a->space, BYTES("1"), 1, &value), TIERCE_ETIMEDOUT);
    assert_result(tierce_fetch(a->space, BYTES("2"), 0, &value, &fetched), TIERCE_LOAD);
    EVENTUALLY(put_off);
    assert_ok(node_close(a));

    assert_string_equal(tierce_load_id(put_off).data, "1");
    assert_null(tierce_load_thread_data(put_off));
    assert_ok(tierce_load_tag(put_off, BYTES(TAG)));
    assert_refused(tierce_load_value(put_off, BYTES("late")), TIERCE_ECLOSED, "closed");
    assert_string_equal(tierce_load_id(fetched).data, "2");
    assert_result(tierce_load_fail(fetched, "late"), TIERCE_ECLOSED);
}

static int load_by_throwing(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)load, (void)id, (void)id_len, (void)user;
    throw_exception();
    return TIERCE_OK;
}

static void get_with_a_loader_that_throws(void *space) {
    tierce_get_with(space, BYTES("1"), load_by_throwing, NULL, &(tierce_value){0});
}

static void an_exception_from_a_loader_fails_its_load_and_reaches_the_caller(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_true(throws(get_with_a_loader_that_throws, a->space));
    assert_int_equal(stats(a).origin_failures, 1);
    assert_int_equal(stats(a).loads_running, 0);
    assert_from(get(a, "1"), 1, TIERCE_SOURCE_ORIGIN);
    assert_ok(node_close(a));
}

static void get_a_batch(void *space) {
    const tierce_id ids[] = {{"1", 1}, {"2", 1}, {"3", 1}};
    tierce_get_many(space, ids, 3, (tierce_value[3]){0}, (int[3]){0});
}

static int load_from_a_batch(tierce_load *load, const char *id, size_t id_len, void *inner) {
    (void)id, (void)id_len;
    return throws(get_a_batch, inner) ? tierce_load_absent(load) : tierce_load_fail(load, "none");
}

static void an_exception_from_an_inner_loader_gives_up_the_rest_of_its_batch(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->space.load = load_by_throwing;
    f->space.load_many = NULL;
    struct node *a = node_open(f);
    tierce_space *inner = space_open(f, a, "inner");
    tierce_value value = {0};
    assert_result(tierce_get_with(a->space, BYTES("1"), load_from_a_batch, inner, &value),
                  TIERCE_ABSENT);
    tierce_value_free(&value);
    assert_int_equal(stats(a).flights, 0);
    assert_ok(node_close(a));
}

static void view_by_throwing(const tierce_value *value, void *user) {
    (void)value, (void)user;
    throw_exception();
}

static void view_with_a_viewer_that_throws(void *space) {
    tierce_view(space, BYTES("1"), view_by_throwing, NULL);
}

static void call_back_by_throwing(const tierce_reply *reply, void *calls) {
    (void)reply;
    ++*(int *)calls;
    throw_exception();
}

static void poll_queue(void *queue) {
    assert_int_equal(tierce_poll(queue), 0);
}

static void exceptions_from_viewers_and_callbacks_leave_nothing_behind(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    for (int i = 0; i < 100; i++)
        assert_true(throws(view_with_a_viewer_that_throws, a->space));

    int calls = 0;
    tierce_async async = {.queue = a->queue, .callback = call_back_by_throwing, .user = &calls};
    for (int i = 0; i < 3; i++)
        assert_result(tierce_get_async(a->space, BYTES("2"), &(tierce_value){0}, &async),
                      TIERCE_PENDING);
    for (int i = 1; i <= 3; i++) {
        EVENTUALLY(throws(poll_queue, a->queue));
        assert_int_equal(calls, i);
    }
    assert_ok(node_close(a));
}

struct update {
    tierce_space *space;
    const tierce_space_options *options;
};

static void *update_space(void *argument) {
    const struct update *update = argument;
    tierce_space_update(update->space, update->options);
    return NULL;
}

static void loads_are_shed_while_more_are_overdue_than_max_loads_allows(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    tierce_space_options options = f->space;
    options.load_many = NULL;
    options.load_timeout_ms = 50;
    tierce_space *space;
    assert_ok(tierce_space_open(&space, a->cache, "own", &options));
    f->origin->holds = 3;
    for (int i = 0; i < 3; i++)
        assert_result(get_in(space, numbered("", i).text).result, TIERCE_ETIMEDOUT);
    EVENTUALLY(stats(a).loads_overdue == 3);

    tierce_space_options lowered = options;
    lowered.max_loads = 1;
    lowered.load_timeout_ms = 2 * PATIENCE_MS;
    struct update update = {space, &lowered};
    uint64_t permits = stats(a).max_loads;
    pthread_t updater; /* which waits for the overdue loaders */
    assert_int_equal(pthread_create(&updater, NULL, update_space, &update), 0);
    EVENTUALLY(stats(a).max_loads < permits);
    assert_contains(get_in(space, "3").error, "overloaded");
    origin_release(f->origin);
    pthread_join(updater, NULL);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(an_id_may_lie_in_the_value_of_a_read_that_reloads_behind_it),
        CASE(the_ids_of_a_batch_may_lie_in_any_of_its_values),
        CASE(a_callback_may_close_its_queue_and_then_the_cache),
        CASE(the_reply_to_a_write_has_no_value),
        CASE(loads_that_outlive_their_cache_are_told_so),
        CASE(an_exception_from_a_loader_fails_its_load_and_reaches_the_caller),
        CASE(an_exception_from_an_inner_loader_gives_up_the_rest_of_its_batch),
        CASE(exceptions_from_viewers_and_callbacks_leave_nothing_behind),
        CASE(loads_are_shed_while_more_are_overdue_than_max_loads_allows),
    };
    return RUN_CASES(cases, argv);
}
