/* The demo: two nodes read a SQLite shop through memory and a Redis of their own. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "drill/latency.h"
#include "drill/show.h"
#include "drill/supervise.h"
#include "following.h"
#include "lab/lab.h"
#include "outage.h"
#include "shop.h"
#include "tierce-sql.h"

enum { NODES = 2, LEVELS = 3, BAR_WIDTH = 24, PATIENCE_MS = 30000 };

static const char usage[] =
    "usage: tierce-demo [--trace FILE | --postgres] [--stay]\n"
    "Reads a SQLite shop through Tierce and a redis-server that it starts. Then runs two\n"
    "sidecars through an outage of Redis, and cleans up.\n"
    "  --trace FILE   take the keys from a UTF-8 text file, one a line; - is standard input\n"
    "                 (without --stay, this leaves out the sidecars)\n"
    "  --postgres     instead, run examples/shop on a PostgreSQL that it starts, whose\n"
    "                 changes invalidate two sidecars\n"
    "  --stay         keep the sidecars and their dashboards running until Ctrl-C\n";

struct node {
    tierce_sql *db;
    tierce *cache;
    tierce_space *products;
};

struct demo {
    const char *trace_path;
    bool stay, postgres;
    struct trace trace;
    sqlite3 *shop;
    struct lab_redis *redis;
    struct node nodes[NODES];
    struct latency levels[LEVELS];
    tierce_value value;
};

static tierce_snapshot stats_of(const struct node *node) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    tierce_stats(node->cache, &snapshot);
    return snapshot;
}

static bool uses_redis(void *node) {
    return stats_of(node).redis_up;
}

static bool open_node(struct node *node, const char *folder, const char *redis_url) {
    const tierce_sql_options *query =
        TIERCE_SQL_OPTIONS(.query = SHOP_QUERY, .id = TIERCE_SQL_TEXT, .id_column = "sku");
    if (tierce_sql_open(&node->db, "sqlite:shop.db", folder) ||
        tierce_open(&node->cache, TIERCE_OPTIONS(.redis = redis_url)) ||
        tierce_sql_space_open(&node->products, node->cache, "product", node->db, query, NULL))
        return false;
    return lab_wait(uses_redis, node, PATIENCE_MS) ||
           !tierce__fail(TIERCE_EREDIS, "cannot reach %s", redis_url);
}

static bool set_up(struct demo *demo, const char *folder) {
    if (!(demo->trace_path ? trace_read(&demo->trace, demo->trace_path)
                           : trace_invent(&demo->trace)))
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/shop.db", folder);
    if (!shop_create(&demo->shop, path, &demo->trace))
        return false;
    demo->redis = lab_redis_open(NULL);
    if (!demo->redis)
        return false;
    for (struct node *node = demo->nodes; node < demo->nodes + NODES; node++)
        if (!open_node(node, folder, demo->redis->url))
            return false;

    show_heading("Tierce demo");
    printf("  Database  SQLite, products: %s\n",
           show_count(product_count(&demo->trace.products)).text);
    printf("  Redis     %s, started for this run\n", demo->redis->url);
    printf("  Nodes     %d caches at their defaults, which take turns\n", NODES);
    printf("  Reads     %s, %s\n\n", show_count(product_count(&demo->trace.reads)).text,
           demo->trace_path ? "from the trace" : "most of them for a few products");
    fflush(stdout);
    return true;
}

static bool read_product(struct demo *demo, const struct node *node,
                         const struct product *product) {
    int result = tierce_get(node->products, product->key, product->key_size, &demo->value);
    return result == TIERCE_OK ||
           !tierce__fail(result, "reading %s: %s",
                         tierce__quote(product->key, product->key_size).text,
                         result < 0 ? tierce_error() : tierce_result_text(result));
}

static bool matches(const tierce_value *value, const struct product *product) {
    return value->size == product->row_size && memcmp(value->data, product->row, value->size) == 0;
}

static bool replay(struct demo *demo) {
    for (size_t i = 0; i < product_count(&demo->trace.reads); i++) {
        const struct product *product = product_at(&demo->trace.reads, i);
        int64_t start = clock_now();
        if (!read_product(demo, &demo->nodes[i % NODES], product))
            return false;
        latency_add(&demo->levels[demo->value.source], clock_now() - start);
        if (!matches(&demo->value, product))
            return !tierce__fail(TIERCE_ELOAD, "read %zu gave %s, but the database has %s", i + 1,
                                 demo->value.data, product->row);
    }
    return true;
}

static void print_level(const char *name, const struct latency *level, size_t reads) {
    uint64_t count = latency_count(level);
    double share = (double)count / (double)reads;
    printf("  %-12s %11s %6.1f%%  ", name, show_count(count).text, 100 * share);
    int filled = count ? (int)max_i64(1, (int64_t)(share * BAR_WIDTH + 0.5)) : 0;
    for (int i = 0; i < BAR_WIDTH; i++)
        fputs(i < filled ? "█" : "·", stdout);
    printf(" %9s %9s\n", count ? show_time(latency_at(level, 0.5)).text : "-",
           count ? show_time(latency_at(level, 0.99)).text : "-");
}

static void report(const struct demo *demo) {
    static const char *const names[LEVELS] = {"L1 memory", "L2 Redis", "L3 database"};
    size_t reads = product_count(&demo->trace.reads);
    printf("  %-12s %11s %7s  %*s %9s %9s\n", "Answered by", "reads", "share", BAR_WIDTH, "", "p50",
           "p99");
    for (size_t i = 0; i < LEVELS; i++)
        print_level(names[i], &demo->levels[i], reads);
    uint64_t queries = 0;
    for (size_t i = 0; i < NODES; i++)
        queries += stats_of(&demo->nodes[i]).origin_calls;
    printf("\n  Queries at the database: %s, in place of %s.\n", show_count(queries).text,
           show_count(reads).text);
    printf("  Values checked against it: %s, all equal.\n", show_count(reads).text);
}

static bool change_a_price(struct demo *demo) {
    struct product *product = product_at(&demo->trace.products, 0);
    const struct node *writer = &demo->nodes[0];
    const struct node *reader = &demo->nodes[1];
    if (!read_product(demo, reader, product) || !shop_raise_price(demo->shop, product))
        return false;
    int64_t start = clock_now();
    if (tierce_invalidate(writer->products, product->key, product->key_size) < 0)
        return false;
    while (!matches(&demo->value, product)) {
        if (clock_now() - start > from_ms(PATIENCE_MS))
            return !tierce__fail(TIERCE_ETIMEDOUT, "the second node never saw the new price");
        if (!read_product(demo, reader, product))
            return false;
    }
    printf("  A price changed, node 1 invalidated it, and node 2 had the new one in %s.\n",
           show_time(clock_now() - start).text);
    return true;
}

static int run(const char *folder, void *user) {
    struct demo *demo = user;
    bool done = set_up(demo, folder) && replay(demo);
    if (done) {
        report(demo);
        done = change_a_price(demo);
    }
    if (done && (demo->stay || !demo->trace_path))
        done = outage_show(folder, demo->shop, &demo->trace, demo->stay);
    fflush(stdout);
    if (!done)
        fprintf(stderr, "tierce-demo: %s\n", tierce_error());
    for (struct node *node = demo->nodes; node < demo->nodes + NODES; node++) {
        tierce_close(node->cache);
        tierce_sql_close(node->db);
    }
    if (demo->redis)
        lab_redis_close(demo->redis);
    sqlite3_close(demo->shop);
    trace_free(&demo->trace);
    tierce_value_free(&demo->value);
    return !done;
}

static int run_on_postgres(const char *folder, void *user) {
    const struct demo *demo = user;
    bool done = following_show(folder, demo->stay);
    fflush(stdout);
    if (!done)
        fprintf(stderr, "tierce-demo: %s\n", tierce_error());
    return !done;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"trace", required_argument, NULL, 't'},
                                            {"postgres", no_argument, NULL, 'p'},
                                            {"stay", no_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct demo demo = {0};
    int option;
    while ((option = getopt_long(argc, argv, "h", options, NULL)) > 0 && strchr("tps", option)) {
        demo.stay |= option == 's';
        demo.postgres |= option == 'p';
        if (option == 't')
            demo.trace_path = optarg;
    }
    if (option == -1 && optind == argc && !(demo.postgres && demo.trace_path))
        return supervise("tierce-demo", demo.postgres ? run_on_postgres : run, &demo);
    fputs(usage, option == 'h' ? stdout : stderr);
    return option == 'h' ? 0 : 2;
}
