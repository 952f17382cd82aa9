/* What every case starts from: a Redis of its own, a fake origin, and nodes on demand.
 * Only the test's own thread may call these, except where a comment says otherwise. */
#ifndef TIERCE_FIXTURE_H
#define TIERCE_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/list.h"
#include "lab/lab.h"
#include "origin.h"
#include "tierce.h"

/* How long a test waits for what must happen. The default lifetimes, max_lag and load_timeout are
 * longer, so that none of them can make a test pass by running out. */
#define PATIENCE_MS 20000

#define EVENTUALLY(condition)                                                                      \
    for (int64_t give_up = clock_now() + PATIENCE_MS * MILLISECOND; !(condition);)                 \
        if (!lab_keep_waiting(give_up))                                                            \
    fail_msg("never came true: %s", #condition)

#define assert_result(call, expected) check_result(call, expected, #call, __FILE__, __LINE__)
#define assert_ok(call) assert_result(call, TIERCE_OK)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
#define assert_refused(call, expected, part)                                                       \
    (assert_result(call, expected), assert_contains(tierce_error(), part))

void check_result(int result, int expected, const char *call, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

/* A string as the pointer and length that the API takes. */
#define BYTES(text) (text), strlen(text)

struct node {
    tierce *cache;
    tierce_origin *guard;
    tierce_space *space;
    tierce_queue *queue;
    struct lab_relay *relay;
    pthread_mutex_t log_mutex;
    char log[8192];
};

struct fixture {
    struct lab_redis *redis;
    struct fake_origin *origin;

    /* What the next node is opened with. */
    tierce_options cache;
    tierce_origin_options guard;
    tierce_space_options space;
    const char *space_name;

    struct node nodes[16];
    size_t node_count;
    struct list calls;
    atomic_bool ending; /* tells threads that loop to stop */
    struct lab_redis *servers[8];
    struct lab_relay *relays[8];
    struct lab_port ports[4];
    size_t server_count, relay_count, port_count;
    struct lab_cluster *cluster;
    pid_t children[4];
    size_t child_count;
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

#define CASE(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* A test program's argument is a pattern for the cases to run. */
#define RUN_CASES(cases, argv)                                                                     \
    (cmocka_set_test_filter((argv)[1]), cmocka_run_group_tests(cases, NULL, NULL))

/* `full` under TIERCE_TEST_ALL=1. */
int sized(int quick, int full);

void replace_redis(struct fixture *f, struct lab_redis_options options);

/* These last until the end of the case. */
struct lab_redis *another_redis(struct fixture *f, struct lab_redis_options options);
struct lab_relay *another_relay(struct fixture *f, int server_port);
int another_port(struct fixture *f);

/* The first two return once the node uses Redis, if it has one. */
struct node *node_open(struct fixture *f);
struct node *node_open_relayed(struct fixture *f);
struct node *node_start(struct fixture *f, struct lab_relay *relay); /* which may be NULL */
int node_close(struct node *node);
bool node_connected(struct node *node);
bool node_logged(struct node *node, const char *part);
tierce_snapshot stats(struct node *node);
tierce_shard_info shard_info(struct node *node, size_t index);
tierce_key_info inspect(struct node *node, const char *id);

/* Another space on the node's guard, with the fixture's options. */
tierce_space *space_open(struct fixture *f, struct node *node, const char *name);

/* For a node with a relay. */
void cut_off(struct node *node);
void reconnect(struct node *node);

/* Runs `story` on a node in a new process. Start children before any thread. */
pid_t child_start(struct fixture *f, bool (*story)(struct fixture *f, struct node *node));
bool child_succeeded(struct fixture *f, pid_t child);

/* ---- The origin's rows ---- */

struct id {
    char text[32];
};

struct id numbered(const char *prefix, int number);
void commit(struct fixture *f, const char *id, int version);
int loads_of(struct fixture *f, const char *id);

/* Three ways to void a value. The tag is TAG. */
enum voiding { BY_KEY, BY_TAG, BY_CLEAR, VOIDINGS };
#define TAG "customer:7"
int void_value(struct node *node, const char *id, enum voiding how);

/* ---- Reads ---- */

struct answer {
    int result;
    int version; /* 0 for an absent row, -1 for an error or another id's value */
    tierce_source source;
    bool stale;
    size_t size;
    int64_t ttl_ms;
    char error[ERROR_SIZE];
};

/* These three may be called from any thread. */
struct answer answer_of(int result, const tierce_value *value, const char *id);
struct answer get(struct node *node, const char *id);
struct answer get_in(tierce_space *space, const char *id);

#define ANY_SOURCE (-1)
#define assert_fresh(answer, version) assert_from(answer, version, ANY_SOURCE)
#define assert_from(answer, version, source)                                                       \
    check_answer(answer, version, source, false, __FILE__, __LINE__)
#define assert_stale(answer, version)                                                              \
    check_answer(answer, version, ANY_SOURCE, true, __FILE__, __LINE__)
void check_answer(struct answer answer, int version, int source, bool stale, const char *file,
                  int line);

/* Reads until `version` comes, fresh. No read begun after `bound_ms` may give another as fresh. */
#define assert_turns(node, id, version, bound_ms)                                                  \
    check_turns(node, id, version, bound_ms, __FILE__, __LINE__)
void check_turns(struct node *node, const char *id, int version, int64_t bound_ms, const char *file,
                 int line);

/* Reads `id`, and waits until Redis has it too. */
void cache_in_both_levels(struct node *node, const char *id);

/* Two new nodes share values and invalidations through `url`. */
void assert_shared_through(struct fixture *f, const char *url);

/* A new node reads without Redis, and names the cause but not the password "hunter2". */
void assert_problem(struct fixture *f, const char *url, const char *named);

/* Reads <prefix>0 to <prefix><count - 1> in batches, and counts the kinds of answer. */
struct tally {
    int from[TIERCE_SOURCE_FALLBACK + 1];
    int stale, errors, wrong;
};
struct tally read_range(struct node *node, const char *prefix, int count);

/* A call that goes on while the test does something else. The fixture frees it. */
struct call {
    struct list in_fixture;
    struct node *node;
    struct id id;
    tierce_async async;
    tierce_load *load;
    pthread_t thread;
    bool has_thread;
    atomic_int endings;
    struct answer answer;
};

/* A call whose `async` is ready for any function of the async API. */
struct call *call_new(struct fixture *f, struct node *node, const char *id);
struct call *call_in_thread(struct fixture *f, struct node *node, const char *id,
                            void *(*run)(void *call));
struct call *get_in_thread(struct fixture *f, struct node *node, const char *id);
/* On return the read has joined or started its flight. */
struct call *get_async(struct fixture *f, struct node *node, const char *id);
struct answer finish(struct call *call);

/* Starts a read whose load has read the row and now waits for origin_release. */
struct call *get_held(struct fixture *f, struct node *node, const char *id);

#endif
