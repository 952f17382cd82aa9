/* Listing a space through the library, beside SCAN with hiredis. */
#include <stdlib.h>

#include "support/rows.h"

enum { KEYS = 20000, PAGE_SIZE = 1000, VALUE_SIZE = 100 };

static size_t check_whole(size_t listed) {
    if (listed < KEYS)
        bench_fail("a listing gave %zu of %d keys", listed, KEYS);
    return listed;
}

static size_t count_ids(const tierce_value *page) {
    size_t count = 0, at = 0;
    for (tierce_id id; tierce_list_next(page, &at, &id);)
        count++;
    return count;
}

static size_t list_blocking(struct bench_hand *hand) {
    const struct bench_node *node = hand->user;
    size_t listed = 0;
    uint64_t cursor = 0;
    do {
        bench_check(tierce_list(node->space, NULL, 0, PAGE_SIZE, &cursor, &hand->value));
        listed += count_ids(&hand->value);
    } while (cursor);
    return check_whole(listed);
}

struct listing {
    size_t listed;
    uint64_t cursor;
    bool waiting;
};

static void on_page(const tierce_reply *reply, void *user) {
    struct listing *listing = user;
    bench_check(reply->result);
    *listing = (struct listing){listing->listed + count_ids(&reply->value), reply->cursor, false};
}

static size_t list_async(struct bench_hand *hand) {
    const struct bench_node *node = hand->user;
    struct listing listing = {0};
    tierce_async async = {node->queue, on_page, .user = &listing};
    do {
        listing.waiting =
            bench_check(tierce_list_async(node->space, NULL, 0, PAGE_SIZE, &listing.cursor,
                                          &hand->value, &async)) == TIERCE_PENDING;
        listing.listed += listing.waiting ? 0 : count_ids(&hand->value);
        while (listing.waiting)
            bench_turn(node->queue);
    } while (listing.cursor);
    return check_whole(listing.listed);
}

/* Over the same records, of which it learns only the names. */
static size_t scan(struct bench_hand *hand) {
    size_t listed = 0;
    unsigned long long cursor = 0;
    do {
        redisReply *reply =
            redisCommand(hand->user, "SCAN %llu MATCH *bench:* COUNT %d", cursor, PAGE_SIZE);
        if (!reply || reply->elements != 2)
            bench_fail("SCAN failed");
        cursor = strtoull(reply->element[0]->str, NULL, 10);
        listed += reply->element[1]->elements;
        freeReplyObject(reply);
    } while (cursor);
    return check_whole(listed);
}

int main(void) {
    const struct lab_redis *redis = bench_redis();
    struct bench_node node = bench_node_open((tierce_options){.redis = redis->url});
    bench_check(
        tierce_space_update(node.space, TIERCE_SPACE_OPTIONS(.second_delete_ms = TIERCE_OFF)));
    bench_fill(&node, node.space, KEYS, VALUE_SIZE);
    struct bench_side plain = {"SCAN", scan, bench_connect(redis)};
    bench_compare("Listing", 1, (struct bench_side){NULL, list_blocking, &node}, plain);
    bench_compare("Listing, async", 1, (struct bench_side){NULL, list_async, &node}, plain);
    redisFree(plain.user);
    bench_node_close(&node);
    return 0;
}
