/* The ways to reach one Redis. */
#include "fixture.h"

static const char *url_of(struct fixture *f, const char *login, const char *path) {
    static char url[256];
    snprintf(url, sizeof url, "redis://%s127.0.0.1:%d%s", login, f->redis->port.number, path);
    return url;
}

static void a_password_may_hold_any_character(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.password = "p@ss:w/rd 1%"});
    assert_shared_through(f, url_of(f, ":p%40ss%3Aw%2Frd%201%25@", ""));
    assert_null(strstr(shard_info(&f->nodes[0], 0).name, "p%40ss"));
}

static void an_acl_user_needs_only_its_namespace(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.password = "admin",
                                                .config = "user shop on >secret ~tierce:* +@all"});
    assert_shared_through(f, url_of(f, "shop:secret@", ""));
}

static void a_database_number_keeps_everything_in_that_database(void **state) {
    struct fixture *f = *state;
    assert_shared_through(f, url_of(f, "", "/5"));
    assert_int_equal(lab_redis_integer(f->redis, "DBSIZE"), 0);
    assert_true(lab_redis_info(f->redis, "db5:keys=") > 0);
}

static void a_unix_socket_works_like_tcp(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.unix_socket = true});
    assert_shared_through(f, f->redis->url);
}

static void a_host_name_is_looked_up(void **state) {
    struct fixture *f = *state;
    char url[64];
    snprintf(url, sizeof url, "redis://localhost:%d", f->redis->port.number);
    assert_shared_through(f, url);
}

static void a_refused_login_says_why_and_reads_go_on(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.password = "right",
                                                .config = "user other on >hunter2 ~other:* +@all"});
    assert_problem(f, url_of(f, ":hunter2@", ""), "password");
    assert_problem(f, url_of(f, "", ""), "password");
    assert_problem(f, url_of(f, ":right@", "/99"), "out of range");
    assert_problem(f, url_of(f, "other:hunter2@", ""), "NOPERM");
}

static void a_replica_does_not_confirm_anything(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_true(lab_redis_run(f->redis, "REPLICAOF 127.0.0.1 %d", another_port(f)));
    EVENTUALLY(!node_connected(a) && strcasestr(shard_info(a, 0).problem, "replica"));
    assert_true(lab_redis_run(f->redis, "REPLICAOF NO ONE"));
    EVENTUALLY(node_connected(a));
}

static void connections_that_redis_closes_cost_no_value_and_no_error(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(b, "kept");
    for (int i = 0; i < 3; i++) {
        assert_true(lab_redis_integer(f->redis, "CLIENT KILL TYPE normal") > 0);
        assert_fresh(get(b, numbered("", i).text), 1);
        commit(f, numbered("", i).text, 2);
        assert_true(tierce_invalidate(a->space, BYTES(numbered("", i).text)) >= 0);
        assert_turns(b, numbered("", i).text, 2, PATIENCE_MS);
        assert_from(get(b, "kept"), 1, TIERCE_SOURCE_L1);
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(a_password_may_hold_any_character),
        CASE(an_acl_user_needs_only_its_namespace),
        CASE(a_database_number_keeps_everything_in_that_database),
        CASE(a_unix_socket_works_like_tcp),
        CASE(a_host_name_is_looked_up),
        CASE(a_refused_login_says_why_and_reads_go_on),
        CASE(a_replica_does_not_confirm_anything),
        CASE(connections_that_redis_closes_cost_no_value_and_no_error),
    };
    return RUN_CASES(cases, argv);
}
