/* The key filter: it may let a missing id through, but never refuses one that has a row. */
#include "fixture.h"

#include <signal.h>

static struct table {
    atomic_int rows; /* ids "0" and so on */
    atomic_int *scans, *holds, *held;
    atomic_bool broken;
} table;

/* A scan that is held has already read the table, so it misses what is inserted meanwhile. */
static int scan_table(tierce_scan *scan, void *user) {
    (void)user;
    ++*table.scans;
    if (table.broken || tierce_scan_thread_data(scan))
        return tierce_scan_fail(scan, "the table is locked");
    for (int i = 0; i < table.rows; i++) {
        int result = tierce_scan_id(scan, BYTES(numbered("", i).text));
        if (result != TIERCE_OK)
            return result;
    }
    if (*table.holds) {
        ++*table.held;
        while (*table.holds)
            lab_sleep_ms(1);
    }
    return TIERCE_OK;
}

/* The counters are those of spare rows, which children share and the fixture resets. */
static void use_filter(struct fixture *f, int rows) {
    table = (struct table){.rows = rows,
                           .scans = &origin_row(f->origin, "scans")->loads,
                           .holds = &origin_row(f->origin, "scans")->holds,
                           .held = &origin_row(f->origin, "held scans")->loads};
    f->space.scan = scan_table;
    f->space.load_many = origin_load_many;
}

static struct node *once_filtering(struct node *node) {
    EVENTUALLY(stats(node).filter_ready);
    return node;
}

static void assert_filters_well(struct node *node) {
    int sample = (int)min_i64(table.rows, 1000);
    uint64_t before = stats(node).filtered;
    assert_int_equal(read_range(node, "", sample).errors, 0);
    assert_int_equal(stats(node).filtered, before);
    EVENTUALLY((before = stats(node).filtered, read_range(node, "missing", 2000),
                stats(node).filtered - before > 1900));
}

static void insert(struct fixture *f, struct node *node, const char *id) {
    commit(f, id, 1);
    assert_ok(tierce_invalidate(node->space, BYTES(id)));
    assert_fresh(get(node, id), 1);
}

static void one_node_scans_and_about_one_missing_id_in_a_hundred_passes(void **state) {
    struct fixture *f = *state;
    int rows = sized(50000, 1000000);
    use_filter(f, rows);
    struct node *a = node_open(f), *b = node_open(f);
    once_filtering(a);
    once_filtering(b);
    assert_int_equal(*table.scans, 1);
    assert_in_range(stats(b).filter_bytes, rows, rows * 3 / 2);

    uint64_t asked = stats(b).redis_reads;
    assert_int_equal(read_range(b, "missing", rows).errors, 0);
    assert_in_range(f->origin->loads, 1, rows * 12 / 1000);
    assert_in_range(stats(b).redis_reads - asked, 1, rows * 12 / 1000);
    assert_int_equal(stats(b).filtered, rows - f->origin->loads);
    assert_filters_well(a);
}

static void the_filter_works_without_redis(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    f->cache.redis = NULL;
    struct node *a = once_filtering(node_open(f));
    assert_filters_well(a);
    insert(f, a, "new");
    assert_ok(tierce_set(a->space, BYTES("set"), BYTES("set=v1"), TIERCE_SET_OPTIONS(.ttl_ms = 1)));
    EVENTUALLY(get(a, "set").source == TIERCE_SOURCE_ORIGIN && loads_of(f, "set"));
}

static void a_later_node_replays_the_ids_inserted_since_the_scan(void **state) {
    struct fixture *f = *state;
    use_filter(f, 10000);
    struct node *a = once_filtering(node_open(f));
    for (int i = 0; i < 300; i++)
        insert(f, a, numbered("new", i).text);
    struct node *b = once_filtering(node_open(f));
    read_range(b, "new", 300);
    assert_int_equal(stats(b).filtered, 0);
    assert_int_equal(*table.scans, 1);
}

static void assert_inserts_during_scan_are_kept(struct fixture *f, struct node *a, struct node *b,
                                                const char *prefix) {
    for (int i = 0; i < 20; i++) {
        struct id id = numbered(prefix, i);
        insert(f, i % 2 ? a : b, id.text);
        assert_turns(i % 2 ? b : a, id.text, 1, PATIENCE_MS);
        assert_fresh(get(i % 2 ? a : b, numbered("", i).text), 1);
    }
    *table.holds = 0;
    struct node *nodes[] = {a, b, node_open(f)};
    for (int i = 0; i < 3; i++) {
        uint64_t before = stats(once_filtering(nodes[i])).filtered;
        assert_int_equal(read_range(nodes[i], prefix, 20).errors, 0);
        assert_int_equal(stats(nodes[i]).filtered, before);
        assert_filters_well(nodes[i]);
    }
}

static void ids_inserted_during_a_scan_are_kept(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    f->space.l1_ttl_ms = 1;
    *table.holds = 1;
    struct node *a = node_open(f), *b = node_open(f);
    EVENTUALLY(*table.held);
    assert_inserts_during_scan_are_kept(f, a, b, "new");
}

