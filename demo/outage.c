#include "outage.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "drill/show.h"
#include "shop.h"
#include "sidecar.h"
#include "tierce.h"

#define SPACE "product"

/* The lifetimes are short, so that all three levels stay busy. */
static const char spaces[] = "max_lag: 2s\n"
                             "origins:\n"
                             "  shop:\n"
                             "    url: sqlite:shop.db\n"
                             "spaces:\n"
                             "  " SPACE ":\n"
                             "    id: text\n"
                             "    id_column: sku\n"
                             "    query: " SHOP_QUERY "\n"
                             "    ttl: 1m\n"
                             "    l1_ttl: 5s\n";

enum { MAX_LAG_SECONDS = 2 }; /* as above */
enum { TICK_MS = 20, READS_A_TICK = 40, MOST_SECONDS = 15, PATIENCE_MS = 30000 };
enum column { L1, L2, DATABASE, STALE, FAILED, COLUMNS };

struct outage {
    sqlite3 *shop;
    const struct trace *trace;
    struct lab_redis *redis;
    struct sidecar sidecars[SIDECARS];
    size_t next_read;
    uint64_t counts[COLUMNS], checked;
    int seconds;
};

/* ---- Traffic ---- */

static void ask_for(const struct sidecar *sidecar, const char *format,
                    const struct product *product) {
    redisAppendCommand(sidecar->client, format, product->key, product->key_size);
}

static bool is_row(const redisReply *value, const struct product *product) {
    return value->type == REDIS_REPLY_STRING && (size_t)value->len == product->row_size &&
           memcmp(value->str, product->row, product->row_size) == 0;
}

/* The reply is [state, value, source, age], or an error. */
static bool count_read(struct outage *outage, const redisReply *reply,
                       const struct product *product) {
    if (reply->type != REDIS_REPLY_ARRAY) {
        outage->counts[FAILED]++;
        return true;
    }
    for (tierce_source source = 0; source <= TIERCE_SOURCE_ORIGIN; source++)
        outage->counts[source] += strcmp(reply->element[2]->str, tierce_source_name(source)) == 0;
    outage->counts[STALE] += strcmp(reply->element[0]->str, "stale") == 0;
    outage->checked++;
    return is_row(reply->element[1], product) ||
           !tierce__fail(TIERCE_ELOAD, "a sidecar gave another value than %s", product->row);
}

static bool read_some(struct outage *outage, const struct sidecar *sidecar, size_t count) {
    const struct buffer *reads = &outage->trace->reads;
    for (size_t i = 0; i < count; i++)
        ask_for(sidecar, "TIERCE.GET " SPACE ":%b",
                product_at(reads, (outage->next_read + i) % product_count(reads)));
    bool right = true;
    for (size_t i = 0; i < count && right; i++) {
        redisReply *reply = sidecar_reply(sidecar);
        const struct product *product =
            product_at(reads, outage->next_read++ % product_count(reads));
        right = reply && count_read(outage, reply, product);
        freeReplyObject(reply);
    }
    return right;
}

/* The rate swells and ebbs a little, as a shop's does. */
static bool run_a_second(struct outage *outage) {
    size_t count = (size_t)(READS_A_TICK * (1 + sin(outage->seconds++ / 5.0) / 5));
    memset(outage->counts, 0, sizeof outage->counts);
    for (int64_t now = clock_now(), end = now + SECOND; now < end; now = clock_now()) {
        for (size_t i = 0; i < SIDECARS; i++)
            if (!read_some(outage, &outage->sidecars[i], count))
                return false;
        lab_sleep_ms(max_i64(0, TICK_MS - (clock_now() - now) / MILLISECOND));
    }
    return true;
}

static bool is_catching_up(const struct outage *outage) {
    return outage->redis->pid && outage->counts[STALE] * 50 > outage->counts[L1];
}

/* Goes on for a while longer if Redis is up and stale answers are still common. */
static bool run_and_print(struct outage *outage, int seconds) {
    printf("  %6s %10s %10s %10s %10s %10s\n", "second", "L1", "L2", "database", "stale", "failed");
    for (int i = 0; i < seconds || (i < MOST_SECONDS && is_catching_up(outage)); i++) {
        if (!run_a_second(outage))
            return false;
        printf("  %6d", outage->seconds);
        for (size_t column = 0; column < COLUMNS; column++)
            printf(" %10s", show_count(outage->counts[column]).text);
        putchar('\n');
        fflush(stdout);
    }
    return true;
}

/* ---- Writes ---- */

static bool await_price(const struct sidecar *sidecar, const struct product *product) {
    for (int64_t deadline = clock_now() + from_ms(PATIENCE_MS); clock_now() < deadline;) {
        ask_for(sidecar, "GET " SPACE ":%b", product);
        redisReply *reply = sidecar_reply(sidecar);
        bool arrived = reply && is_row(reply, product);
        freeReplyObject(reply);
        if (arrived || !reply)
            return arrived;
    }
    return !tierce__fail(TIERCE_ETIMEDOUT, "a sidecar never gave the new price");
}

