/* The commands that depend on what is cached, with the replies and the errors of Redis. */
#include "base/clock.h"
#include "base/integer.h"
#include "server/commands/write.h"

static const char syntax_error[] = "syntax error";
static const char not_an_integer[] = "value is not an integer or out of range";

/* ---- Their tasks ---- */

static int apply(struct task *task, tierce_value *value, tierce_async *async) {
    tierce_change change = task->invocation->change;
    change.data = task->data.data;
    change.data_size = task->data.size;
    change.options = TIERCE_SET_OPTIONS(.ttl_ms = task->ms);
    return tierce_apply_async(task->space, task->id.data, task->id.size, &change, value, async);
}

static int apply_blindly(struct task *task, tierce_value *value, tierce_async *async) {
    (void)value;
    return apply(task, NULL, async);
}

static bool is_applied(const struct task *task, const tierce_reply *reply) {
    const tierce_change *change = &task->invocation->change;
    bool needs_no_value =
        change->action == TIERCE_ACTION_DELETE && !(change->only_if & TIERCE_IF_PRESENT);
    return reply->result == TIERCE_OK || reply->result == TIERCE_QUEUED ||
           (reply->result == TIERCE_ABSENT && needs_no_value);
}

static void answer_status(struct task *task, const tierce_reply *reply, struct buffer *out) {
    if (is_applied(task, reply))
        reply_status(out, "OK");
    else
        reply_nil(out, task->invocation->resp3);
}

static void answer_flag(struct task *task, const tierce_reply *reply, struct buffer *out) {
    reply_integer(out, is_applied(task, reply));
}

static void answer_value(struct task *task, const tierce_reply *reply, struct buffer *out) {
    if (reply->value.ttl_ms)
        resp_bytes(out, (struct bytes){reply->value.data, reply->value.size});
    else
        reply_nil(out, task->invocation->resp3);
}

static void answer_integer(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task;
    buffer_byte(out, ':');
    buffer_append(out, reply->value.data, reply->value.size);
    buffer_text(out, "\r\n");
}

static const char *explain_integer(int result) {
    return result == TIERCE_ENOTNUMBER  ? not_an_integer
           : result == TIERCE_EOVERFLOW ? "increment or decrement would overflow"
                                        : NULL;
}

static const char *explain_float(int result) {
    return result == TIERCE_ENOTNUMBER  ? "value is not a valid float"
           : result == TIERCE_EOVERFLOW ? "increment would produce NaN or Infinity"
                                        : NULL;
}

static const struct action for_status = {TASK_CHANGE, RECORD_KEY, apply_blindly,
                                         .answer = answer_status};
static const struct action for_flag = {TASK_CHANGE, RECORD_KEY, apply_blindly,
                                       .answer = answer_flag};
static const struct action for_value = {TASK_CHANGE, RECORD_KEY, apply, .answer = answer_value};
static const struct action for_integer = {TASK_CHANGE, RECORD_KEY, apply, answer_integer,
                                          .explain = explain_integer};
static const struct action for_float = {TASK_CHANGE, RECORD_KEY, apply, answer_value,
                                        .explain = explain_float};

/* A `ttl_ms` of 0 is none given, and one below that is a time that has passed. */
static void run(struct connection *connection, const struct action *action, struct bytes text,
                tierce_change change, int64_t ttl_ms) {
    struct invocation *invocation = invocation_begin(connection, NULL);
    struct routed_key key;
    struct bytes data = {change.data, change.data_size};
    if (!invocation)
        return;
    change.size = sizeof change;
    if (ttl_ms < 0)
        change.action = TIERCE_ACTION_DELETE;
    invocation->change = change;
    if (key_read_writable(&key, invocation, text)) {
        ttl_ms = ttl_ms > 0 ? ttl_ms : key.route->usual_ttl_ms;
        if (change.action == TIERCE_ACTION_EXPIRE) /* copies under other names stay true */
            invocation_add(invocation, action, key.route->space, key.id, data, ttl_ms);
        else
            write_key(invocation, action, &key, data, ttl_ms);
    }
    invocation_end(invocation);
}

static void refuse(struct connection *connection, const char *why) {
    reply_error(pipeline_output(connection), "ERR %s", why);
}

