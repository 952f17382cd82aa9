/* Short histories on either side of each promise's edge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "oracle.h"

#include <cmocka.h>

/* In these histories "7s" stands for 7 seconds, and "7m" for 7 milliseconds. */
static struct history *parse(const char *lines) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    fputs("space name=a:b ttl_ms=60000 stale_ms=20000 max_loads=2\n"
          "commit name=a:b:1 version=1 tags=red\n",
          file);
    for (const char *at = lines; *at; at++) {
        if (at > lines && at[-1] >= '0' && at[-1] <= '9' && strchr("sm", *at))
            fputs(*at == 's' ? "000000000" : "000000", file);
        else
            fputc(*at, file);
    }
    fclose(file);
    struct history *history = history_new();
    file = fmemopen(text, size, "r");
    assert_true(history_read(history, file, stderr));
    fclose(file);
    free(text);
    return history;
}

static const char *verdict(const char *lines) {
    struct history *history = parse(lines);
    struct judgement judgement = oracle_judge(history, NULL);
    history_free(history);
    return judgement.violations ? judgement.first : "kept";
}

#define EXPECT(promise, lines) assert_string_equal(verdict(lines), promise)
#define CHANGED "commit name=a:b:1 version=2 begin=9s\n"
#define WRITE(kind, rest) CHANGED kind " node=1 begin=10s end=10001m " rest "\n"
#define INVALIDATED WRITE("invalidate", "name=a:b:1")
#define QUEUED WRITE("invalidate", "name=a:b:1 result=queued")
#define OLD(rest) "read name=a:b:1 version=1 " rest "\n"
#define LOAD(rest) "load name=a:b:1 version=1 " rest "\n"

static void a_node_must_not_go_back_behind_its_own_write(void **state) {
    (void)state;
    EXPECT("kept", INVALIDATED OLD("node=1 begin=10s end=11s"));
    EXPECT("P1", INVALIDATED OLD("node=1 begin=10002m"));
    EXPECT("P1", WRITE("tag", "name=red at_once=1") OLD("node=1 begin=10000000001"));
    EXPECT("P1", QUEUED OLD("node=1 begin=10002m stale=1"));
    EXPECT("P1", WRITE("set", "name=a:b:1 version=2") OLD("node=1 begin=11s"));
    EXPECT("P1", WRITE("tag", "name=red") OLD("node=1 begin=11s"));
    EXPECT("kept", WRITE("tag", "name=re") OLD("node=1 begin=11s"));
    EXPECT("P1", WRITE("clear", "name=a") OLD("node=1 begin=11s"));
    EXPECT("kept", WRITE("clear", "name=a:c") OLD("node=1 begin=11s"));
}

static void a_later_set_may_bring_an_older_value_back(void **state) {
    (void)state;
    EXPECT("kept",
           INVALIDATED "set node=2 begin=11s name=a:b:1 version=1\n" OLD("node=1 begin=12s"));
    EXPECT("P1", INVALIDATED "set node=2 begin=8s name=a:b:1 version=1\n" OLD("node=1 begin=12s"));
}

static void redis_must_not_get_the_older_value_back(void **state) {
    (void)state;
    EXPECT("kept", INVALIDATED OLD("node=2 begin=10050m source=l2"));
    EXPECT("P2", INVALIDATED OLD("node=2 begin=10200m source=l2"));
    EXPECT("P2", INVALIDATED "stored name=a:b:1 version=1 begin=10002m\n");
    EXPECT("kept", QUEUED "stored name=a:b:1 version=1 begin=10002m\n");
}

static void other_nodes_have_max_lag_from_when_redis_has_the_write(void **state) {
    (void)state;
    EXPECT("kept", INVALIDATED OLD("node=2 begin=15s"));
    EXPECT("P3", INVALIDATED OLD("node=2 begin=15002m"));
    EXPECT("kept", QUEUED OLD("node=2 begin=50s"));
    EXPECT("P3", QUEUED "drained node=1 begin=20s\n" OLD("node=2 begin=26s"));
    EXPECT("P3", QUEUED "flush node=1 begin=20s\n" OLD("node=2 begin=26s"));
    EXPECT("P3", INVALIDATED "limits prompt_ms=50\n" OLD("node=2 begin=11s"));
    EXPECT(
        "kept", INVALIDATED
        "limits prompt_ms=50\nfault kind=redis node=2 begin=9s end=11s\n" OLD("node=2 begin=11s"));
}

