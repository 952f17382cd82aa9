/* The value of a key filter's record. A node takes exactly its bits or scans for its own, and
 * either way ends with a filter that passes each id invalidated since. */
#include "core/filter/private.h"
#include "node.h"

enum { ERA_AT = 12, BITS_AT = 28, LIFE_MS = 3600000 };

static bool give_filter(struct node *node, const redisReply *command, struct buffer *reply) {
    struct bytes key = bytes_of(node->space->filter->key);
    if (!has_word(command, 0, "MGET") || !has_word(command, 1, key.data))
        return false;
    struct route route = tierce__route(&node->core, key);
    struct record record = tierce__record_now(&route, node->space->schema);
    char *value = exact_copy(node->input);
    if (node->input.size >= BITS_AT && !load_le(value + ERA_AT, 8)) /* stands for the right one */
        store_le(value + ERA_AT, 8, route.shard->era);
    record.kind = RECORD_LOADED;
    record.version = 2;
    record.life_ms = LIFE_MS;
    record.end = core_now_ms(&node->core) + LIFE_MS;
    record.value = (struct bytes){value, node->input.size};
    struct buffer bytes = {0};
    tierce__record_write(&bytes, key, &record);
    resp_array(reply, 1);
    resp_bytes(reply, contents(&bytes));
    tierce__buffer_free(&bytes);
    free(value);
    return true;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    static const char inserted[] = "\1k\7\0order:2";
    struct node *node = node_start("redis://redis.invalid", true);
    const struct filter *filter = node->space->filter;
    node->impostor = give_filter;
    node->input = (struct bytes){data, size};
    node->last_batch = (struct bytes){inserted, sizeof inserted - 1};
    node_run(node, 60 * MILLISECOND);
    REQUIRE(tierce__filter_is_ready(filter));

    if (node->scans) {
        REQUIRE(bloom_has(&filter->bloom, bloom_hash(bytes_of("1"))));
    } else {
        REQUIRE(filter->bloom.size == size - BITS_AT && filter->bloom.probes == load_le(data, 4));
        bool replayed = load_le(data + BITS_AT - 8, 8) < node->head;
        for (size_t i = 0; i < filter->bloom.size; i++) {
            uint8_t given = (uint8_t)data[BITS_AT + i];
            REQUIRE((filter->bloom.bits[i] & (replayed ? given : 0xFF)) == given);
        }
        REQUIRE(!replayed || bloom_has(&filter->bloom, bloom_hash(bytes_of("2"))));
    }
    REQUIRE(node_invalidate(node, "3") == TIERCE_OK);
    REQUIRE(node_expect_row(node, "3") == TIERCE_SOURCE_ORIGIN);
    node_stop(node);
    return 0;
}