static void they_are_kept_during_a_rebuild_whose_record_is_deleted(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    f->space.l1_ttl_ms = 1;
    f->space.filter_rebuild_ms = 1000;
    struct node *a = once_filtering(node_open(f)), *b = once_filtering(node_open(f));
    *table.holds = 1;
    EVENTUALLY(*table.held);
    assert_int_equal(lab_redis_integer(f->redis, "DEL tierce:{filter}:order"), 1);
    for (int i = 0; i < 20; i++) {
        struct id id = numbered("", table.rows++);
        insert(f, i % 2 ? a : b, id.text);
        assert_turns(i % 2 ? b : a, id.text, 1, PATIENCE_MS);
    }
    /* Until its invalidation arrives, the other node may rightly call a new id absent. */
    uint64_t absent = stats(a).absent + stats(b).absent;
    int scans = *table.scans;
    *table.holds = 0;
    EVENTUALLY(read_range(a, "", table.rows).errors + read_range(b, "", table.rows).errors == 0 &&
               *table.scans > scans && stats(a).filter_ready && stats(b).filter_ready);
    assert_int_equal(stats(a).absent + stats(b).absent, absent);
}

static bool scan_for_ever(struct fixture *f, struct node *node) {
    (void)f, (void)node;
    lab_sleep_ms(PATIENCE_MS);
    return false;
}

static void another_node_builds_the_filter_when_the_builder_is_killed(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    f->space.l1_ttl_ms = 1;
    *table.holds = 1;
    pid_t builder = child_start(f, scan_for_ever);
    EVENTUALLY(*table.held);
    struct node *a = node_open(f), *b = node_open(f);
    kill(builder, SIGKILL);
    EVENTUALLY(get(a, "1").version == 1 && *table.held == 2);
    assert_inserts_during_scan_are_kept(f, a, b, "new");
    assert_int_equal(*table.scans, 2);
}

static void a_row_inserted_without_an_invalidation_turns_the_filter_off(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    struct node *a = once_filtering(node_open(f));
    table.rows = 1100;
    EVENTUALLY((read_range(a, "", 1100), node_logged(a, "without an invalidation")));
    uint64_t absent = stats(once_filtering(a)).absent;
    read_range(a, "", 1100);
    assert_int_equal(stats(a).absent, absent);
    assert_int_equal(*table.scans, 2);
}

static void a_clear_or_a_lost_redis_turns_the_filter_off(void **state) {
    struct fixture *f = *state;
    use_filter(f, 1000);
    f->cache.max_lag_ms = 500;
    struct node *a = once_filtering(node_open(f)), *b = once_filtering(node_open_relayed(f));
    table.rows = 1100;
    assert_ok(tierce_clear(a->space));
    EVENTUALLY(stats(b).log_applied);
    read_range(a, "", 1100);
    read_range(b, "", 1100);
    read_range(once_filtering(b), "", 1100);
    assert_int_equal(stats(a).absent + stats(b).absent, 0);

    cut_off(b);
    insert(f, a, "new");
    assert_turns(b, "new", 1, f->cache.max_lag_ms);
}

static void more_ids_than_there_is_room_to_list_take_a_second_scan(void **state) {
    struct fixture *f = *state;
    use_filter(f, 100000);
    f->cache.memory_bytes = 1 << 20;
    struct node *a = once_filtering(node_open(f));
    assert_int_equal(*table.scans, 2);
    assert_filters_well(a);
    assert_in_range(stats(a).memory_bytes, 0, f->cache.memory_bytes);
}

static void a_filter_that_cannot_be_built_is_reported_and_reads_go_on(void **state) {
    struct fixture *f = *state;
    use_filter(f, 400000);
    f->cache.memory_bytes = 1 << 20;
    struct node *a = node_open(f);
    EVENTUALLY(node_logged(a, "cannot be built") && node_logged(a, "memory"));
    assert_fresh(get(a, "1"), 1);
    assert_int_equal(stats(a).filter_ready, 0);

    table.rows = 1000;
    table.broken = true;
    struct node *b = node_open(f);
    EVENTUALLY(node_logged(b, "the table is locked"));
    assert_fresh(get(b, "2"), 1);
    table.broken = false;
    assert_filters_well(once_filtering(b));
}

static void without_a_filter_missing_ids_do_not_push_out_real_rows(void **state) {
    struct fixture *f = *state;
    f->cache.memory_bytes = 2 << 20;
    f->space.load_many = origin_load_many;
    f->origin->value_size = 200;
    struct node *a = node_open(f);
    read_range(a, "", 3000);
    int64_t began = clock_now();
    assert_int_equal(read_range(a, "missing", sized(20000, 200000)).errors, 0);
    assert_in_range(read_range(a, "", 3000).from[TIERCE_SOURCE_L1], 2940, 3000);
    assert_in_range(f->origin->peak, 1, 16);
    EVENTUALLY(lab_redis_integer(f->redis, "DBSIZE") <
               3010 + 1000 * ((clock_now() - began) / SECOND + 2));
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(one_node_scans_and_about_one_missing_id_in_a_hundred_passes),
        CASE(the_filter_works_without_redis),
        CASE(a_later_node_replays_the_ids_inserted_since_the_scan),
        CASE(ids_inserted_during_a_scan_are_kept),
        CASE(they_are_kept_during_a_rebuild_whose_record_is_deleted),
        CASE(another_node_builds_the_filter_when_the_builder_is_killed),
        CASE(a_row_inserted_without_an_invalidation_turns_the_filter_off),
        CASE(a_clear_or_a_lost_redis_turns_the_filter_off),
        CASE(more_ids_than_there_is_room_to_list_take_a_second_scan),
        CASE(a_filter_that_cannot_be_built_is_reported_and_reads_go_on),
        CASE(without_a_filter_missing_ids_do_not_push_out_real_rows),
    };
    return RUN_CASES(cases, argv);
}
