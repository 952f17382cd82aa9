/* Keeps the fake honest: the commands of whole seeds go to a fake and to a real
 * redis-server in step, and the replies must agree. */
#include <setjmp.h>
#include <stdarg.h>

#include "lab/lab.h"
#include "world.h"

#include <cmocka.h>

enum { MOST_WORDS = 1024, SEEDS = 40 };

/* Scripts read the simulated time from one more argument. Nothing else in them changes. */
#define CLOCK_SHIM                                                                                 \
    "local real, us = redis, table.remove(ARGV) "                                                  \
    "local redis = {pcall = real.pcall, call = function(name, ...) "                               \
    "if name == 'TIME' then return {us:sub(1, -7), us:sub(-6)} end "                               \
    "return real.call(name, ...) end} "

struct pair {
    struct lab_redis *server;
    struct lab_port nowhere;
    redisContext *real;
    struct interpreter *interpreter;
    struct fake fake;
    const struct machine *followed;
    size_t compared, errors;
};

static void assert_same(const redisReply *fake, const redisReply *real) {
    if (fake->type != real->type)
        fail_msg("the fake gave type %d (%s), and Redis %d (%s)", fake->type,
                 fake->str ? fake->str : "", real->type, real->str ? real->str : "");
    if (real->type == REDIS_REPLY_ERROR) {
        assert_memory_equal(fake->str, real->str, strcspn(real->str, " ") + 1);
    } else if (real->type == REDIS_REPLY_ARRAY) {
        assert_int_equal(fake->elements, real->elements);
        for (size_t i = 0; i < real->elements; i++)
            assert_same(fake->element[i], real->element[i]);
    } else if (real->type == REDIS_REPLY_INTEGER) {
        assert_int_equal(fake->integer, real->integer);
    } else {
        assert_true(bytes_equal(reply_bytes(fake), reply_bytes(real)));
    }
}

static void compare(struct pair *pair, struct command command) {
    const char *words[MOST_WORDS];
    size_t sizes[MOST_WORDS];
    for (size_t i = 0; i < command.count; i++) {
        words[i] = command.words[i].data;
        sizes[i] = command.words[i].size;
    }
    redisReply *real = redisCommandArgv(pair->real, (int)command.count, words, sizes);
    assert_non_null(real);

    struct buffer bytes = {0};
    void *fake = NULL;
    redisReader *reader = redisReaderCreate();
    pair->fake.script_wrote = false;
    fake_run(&pair->fake, command, &bytes);
    redisReaderFeed(reader, bytes.data, bytes.size);
    assert_int_equal(redisReaderGetReply(reader, &fake), REDIS_OK);
    assert_same(fake, real);
    pair->compared++;
    pair->errors += real->type == REDIS_REPLY_ERROR;
    redisReaderFree(reader);
    freeReplyObject(fake);
    freeReplyObject(real);
    free(bytes.data);
}

/* Words with single blanks between them. */
static void compare_line(struct pair *pair, const char *line) {
    struct bytes words[16];
    size_t count = 0;
    for (struct bytes rest = bytes_of(line); rest.size;)
        words[count++] = bytes_split(&rest, ' ');
    compare(pair, (struct command){words, count});
}

static void set_state(struct pair *pair, bool full, bool read_only) {
    if (full != pair->fake.full)
        assert_true(lab_redis_run(pair->server, "CONFIG SET maxmemory %d", full));
    if (read_only && !pair->fake.read_only)
        assert_true(lab_redis_run(pair->server, "REPLICAOF 127.0.0.1 %d", pair->nowhere.number));
    if (!read_only && pair->fake.read_only)
        assert_true(lab_redis_run(pair->server, "REPLICAOF NO ONE"));
    pair->fake.full = full;
    pair->fake.read_only = read_only;
}

static void start_empty(struct pair *pair) {
    set_state(pair, false, false);
    assert_true(lab_redis_run(pair->server, "FLUSHALL"));
    fake_flush(&pair->fake);
}

/* The two clocks differ, so nothing may expire, and no XREAD may wait. */
static void replay(const struct machine *machine, struct command command, void *user) {
    struct pair *pair = user;
    struct bytes words[MOST_WORDS];
    struct buffer script = {0}, time = {0};
    if (!pair->followed)
        pair->followed = machine;
    if (machine != pair->followed || word_is(command.words[0], "TIME"))
        return;
    assert_true(command.count < MOST_WORDS);
    memcpy(words, command.words, command.count * sizeof *words);
    set_state(pair, machine->fake.full, machine->fake.read_only);
    if (word_is(words[0], "XREAD")) {
        words[3] = bytes_of("COUNT");
        words[4] = words[2];
    } else if (word_is(words[0], "SET")) {
        words[4] = bytes_of("3600000");
    } else if (bytes_start_with(words[0], bytes_of("EVAL"))) {
        struct bytes text = interpreter_text(machine->fake.interpreter, command);
        uint64_t keys;
        bytes_to_number(words[2], &keys);
        /* In the scripts on records, each key's last argument may be a lifetime. */
        size_t arguments = command.count - 3 - keys;
        size_t each =
            arguments / (keys - (arguments && arguments < 3 * keys)); /* one may be a side key */
        bool is_on_log = memmem(words[3].data, words[3].size, "{log}", 5);
        for (size_t i = 2 + keys + each; each && !is_on_log && i < command.count; i += each)
            if (words[i].data[0] <= '9')
                words[i] = bytes_of("3600000");
        buffer_text(&script, CLOCK_SHIM);
        buffer_append(&script, text.data, text.size);
        buffer_decimal(&time, (uint64_t)machine->fake.now_us);
        words[0] = bytes_of("EVAL");
        words[1] = (struct bytes){script.data, script.size};
        words[command.count++] = (struct bytes){time.data, time.size};
    }
    compare(pair, (struct command){words, command.count});
    free(script.data);
    free(time.data);
}

