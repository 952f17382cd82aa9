#include <inttypes.h>
#include <stdio.h>

#include "node.h"

/* Places among the words of a call of a script. */
enum { KEY_COUNT = 2, FIRST_KEY = 3, KNOWN_ERA = 7, CURSOR = 8, BATCH_COUNT = 16, SLOT_COUNT = 26 };

static void integer(struct buffer *reply, uint64_t number) {
    resp_header(reply, ':', number);
}

static void repeat(struct buffer *reply, size_t count, const char *element) {
    resp_array(reply, count);
    while (count--)
        buffer_text(reply, element);
}

static void reply_to_poll(struct node *node, const redisReply *command, struct buffer *reply) {
    uint64_t now_us = (uint64_t)(core_now(&node->core) / MICROSECOND);
    uint64_t cursor = (uint64_t)reply_number(command->element[CURSOR]);
    uint64_t count = (uint64_t)reply_number(command->element[BATCH_COUNT]);
    bool same_era = has_word(command, KNOWN_ERA, node->era);
    bool has_news = same_era && cursor + 1 == node->head && node->last_batch.data;
    bool gap = !same_era || (cursor != node->head && !has_news);
    node->head += count;
    char summary[160];
    snprintf(summary, sizeof summary, "%" PRIu64 ",%s,%" PRIu64 ",%" PRIu64 ",nonce,0,,%s%s",
             now_us, node->era, node->head, node->head, count ? "a" : "", gap ? "g" : "");
    resp_array(reply, 3);
    resp_text(reply, summary);
    resp_array(reply, has_news ? 3 : 0);
    if (has_news) {
        integer(reply, cursor + 1);
        integer(reply, now_us);
        resp_bytes(reply, node->last_batch);
    }
    repeat(reply, (size_t)reply_number(command->element[SLOT_COUNT]), "$5\r\n* 1 1\r\n");
}

void healthy_reply(struct node *node, const redisReply *command, struct buffer *reply) {
    bool is_script = has_word(command, 0, "EVAL") || has_word(command, 0, "EVALSHA");
    bool is_on_log = is_script && has_word(command, FIRST_KEY, node->core.log->keys.entries);
    if (is_on_log && command->elements > SLOT_COUNT) {
        reply_to_poll(node, command, reply);
    } else if (is_on_log) { /* it asks for overdue debts, and there are none */
        buffer_text(reply, "*3\r\n:0\r\n:0\r\n*0\r\n");
    } else if (is_script) {
        repeat(reply, (size_t)reply_number(command->element[KEY_COUNT]), ":1\r\n");
    } else if (has_word(command, 0, "MGET")) {
        repeat(reply, command->elements - 1, "$-1\r\n");
    } else if (has_word(command, 0, "SET")) {
        buffer_text(reply, "$-1\r\n");
    } else if (has_word(command, 0, "INFO")) {
        resp_text(reply, "run_id:abc\r\nmaxmemory_policy:volatile-lru\r\n");
    } else if (has_word(command, 0, "TIME")) {
        resp_array(reply, 2);
        resp_number(reply, (uint64_t)(core_now(&node->core) / SECOND));
        resp_number(reply, (uint64_t)(core_now(&node->core) % SECOND / MICROSECOND));
    } else if (has_word(command, 0, "CLUSTER")) {
        resp_text(reply, "abc redis.invalid:6379@16379 myself,master - 0 0 7 connected 0-16383\n");
    } else if (has_word(command, 0, "SENTINEL")) {
        bool asks_state = has_word(command, 1, "MASTER");
        resp_array(reply, 2);
        resp_text(reply, asks_state ? "config-epoch" : "redis.invalid");
        resp_text(reply, asks_state ? "7" : "6379");
    } else if (!has_word(command, 0, "XREAD")) { /* which blocks */
        integer(reply, 0);
    }
}
