/* The service of docs/tutorial.md. Each step changes its settings, and measures some traffic
 * before and after on four new nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <tierce-sql.h>

enum { NODES = 4, ORDERS = 200, READS = 2000, PAGE = 50 };

struct settings {
    const char *database;
    tierce_mode mode;
    tierce_options cache;
    tierce_sql_options sql;
    tierce_space_options space;
};

struct node {
    tierce_sql *db;
    tierce *cache;
    tierce_space *orders;
    tierce_value value;
};

static int check(int result) {
    if (result >= 0)
        return result;
    fprintf(stderr, "tutorial: %s\n", tierce_error());
    exit(1);
}

static tierce_snapshot stats_of(const struct node *node) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    check(tierce_stats(node->cache, &stats));
    return stats;
}

static void open_node(struct node *node, const struct settings *s) {
    check(tierce_sql_open(&node->db, s->database, NULL));
    check(tierce_open(&node->cache, &s->cache));
    check(tierce_sql_space_open(&node->orders, node->cache, "order", node->db, &s->sql, &s->space));
    check(tierce_set_mode(node->cache, s->mode, 0));
    /* A service need not wait for these, but a measurement must. */
    for (int waited_ms = 0; stats_of(node).redis_up < stats_of(node).shards ||
                            (s->sql.filter_query && !stats_of(node).filter_ready);
         waited_ms++, usleep(1000))
        if (waited_ms == 10000)
            check(tierce_error_set(TIERCE_EREDIS, "Redis or the key filter is not ready"));
}

static void read_order(struct node *node, int number) {
    char id[16];
    check(
        tierce_get(node->orders, id, (size_t)snprintf(id, sizeof id, "%d", number), &node->value));
}

static long queries(const struct node *nodes) {
    long sum = 0;
    for (int i = 0; i < NODES; i++)
        sum += (long)stats_of(&nodes[i]).origin_calls;
    return sum;
}

/* ---- Traffic ---- */

static long read_range(struct node *nodes, int first, int count) {
    for (int i = 0; i < READS; i++)
        read_order(&nodes[i / (READS / NODES)], first + i % count);
    return queries(nodes);
}

static long steady(struct node *nodes) {
    return read_range(nodes, 1, ORDERS);
}

static long dead_links(struct node *nodes) {
    return read_range(nodes, ORDERS + 1, 20);
}

static long crawler(struct node *nodes) {
    return read_range(nodes, ORDERS + 1, READS);
}

static long pages(struct node *nodes) {
    char texts[PAGE][16];
    tierce_id ids[PAGE];
    tierce_value values[PAGE] = {0};
    int results[PAGE];
    for (int first = 1; first <= ORDERS; first += PAGE) {
        for (int i = 0; i < PAGE; i++)
            ids[i] = (tierce_id){texts[i], (size_t)snprintf(texts[i], 16, "%d", first + i)};
        check(tierce_get_many(nodes->orders, ids, PAGE, values, results));
    }
    for (int i = 0; i < PAGE; i++)
        tierce_value_free(&values[i]);
    return queries(nodes);
}

/* The reads of one order that wait for the database, until it has been loaded five times. */
static long hot_key(struct node *nodes) {
    long waits = 0;
    for (; queries(nodes) < 5; usleep(1000)) {
        read_order(nodes, 7);
        waits += nodes->value.source == TIERCE_SOURCE_ORIGIN;
    }
    return waits;
}

/* The most values with one lifetime, to the nearest second. */
static long cold_start(struct node *nodes) {
    long ending[601] = {0};
    long most = 0;
    for (int number = 1; number <= ORDERS; number++) {
        read_order(nodes, number);
        long *count = &ending[(nodes->value.age_ms + nodes->value.ttl_ms + 500) / 1000 % 601];
        most = ++*count > most ? *count : most;
    }
    return most;
}

static long measure(const struct settings *settings, long (*traffic)(struct node *nodes)) {
    struct node nodes[NODES] = {0};
    struct settings own = *settings;
    struct timespec now;
    char empty[64];
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(empty, sizeof empty, "tutorial-%ld-%ld", (long)now.tv_sec, now.tv_nsec);
    own.cache.key_namespace = empty;
    for (int i = 0; i < NODES; i++)
        open_node(&nodes[i], &own);
    long figure = traffic(nodes);
    for (int i = 0; i < NODES; i++) {
        tierce_value_free(&nodes[i].value);
        tierce_close(nodes[i].cache);
        tierce_sql_close(nodes[i].db);
    }
    return figure;
}

/* ---- The steps ---- */

/* Prints the traffic's figure under the old and the new settings, which then become the old. */
static void compare(const char *step, struct settings *old, const struct settings *changed,
                    long (*traffic)(struct node *nodes)) {
    long before = measure(old, traffic);
    printf("%-16s %6ld -> %ld\n", step, before, measure(changed, traffic));
    fflush(stdout);
    *old = *changed;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: tutorial DATABASE_URL REDIS_URL\n", stderr);
        return 2;
    }
    const char *redis_url = argv[2];
    struct settings s = {
        .database = argv[1],
        .mode = TIERCE_MODE_BYPASS,
        .cache = *TIERCE_OPTIONS(.redis_timeout_ms = 5000), /* the counts hold on a busy machine */
        .sql = *TIERCE_SQL_OPTIONS(.id = TIERCE_SQL_INT),
        .space = *TIERCE_SPACE_OPTIONS(.load_timeout_ms = 20000, .absent_ttl_ms = TIERCE_OFF,
                                       .jitter_percent = TIERCE_OFF),
    };
    s.sql.query = "SELECT id, status FROM orders WHERE id = :id";
    struct settings old = s;

    s.mode = TIERCE_MODE_NORMAL;
    compare("memory", &old, &s, steady);

    s.cache.redis = redis_url;
    compare("Redis", &old, &s, steady);

    s.sql.batch_query = "SELECT id, status FROM orders WHERE id IN (:ids)";
    compare("batches", &old, &s, pages);

    s.space.absent_ttl_ms = 30000;
    compare("absent rows", &old, &s, dead_links);

    s.sql.filter_query = "SELECT id FROM orders";
    compare("key filter", &old, &s, crawler);

    s.space.jitter_percent = 15;
    compare("jitter", &old, &s, cold_start);

    old.space.ttl_ms = s.space.ttl_ms = 200; /* so as not to wait for ten minutes */
    old.space.refresh_ahead_percent = s.space.refresh_ahead_percent = TIERCE_OFF;
    old.space.soft_timeout_ms = TIERCE_OFF;
    s.space.stale_while_refresh_ms = 60000;
    compare("hot key", &old, &s, hot_key);
    return 0;
}
