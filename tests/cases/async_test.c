/* The async API: answers inline or exactly one callback, inside tierce_poll. */
#include "fixture.h"

#include <poll.h>

static struct answer await(struct call *call, int result) {
    assert_result(result, TIERCE_PENDING);
    assert_int_equal(call->endings, 0);
    return finish(call);
}

static void a_hit_answers_inline_and_a_miss_through_the_descriptor(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    tierce_value hit = {0};
    struct call *miss = call_new(f, a, "1"), *unused = call_new(f, a, "1");
    assert_from(await(miss, tierce_get_async(a->space, BYTES("1"), &hit, &miss->async)), 1,
                TIERCE_SOURCE_ORIGIN);
    int result = tierce_get_async(a->space, BYTES("1"), &hit, &unused->async);
    assert_from(answer_of(result, &hit, "1"), 1, TIERCE_SOURCE_L1);
    assert_int_equal(tierce_poll(a->queue), 0);
    assert_int_equal(unused->endings, 0);
    tierce_value_free(&hit);

    assert_from(finish(get_async(f, b, "1")), 1, TIERCE_SOURCE_L2);
    assert_fresh(finish(get_async(f, b, "missing")), 0);
    f->origin->failures = 1;
    assert_contains(finish(get_async(f, b, "2")).error, "the database is broken");

    struct pollfd ready = {.fd = tierce_queue_fd(b->queue), .events = POLLIN};
    EVENTUALLY(tierce_poll(b->queue) == 0 && poll(&ready, 1, 0) == 0);
}

static void an_async_peek_misses_and_an_async_fetch_hands_over_the_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    tierce_value hit = {0};
    struct call *peek = call_new(f, a, "1"), *fetch = call_new(f, a, "1");
    assert_result(await(peek, tierce_peek_async(a->space, BYTES("1"), &hit, &peek->async)).result,
                  TIERCE_MISS);
    assert_result(
        await(fetch, tierce_fetch_async(a->space, BYTES("1"), &hit, &fetch->async)).result,
        TIERCE_LOAD);
    assert_ok(tierce_load_value(fetch->load, BYTES("1=v5")));
    assert_from(get(a, "1"), 5, TIERCE_SOURCE_L1);
}

static void an_async_read_ends_by_its_own_deadline(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->origin->holds = 1;
    struct call *call = call_new(f, a, "1");
    call->async.timeout_ms = 30;
    assert_result(
        await(call, tierce_get_async(a->space, BYTES("1"), &(tierce_value){0}, &call->async))
            .result,
        TIERCE_ETIMEDOUT);
    EVENTUALLY(f->origin->held);
}

static int write_async(struct call *call, int form) {
    struct node *node = call->node;
    switch (form) {
    case 0:
        return tierce_invalidate_async(node->space, BYTES("1"), &call->async);
    case 1:
        return tierce_invalidate_tag_async(node->cache, BYTES(TAG), &call->async);
    case 2:
        return tierce_clear_async(node->space, &call->async);
    case 3:
        return tierce_clear_module_async(node->cache, "order", &call->async);
    default:
        return tierce_set_async(node->space, BYTES("1"), BYTES(call->id.text), NULL, &call->async);
    }
}

static void an_async_write_holds_here_at_once_and_even_if_cancelled(void **state) {
    struct fixture *f = *state;
    f->origin->tag = TAG;
    struct node *a = node_open(f), *b = node_open(f);
    int version = 1;
    for (int cancel = 0; cancel < 2; cancel++)
        for (int form = 0; form < 5; form++) {
            assert_ok(tierce_invalidate(a->space, BYTES("1")));
            assert_fresh(get(a, "1"), version);
            assert_fresh(get(b, "1"), version);
            commit(f, "1", ++version);
            struct call *call = call_new(f, a, numbered("1=v", version).text);
            assert_result(write_async(call, form), TIERCE_PENDING);
            assert_fresh(get(a, "1"), version);
            if (cancel)
                tierce_cancel(call->async.request);
            assert_result(finish(call).result, cancel ? TIERCE_ECANCELED : TIERCE_OK);
            assert_turns(b, "1", version, PATIENCE_MS);
        }
}

static void an_async_flush_waits_for_the_second_delete(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = 200;
    struct node *a = node_open(f);
    struct call *write = call_new(f, a, ""), *flush = call_new(f, a, "");
    int64_t began = clock_now();
    assert_result(write_async(write, 0), TIERCE_PENDING);
    assert_ok(await(flush, tierce_flush_async(a->cache, &flush->async)).result);
    assert_true(clock_now() - began >= 190 * MILLISECOND);
    assert_ok(finish(write).result);
}

static void a_cancelled_fetch_does_not_strand_the_load(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    for (int granted = 0; granted < 2; granted++) {
        struct call *call = call_new(f, a, numbered("", granted).text);
        assert_result(
            tierce_fetch_async(a->space, BYTES(call->id.text), &(tierce_value){0}, &call->async),
            TIERCE_PENDING);
        /* A blocking read on the side sends what is queued, and runs no callback. */
        EVENTUALLY(!granted || (get(a, "other").version == 1 && stats(a).loads_running == 1) ||
                   !inspect(a, call->id.text).loading);
        tierce_cancel(call->async.request);
        assert_result(finish(call).result, TIERCE_ECANCELED);
        assert_fresh(finish(get_in_thread(f, a, call->id.text)), 1);
    }
}

static void closing_a_queue_cancels_each_open_call_once(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    f->origin->holds = ALWAYS;
    struct call *calls[10];
    for (int i = 0; i < 10; i++)
        calls[i] = get_async(f, a, numbered("", i % 5).text);
    tierce_cancel(calls[0]->async.request);
    tierce_queue_close(a->queue);
    a->queue = NULL;
    for (int i = 0; i < 10; i++)
        assert_result(finish(calls[i]).result, TIERCE_ECANCELED);
    EVENTUALLY(f->origin->held == 5);
}

struct chain {
    struct node *node;
    tierce_async async;
    int done;
};

static void read_next(const tierce_reply *reply, void *user) {
    struct chain *chain = user;
    assert_int_equal(version_in(&reply->value, numbered("", chain->done).text), 1);
    if (++chain->done < 50)
        assert_result(tierce_get_async(chain->node->space, BYTES(numbered("", chain->done).text),
                                       &(tierce_value){0}, &chain->async),
                      TIERCE_PENDING);
}

static void a_callback_may_start_the_next_read(void **state) {
    struct node *a = node_open(*state);
    static struct chain chain;
    chain = (struct chain){.node = a,
                           .async = {.queue = a->queue, .callback = read_next, .user = &chain}};
    assert_result(tierce_get_async(a->space, BYTES("0"), &(tierce_value){0}, &chain.async),
                  TIERCE_PENDING);
    while (chain.done < 50) {
        struct pollfd ready = {.fd = tierce_queue_fd(a->queue), .events = POLLIN};
        assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
        assert_true(tierce_poll(a->queue) >= 0);
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_hit_answers_inline_and_a_miss_through_the_descriptor),
        CASE(an_async_peek_misses_and_an_async_fetch_hands_over_the_load),
        CASE(an_async_read_ends_by_its_own_deadline),
        CASE(an_async_write_holds_here_at_once_and_even_if_cancelled),
        CASE(an_async_flush_waits_for_the_second_delete),
        CASE(a_cancelled_fetch_does_not_strand_the_load),
        CASE(closing_a_queue_cancels_each_open_call_once),
        CASE(a_callback_may_start_the_next_read),
    };
    return RUN_CASES(cases, argv);
}
