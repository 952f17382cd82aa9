/* The fixture's ways to read, and to judge an answer. */
#include "fixture.h"

#include <poll.h>

#define BATCH 100

struct answer answer_of(int result, const tierce_value *value, const char *id) {
    struct answer answer = {.result = result, .version = -1};
    if (result < 0)
        snprintf(answer.error, sizeof answer.error, "%s", tierce_error());
    if (result != TIERCE_OK && result != TIERCE_ABSENT)
        return answer;
    answer.version = result == TIERCE_OK ? version_in(value, id) : 0;
    answer.source = value->source;
    answer.stale = value->stale;
    answer.size = value->size;
    answer.ttl_ms = value->ttl_ms;
    return answer;
}

struct answer get_in(tierce_space *space, const char *id) {
    tierce_value value = {0};
    struct answer answer = answer_of(tierce_get(space, BYTES(id), &value), &value, id);
    tierce_value_free(&value);
    return answer;
}

struct answer get(struct node *node, const char *id) {
    return get_in(node->space, id);
}

void check_answer(struct answer answer, int version, int source, bool stale, const char *file,
                  int line) {
    if (answer.version == version && answer.stale == stale &&
        (source == ANY_SOURCE || source == (int)answer.source))
        return;
    print_error("wanted %s v%d from %s; got %s %s v%d from %s %s\n", stale ? "stale" : "fresh",
                version, source == ANY_SOURCE ? "anywhere" : tierce_source_name(source),
                tierce_result_name(answer.result), answer.stale ? "stale" : "fresh", answer.version,
                tierce_source_name(answer.source), answer.error);
    _fail(file, line);
}

void check_turns(struct node *node, const char *id, int version, int64_t bound_ms, const char *file,
                 int line) {
    int64_t bound = clock_now() + from_ms(bound_ms);
    for (;;) {
        bool late = clock_now() > bound;
        struct answer answer = get(node, id);
        bool fresh = answer.result >= 0 && !answer.stale;
        if ((fresh && (late || answer.version == version)) ||
            !lab_keep_waiting(bound + from_ms(PATIENCE_MS))) {
            check_answer(answer, version, ANY_SOURCE, false, file, line);
            return;
        }
    }
}

void cache_in_both_levels(struct node *node, const char *id) {
    assert_true(get(node, id).version >= 0);
    EVENTUALLY(inspect(node, id).l2.fresh && !inspect(node, id).loading);
}

struct tally read_range(struct node *node, const char *prefix, int count) {
    struct tally tally = {0};
    struct id names[BATCH];
    tierce_id ids[BATCH];
    tierce_value values[BATCH] = {0};
    int results[BATCH];
    for (int first = 0; first < count; first += BATCH) {
        int size = (int)min_i64(BATCH, count - first);
        for (int i = 0; i < size; i++) {
            names[i] = numbered(prefix, first + i);
            ids[i] = (tierce_id){BYTES(names[i].text)};
        }
        tierce_get_many(node->space, ids, (size_t)size, values, results);
        for (int i = 0; i < size; i++) {
            if (results[i] < 0) {
                tally.errors++;
                continue;
            }
            tally.from[values[i].source]++;
            tally.stale += values[i].stale;
            tally.wrong += results[i] == TIERCE_OK && version_in(&values[i], names[i].text) < 1;
        }
    }
    for (int i = 0; i < BATCH; i++)
        tierce_value_free(&values[i]);
    return tally;
}

static void on_reply(const tierce_reply *reply, void *user) {
    struct call *call = user;
    call->answer = answer_of(reply->result, &reply->value, call->id.text);
    if (reply->result < 0)
        snprintf(call->answer.error, sizeof call->answer.error, "%s", reply->error);
    call->load = reply->load;
    call->endings++;
}

struct call *call_new(struct fixture *f, struct node *node, const char *id) {
    struct call *call = calloc(1, sizeof *call);
    if (!call)
        abort();
    call->node = node;
    call->async = (tierce_async){.queue = node->queue, .callback = on_reply, .user = call};
    snprintf(call->id.text, sizeof call->id.text, "%s", id);
    list_append(&f->calls, &call->in_fixture);
    return call;
}

struct call *call_in_thread(struct fixture *f, struct node *node, const char *id,
                            void *(*run)(void *call)) {
    struct call *call = call_new(f, node, id);
    assert_int_equal(pthread_create(&call->thread, NULL, run, call), 0);
    call->has_thread = true;
    return call;
}

static void *run_get(void *argument) {
    struct call *call = argument;
    call->answer = get(call->node, call->id.text);
    return NULL;
}

struct call *get_in_thread(struct fixture *f, struct node *node, const char *id) {
    return call_in_thread(f, node, id, run_get);
}

struct call *get_async(struct fixture *f, struct node *node, const char *id) {
    struct call *call = call_new(f, node, id);
    tierce_value hit = {0};
    int result = tierce_get_async(node->space, BYTES(id), &hit, &call->async);
    if (result != TIERCE_PENDING) {
        call->answer = answer_of(result, &hit, id);
        call->endings++;
    }
    tierce_value_free(&hit);
    assert_true(tierce_poll(node->queue) >= 0);
    return call;
}

struct answer finish(struct call *call) {
    if (call->has_thread) {
        struct timespec give_up = clock_timespec(clock_read(CLOCK_REALTIME) + from_ms(PATIENCE_MS));
        assert_int_equal(pthread_timedjoin_np(call->thread, NULL, &give_up), 0);
        call->has_thread = false;
        call->endings++;
    }
    while (!call->endings) {
        struct pollfd ready = {.fd = tierce_queue_fd(call->node->queue), .events = POLLIN};
        assert_int_equal(poll(&ready, 1, PATIENCE_MS), 1);
        assert_true(tierce_poll(call->node->queue) >= 0);
    }
    assert_int_equal(call->endings, 1);
    return call->answer;
}

struct call *get_held(struct fixture *f, struct node *node, const char *id) {
    int held = f->origin->held;
    origin_row(f->origin, id)->holds = 1;
    struct call *call = get_in_thread(f, node, id);
    EVENTUALLY(f->origin->held > held);
    return call;
}

void assert_shared_through(struct fixture *f, const char *url) {
    f->cache.redis = url;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_from(get(b, "1"), 1, TIERCE_SOURCE_L2);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_int_equal(stats(a).redis_failures + stats(b).redis_failures, 0);
}

void assert_problem(struct fixture *f, const char *url, const char *named) {
    f->cache.redis = url;
    struct node *node = node_start(f, NULL);
    int64_t deadline = clock_now() + from_ms(PATIENCE_MS);
    tierce_shard_info info;
    do
        info = shard_info(node, 0);
    while (!strcasestr(info.problem, named) && lab_keep_waiting(deadline));
    assert_contains(info.problem, named);
    EVENTUALLY(node_logged(node, named));
    assert_false(node_connected(node));
    assert_from(get(node, "cold"), 1, TIERCE_SOURCE_ORIGIN);
    assert_false(node_logged(node, "hunter2"));
    assert_null(strstr(info.problem, "hunter2"));
}
