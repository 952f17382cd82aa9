/* Every kind of call at once on two nodes, with connections being cut. Made for ThreadSanitizer. */
#include "fixture.h"

#include "base/hash.h"

#define KEYS 64
#define THREADS 8

static struct storm {
    struct fixture *f;
    atomic_int answers, violations;
    pthread_mutex_t writing[KEYS];
    atomic_int floors[2][KEYS]; /* for each node, the newest version that it has invalidated */
} storm;

struct reader {
    struct node *node;
    uint64_t seed;
    tierce_queue *queue;
    tierce_value value;
    int open_calls;
};

struct read {
    struct reader *reader;
    struct id id;
    int floor;
};

static atomic_int *floor_of(const struct node *node, int key) {
    return &storm.floors[node - storm.f->nodes][key];
}

static struct read begin_read(struct reader *reader) {
    int key = (int)(random_next(&reader->seed) % KEYS);
    return (struct read){reader, numbered("", key), *floor_of(reader->node, key)};
}

static void judge_value(const tierce_value *value, void *user) {
    const struct read *read = user;
    int version = version_in(value, read->id.text);
    storm.answers++;
    if (version >= read->floor)
        return;
    storm.violations++;
    fprintf(stderr, "%s is v%d from %s after v%d was invalidated\n", read->id.text, version,
            tierce_source_name(value->source), read->floor);
}

static void judge(int result, const tierce_value *value, struct read *read) {
    if (result == TIERCE_OK)
        judge_value(value, read);
}

static void on_reply(const tierce_reply *reply, void *user) {
    struct read *read = user;
    judge(reply->result, &reply->value, read);
    read->reader->open_calls--;
    free(read);
}

static void read_async(struct reader *reader, bool cancel) {
    struct read *read = malloc(sizeof *read);
    if (!read)
        abort();
    *read = begin_read(reader);
    tierce_async async = {.queue = reader->queue, .callback = on_reply, .user = read};
    int result =
        tierce_get_async(reader->node->space, BYTES(read->id.text), &reader->value, &async);
    if (result != TIERCE_PENDING) {
        judge(result, &reader->value, read);
        free(read);
        return;
    }
    reader->open_calls++;
    if (cancel)
        tierce_cancel(async.request);
}

static void read_batch(struct reader *reader) {
    struct read reads[4];
    tierce_id ids[4];
    tierce_value values[4] = {0};
    int results[4];
    for (int i = 0; i < 4; i++) {
        reads[i] = begin_read(reader);
        ids[i] = (tierce_id){BYTES(reads[i].id.text)};
    }
    tierce_get_many(reader->node->space, ids, 4, values, results);
    for (int i = 0; i < 4; i++) {
        judge(results[i], &values[i], &reads[i]);
        tierce_value_free(&values[i]);
    }
}

static void read_somehow(struct reader *reader, unsigned form) {
    tierce_space *space = reader->node->space;
    tierce_value *value = &reader->value;
    struct read read = begin_read(reader);
    const char *id = read.id.text;
    tierce_load *load;
    int result = TIERCE_MISS;
    if (form == 0)
        tierce_view(space, BYTES(id), judge_value, &read);
    else if (form == 1)
        result = tierce_peek(space, BYTES(id), value);
    else if (form == 2)
        result = tierce_get_with(space, BYTES(id), origin_load, storm.f->origin, value);
    else if (form == 3 && (result = tierce_fetch(space, BYTES(id), 0, value, &load)) == TIERCE_LOAD)
        origin_load(load, BYTES(id), storm.f->origin);
    else if (form == 4)
        result = tierce_get_within(space, BYTES(id), 1, value);
    else if (form == 5)
        read_batch(reader);
    else if (form == 6 || form == 7)
        read_async(reader, form == 7);
    else if (form > 7)
        result = tierce_get(space, BYTES(id), value);
    judge(result, value, &read);
}

