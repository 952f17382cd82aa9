/* Reading one's own commit in a space that follows PostgreSQL, beside invalidating it by hand.
 * Usage: bench-following URL, as suite/served.py sets it up. */
#include <libpq-fe.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "support/rows.h"
#include "tierce-sql.h"

#define PATIENCE_MS 20000

struct side {
    const char *table;
    bool is_followed, is_async, is_waiting;
    PGconn *postgres;
    const struct bench_node *node;
    tierce_space *space;
};

static void on_done(const tierce_reply *reply, void *side) {
    bench_check(reply->result);
    ((struct side *)side)->is_waiting = false;
}

static void catch_up_async(struct side *side) {
    tierce_async async = {side->node->queue, on_done, side, .timeout_ms = PATIENCE_MS};
    int result = side->is_followed ? tierce_sync_async(side->node->cache, &async)
                                   : tierce_invalidate_async(side->space, "1", 1, &async);
    side->is_waiting = bench_check(result) == TIERCE_PENDING;
    for (bench_check(tierce_poll(async.queue)); side->is_waiting;)
        bench_turn(async.queue);
}

static size_t commit_and_read(struct bench_hand *hand) {
    struct side *side = hand->user;
    char version[DECIMAL_SIZE], update[96];
    snprintf(version, sizeof version, "%zu", ++hand->at);
    snprintf(update, sizeof update, "UPDATE %s SET version = %s WHERE id = 1", side->table,
             version);
    PQclear(PQexec(side->postgres, update));
    if (side->is_async)
        catch_up_async(side);
    else
        bench_check(side->is_followed ? tierce_sync(side->node->cache, PATIENCE_MS)
                                      : tierce_invalidate(side->space, "1", 1));
    bench_check(tierce_get(side->space, "1", 1, &hand->value));
    if (!bytes_equal((struct bytes){hand->value.data, hand->value.size}, bytes_of(version)))
        bench_fail("%s gave an old version", side->table);
    return 1;
}

#define VERSION_IN(table)                                                                          \
    TIERCE_SQL_OPTIONS(.query = "SELECT version FROM " table " WHERE id = :id",                    \
                       .id = TIERCE_SQL_INT, .result = TIERCE_SQL_VALUE)

int main(int argc, char **argv) {
    if (argc != 2)
        bench_fail("this is a part of `./dev bench all`");
    struct bench_node node = bench_node_open((tierce_options){.redis = bench_redis()->url});
    PGconn *postgres = PQconnectdb(argv[1]);
    struct side followed = {"followed", .is_followed = true, .postgres = postgres, .node = &node};
    struct side by_hand = {"by_hand", .postgres = postgres, .node = &node};
    const tierce_sql_followed rule = {.space = followed.table, .sql = VERSION_IN("followed")};
    tierce_sql *db;
    tierce_sql_feed *feed;
    bench_check(tierce_sql_open(&db, argv[1], NULL));
    bench_check(tierce_sql_space_open(&followed.space, node.cache, followed.table, db, rule.sql,
                                      TIERCE_SPACE_OPTIONS(.followed = "main")));
    bench_check(tierce_sql_space_open(&by_hand.space, node.cache, by_hand.table, db,
                                      VERSION_IN("by_hand"), NULL));
    bench_check(tierce_sql_follow(
        &feed, node.cache, db,
        TIERCE_SQL_FOLLOW_OPTIONS(.origin = "main", .spaces = &rule, .space_count = 1)));
    struct bench_side ours = {NULL, commit_and_read, &followed};
    struct bench_side theirs = {"commit, invalidate and read", commit_and_read, &by_hand};
    bench_compare("Commit, sync and read", 1, ours, theirs);
    followed.is_async = by_hand.is_async = true;
    bench_compare("Commit, async sync and read", 1, ours, theirs);
    tierce_sql_feed_close(feed);
    bench_node_close(&node);
    tierce_sql_close(db);
    PQfinish(postgres);
    return 0;
}
