/* Real processes share a real redis-server through relays that delay and drop their
 * traffic. The oracle of the simulation judges what they saw. */
#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "lab/lab.h"
#include "oracle.h"

#include <cmocka.h>

enum { NODES = 4, READERS = 2, ROWS = 8, MOST_VERSIONS = 1 << 16, NAME = 32 };
enum { MAX_LAG_MS = 300, REDIS_TIMEOUT_MS = 200, SECOND_DELETE_MS = 200, PATIENCE_MS = 60000 };

/* The origin, and what the test and its nodes tell each other. */
struct shared {
    struct row {
        _Atomic int64_t version;
        int64_t begin[MOST_VERSIONS], end[MOST_VERSIONS];
    } rows[ROWS];
    struct progress {
        char url[64];
        _Atomic int64_t reads, writes, confirmed_at;
    } nodes[NODES];
    atomic_bool started, stopped;
};

/* ---- A node ---- */

struct node {
    struct shared *shared;
    int index;
    FILE *events;
    tierce *cache;
    tierce_space *space;
    _Atomic uint64_t threads;
};

static const char *key_of(char name[NAME], int id) {
    snprintf(name, NAME, "order:%d", id);
    return name;
}

static const char *tag_of(int id) {
    return id % 2 ? "odd" : "even";
}

static void note(const struct node *node, struct event event) {
    event.node = node->index + 1;
    event.end = clock_now();
    event_print(node->events, &event);
}

static void dawdle(uint64_t number, int64_t most) {
    struct timespec pause = clock_timespec((int64_t)(number % (uint64_t)most));
    nanosleep(&pause, NULL);
}

static int load_row(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id_len;
    const struct node *node = user;
    char name[NAME];
    int row = id[0] - '0';
    struct event event = {.kind = EVENT_LOAD, .begin = clock_now(), .name = key_of(name, row)};
    event.deadline = event.begin + tierce_load_time_left_ms(load) * MILLISECOND;
    event.version = node->shared->rows[row].version;
    dawdle((uint64_t)event.begin * 31, 10 * MILLISECOND); /* which lets writes overtake it */
    note(node, event);
    tierce_load_tag(load, tag_of(row), strlen(tag_of(row)));
    return tierce_load_value(load, &event.version, sizeof event.version);
}

static void *read_rows(void *argument) {
    struct node *node = argument;
    uint64_t random = (uint64_t)node->index << 48 | ++node->threads << 40;
    tierce_value value = {0};
    for (char name[NAME]; !node->shared->stopped; dawdle(random_next(&random), 2 * MILLISECOND)) {
        int row = (int)(random_next(&random) % ROWS);
        struct event event = {.kind = EVENT_READ, .begin = clock_now(), .name = key_of(name, row)};
        event.result = tierce_get(node->space, strchr(name, ':') + 1, 1, &value);
        event.source = (int)value.source;
        event.stale = value.stale;
        if (event.result == TIERCE_OK)
            memcpy(&event.version, value.data, sizeof event.version);
        note(node, event);
        node->shared->nodes[node->index].reads++;
    }
    tierce_value_free(&value);
    return NULL;
}

static int64_t commit(struct row *row) {
    int64_t version = row->version + 1;
    row->end[version] = NEVER; /* should the process be killed here */
    row->begin[version] = clock_now();
    row->version = version;
    row->end[version] = clock_now();
    return version;
}

/* Each row has one writer. */
static void write_row(struct node *node, uint64_t *random) {
    int row = node->index + NODES * (int)(random_next(random) % (ROWS / NODES));
    uint64_t kind = random_next(random) % 20;
    char name[NAME], id = (char)('0' + row);
    const char *tag = tag_of(row);
    struct event event = {.kind = EVENT_INVALIDATE, .name = key_of(name, row)};
    event.version = commit(&node->shared->rows[row]);
    event.begin = clock_now();
    if (kind == 0) {
        event = (struct event){EVENT_CLEAR, .name = "order", .begin = event.begin};
        event.result = tierce_clear(node->space);
    } else if (kind < 3) {
        event = (struct event){EVENT_TAG, .name = tag, .begin = event.begin};
        event.result = tierce_invalidate_tag(node->cache, tag, strlen(tag));
    } else if (kind < 8) {
        event.kind = EVENT_SET;
        event.result = tierce_set(node->space, &id, 1, &event.version, sizeof event.version,
                                  TIERCE_SET_OPTIONS(.tags = &tag, .tag_count = 1));
    } else {
        event.result = tierce_invalidate(node->space, &id, 1);
    }
    note(node, event);
    node->shared->nodes[node->index].writes++;
}

