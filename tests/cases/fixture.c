#include "fixture.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void check_result(int result, int expected, const char *call, const char *file, int line) {
    if (result == expected)
        return;
    print_error("%s gave %s, not %s (last error: %s)\n", call, tierce_result_name(result),
                tierce_result_name(expected), tierce_error());
    _fail(file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line) {
    if (strcasestr(text, part))
        return;
    print_error("\"%s\" does not contain \"%s\"\n", text, part);
    _fail(file, line);
}

int sized(int quick, int full) {
    const char *all = getenv("TIERCE_TEST_ALL");
    return all && strcmp(all, "1") == 0 ? full : quick;
}

struct lab_redis *another_redis(struct fixture *f, struct lab_redis_options options) {
    assert_true(f->server_count < COUNT_OF(f->servers));
    struct lab_redis *redis = f->servers[f->server_count++] = lab_redis_open(&options);
    if (!redis)
        fail_msg("%s", tierce_error());
    return redis;
}

struct lab_relay *another_relay(struct fixture *f, int server_port) {
    assert_true(f->relay_count < COUNT_OF(f->relays));
    struct lab_relay *relay = f->relays[f->relay_count++] = lab_relay_open(server_port);
    assert_non_null(relay);
    return relay;
}

int another_port(struct fixture *f) {
    assert_true(f->port_count < COUNT_OF(f->ports) && lab_port_reserve(&f->ports[f->port_count]));
    return f->ports[f->port_count++].number;
}

void replace_redis(struct fixture *f, struct lab_redis_options options) {
    f->redis = another_redis(f, options);
    f->cache.redis = f->redis->url;
}

int fixture_set_up(void **state) {
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f || !(f->origin = origin_open()))
        return -1;
    list_init(&f->calls);
    f->cache = *TIERCE_OPTIONS(.max_lag_ms = 60000, .redis_timeout_ms = 5000);
    f->guard = *TIERCE_ORIGIN_OPTIONS(.load_timeout_ms = 60000, .retries = TIERCE_OFF);
    /* A second delete would mend what the first one missed. */
    f->space = *TIERCE_SPACE_OPTIONS(.load = origin_load, .user = f->origin,
                                     .second_delete_ms = TIERCE_OFF, .soft_timeout_ms = TIERCE_OFF);
    f->space_name = "order";
    replace_redis(f, (struct lab_redis_options){0});
    return 0;
}

int fixture_tear_down(void **state) {
    struct fixture *f = *state;
    f->ending = true;
    while (f->child_count) {
        kill(f->children[0], SIGKILL);
        child_succeeded(f, f->children[0]);
    }
    f->origin->holds = 0;
    for (size_t i = 0; i < ORIGIN_ROWS; i++)
        f->origin->rows[i].holds = 0;
    origin_release(f->origin);
    for (struct list *at = f->calls.next; at != &f->calls; at = at->next) {
        struct call *call = CONTAINER_OF(at, struct call, in_fixture);
        if (call->has_thread)
            pthread_join(call->thread, NULL);
    }
    for (size_t i = 0; i < f->node_count; i++)
        node_close(&f->nodes[i]);
    for (struct list *at; (at = list_pop(&f->calls));)
        free(CONTAINER_OF(at, struct call, in_fixture));
    while (f->relay_count)
        lab_relay_close(f->relays[--f->relay_count]);
    while (f->server_count)
        lab_redis_close(f->servers[--f->server_count]);
    while (f->port_count)
        lab_port_release(&f->ports[--f->port_count]);
    lab_cluster_close(f->cluster);
    origin_close(f->origin);
    free(f);
    return 0;
}

static void keep_line(tierce_log_level level, const char *line, void *user) {
    struct node *node = user;
    if (getenv("TIERCE_TEST_LOG"))
        fprintf(stderr, "%p %d: %s\n", user, level, line);
    pthread_mutex_lock(&node->log_mutex);
    size_t used = strlen(node->log);
    snprintf(node->log + used, sizeof node->log - used, "%s\n", line);
    pthread_mutex_unlock(&node->log_mutex);
}

bool node_logged(struct node *node, const char *part) {
    pthread_mutex_lock(&node->log_mutex);
    bool found = strcasestr(node->log, part);
    pthread_mutex_unlock(&node->log_mutex);
    return found;
}