/* ---- Lifetimes ---- */

struct clock_word {
    const char *option;
    int64_t unit_ms;
    bool is_absolute;
};

static const struct clock_word in_seconds = {"EX", 1000, false}, in_ms = {"PX", 1, false},
                               at_second = {"EXAT", 1000, true}, at_ms = {"PXAT", 1, true};

static const struct clock_word *find_clock_word(struct bytes word) {
    const struct clock_word *const all[] = {&in_seconds, &in_ms, &at_second, &at_ms};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (word_is(word, all[i]->option))
            return all[i];
    return NULL;
}

/* Gives the time from now, which is -1 if it has passed. Otherwise it replies, and gives 0.
 * Frameworks write "forever" as many years, and a cache may always forget sooner. */
static int64_t read_lifetime(struct connection *connection, const char *command, struct bytes word,
                             const struct clock_word *clock, int64_t least) {
    int64_t number, end;
    int64_t now =
        clock_read(clock->is_absolute ? CLOCK_REALTIME : CLOCK_REALTIME_COARSE) / MILLISECOND;
    if (!integer_read(word, &number))
        refuse(connection, not_an_integer);
    else if (number < least || __builtin_mul_overflow(number, clock->unit_ms, &end) ||
             __builtin_add_overflow(end, clock->is_absolute ? 0 : now, &end))
        reply_error(pipeline_output(connection), "ERR invalid expire time in '%s' command",
                    command);
    else
        return end <= now ? -1 : min_i64(end - now, TIERCE_MAX_TTL_MS);
    return 0;
}

/* The options of SET or GETEX. */
struct options {
    unsigned only_if;
    bool gets, names_no_time; /* the second is KEEPTTL, or PERSIST */
    const struct clock_word *clock;
    struct bytes time;
};

static bool read_options(struct options *options, const struct bytes *words, size_t count,
                         bool is_set) {
    for (size_t at = 0; at < count; at++) {
        const struct clock_word *clock = find_clock_word(words[at]);
        if (clock && at + 1 < count && (!options->clock || options->clock == clock)) {
            options->clock = clock;
            options->time = words[++at];
        } else if (word_is(words[at], is_set ? "KEEPTTL" : "PERSIST")) {
            options->names_no_time = true;
        } else if (is_set && (word_is(words[at], "NX") || word_is(words[at], "XX"))) {
            options->only_if |= word_is(words[at], "NX") ? TIERCE_IF_ABSENT : TIERCE_IF_PRESENT;
        } else if (is_set && word_is(words[at], "GET")) {
            options->gets = true;
        } else {
            return false;
        }
    }
    return options->only_if != (TIERCE_IF_ABSENT | TIERCE_IF_PRESENT) &&
           !(options->clock && options->names_no_time);
}

/* ---- Storing and taking ---- */

static tierce_change storing(struct bytes value, unsigned only_if) {
    return (tierce_change){.only_if = only_if, .data = value.data, .data_size = value.size};
}

void command_set(struct connection *connection, const struct bytes *words, size_t count) {
    struct options options = {0};
    int64_t ttl_ms = 0;
    if (!read_options(&options, words + 2, count - 2, true)) {
        refuse(connection, syntax_error);
        return;
    }
    if (options.clock &&
        !(ttl_ms = read_lifetime(connection, "set", options.time, options.clock, 1)))
        return;
    if (!options.only_if && !options.gets && !options.names_no_time && ttl_ms >= 0) {
        store_one(connection, words[0], words[1], ttl_ms);
        return;
    }
    tierce_change change = storing(words[1], options.only_if);
    change.keeps_ttl = options.names_no_time;
    run(connection, options.gets ? &for_value : &for_status, words[0], change, ttl_ms);
}

void command_setex(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    int64_t ttl_ms = read_lifetime(connection, "setex", words[1], &in_seconds, 1);
    if (ttl_ms)
        store_one(connection, words[0], words[2], ttl_ms);
}

void command_psetex(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    int64_t ttl_ms = read_lifetime(connection, "psetex", words[1], &in_ms, 1);
    if (ttl_ms)
        store_one(connection, words[0], words[2], ttl_ms);
}

void command_setnx(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    run(connection, &for_flag, words[0], storing(words[1], TIERCE_IF_ABSENT), 0);
}

