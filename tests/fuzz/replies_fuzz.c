/* Any reply to any command: polls, INFO, CLUSTER NODES, redirects and a sentinel's answers. Calls
 * still end by their deadlines, and no read gives a row from before this node's invalidation.
 *
 * The first byte chooses the topology and the key filter. Each later piece, up to a ';', is the
 * start of a command's name, a ':' and the reply that the next such command gets. In a reply, [ ]
 * enclose an array, and each of these ends with a '|': $string, #integer, -error and ~ for nil. */
#include "node.h"

enum { DEEPEST = 6, ROUNDS = 3 };

static bool write_reply(struct bytes *text, struct buffer *out, int depth) {
    char type = (char)take_choice(text);
    if (type == '[' && depth < DEEPEST) {
        struct buffer elements = {0};
        size_t count = 0;
        while (write_reply(text, &elements, depth + 1))
            count++;
        resp_array(out, count);
        buffer_append(out, elements.data, elements.size);
        tierce__buffer_free(&elements);
        return true;
    }
    if (!type || !strchr("$#-~", type))
        return false;
    struct bytes body = bytes_split(text, '|');
    if (type == '$') {
        resp_bytes(out, body);
    } else if (type == '~') {
        buffer_text(out, "$-1\r\n");
    } else {
        body = bytes_split(&body, '\r');
        tierce__buffer_format(out, "%c%.*s\r\n", type == '#' ? ':' : '-', (int)body.size,
                              body.data);
    }
    return true;
}

static bool give_next(struct node *node, const redisReply *command, struct buffer *reply) {
    struct bytes rest = node->input;
    struct bytes piece = bytes_split(&rest, ';');
    if (!node->input.size ||
        !bytes_start_with(reply_bytes(command->element[0]), bytes_split(&piece, ':')))
        return false;
    node->input = rest;
    return write_reply(&piece, reply, 0);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    static const char *const urls[] = {
        "redis://redis.invalid", "redis+sentinel://sentinel.invalid/main",
        "redis+cluster://redis.invalid", "rediss+cluster://user:secret@redis.invalid"};
    static const char *const rows[ROUNDS] = {"second", "third", "fourth"};
    struct bytes input = {data, size};
    unsigned choice = take_choice(&input);
    struct node *node = node_start(urls[choice % 4], choice & 4);
    node->impostor = give_next;
    node->input = input;
    tierce_value value = {0};
    for (size_t round = 0; round < ROUNDS && (!round || node->input.size); round++) {
        int result = node_get(node, "1", &value);
        REQUIRE(result < 0 || (result == TIERCE_OK && !strcmp(value.data, node->row)));
        node->row = rows[round];
        result = node_invalidate(node, "1");
        REQUIRE(result == TIERCE_OK || result == TIERCE_QUEUED);
        node_run(node, 260 * MILLISECOND);
    }
    node->impostor = NULL;
    node_expect_row(node, "1");
    tierce_value_free(&value);
    node_stop(node);
    return 0;
}
