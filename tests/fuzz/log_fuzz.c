/* The batch of a log entry. A node keeps its copy of a key only if the batch can be read and
 * does not name it, and keeps every copy that a readable batch does not concern. */
#include "node.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    const struct bytes input = {data, size};
    struct bytes batch = input;
    bool readable = tierce__batch_open(&batch);
    bool named = false;
    struct buffer again = {0};
    for (struct invalidation each; readable && tierce__batch_next(&batch, &each);) {
        tierce__batch_add(&again, &each);
        named |= each.target == TARGET_KEY && bytes_equal(each.name, bytes_of("order:1"));
        named |= each.target == TARGET_MODULE && module_contains(each.name, bytes_of("order"));
    }
    REQUIRE(!readable || size == 1 || bytes_equal(contents(&again), input));
    tierce__buffer_free(&again);

    struct node *node = node_start("redis://redis.invalid", false);
    REQUIRE(node_expect_row(node, "1") == TIERCE_SOURCE_ORIGIN);
    node->last_batch = input;
    node->head++;
    node_run(node, 300 * MILLISECOND);
    REQUIRE(node->core.log->members[0]->place.cursor == node->head);
    REQUIRE(node_expect_row(node, "1") ==
            (readable && !named ? TIERCE_SOURCE_L1 : TIERCE_SOURCE_ORIGIN));
    node_stop(node);
    return 0;
}