/* On a busy machine Redis times out by itself too, so the node reports its own troubles. */
static void look_at_stats(struct node *node, tierce_snapshot *stats, int64_t since) {
    uint64_t failures = stats->redis_failures;
    int64_t begin = clock_now();
    tierce_stats(node->cache, stats);
    if (stats->redis_failures != failures || !stats->redis_up)
        note(node, (struct event){EVENT_FAULT, FAULT_REDIS, .begin = since});
    if (!stats->outbox_items)
        note(node, (struct event){EVENT_DRAINED, .begin = begin});
    note(node, (struct event){EVENT_MEMORY, .begin = begin, .bytes = (int64_t)stats->memory_bytes});
    if (stats->redis_up)
        node->shared->nodes[node->index].confirmed_at =
            begin - from_ms((int64_t)stats->unconfirmed_ms + 1);
}

static int run_node(struct node *node) {
    pthread_t readers[READERS];
    uint64_t random = (uint64_t)node->index << 48;
    while (!node->shared->started)
        lab_sleep_ms(1);
    if (tierce_open(&node->cache, TIERCE_OPTIONS(.redis = node->shared->nodes[node->index].url,
                                                 .max_lag_ms = MAX_LAG_MS,
                                                 .redis_timeout_ms = REDIS_TIMEOUT_MS)) ||
        tierce_space_open(&node->space, node->cache, "order",
                          TIERCE_SPACE_OPTIONS(.load = load_row, .user = node, .max_loads = 2,
                                               .second_delete_ms = SECOND_DELETE_MS)))
        return 1;
    for (int i = 0; i < READERS; i++)
        if (pthread_create(&readers[i], NULL, read_rows, node))
            return 1;
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    while (!node->shared->stopped) {
        int64_t since = clock_now();
        write_row(node, &random);
        dawdle(random_next(&random), 60 * MILLISECOND);
        look_at_stats(node, &stats, since);
    }
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    struct event flush = {EVENT_FLUSH, .begin = clock_now()};
    flush.result = tierce_flush(node->cache, PATIENCE_MS);
    note(node, flush);
    return tierce_close(node->cache) != TIERCE_OK || flush.result != TIERCE_OK;
}

/* ---- The test ---- */

struct fleet {
    struct shared *shared;
    struct history *history;
    struct lab_redis *redis;
    struct lab_relay *relays[NODES];
    FILE *events[NODES];
    pid_t pids[NODES]; /* 0 once it has ended */
};

static void note_fault(struct fleet *fleet, struct event fault) {
    fault.kind = EVENT_FAULT;
    fault.end = clock_now();
    history_add(fleet->history, &fault);
}

/* Until one node has made this many more writes and some reads, and the time has passed. */
static void let_work(struct fleet *fleet, int index, int64_t writes, int64_t at_least_ms) {
    const struct progress *node = &fleet->shared->nodes[index];
    int64_t begin = clock_now(), reads = node->reads + 20;
    for (writes += node->writes; node->writes < writes || node->reads < reads ||
                                 clock_now() < begin + from_ms(at_least_ms);)
        assert_true(lab_keep_waiting(begin + from_ms(PATIENCE_MS)));
}

static void await_confirmation(struct fleet *fleet) {
    int64_t begin = clock_now();
    for (int i = 0; i < NODES; i++)
        while (fleet->pids[i] && fleet->shared->nodes[i].confirmed_at <= begin)
            assert_true(lab_keep_waiting(begin + from_ms(PATIENCE_MS)));
}

static void spoil(struct fleet *fleet, int index, struct lab_rule rule, int64_t ms) {
    struct event fault = {.fault = FAULT_REDIS, .node = index + 1, .begin = clock_now()};
    lab_relay_set(fleet->relays[index], rule);
    let_work(fleet, index, 3, ms);
    lab_relay_set(fleet->relays[index], (struct lab_rule){0});
    await_confirmation(fleet);
    note_fault(fleet, fault);
}

static void pause_node(struct fleet *fleet, int index) {
    struct event fault = {.fault = FAULT_PAUSE, .node = index + 1, .begin = clock_now()};
    kill(fleet->pids[index], SIGSTOP);
    let_work(fleet, (index + 1) % NODES, 5, 2 * MAX_LAG_MS);
    kill(fleet->pids[index], SIGCONT);
    await_confirmation(fleet);
    note_fault(fleet, fault);
}

static void restart_from_an_old_snapshot(struct fleet *fleet) {
    struct event fault = {.fault = FAULT_LOST, .begin = clock_now()};
    assert_true(lab_redis_run(fleet->redis, "SAVE"));
    let_work(fleet, 0, 10, 0);
    fault.from = clock_now();
    assert_true(lab_redis_restart(fleet->redis));
    await_confirmation(fleet);
    fault.healed = clock_now();
    note_fault(fleet, fault);
}

static int reap(struct fleet *fleet, int index) {
    int status;
    assert_int_equal(waitpid(fleet->pids[index], &status, 0), fleet->pids[index]);
    fleet->pids[index] = 0;
    return status;
}