static void write_somehow(struct reader *reader, unsigned form) {
    int key = (int)(random_next(&reader->seed) % KEYS);
    struct id id = numbered("", key);
    pthread_mutex_lock(&storm.writing[key]);
    int version = ++origin_row(storm.f->origin, id.text)->version;
    char text[64];
    snprintf(text, sizeof text, "%s=v%d", id.text, version);
    const tierce_set_options *tagged =
        TIERCE_SET_OPTIONS(.tags = (const char *[]){TAG}, .tag_count = 1);
    /* A set is a blind write, so only the node that owns a key may set it. */
    struct node *node = &storm.f->nodes[key % 2];
    int result = form < VOIDINGS ? void_value(node, id.text, form)
                 : form < 8      ? tierce_set(node->space, BYTES(id.text), BYTES(text), tagged)
                                 : tierce_invalidate(node->space, BYTES(id.text));
    if (result >= 0)
        *floor_of(node, key) = version;
    else
        storm.violations++;
    pthread_mutex_unlock(&storm.writing[key]);
}

static void *work(void *argument) {
    struct call *call = argument;
    struct reader reader = {.node = call->node, .seed = hash_bytes(BYTES(call->id.text), 0)};
    call->answer.result = tierce_queue_open(&reader.queue, call->node->cache);
    if (call->answer.result != TIERCE_OK)
        return NULL;
    while (!storm.f->ending) {
        uint64_t dice = random_next(&reader.seed);
        if (dice % 16 == 0)
            write_somehow(&reader, dice / 16 % 32);
        else
            read_somehow(&reader, dice / 16 % 12);
        tierce_poll(reader.queue);
    }
    tierce_queue_close(reader.queue);
    tierce_value_free(&reader.value);
    storm.violations += reader.open_calls != 0;
    return NULL;
}

static void meddle(struct fixture *f, struct node *node, int round) {
    f->space.origin = node->guard;
    f->space.ttl_ms = 20 + round % 50;
    assert_ok(tierce_space_update(node->space, &f->space));
    assert_ok(tierce_warm(node->space, &(tierce_id){BYTES("7")}, 1));
    assert_ok(tierce_set_mode(node->cache, round % 7 ? TIERCE_MODE_NORMAL : round % 4, 5));
    tierce_inspect(node->space, BYTES("7"), &TIERCE_INIT(tierce_key_info));
    assert_in_range(stats(node).loads_running, 0, 4);

    tierce_space *passing = space_open(f, node, "passing");
    get_in(passing, "1");
    assert_ok(tierce_space_close(passing));
    f->origin->failures = round % 3;
    if (node->relay && round % 16 == 15)
        lab_relay_cut(node->relay, round % 32 == 15 ? NULL : "XREAD");
}

static void run_storm(struct fixture *f, int64_t duration_ms) {
    storm = (struct storm){.f = f};
    for (int i = 0; i < KEYS; i++)
        pthread_mutex_init(&storm.writing[i], NULL);
    f->cache.max_entries = KEYS / 2;
    f->cache.redis_timeout_ms = f->guard.load_timeout_ms = 500;
    f->guard.max_loads = 4;
    f->guard.retries = 1;
    f->space.load_many = origin_load_many;
    f->space.second_delete_ms = f->space.stale_while_refresh_ms = f->space.soft_timeout_ms = 5;
    f->origin->tag = TAG;
    node_open(f);
    f->cache.redis ? node_open_relayed(f) : node_open(f);

    struct call *workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = call_in_thread(f, &f->nodes[i % 2], numbered("", i).text, work);
    int64_t end = clock_now() + from_ms(duration_ms);
    for (int round = 0; clock_now() < end || storm.answers < 1000; round++) {
        meddle(f, &f->nodes[round % 2], round);
        lab_sleep_ms(5);
    }
    f->ending = true;
    for (int i = 0; i < THREADS; i++)
        assert_ok(finish(workers[i]).result);
    assert_int_equal(storm.violations, 0);

    f->origin->failures = 0;
    for (struct node *node = f->nodes; node < f->nodes + 2; node++) {
        assert_ok(tierce_flush(node->cache, PATIENCE_MS));
        EVENTUALLY(stats(node).flights == 0 && stats(node).loads_running == 0);
        for (int key = 0; key < KEYS; key++) {
            struct id id = numbered("", key);
            assert_turns(node, id.text, origin_row(f->origin, id.text)->version, PATIENCE_MS);
        }
    }
}

static void every_call_at_once_keeps_the_promises(void **state) {
    run_storm(*state, sized(3000, 15000));
}

static void every_call_at_once_keeps_them_without_redis(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    run_storm(f, sized(1000, 5000));
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(every_call_at_once_keeps_the_promises),
        CASE(every_call_at_once_keeps_them_without_redis),
    };
    return RUN_CASES(cases, argv);
}