static void a_lost_write_holds_again_once_it_is_healed(void **state) {
    (void)state;
    EXPECT("kept", INVALIDATED "fault kind=lost begin=8s end=12s\n" OLD("node=2 begin=50s"));
    EXPECT("P3", INVALIDATED "fault kind=lost begin=11s end=12s\n" OLD("node=2 begin=50s"));
    EXPECT("P3",
           INVALIDATED "fault kind=lost begin=8s end=12s healed=20s\n" OLD("node=2 begin=26s"));
    EXPECT("P1", INVALIDATED "fault kind=lost begin=8s end=12s\n" OLD("node=1 begin=13s"));
#define FOLLOWED(loss)                                                                             \
    "space name=f followed=1\ncommit name=f:1 version=1\ncommit name=f:1 version=2 "               \
    "begin=9s\nfault kind=lost " loss "\nread name=f:1 version=1 node=2 begin=50s\n"
    EXPECT("kept", FOLLOWED("begin=8s end=12s"));
    EXPECT("P11", FOLLOWED("begin=8s end=12s healed=20s"));
    EXPECT("P11", FOLLOWED("begin=20s end=22s"));
}

static void behind_a_lagging_replica_the_second_delete_counts(void **state) {
    (void)state;
#define LAGGED                                                                                     \
    "commit name=a:b:1 version=2 begin=9s end=10500m\ninvalidate node=1 begin=10s name=a:b:1\n"
    EXPECT("kept", LAGGED OLD("node=1 begin=10900m"));
    EXPECT("P1", LAGGED "flush node=1 begin=10001m end=11005m\n" OLD("node=1 begin=11100m"));
}

static void a_key_is_loaded_once_at_a_time(void **state) {
    (void)state;
#define TWICE(node) LOAD("node=1 begin=10s end=11s") LOAD("node=" node " begin=10500m end=11s")
    EXPECT("P4", TWICE("2"));
    EXPECT("kept", TWICE("2") INVALIDATED);
    EXPECT("kept", TWICE("2") "fault kind=redis begin=9s end=12s\n");
    EXPECT("P4", TWICE("1") "fault kind=redis begin=9s end=12s\n");
#define LEFT "fault kind=stop node=3 begin=9s\n"
    EXPECT("kept", TWICE("1") LEFT);
    EXPECT("P4", TWICE("1") LEFT "limits log_holds_all=1\n");
    EXPECT("kept", TWICE("1") "fault kind=bypass begin=9s end=12s\n");
    EXPECT("kept", LOAD("node=1 begin=10s end=19s") LOAD("node=2 begin=13s end=14s"));
}

static void permits_deadlines_and_memory_are_bounded(void **state) {
    (void)state;
#define TWO "load node=1 name=a:b:2 begin=1s end=2s\nload node=1 name=a:b:3 begin=1s end=2s\n"
    EXPECT("P5", TWO LOAD("node=1 begin=1500m"));
    EXPECT("kept", TWO LOAD("node=1 begin=1500m free=1") LOAD("node=2 begin=1600m"));
    EXPECT("P6", OLD("node=1 begin=1s end=3001m"));
    EXPECT("P6", OLD("node=1 begin=1s end=1011m timeout_ms=10"));
    EXPECT("kept", OLD("node=1 begin=1s end=9s lent=1"));
    EXPECT("P6", "invalidate node=1 name=a:b:1 begin=1s end=1101m result=queued\n");
    EXPECT("P8", "memory node=1 begin=1s bytes=67108865\n");
}

static void stale_values_stay_inside_their_windows(void **state) {
    (void)state;
    EXPECT("kept", LOAD("node=1 begin=1s") OLD("node=2 begin=60s") OLD("node=2 begin=80s stale=1"));
    EXPECT("P7", LOAD("node=1 begin=1s") OLD("node=2 begin=62s"));
    EXPECT("P7", LOAD("node=1 begin=1s") OLD("node=2 begin=82s stale=1"));
    EXPECT("kept", INVALIDATED OLD("node=2 begin=30s stale=1"));
    EXPECT("P7", INVALIDATED OLD("node=2 begin=36s stale=1"));
    EXPECT("P7", INVALIDATED "informed node=2 begin=11s end=12s\n" OLD("node=2 begin=13s stale=1"));
    EXPECT("P7", "read node=1 begin=1s name=a:b:2 result=absent stale=1\n");
}

static void a_read_must_give_what_its_row_once_was(void **state) {
    (void)state;
    EXPECT("history", "read node=1 begin=1s name=a:b:1 version=7\n");
    EXPECT("history", "read node=1 begin=1s name=a:b:1 result=absent\n");
    EXPECT("history", "read node=1 begin=1s name=c:1 version=1\n");
    EXPECT("P1", "commit name=a:b:2 version=1 begin=1s\ninvalidate node=1 begin=2s name=a:b:2\n"
                 "read node=1 begin=3s name=a:b:2 result=absent\n");
}

#define COMPLETE "limits complete=1 prompt_ms=10 l1_holds_all=1\n"
#define LOADED COMPLETE LOAD("node=1 begin=10s end=10001m deadline=12s")