static void the_commands_of_whole_seeds_get_the_same_replies(void **state) {
    struct pair *pair = *state;
    struct interpreter *interpreter = sabotage_begin(NULL);
    pair->compared = pair->errors = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        start_empty(pair);
        pair->followed = NULL;
        run_seed(seed, &(struct seed_options){
                           .interpreter = interpreter, .tap = replay, .tap_user = pair});
        compare_line(pair, "XRANGE tierce:{log}:entries - +");
        compare_line(pair, "HGETALL tierce:{log}:state");
    }
    interpreter_free(interpreter);
    print_message("%zu replies agree, %zu of them errors\n", pair->compared, pair->errors);
    assert_true(pair->compared > (size_t)100 * SEEDS);
}

static void refusals_are_the_same(void **state) {
    static const char *const lines[] = {
        "SET k value PX 3600000",
        "SET k value PX 0",
        "SETRANGE k 7 tail",
        "GETRANGE k 0 55",
        "GETRANGE k 0 -1",
        "GETRANGE none 0 -1",
        "HSET k a 1",
        "XADD s MINID ~ 0 5 n one",
        "XADD s MINID ~ 0 5 n two",
        "XREVRANGE s + - COUNT 1",
        "GETRANGE s 0 55",
        "SET s value PX 3600000 NX",
        "SET k other PX 3600000 NX",
        "SET n value PX 3600000 NX",
        "SET s value PX 3600000 NX GET",
        "SET k other PX 3600000 NX GET",
        "SET g value PX 3600000 NX GET",
        "MGET k s n g",
        "PEXPIRE k 1000000 GT",
        "PEXPIRE k 1000000 XX",
        "EVALSHA 0000000000000000000000000000000000000000 0",
        "EVAL return(redis.call('HSET','h','a',2^53)) 0",
        "EVAL redis.call('DEL','none')return(redis.call('HSET','h','b',0.5)) 0",
        "EVAL return{type(redis.pcall('SETRANGE','k',0,'x')),-1.5,false,true,nil,1} 0",
        "HGETALL h",
        "DEL k s h",
    };
    struct pair *pair = *state;
    for (int variant = 0; variant < 3; variant++) {
        start_empty(pair);
        set_state(pair, variant == 1, variant == 2);
        pair->errors = 0;
        for (size_t i = 0; i < COUNT_OF(lines); i++)
            compare_line(pair, lines[i]);
        assert_true(pair->errors >= 5);
    }
}

static bool has_expired(void *pair) {
    return lab_redis_integer(((struct pair *)pair)->server, "EXISTS brief") == 0;
}

static void keys_expire_the_same(void **state) {
    struct pair *pair = *state;
    start_empty(pair);
    compare_line(pair, "SET brief value PX 1");
    compare_line(pair, "SET kept value PX 3600000");
    compare_line(pair, "PEXPIRE kept 1 GT");
    assert_true(lab_wait(has_expired, pair, 10000));
    pair->fake.now_us += 2000;
    compare_line(pair, "MGET brief kept");
    compare_line(pair, "DEL brief kept");
}

static int set_up(void **state) {
    struct pair *pair = *state = must(calloc(1, sizeof *pair));
    /* With one entry to a node, "MINID ~" trims exactly, as the fake does. */
    pair->server = lab_redis_open(&(struct lab_redis_options){
        .config = "stream-node-max-entries 1\nhash-max-listpack-value 4096\n"});
    if (!pair->server || !lab_port_reserve(&pair->nowhere))
        return -1;
    pair->real = lab_redis_connect(pair->server);
    pair->interpreter = interpreter_new(NULL);
    fake_init(&pair->fake, pair->interpreter);
    return pair->real ? 0 : -1;
}

static int tear_down(void **state) {
    struct pair *pair = *state;
    fake_flush(&pair->fake);
    interpreter_free(pair->interpreter);
    redisFree(pair->real);
    lab_port_release(&pair->nowhere);
    lab_redis_close(pair->server);
    free(pair);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_commands_of_whole_seeds_get_the_same_replies),
        cmocka_unit_test(refusals_are_the_same),
        cmocka_unit_test(keys_expire_the_same),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
