/* Unbroken streams of async L2 reads, for which a queue reads Redis's socket itself. */
#include "fixture.h"

#include <poll.h>

#define KEYS 2000
#define IN_FLIGHT 64

struct stream {
    struct node *node;
    tierce_queue *queue;
    tierce_value hit;
    int started, wrong, loaded;
    struct slot {
        struct stream *stream;
        struct id id;
    } slots[IN_FLIGHT];
};

static void start_read(struct slot *slot);

static void on_reply(const tierce_reply *reply, void *user) {
    struct slot *slot = user;
    if (reply->result == TIERCE_ECANCELED)
        return;
    slot->stream->wrong += version_in(&reply->value, slot->id.text) != 1;
    slot->stream->loaded += reply->value.source == TIERCE_SOURCE_ORIGIN;
    start_read(slot);
}

static void start_read(struct slot *slot) {
    struct stream *stream = slot->stream;
    tierce_async async = {.queue = stream->queue, .callback = on_reply, .user = slot};
    int result;
    do {
        slot->id = numbered("", stream->started++ % KEYS);
        result = tierce_get_async(stream->node->space, BYTES(slot->id.text), &stream->hit, &async);
    } while (result == TIERCE_OK);
    stream->wrong += result != TIERCE_PENDING;
}

static void stream_open(struct stream *stream, struct node *node, int in_flight) {
    *stream = (struct stream){.node = node};
    if (tierce_queue_open(&stream->queue, node->cache) != TIERCE_OK)
        abort();
    for (int i = 0; i < in_flight; i++) {
        stream->slots[i].stream = stream;
        start_read(&stream->slots[i]);
    }
}

static void stream_run(struct stream *stream, int reads) {
    struct pollfd ready = {.fd = tierce_queue_fd(stream->queue), .events = POLLIN};
    for (int goal = stream->started + reads; stream->started < goal && !stream->wrong;)
        stream->wrong += poll(&ready, 1, PATIENCE_MS) != 1 || tierce_poll(stream->queue) < 0;
}

static void stream_close(struct stream *stream) {
    tierce_queue_close(stream->queue);
    tierce_value_free(&stream->hit);
}

/* Records of several sizes, so that replies end anywhere in a read from the socket. */
static struct node *node_over_full_l2(struct fixture *f) {
    struct node *filler = node_open(f);
    for (int count = 5, size = 50000; count <= KEYS; count *= 20, size /= 20) {
        f->origin->value_size = size;
        assert_int_equal(read_range(filler, "", count).errors, 0);
    }
    assert_ok(tierce_invalidate(filler->space, BYTES("behind the fills")));
    f->cache.max_entries = 16;
    return node_open(f);
}

static void a_stream_that_stops_polling_holds_up_nobody(void **state) {
    struct fixture *f = *state;
    struct node *a = node_over_full_l2(f);
    static struct stream stream;
    stream_open(&stream, a, 8);
    for (int round = 0; round < 10; round++) {
        stream_run(&stream, 1000);
        assert_fresh(get(a, stream.slots[0].id.text), 1);
        assert_ok(tierce_invalidate(a->space, BYTES("other")));
    }
    stream_run(&stream, 1000);
    stream_close(&stream);
    assert_int_equal(stream.wrong + stream.loaded, 0);
    assert_ok(tierce_invalidate(a->space, BYTES("other")));
    assert_int_equal(stats(a).redis_failures, 0);
}

static void *stream_in_bursts(void *argument) {
    struct call *call = argument;
    for (int burst = 0; burst < sized(8, 40); burst++) {
        struct stream stream;
        /* Under a sanitizer, only small batches leave no pause between polls. */
        stream_open(&stream, call->node, burst % 4 ? 8 : IN_FLIGHT);
        stream_run(&stream, 2000);
        stream_close(&stream);
        call->answer.result += stream.wrong;
    }
    call->endings++;
    return NULL;
}

static void streams_on_two_threads_survive_lost_connections(void **state) {
    struct fixture *f = *state;
    struct node *a = node_over_full_l2(f);
    struct call *first = call_in_thread(f, a, "", stream_in_bursts);
    struct call *second = call_in_thread(f, a, "", stream_in_bursts);
    while (!first->endings || !second->endings) {
        assert_true(lab_redis_run(f->redis, "CLIENT KILL TYPE normal"));
        lab_sleep_ms(40);
        assert_fresh(get(a, "7"), 1);
    }
    assert_int_equal(first->answer.result + second->answer.result, 0);
    EVENTUALLY(tierce_invalidate(a->space, BYTES("other")) == TIERCE_OK);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_stream_that_stops_polling_holds_up_nobody),
        CASE(streams_on_two_threads_survive_lost_connections),
    };
    return RUN_CASES(cases, argv);
}
