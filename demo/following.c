#include "following.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/list.h"
#include "drill/show.h"
#include "postgres.h"
#include "sidecar.h"

enum { PATIENCE_MS = 30000, VALUE_SIZE = 256 };

/* The files of examples/shop. */
extern const char shop_schema[], shop_follow[], shop_tierce[];

struct change {
    const char *story, *statement, *key;
};

static const struct change changes[] = {
    {"A row.", "UPDATE products SET price = 950 WHERE id = 1", "product:1:MUG-1"},
    {"A join: the keys are looked up.", "UPDATE brands SET name = 'Beech' WHERE id = 2",
     "product-page:1:TEA:50%"},
    {"A list: all of this customer's pages go.",
     "INSERT INTO orders VALUES (5, 1, 400, '2024-03-02', 700)", "orders:1:400:0"},
    {"A row that moves also leaves its old key.",
     "UPDATE orders SET placed_on = '2024-03-03' WHERE id = 2", "takings:1:2024-03-02"},
    {"A key that had no row.", "INSERT INTO products VALUES (4, 1, 'POT-1', 1, 'Teapot', 2400)",
     "product:1:POT-1"},
    {"A top ten: any change clears it.", "INSERT INTO items VALUES (5, 3, 9)", "bestsellers"},
};

static const struct change after_the_kill = {
    "Node 1, the leader, is killed. Node 2 takes over from the same place in the feed.",
    "UPDATE stock SET available = 11 WHERE product_id = 1", "product-page:1:MUG-1"};

struct following {
    struct postgres postgres;
    struct lab_redis *redis;
    struct sidecar sidecars[SIDECARS];
};

static bool get(const struct sidecar *sidecar, const char *key, char *value) {
    redisAppendCommand(sidecar->client, "GET %s", key);
    redisReply *reply = sidecar_reply(sidecar);
    bool answered = reply && (reply->type != REDIS_REPLY_ERROR ||
                              !tierce__fail(TIERCE_ELOAD, "GET %s: %s", key, reply->str));
    snprintf(value, VALUE_SIZE, "%s", answered && reply->str ? reply->str : "no such row");
    freeReplyObject(reply);
    return answered;
}

static bool await_change(const struct sidecar *sidecar, const char *key, const char *old,
                         char *value) {
    for (int64_t deadline = clock_now() + from_ms(PATIENCE_MS); get(sidecar, key, value);) {
        if (strcmp(value, old) != 0)
            return true;
        if (clock_now() > deadline)
            return !tierce__fail(TIERCE_ETIMEDOUT, "%s never changed", key);
        usleep(50);
    }
    return false;
}

/* Each living node holds the old value first. */
static bool show_change(const struct following *demo, const struct change *change) {
    char old[VALUE_SIZE], values[SIDECARS][VALUE_SIZE];
    int first = demo->sidecars[0].pid ? 0 : 1;
    for (int i = first; i < SIDECARS; i++)
        if (!get(&demo->sidecars[i], change->key, old))
            return false;
    printf("  %s\n    GET  %s\n    was  %s\n    SQL  %s\n", change->story, change->key, old,
           change->statement);
    fflush(stdout);
    if (!postgres_run(&demo->postgres, change->statement))
        return false;
    int64_t committed = clock_now();
    for (int i = first; i < SIDECARS; i++)
        if (!await_change(&demo->sidecars[i], change->key, old, values[i]))
            return false;
    printf("    now  %s\n         on %s, %s after the commit\n\n", values[1],
           first ? "node 2" : "both nodes", show_time(clock_now() - committed).text);
    return strcmp(values[first], values[1]) == 0 ||
           !tierce__fail(TIERCE_ELOAD, "node 1 gave %s", values[0]);
}

static bool set_up(struct following *demo, const char *folder) {
    const struct lab_redis_options redis = {.config = "maxmemory-policy volatile-lru"};
    if (!postgres_start(&demo->postgres, folder) || !postgres_run(&demo->postgres, shop_schema) ||
        !postgres_run(&demo->postgres, shop_follow) || !(demo->redis = lab_redis_open(&redis)))
        return false;
    setenv("DATABASE_URL", demo->postgres.url, 1);
    setenv("FOLLOW", "true", 1);
    show_heading("PostgreSQL invalidates the cache");
    printf("  Database  PostgreSQL %d, with examples/shop, started for this run\n"
           "  Redis     %s, started for this run\n"
           "  Nodes     %d sidecars, with follow: true\n",
           PQserverVersion(demo->postgres.connection) / 10000, demo->redis->url, SIDECARS);
    return sidecars_start(demo->sidecars, folder, demo->redis->url, shop_tierce) &&
           sidecar_print(demo->sidecars, "check", NULL) && sidecar_sync(&demo->sidecars[1]);
}

static void keep_going(const struct following *demo) {
    show_heading("The sidecars go on until Ctrl-C");
    for (int i = 0; i < SIDECARS; i++)
        printf("  Dashboard of node %d  http://127.0.0.1:%d/\n", i + 1,
               demo->sidecars[i].admin.number);
    printf("  Change a row         psql %s -c 'UPDATE products SET price = 1000 WHERE id = 1'\n"
           "  Read it              redis-cli -p %d GET product:1:MUG-1\n",
           demo->postgres.url, demo->sidecars[0].port.number);
    fflush(stdout);
    for (;;)
        pause();
}

static bool tell_the_story(struct following *demo) {
    show_heading("Plain SQL, and no DEL");
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (!show_change(demo, &changes[i]))
            return false;
    sidecar_kill(&demo->sidecars[0]);
    return show_change(demo, &after_the_kill) && sidecar_sync(&demo->sidecars[1]) &&
           sidecar_print(&demo->sidecars[1], "status", NULL);
}

bool following_show(const char *folder, bool stay) {
    struct following demo = {0};
    bool done = set_up(&demo, folder) && tell_the_story(&demo);
    if (done && stay && (done = sidecar_start(&demo.sidecars[0])))
        keep_going(&demo);
    sidecars_stop(demo.sidecars);
    lab_redis_close(demo.redis);
    postgres_stop(&demo.postgres);
    return done;
}
