/* Open-loop traffic: each read is due at a fixed time, however the earlier ones fared. */
#include "drill/node.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "drill/database.h"

enum { SAMPLE_EVERY_MS = 5, STACK_BYTES = 1 << 20 };

void node_meet(struct node *node) {
    int64_t cues = node->stage->cues;
    node->stage->arrivals++;
    while (node->stage->cues == cues)
        lab_sleep_ms(2);
}

void node_note_life(struct node *node, int64_t age_ms, int64_t left_ms) {
    struct stage *stage = node->stage;
    if (stage->start)
        return;
    counter_lower(&stage->first_expiry, clock_now() + from_ms(left_ms));
    int64_t step = (age_ms + left_ms) * LIFETIME_STEPS / plan_ttl_ms(node->plan);
    stage->lifetimes[min_i64(max_i64(step, 0), LIFETIME_STEPS)]++;
}

/* A stale copy is at hand at once under logical expiry, and else only after soft_timeout. */
static bool waited_for_query(const struct caller *caller, int64_t began, int64_t ended) {
    const struct node *node = caller->node;
    if (caller->value.stale)
        return node->plan->space.stale_while_refresh_ms <= 0;
    int64_t query_end = node->stage->first_query_end;
    return caller->value.source != TIERCE_SOURCE_L1 && began < query_end && query_end <= ended;
}

static void read_and_count(struct caller *caller, struct read read, int64_t since) {
    struct stage *stage = caller->node->stage;
    struct tally *tally = caller->node->tally;
    bool troubled = stage->troubled;
    int64_t began = clock_now();
    int result = stage->client->read(caller, read);
    int64_t ended = clock_now();
    int64_t latency = ended - min_i64(since, began);
    latency_add(&stage->latency, latency);
    if (!read.related)
        latency_add(&stage->healthy_latency[troubled], latency);
    counter_raise(&tally->longest_call, ended - began);

    bool real = read.id <= stage->plan->rows;
    tally->real_reads += real;
    if (result == TIERCE_ESHED) {
        tally->shed[read.related]++;
        counter_lower(&tally->first_shed[read.related], ended);
    }
    if (result < 0) {
        tally->errors++;
        tally->related_errors += read.related;
    } else if (result == TIERCE_ABSENT) {
        tally->wrong += real;
    } else {
        tally->wrong += !real || !database_row_matches(&caller->value, read.id);
        tally->stale += caller->value.stale;
        tally->real_l1_hits += caller->value.source == TIERCE_SOURCE_L1;
        tally->waited += waited_for_query(caller, began, ended);
    }
}

static void *call(void *user) {
    struct caller *caller = user;
    struct node *node = caller->node;
    const struct plan *plan = node->plan;
    for (int64_t read; (read = node->next_read++ * NODES + node->index) < plan->reads;) {
        int64_t due = node->stage->start + read * SECOND / plan->rate;
        /* Waiting for a free thread counts as latency. A thread's late waking does not. */
        bool overdue = clock_now() >= due;
        if (!overdue)
            lab_sleep_until(due);
        read_and_count(caller, plan->pick(plan, read), overdue ? due : NEVER);
    }
    tierce_value_free(&caller->value);
    node->threads_running--;
    return NULL;
}

static void sample(struct node *node) {
    if (node->stage->client->sample)
        node->stage->client->sample(node);
}

/* Makes the writes that have come due since the last call. */
static void write_busy_row(struct node *node) {
    int64_t rate = node->plan->trouble.writes_a_second;
    int64_t due = (clock_now() - node->stage->start) * rate / SECOND;
    for (; node->index == 0 && node->writes < due; node->writes++)
        if (node->stage->troubled)
            node->stage->client->invalidate(node, (struct read){BUSY_ROW, .related = true});
}

static bool send_traffic(struct node *node) {
    struct caller callers[THREADS];
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sample(node);
    int started = 0;
    for (; started < THREADS; started++) {
        callers[started] = (struct caller){.node = node, .index = started};
        if (pthread_create(&threads[started], &attributes, call, &callers[started]))
            break;
        node->threads_running++;
    }
    pthread_attr_destroy(&attributes);
    for (bool running = true; running; sample(node)) {
        lab_sleep_ms(SAMPLE_EVERY_MS);
        write_busy_row(node);
        running = node->threads_running > 0;
    }
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    return started == THREADS || !tierce__fail(TIERCE_ESYSTEM, "cannot start %d threads", THREADS);
}

static bool play(struct node *node) {
    const struct plan *plan = node->plan;
    const struct client *client = node->stage->client;
    node_meet(node);
    if (!client->open(node))
        return false;
    node_meet(node);
    if (!(plan->warm_everywhere ? client->warm(node, 1, plan->warm_keys, 1)
                                : client->warm(node, 1 + node->index, plan->warm_keys, NODES)))
        return false;
    node_meet(node);
    if (!send_traffic(node))
        return false;
    node_meet(node);
    return client != &tierce_client || !plan->follow_up || plan->follow_up(node);
}

int node_run(struct stage *stage, int index) {
    signal(SIGPIPE, SIG_IGN); /* hiredis raises it for the plain client */
    struct node node = {
        .index = index, .stage = stage, .plan = stage->plan, .tally = &stage->tallies[index]};
    bool done = play(&node);
    if (!done && !atomic_flag_test_and_set(&stage->failed))
        snprintf(stage->failure, sizeof stage->failure, "%s", tierce_error());
    stage->client->close(&node);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
