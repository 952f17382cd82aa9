/* The other tests are worth only as much as their faults are real. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "lab/lab.h"
#include "tierce.h"

struct bench {
    struct lab_redis *redis;
    struct lab_relay *relay;
};

static int set_up(void **state) {
    static struct bench bench;
    assert_non_null(bench.redis = lab_redis_open(NULL));
    assert_non_null(bench.relay = lab_relay_open(bench.redis->port.number));
    *state = &bench;
    return 0;
}

static int tear_down(void **state) {
    struct bench *bench = *state;
    lab_relay_close(bench->relay);
    lab_redis_close(bench->redis);
    return 0;
}

static redisContext *through_relay(const struct bench *bench) {
    return redisConnect("127.0.0.1", lab_relay_port(bench->relay));
}

static bool answered(redisContext *context, const char *command, int timeout_ms) {
    redisSetTimeout(context, (struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000L});
    redisReply *reply = redisCommand(context, command);
    bool came = reply;
    freeReplyObject(reply);
    return came;
}

static bool has_late_key(void *redis) {
    return lab_redis_integer(redis, "EXISTS late") == 1;
}

static void a_server_restarts_empty_at_the_same_address(void **state) {
    struct bench *bench = *state;
    assert_true(lab_redis_run(bench->redis, "SET key 1"));
    assert_int_equal(lab_redis_info(bench->redis, "cmdstat_set:calls="), 1);
    lab_redis_freeze(bench->redis);
    lab_redis_freeze(bench->redis);
    lab_redis_stop(bench->redis);
    assert_false(lab_redis_run(bench->redis, "PING"));
    assert_true(lab_redis_restart(bench->redis));
    assert_int_equal(lab_redis_integer(bench->redis, "DBSIZE"), 0);
}

static void a_server_that_cannot_start_says_why(void **state) {
    (void)state;
    assert_null(lab_redis_open(&(struct lab_redis_options){.config = "databases many"}));
    assert_non_null(strstr(tierce_error(), "argument"));
}

static void closing_a_server_removes_its_folder(void **state) {
    (void)state;
    struct lab_redis *redis =
        lab_redis_open(&(struct lab_redis_options){.unix_socket = true, .password = "secret"});
    assert_non_null(redis);
    assert_true(lab_redis_run(redis, "SAVE"));
    struct lab_folder folder = redis->folder;
    lab_redis_close(redis);
    assert_int_equal(access(folder.path, F_OK), -1);
}

static void held_requests_arrive_after_their_sender_has_gone(void **state) {
    struct bench *bench = *state;
    lab_relay_set(bench->relay, (struct lab_rule){.requests = LAB_HOLD});
    redisContext *client = through_relay(bench);
    assert_false(answered(client, "SET late 1", 50));
    redisFree(client);
    assert_false(has_late_key(bench->redis));
    lab_relay_set(bench->relay, (struct lab_rule){0});
    assert_true(lab_wait(has_late_key, bench->redis, 10000));
}

static void a_rule_with_a_word_spares_other_connections(void **state) {
    struct bench *bench = *state;
    redisContext *named = through_relay(bench), *other = through_relay(bench);
    assert_true(answered(named, "ECHO marked", 10000));
    lab_relay_set(bench->relay, (struct lab_rule){.replies = LAB_DROP, .word = "marked"});
    assert_false(answered(named, "PING", 50));
    assert_true(answered(other, "PING", 10000));
    redisFree(named);
    redisFree(other);
}

static void delays_add_up_and_a_cut_ends_the_connection(void **state) {
    struct bench *bench = *state;
    lab_relay_set(bench->relay, (struct lab_rule){.request_delay_ms = 20, .reply_delay_ms = 30});
    redisContext *client = through_relay(bench);
    int64_t began = clock_now();
    assert_true(answered(client, "PING", 10000));
    assert_true(clock_now() - began >= 50 * MILLISECOND);
    lab_relay_cut(bench->relay, NULL);
    assert_false(answered(client, "PING", 10000));
    redisFree(client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_restarts_empty_at_the_same_address),
        cmocka_unit_test(a_server_that_cannot_start_says_why),
        cmocka_unit_test(closing_a_server_removes_its_folder),
        cmocka_unit_test(held_requests_arrive_after_their_sender_has_gone),
        cmocka_unit_test(a_rule_with_a_word_spares_other_connections),
        cmocka_unit_test(delays_add_up_and_a_cut_ends_the_connection),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
