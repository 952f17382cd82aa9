/* Steady reads and writes, written down for the oracle. */
#include "base/hash.h"
#include "topology.h"

#define NODES 3
#define MAX_LAG_MS 800
#define SLACK_MS 300

struct traffic {
    struct fixture *f;
    pthread_mutex_t mutex;
    struct history *history;
    struct call *threads[2 * NODES];
    atomic_int reads[NODES], writes[NODES], failed_reads;
    atomic_bool writing;
    struct event fault;
};

/* One for the program, since its threads outlive a case that fails. */
static struct traffic the_traffic;

static void note(struct event event, const char *id) {
    struct text key = text_of("order:%s", id);
    if (*id)
        event.name = key.text;
    event.end = clock_now();
    pthread_mutex_lock(&the_traffic.mutex);
    history_add(the_traffic.history, &event);
    pthread_mutex_unlock(&the_traffic.mutex);
}

static int index_of(const struct node *node) {
    return (int)(node - the_traffic.f->nodes);
}

static void *read_steadily(void *argument) {
    struct traffic *traffic = &the_traffic;
    struct node *node = ((struct call *)argument)->node;
    for (int turn = 0; !traffic->f->ending; turn++) {
        struct id id = numbered("", turn % TRAFFIC_KEYS);
        int64_t begin = clock_now();
        struct answer answer = get(node, id.text);
        note((struct event){.kind = EVENT_READ,
                            .node = index_of(node) + 1,
                            .begin = begin,
                            .result = answer.result,
                            .version = answer.version,
                            .source = (int)answer.source,
                            .stale = answer.stale},
             id.text);
        if (answer.result != TIERCE_OK && !traffic->failed_reads++)
            print_error("a read failed: %s\n", answer.error);
        traffic->reads[index_of(node)]++;
        if (turn % 2)
            lab_sleep_ms(1);
    }
    return NULL;
}

static void write_once(struct node *node, const char *id, uint64_t dice) {
    struct event event = {.kind = EVENT_COMMIT, .begin = clock_now(), .tags = TAG};
    event.version = ++origin_row(the_traffic.f->origin, id)->version;
    note(event, id);

    event = (struct event){.kind = EVENT_INVALIDATE,
                           .node = index_of(node) + 1,
                           .begin = clock_now(),
                           .version = event.version};
    if (dice % 4) {
        event.result = tierce_invalidate(node->space, BYTES(id));
    } else {
        struct text value = text_of("%s=v%d", id, (int)event.version);
        event.kind = EVENT_SET;
        event.result =
            tierce_set(node->space, BYTES(id), BYTES(value.text),
                       TIERCE_SET_OPTIONS(.tags = (const char *[]){TAG}, .tag_count = 1));
    }
    note(event, id);
}

/* Most keys change seldom, or the next write would hide an old value before it is overdue. */
static void *write_steadily(void *argument) {
    struct traffic *traffic = &the_traffic;
    struct node *node = ((struct call *)argument)->node;
    uint64_t seed = (uint64_t)index_of(node) << 32;
    while (traffic->writing && !traffic->f->ending) {
        uint64_t dice = random_next(&seed);
        int rank = (int)(dice % 8 ? dice / 8 % 2 : dice / 8 % (TRAFFIC_KEYS / NODES));
        write_once(node, numbered("", rank * NODES + index_of(node)).text, dice >> 32);
        traffic->writes[index_of(node)]++;
        lab_sleep_ms(10);
    }
    return NULL;
}

static void describe_setting(struct fixture *f, struct history *history) {
    struct limits limits = limits_default();
    limits.max_lag_ms = f->cache.max_lag_ms = MAX_LAG_MS;
    limits.redis_timeout_ms = f->cache.redis_timeout_ms = 200;
    limits.slack_ms = SLACK_MS;
    history_set_limits(history, &limits);
    struct space_rules rules = space_rules_default("order");
    rules.second_delete_ms = 0;
    rules.load_timeout_ms = f->guard.load_timeout_ms = 5000;
    history_add_space(history, &rules);
    f->origin->tag = TAG;
    for (int i = 0; i < TRAFFIC_KEYS; i++)
        history_add(history, &(struct event){.kind = EVENT_COMMIT,
                                             .name = text_of("order:%d", i).text,
                                             .version = 1,
                                             .tags = TAG});
}

struct traffic *traffic_start(struct fixture *f) {
    struct traffic *traffic = &the_traffic;
    if (traffic->history)
        history_free(traffic->history);
    *traffic = (struct traffic){
        .f = f, .mutex = PTHREAD_MUTEX_INITIALIZER, .history = history_new(), .writing = true};
    describe_setting(f, traffic->history);
    assert_int_equal(f->node_count, 0);
    /* A lease that was lost with its connection would hold readers for all of load_timeout. */
    f->space.soft_timeout_ms = 0;
    for (int i = 0; i < NODES; i++) {
        /* The first node keeps looking at L2, and the others rely on the log. */
        f->space.l1_ttl_ms = i ? 0 : 50;
        struct node *node = node_open(f);
        traffic->threads[i] = call_in_thread(f, node, "", read_steadily);
        traffic->threads[NODES + i] = call_in_thread(f, node, "", write_steadily);
    }
    traffic_run(traffic, 200);
    return traffic;
}

void traffic_run(struct traffic *traffic, int64_t ms) {
    int reads[NODES], writes[NODES];
    for (int i = 0; i < NODES; i++) {
        reads[i] = traffic->reads[i];
        writes[i] = traffic->writes[i];
    }
    lab_sleep_ms(ms);
    for (int i = 0; i < NODES; i++)
        EVENTUALLY(traffic->reads[i] > reads[i] + TRAFFIC_KEYS &&
                   (traffic->writes[i] > writes[i] || !traffic->writing));
}

void traffic_expect(struct traffic *traffic, enum fault_kind fault) {
    traffic->fault = (struct event){.kind = EVENT_FAULT, .fault = fault, .begin = clock_now()};
}

static bool flushed(struct node *node) {
    struct event event = {.kind = EVENT_FLUSH, .node = index_of(node) + 1, .begin = clock_now()};
    event.result = tierce_flush(node->cache, 100);
    note(event, "");
    return event.result == TIERCE_OK;
}

void traffic_settle(struct traffic *traffic) {
    /* After max_lag, no node is connected on the strength of what it heard before. */
    traffic_run(traffic, MAX_LAG_MS);
    for (struct node *node = traffic->f->nodes; node < traffic->f->nodes + NODES; node++)
        EVENTUALLY(node_connected(node) && flushed(node));
    traffic->fault.healed = traffic->fault.fault == FAULT_LOST ? clock_now() : 0;
    if (traffic->fault.begin)
        note(traffic->fault, "");
    traffic->fault = (struct event){0};
}

void traffic_finish(struct traffic *traffic) {
    traffic_settle(traffic);
    traffic->writing = false;
    traffic_run(traffic, MAX_LAG_MS + SLACK_MS);
    traffic_run(traffic, 0);
    traffic->f->ending = true;
    for (int i = 0; i < 2 * NODES; i++)
        finish(traffic->threads[i]);
    struct judgement judgement = oracle_judge(traffic->history, stderr);
    assert_int_equal(judgement.violations, 0);
    assert_true(judgement.answers_after_writes > TRAFFIC_KEYS);
    assert_int_equal(traffic->failed_reads, 0);
    assert_true(stats(&traffic->f->nodes[0]).l2_hits > 0);
}