static void cause_faults(struct fleet *fleet) {
    spoil(fleet, 0, (struct lab_rule){.request_delay_ms = 40, .reply_delay_ms = 20}, 400);
    spoil(fleet, 1, (struct lab_rule){.requests = LAB_HOLD}, 4 * MAX_LAG_MS);
    spoil(fleet, 2, (struct lab_rule){.replies = LAB_DROP}, 4 * MAX_LAG_MS);
    spoil(fleet, 3, (struct lab_rule){.replies = LAB_DROP, .word = "XREAD"}, 400);
    pause_node(fleet, 1);
    restart_from_an_old_snapshot(fleet);

    struct event fault = {.fault = FAULT_REDIS, .begin = clock_now()};
    for (int i = 0; i < NODES; i++) {
        lab_relay_cut(fleet->relays[i], NULL);
        let_work(fleet, i, 2, 0);
    }
    assert_true(lab_redis_run(fleet->redis, "FLUSHALL"));
    lab_relay_set(fleet->relays[3], (struct lab_rule){.requests = LAB_DROP});
    let_work(fleet, 3, 2, 0);
    kill(fleet->pids[3], SIGKILL); /* with writes in its outbox */
    reap(fleet, 3);
    await_confirmation(fleet);
    note_fault(fleet, fault);
}

/* They are forked before this process has threads. */
static void fork_nodes(struct fleet *fleet) {
    for (int i = 0; i < NODES; i++) {
        assert_non_null(fleet->events[i] = tmpfile());
        setvbuf(fleet->events[i], NULL, _IOLBF, 0);
        fflush(NULL);
        if (!(fleet->pids[i] = fork())) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            _exit(run_node(&(struct node){fleet->shared, i, .events = fleet->events[i]}));
        }
        assert_true(fleet->pids[i] > 0);
    }
}

static struct judgement judge(struct fleet *fleet) {
    struct limits limits = limits_default();
    limits.max_lag_ms = MAX_LAG_MS;
    limits.redis_timeout_ms = REDIS_TIMEOUT_MS;
    limits.slack_ms = MAX_LAG_MS;
    limits.overrun_ms = PATIENCE_MS;
    struct space_rules rules = space_rules_default("order");
    rules.second_delete_ms = SECOND_DELETE_MS;
    rules.max_loads = 2;
    history_set_limits(fleet->history, &limits);
    history_add_space(fleet->history, &rules);
    for (int id = 0; id < ROWS; id++) {
        const struct row *row = &fleet->shared->rows[id];
        char name[NAME];
        for (int64_t version = 1; version <= row->version; version++)
            history_add(fleet->history,
                        &(struct event){EVENT_COMMIT, .name = key_of(name, id), .tags = tag_of(id),
                                        .begin = row->begin[version], .end = row->end[version],
                                        .version = version});
    }
    for (int i = 0; i < NODES; i++) {
        rewind(fleet->events[i]);
        assert_true(history_read(fleet->history, fleet->events[i], stderr));
        fclose(fleet->events[i]);
    }
    return oracle_judge(fleet->history, stderr);
}

static void real_processes_keep_the_promises_through_a_faulty_relay(void **state) {
    (void)state;
    struct fleet fleet = {.shared = mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    assert_true(fleet.shared != MAP_FAILED);
    for (int id = 0; id < ROWS; id++)
        fleet.shared->rows[id].version = 1;
    fork_nodes(&fleet);
    fleet.history = history_new();
    assert_non_null(fleet.redis = lab_redis_open(NULL));
    for (int i = 0; i < NODES; i++) {
        assert_non_null(fleet.relays[i] = lab_relay_open(fleet.redis->port.number));
        snprintf(fleet.shared->nodes[i].url, sizeof fleet.shared->nodes[i].url, "%s",
                 lab_relay_url(fleet.relays[i]));
    }
    fleet.shared->started = true;
    await_confirmation(&fleet);
    let_work(&fleet, 0, 20, 0);
    cause_faults(&fleet);
    let_work(&fleet, 0, 20, 3 * MAX_LAG_MS);
    fleet.shared->stopped = true;
    for (int i = 0; i < NODES; i++) {
        if (fleet.pids[i])
            assert_int_equal(reap(&fleet, i), 0);
        lab_relay_close(fleet.relays[i]);
    }
    lab_redis_close(fleet.redis);

    struct judgement judgement = judge(&fleet);
    print_message("%zu answers, %zu of them after writes\n", judgement.answers,
                  judgement.answers_after_writes);
    history_free(fleet.history);
    munmap(fleet.shared, sizeof *fleet.shared);
    assert_int_equal(judgement.violations, 0);
    assert_true(judgement.answers_after_writes >= 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_processes_keep_the_promises_through_a_faulty_relay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