static void while_all_is_calm_a_key_is_loaded_once_and_kept(void **state) {
    (void)state;
    EXPECT("waste", LOADED LOAD("node=2 begin=50s deadline=52s"));
    EXPECT("kept", LOADED LOAD("node=2 begin=51s deadline=53s"));
    EXPECT("kept", LOADED LOAD("node=2 begin=50s deadline=52s") "clear node=3 name=a begin=20s\n");
    EXPECT("kept", LOADED LOAD("node=2 begin=50s deadline=52s") "fault kind=redis begin=20s\n");
#define FETCHED LOADED OLD("node=2 begin=11s source=l2 ttl_ms=9000")
    EXPECT("waste", FETCHED OLD("node=2 begin=19s source=l2"));
    EXPECT("kept", FETCHED OLD("node=2 begin=20s source=l2") OLD("node=3 begin=19s source=l2"));
}

static void an_error_needs_a_cause(void **state) {
    (void)state;
#define FAILED "read node=1 name=a:b:1 begin=20s result=error\n"
    EXPECT("P9", LOADED FAILED);
    EXPECT("P9", LOADED "read node=1 name=a:b:1 begin=20s source=fallback\n");
    EXPECT("kept", LOADED FAILED "fault kind=origin begin=19s end=21s\n");
    EXPECT("kept", COMPLETE FAILED LOAD("node=1 begin=19s deadline=21s result=error"));
#define BESIDE(rules)                                                                              \
    COMPLETE "space name=c origin=1 " rules                                                        \
             "\nspace name=d origin=1 filter=1\nfault kind=origin name=d begin=19s end=21s\nread " \
             "node=1 name=c:1 begin=20s result=error\n"
    EXPECT("kept", BESIDE("max_loads=1"));
    EXPECT("P9", BESIDE("max_loads=2"));
}

static void what_was_set_stays_until_a_higher_version_comes(void **state) {
    (void)state;
#define SET(version, rest) "set node=1 name=c:1 versioned=1 version=" version " " rest "\n"
#define WRITTEN                                                                                    \
    COMPLETE                                                                                       \
    "space name=c loaderless=1\ncommit name=c:1 version=1\ncommit name=c:1 version=2\n" SET(       \
        "2", "begin=10s")
    EXPECT("version", WRITTEN SET("1", "begin=11s"));
    EXPECT("kept", WRITTEN SET("1", "begin=11s result=overtaken"));
    EXPECT("nil", WRITTEN SET("2", "begin=11s") "read node=2 name=c:1 begin=11s result=absent\n");
    EXPECT("kept", WRITTEN "invalidate node=1 name=c:1 begin=11s\n"
                           "read node=2 name=c:1 begin=12s result=absent\n");
}

static void the_limits_on_rates_hold(void **state) {
    (void)state;
#define CALL(id, at, rest) "load node=1 name=c:" id " begin=" at " deadline=99s " rest "\n"
#define LIMITED COMPLETE "space name=c max_load_rate=2 breaker_failures=1\n"
    EXPECT("max_load_rate", LIMITED CALL("1", "10s", "") CALL("2", "10300m", ""));
    EXPECT("kept", LIMITED CALL("1", "10s", "") CALL("2", "10500m", ""));
#define BROKEN(id, at, deadline) CALL(id, at, "result=error deadline=" deadline)
#define OPENED                                                                                     \
    LIMITED BROKEN("1", "9s", "11s") BROKEN("1", "10s", "11s") BROKEN("2", "10500m", "12500m")
    EXPECT("breaker", OPENED BROKEN("3", "10950m", "12950m"));
    EXPECT("kept", OPENED BROKEN("3", "11s", "13s"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_must_not_go_back_behind_its_own_write),
        cmocka_unit_test(a_later_set_may_bring_an_older_value_back),
        cmocka_unit_test(redis_must_not_get_the_older_value_back),
        cmocka_unit_test(other_nodes_have_max_lag_from_when_redis_has_the_write),
        cmocka_unit_test(a_lost_write_holds_again_once_it_is_healed),
        cmocka_unit_test(behind_a_lagging_replica_the_second_delete_counts),
        cmocka_unit_test(a_key_is_loaded_once_at_a_time),
        cmocka_unit_test(permits_deadlines_and_memory_are_bounded),
        cmocka_unit_test(stale_values_stay_inside_their_windows),
        cmocka_unit_test(a_read_must_give_what_its_row_once_was),
        cmocka_unit_test(while_all_is_calm_a_key_is_loaded_once_and_kept),
        cmocka_unit_test(an_error_needs_a_cause),
        cmocka_unit_test(what_was_set_stays_until_a_higher_version_comes),
        cmocka_unit_test(the_limits_on_rates_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