/* Node 2 holds the old price first, and node 1 has the new one on return. */
static bool change_price(struct outage *outage, struct product *product, int64_t *deleted_at) {
    const struct sidecar *writer = &outage->sidecars[0];
    if (!await_price(&outage->sidecars[1], product) || !shop_raise_price(outage->shop, product))
        return false;
    *deleted_at = clock_now();
    ask_for(writer, "DEL " SPACE ":%b", product);
    redisReply *reply = sidecar_reply(writer);
    bool deleted = reply && (reply->type == REDIS_REPLY_INTEGER ||
                             !tierce__fail(TIERCE_EREDIS, "DEL failed: %s", reply->str));
    freeReplyObject(reply);
    return deleted && await_price(writer, product);
}

/* ---- The story ---- */

static bool show_a_write(struct outage *outage, struct product *product) {
    int64_t deleted_at;
    if (!change_price(outage, product, &deleted_at) || !await_price(&outage->sidecars[1], product))
        return false;
    printf("\n  A price changed, and node 1 got a DEL. Node 2 gave the new price %s later.\n",
           show_time(clock_now() - deleted_at).text);
    return true;
}

static bool show_the_outage(struct outage *outage, struct product *product) {
    int64_t deleted_at;
    lab_redis_kill(outage->redis);
    printf("\n  Redis is killed. After max_lag, %d s here, a node reloads 100 copies a second\n"
           "  and serves the rest from L1, marked stale. Keys that it never had still load.\n\n",
           MAX_LAG_SECONDS);
    if (!run_and_print(outage, MAX_LAG_SECONDS + 3) ||
        !sidecar_print(outage->sidecars, "status", "--all") ||
        !change_price(outage, product, &deleted_at))
        return false;
    puts("  The price changed again. Node 1 gives the new one, and keeps the DEL for Redis.");
    if (!lab_redis_start(outage->redis))
        return false;
    int64_t returned_at = clock_now();
    if (!await_price(&outage->sidecars[1], product))
        return false;
    printf("  Redis is back, empty. Node 2 gave the new price %s later.\n"
           "  The old copies are reloaded at the same pace, so the database sees no rush.\n\n",
           show_time(clock_now() - returned_at).text);
    return run_and_print(outage, 3) && sidecar_print(outage->sidecars, "status", "--all");
}

static void print_for_shell(const char *before, const char *word, size_t size, const char *after) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    bool is_plain = true;
    for (size_t i = 0; i < size; i++)
        is_plain &= memchr(plain, word[i], sizeof plain - 1) != NULL;
    printf(is_plain ? "%s" : "%s'", before);
    for (size_t i = 0; i < size; i++)
        printf(word[i] == '\'' ? "'\\''" : "%c", word[i]);
    printf(is_plain ? "%s" : "'%s", after);
}

static bool keep_going(struct outage *outage, const struct product *product) {
    const struct sidecar *first = &outage->sidecars[0];
    show_heading("The traffic goes on until Ctrl-C");
    for (int i = 0; i < SIDECARS; i++)
        printf("  Dashboard of node %d  http://127.0.0.1:%d/\n", i + 1,
               outage->sidecars[i].admin.number);
    printf("  Read a product       redis-cli -p %d GET ", first->port.number);
    print_for_shell(SPACE ":", product->key, product->key_size, "\n");
    printf("  Stall Redis          redis-cli -p %d CLIENT PAUSE 10000\n",
           outage->redis->port.number);
    print_for_shell("  List the hot keys    ", first->program, strlen(first->program), "");
    print_for_shell(" hot --all -c ", first->config, strlen(first->config), "\n");
    fflush(stdout);
    while (run_a_second(outage))
        continue;
    return false;
}

bool outage_show(const char *folder, sqlite3 *shop, const struct trace *trace, bool stay) {
    struct outage outage = {shop, trace, .redis = lab_redis_open(NULL)};
    if (!outage.redis)
        return false;
    struct product *product = product_at(&trace->products, 0);
    show_heading("Two sidecars, and a Redis that dies");
    puts("  Each is a tierce serve, read over the Redis protocol. Reads answered, by both:\n");
    bool done = sidecars_start(outage.sidecars, folder, outage.redis->url, spaces) &&
                run_and_print(&outage, 3) && show_a_write(&outage, product) &&
                show_the_outage(&outage, product);
    if (done)
        printf("  Answers checked against the database: %s, all equal.\n",
               show_count(outage.checked).text);
    done = done && (!stay || keep_going(&outage, product));
    sidecars_stop(outage.sidecars);
    lab_redis_close(outage.redis);
    return done;
}
