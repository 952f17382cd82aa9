/* A record in Redis. It is read only whole, under its own key, and a read that finds it gives
 * either what it holds or the origin's row. */
#include "base/hash.h"
#include "node.h"

static const char key[] = "tierce:order:1";

/* As docs/formats.md says, since no fuzzer guesses a checksum. */
static void seal(char *record, size_t size) {
    store_le(record + 24, 4,
             hash_bytes(record + 28, size - 28, 0) + hash_bytes(key, strlen(key), 0) +
                 (unsigned char)record[3] + (record[2] == 2 ? 256 : 0));
}

static bool give_record(struct node *node, const redisReply *command, struct buffer *reply) {
    if (!has_word(command, 0, "MGET"))
        return false;
    resp_array(reply, 1);
    resp_bytes(reply, node->input);
    return true;
}

static void check_form(const struct record *record, struct bytes bytes) {
    struct buffer again = {0};
    tierce__record_write(&again, bytes_of(key), record);
    REQUIRE(bytes_equal(contents(&again), bytes));
    tierce__buffer_free(&again);
    REQUIRE(!tierce__record_read(&(struct record){0}, bytes_of("tierce:order:2"), bytes));
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct node *node = node_start("redis://redis.invalid", false);
    node_run(node, 5 * MILLISECOND);
    char *bytes = exact_copy((struct bytes){data, size});
    node->input = (struct bytes){bytes, size};
    node->impostor = give_record;
    /* An era, schema and checksum of zero stand for the right ones. */
    if (size >= RECORD_HEADER_SIZE && !load_le(bytes + 32, 8))
        store_le(bytes + 32, 8, node->core.log->members[0]->era);
    if (size >= RECORD_HEADER_SIZE && !load_le(bytes + 40, 8))
        store_le(bytes + 40, 8, node->space->schema);
    if (size >= RECORD_PRINT_SIZE && !load_le(bytes + 24, 4))
        seal(bytes, size);

    struct record record;
    bool readable = tierce__record_read(&record, bytes_of(key), node->input);
    if (readable)
        check_form(&record, node->input);
    bool ours = readable && record.era == node->core.log->members[0]->era &&
                record.schema == node->space->schema;

    tierce_value value = {0};
    int result = node_get(node, "1", &value);
    if (result < 0) {
        /* It waited out a lease, which counts in any era. */
        REQUIRE(readable && record.schema == node->space->schema && record.lease_token);
    } else if (value.source == TIERCE_SOURCE_ORIGIN) {
        REQUIRE(result == TIERCE_OK && !strcmp(value.data, node->row));
    } else if (result == TIERCE_ABSENT) {
        REQUIRE(ours && record.kind == RECORD_ABSENT);
    } else {
        REQUIRE(ours && (record.kind == RECORD_LOADED || record.kind == RECORD_WRITTEN));
        REQUIRE(bytes_equal((struct bytes){value.data, value.size}, record.value));
        REQUIRE(value.ttl_ms <= record.life_ms && value.age_ms >= 0);
    }
    tierce_value_free(&value);
    node_stop(node);
    free(bytes);
    return 0;
}