static int open_space(const struct fixture *f, struct node *node, const char *name,
                      tierce_space **space) {
    tierce_space_options options = f->space;
    options.origin = node->guard;
    return tierce_space_open(space, node->cache, name, &options);
}

tierce_space *space_open(struct fixture *f, struct node *node, const char *name) {
    tierce_space *space;
    assert_ok(open_space(f, node, name, &space));
    return space;
}

static int open_parts(const struct fixture *f, struct node *node) {
    tierce_options options = f->cache;
    options.log = keep_line;
    options.log_user = node;
    if (node->relay)
        options.redis = lab_relay_url(node->relay);
    pthread_mutex_init(&node->log_mutex, NULL);
    int result = tierce_open(&node->cache, &options);
    if (result == TIERCE_OK)
        result = tierce_origin_open(&node->guard, node->cache, "database", &f->guard);
    if (result == TIERCE_OK)
        result = open_space(f, node, f->space_name, &node->space);
    return result == TIERCE_OK ? tierce_queue_open(&node->queue, node->cache) : result;
}

struct node *node_start(struct fixture *f, struct lab_relay *relay) {
    assert_true(f->node_count < COUNT_OF(f->nodes));
    struct node *node = &f->nodes[f->node_count++];
    node->relay = relay;
    assert_ok(open_parts(f, node));
    return node;
}

bool node_connected(struct node *node) {
    tierce_snapshot now = stats(node);
    return now.redis_up == now.shards;
}

static struct node *once_connected(struct node *node) {
    EVENTUALLY(node_connected(node));
    return node;
}

struct node *node_open(struct fixture *f) {
    return once_connected(node_start(f, NULL));
}

struct node *node_open_relayed(struct fixture *f) {
    return once_connected(node_start(f, another_relay(f, f->redis->port.number)));
}

int node_close(struct node *node) {
    if (node->queue)
        tierce_queue_close(node->queue);
    int result = node->cache ? tierce_close(node->cache) : TIERCE_OK;
    node->queue = NULL;
    node->cache = NULL;
    return result;
}

tierce_snapshot stats(struct node *node) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    assert_ok(tierce_stats(node->cache, &snapshot));
    return snapshot;
}

tierce_shard_info shard_info(struct node *node, size_t index) {
    tierce_shard_info info = TIERCE_INIT(tierce_shard_info);
    assert_ok(tierce_shard_stats(node->cache, index, NULL, &info));
    return info;
}

tierce_key_info inspect(struct node *node, const char *id) {
    tierce_key_info info = TIERCE_INIT(tierce_key_info);
    assert_ok(tierce_inspect(node->space, BYTES(id), &info));
    return info;
}

void cut_off(struct node *node) {
    lab_relay_set(node->relay, (struct lab_rule){.refuse = true});
    lab_relay_cut(node->relay, NULL);
    EVENTUALLY(!node_connected(node));
}

void reconnect(struct node *node) {
    lab_relay_set(node->relay, (struct lab_rule){0});
    once_connected(node);
}

pid_t child_start(struct fixture *f, bool (*story)(struct fixture *f, struct node *node)) {
    assert_true(f->child_count < COUNT_OF(f->children));
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child)
        return f->children[f->child_count++] = child;
    /* A failed assertion must end the child, not carry on with the next test. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct node *node = node_open(f);
    bool succeeded = story(f, node);
    _exit(node_close(node) == TIERCE_OK && succeeded ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool child_succeeded(struct fixture *f, pid_t child) {
    int status = -1;
    EVENTUALLY(waitpid(child, &status, WNOHANG) == child);
    for (size_t i = 0; i < f->child_count; i++)
        if (f->children[i] == child)
            f->children[i] = f->children[--f->child_count];
    return status == 0;
}

struct id numbered(const char *prefix, int number) {
    struct id id;
    snprintf(id.text, sizeof id.text, "%s%d", prefix, number);
    return id;
}

void commit(struct fixture *f, const char *id, int version) {
    origin_row(f->origin, id)->version = version;
}

int loads_of(struct fixture *f, const char *id) {
    return origin_row(f->origin, id)->loads;
}

int void_value(struct node *node, const char *id, enum voiding how) {
    if (how == BY_KEY)
        return tierce_invalidate(node->space, BYTES(id));
    return how == BY_TAG ? tierce_invalidate_tag(node->cache, BYTES(TAG))
                         : tierce_clear(node->space);
}
