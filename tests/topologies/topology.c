#include "topology.h"

#define SPACES 100

struct text text_of(const char *format, ...) {
    struct text text;
    va_list values;
    va_start(values, format);
    vsnprintf(text.text, sizeof text.text, format, values);
    va_end(values);
    return text;
}

void await_replica(const struct lab_redis *primary, const struct lab_redis *replica) {
    int64_t offset = lab_redis_info(primary, "master_repl_offset:");
    EVENTUALLY(lab_redis_says(replica, "master_link_status:up", "INFO replication") &&
               lab_redis_info(replica, "slave_repl_offset:") >= offset);
}

void stop_replication(const struct lab_redis *replica) {
    assert_runs(replica, "CONFIG SET masterauth wrong");
    assert_runs(replica, "CLIENT KILL TYPE master");
}

static bool gives_fresh(tierce_space *space, int version) {
    struct answer answer = get_in(space, "1");
    return answer.version == version && !answer.stale;
}

static void open_spaces(struct fixture *f, struct node *node, tierce_space **spaces) {
    for (int i = 0; i < SPACES; i++)
        spaces[i] = space_open(f, node, numbered("space", i).text);
}

/* Once a write has gone through in every space, the node has met each new primary. */
static void await_writes(tierce_space **spaces) {
    for (int i = 0; i < SPACES; i++)
        EVENTUALLY(tierce_invalidate(spaces[i], BYTES("1}")) == TIERCE_OK);
}

void assert_lost_writes_stay_void(struct fixture *f, void (*diverge)(void *servers),
                                  void (*lose)(void *servers), void *servers) {
    f->guard.max_loads = 4;
    f->cache.redis_timeout_ms = 1000;
    struct node *writer = node_open(f), *reader = node_open(f);
    tierce_space *written[SPACES], *read[SPACES], *later[SPACES];
    open_spaces(f, writer, written);
    open_spaces(f, reader, read);
    for (int i = 0; i < SPACES; i++)
        assert_true(gives_fresh(written[i], 1) && gives_fresh(read[i], 1));
    diverge(servers);
    commit(f, "1", 2);
    for (int i = 0; i < SPACES; i++)
        assert_ok(tierce_invalidate(written[i], BYTES("1")));
    lose(servers);
    await_writes(written);
    assert_ok(tierce_flush(writer->cache, PATIENCE_MS));

    open_spaces(f, node_open(f), later);
    for (int i = 0; i < SPACES; i++) {
        assert_fresh(get_in(later[i], "1"), 2);
        assert_fresh(get_in(written[i], "1"), 2);
        EVENTUALLY(gives_fresh(read[i], 2));
    }
    await_writes(read);
    commit(f, "1", 3);
    for (int i = 0; i < SPACES; i++) {
        assert_ok(tierce_invalidate(written[i], BYTES("1")));
        assert_from(get_in(written[i], "1"), 3, TIERCE_SOURCE_ORIGIN);
    }
    for (int i = 0; i < SPACES; i++) {
        EVENTUALLY(gives_fresh(read[i], 3));
        assert_from(get_in(later[i], "2"), 1, TIERCE_SOURCE_ORIGIN);
        assert_from(get_in(read[i], "2"), 1, TIERCE_SOURCE_L2);
    }
    assert_in_range(f->origin->peak, 1, 4);
}

void assert_l2_stays_warm(struct fixture *f, void (*upheaval)(void *servers), void *servers) {
    f->cache.redis_timeout_ms = 1000;
    struct node *a = node_open(f), *b = node_open(f);
    assert_int_equal(read_range(a, "", 1000).errors, 0);
    assert_ok(tierce_invalidate(a->space, BYTES("behind the fills")));
    uint64_t connections[] = {stats(a).redis_connections, stats(b).redis_connections};
    upheaval(servers);
    EVENTUALLY(stats(a).redis_connections > connections[0] && node_connected(a));
    EVENTUALLY(stats(b).redis_connections > connections[1] && node_connected(b));
    assert_in_range(read_range(b, "", 1000).from[TIERCE_SOURCE_L2], 990, 1000);
    assert_int_equal(read_range(a, "", 1000).from[TIERCE_SOURCE_L1], 1000);
    assert_int_equal(stats(a).eras + stats(b).eras, 0);
}