void command_getset(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    run(connection, &for_value, words[0], storing(words[1], 0), 0);
}

void command_getdel(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    run(connection, &for_value, words[0], (tierce_change){.action = TIERCE_ACTION_DELETE}, 0);
}

/* ---- Changing a lifetime ---- */

static tierce_change expiring(unsigned only_if) {
    return (tierce_change){.action = TIERCE_ACTION_EXPIRE, .only_if = only_if | TIERCE_IF_PRESENT};
}

void command_getex(struct connection *connection, const struct bytes *words, size_t count) {
    struct options options = {0};
    int64_t ttl_ms;
    if (count == 1)
        command_get(connection, words, count);
    else if (!read_options(&options, words + 1, count - 1, false))
        refuse(connection, syntax_error);
    else if (!options.clock)
        run(connection, &for_value, words[0], expiring(TIERCE_IF_EXPIRING), TIERCE_FOREVER);
    else if ((ttl_ms = read_lifetime(connection, "getex", options.time, options.clock, 1)))
        run(connection, &for_value, words[0], expiring(0), ttl_ms);
}

void command_persist(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    run(connection, &for_flag, words[0], expiring(TIERCE_IF_EXPIRING), TIERCE_FOREVER);
}

static void expire(struct connection *connection, const char *command, const struct bytes *words,
                   size_t count, const struct clock_word *clock) {
    unsigned only_if = 0;
    int64_t ttl_ms;
    for (size_t at = 2; at < count; at++) {
        unsigned condition = word_is(words[at], "NX")   ? TIERCE_IF_ENDLESS
                             : word_is(words[at], "XX") ? TIERCE_IF_EXPIRING
                             : word_is(words[at], "GT") ? TIERCE_IF_LONGER
                             : word_is(words[at], "LT") ? TIERCE_IF_SHORTER
                                                        : 0;
        if (!condition) {
            reply_error(pipeline_output(connection), "ERR Unsupported option %.*s",
                        (int)words[at].size, words[at].data);
            return;
        }
        only_if |= condition;
    }
    if (only_if & TIERCE_IF_ENDLESS && only_if != TIERCE_IF_ENDLESS)
        refuse(connection, "NX and XX, GT or LT options at the same time are not compatible");
    else if (only_if & TIERCE_IF_LONGER && only_if & TIERCE_IF_SHORTER)
        refuse(connection, "GT and LT options at the same time are not compatible");
    else if ((ttl_ms = read_lifetime(connection, command, words[1], clock, INT64_MIN)))
        run(connection, &for_flag, words[0], expiring(only_if), ttl_ms);
}

void command_expire(struct connection *connection, const struct bytes *words, size_t count) {
    expire(connection, "expire", words, count, &in_seconds);
}

void command_pexpire(struct connection *connection, const struct bytes *words, size_t count) {
    expire(connection, "pexpire", words, count, &in_ms);
}

void command_expireat(struct connection *connection, const struct bytes *words, size_t count) {
    expire(connection, "expireat", words, count, &at_second);
}

void command_pexpireat(struct connection *connection, const struct bytes *words, size_t count) {
    expire(connection, "pexpireat", words, count, &at_ms);
}

/* ---- Counting ---- */

/* Without a second word it goes by one. */
static void count_by(struct connection *connection, const struct bytes *words, size_t count,
                     int sign) {
    int64_t by = 1;
    if (count > 1 && !integer_read(words[1], &by))
        refuse(connection, not_an_integer);
    else if (__builtin_mul_overflow(by, sign, &by))
        refuse(connection, "decrement would overflow");
    else
        run(connection, &for_integer, words[0],
            (tierce_change){.action = TIERCE_ACTION_INCREMENT, .by = by}, 0);
}

void command_incr(struct connection *connection, const struct bytes *words, size_t count) {
    count_by(connection, words, count, 1);
}

void command_decr(struct connection *connection, const struct bytes *words, size_t count) {
    count_by(connection, words, count, -1);
}

void command_incrbyfloat(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    tierce_change change = storing(words[1], 0);
    change.action = TIERCE_ACTION_INCREMENT_FLOAT;
    run(connection, &for_float, words[0], change, 0);
}
