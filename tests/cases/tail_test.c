/* Entries that a node takes from XREAD, between its polls. */
#include "fixture.h"

#define LOG "tierce:{log}:entries"

static void await_readers(struct fixture *f, int64_t count) {
    EVENTUALLY(lab_redis_info(f->redis, "blocked_clients:") == count);
}

static void a_write_costs_the_other_nodes_no_script(void **state) {
    enum { WRITES = 50 };
    struct fixture *f = *state;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    for (uint64_t i = 1; i <= WRITES; i++) {
        await_readers(f, 2);
        assert_ok(tierce_invalidate(a->space, BYTES("1")));
        EVENTUALLY(stats(b).log_applied == i);
    }
    /* A poll reads entries with XRANGE. One of the regular ones may overtake the tail. */
    assert_true(lab_redis_info(f->redis, "cmdstat_xrange:calls=") < WRITES / 2);
}

/* As after a failover behind a proxy: the last entry is replaced by another, and a third follows.
 */
static const char *const REWRITE_THE_LOG =
    "local entries = redis.call('XRANGE', KEYS[1], '-', '+') "
    "local last = entries[#entries] "
    "last[2][2] = string.rep('a', 31) "
    "redis.call('DEL', KEYS[1]) "
    "for _, entry in ipairs(entries) do redis.call('XADD', KEYS[1], entry[1], unpack(entry[2])) "
    "end "
    "local head, nonce = last[1]:match('%d+'), string.rep('a', 15) .. string.rep('b', 16) "
    "redis.call('XADD', KEYS[1], head + 1, 'n', nonce, 'p', head, 't', last[2][6], 'd', "
    "last[2][8]) "
    "redis.call('HSET', KEYS[2], '.head', head + 1, '.nonce', nonce) ";

static void an_entry_that_follows_a_replaced_one_does_not_hide_the_loss(void **state) {
    struct fixture *f = *state;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open(f), *b = node_open(f);
    assert_ok(tierce_invalidate(a->space, BYTES("2")));
    node_close(a);
    cache_in_both_levels(b, "1");
    EVENTUALLY(stats(b).log_applied == 1);
    await_readers(f, 1);
    commit(f, "1", 2);
    assert_true(lab_redis_run(f->redis, "EVAL %s 2 " LOG " tierce:{log}:state", REWRITE_THE_LOG));
    assert_turns(b, "1", 2, PATIENCE_MS);
    assert_int_equal(stats(b).eras, 1);
}

static bool has_counted(struct fixture *f, int readers) {
    return lab_redis_integer(f->redis, "EVAL %s 1 tierce:{log}:state",
                             "local counts = redis.call('HGET', "
                             "KEYS[1], '.readers') return tonumber(counts:match('%d+$'))") ==
           readers;
}

static void nodes_count_each_other_while_the_log_moves(void **state) {
    enum { NODES = 4 };
    struct fixture *f = *state;
    struct node *writer = node_open(f);
    assert_ok(tierce_sync(writer->cache, 0));
    for (int i = 1; i < NODES; i++)
        node_open(f);
    EVENTUALLY(tierce_invalidate(writer->space, BYTES("1")) >= 0 && has_counted(f, NODES));
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_write_costs_the_other_nodes_no_script),
        CASE(an_entry_that_follows_a_replaced_one_does_not_hide_the_loss),
        CASE(nodes_count_each_other_while_the_log_moves),
    };
    return RUN_CASES(cases, argv);
}
