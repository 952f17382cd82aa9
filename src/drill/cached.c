/* A node that reads through Tierce and its SQLite loader. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "drill/database.h"
#include "tierce-sql.h"

enum { PATIENCE_MS = 60000, IDS_AT_ONCE = 256 };

struct cached {
    struct node *node;
    tierce_sql *db;
    tierce *cache;
    tierce_space *spaces[2];  /* order, related */
    tierce_space_options sql; /* the loaders behind the gate */
    tierce_snapshot last;
};

static tierce_id id_text(char text[DECIMAL_SIZE], int64_t id) {
    const char *start = decimal_before(text + DECIMAL_SIZE, (uint64_t)id);
    return (tierce_id){start, (size_t)(text + DECIMAL_SIZE - start)};
}

static int load_behind_gate(struct cached *cached, bool related, tierce_load **loads,
                            size_t count) {
    int64_t left_ms = 0;
    for (size_t i = 0; i < count; i++)
        left_ms = max_i64(left_ms, tierce_load_time_left_ms(loads[i]));
    const char *refusal =
        database_pass_gate(cached->node, related, count, clock_now() + from_ms(left_ms));
    if (!refusal)
        return cached->sql.load_many(loads, count, cached->sql.user);
    for (size_t i = 0; i < count; i++)
        tierce_load_fail(loads[i], refusal);
    return TIERCE_ELOAD;
}

static int load_orders(tierce_load **loads, size_t count, void *user) {
    return load_behind_gate(user, false, loads, count);
}

static int load_related(tierce_load **loads, size_t count, void *user) {
    return load_behind_gate(user, true, loads, count);
}

static int scan(tierce_scan *ids, void *user) {
    struct cached *cached = user;
    return cached->sql.scan(ids, cached->sql.user);
}

static uint64_t dataset(void *user) {
    struct cached *cached = user;
    return cached->sql.dataset(cached->sql.user);
}

static tierce_snapshot stats_of(const struct cached *cached) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    tierce_stats(cached->cache, &snapshot);
    return snapshot;
}

static bool is_ready(void *user) {
    const struct cached *cached = user;
    tierce_snapshot snapshot = stats_of(cached);
    return snapshot.redis_up && snapshot.filter_ready == cached->node->plan->filter;
}

static bool open_spaces(struct cached *cached) {
    const struct plan *plan = cached->node->plan;
    char one[128];
    char many[128];
#define SELECT_ORDERS "SELECT id, cents, printf('%%.*c', %" PRId64 ", 'x') AS notes FROM orders "
    snprintf(one, sizeof one, SELECT_ORDERS "WHERE id = :id", plan->row_padding);
    snprintf(many, sizeof many, SELECT_ORDERS "WHERE id IN (:ids)", plan->row_padding);
    tierce_sql_query *query;
    tierce_origin_options origin = plan->origin;
    tierce_sql_fill_origin(cached->db, &origin);
    cached->sql = plan->space;
    if (tierce_origin_open(&cached->sql.origin, cached->cache, "shop", &origin) ||
        tierce_sql_query_open(&query, cached->db,
                              TIERCE_SQL_OPTIONS(.id = TIERCE_SQL_INT, .query = one,
                                                 .batch_query = many,
                                                 .filter_query = "SELECT id FROM orders")))
        return false;
    tierce_sql_fill_space(query, &cached->sql);

    tierce_space_options options = cached->sql;
    options.load = NULL;
    options.load_many = load_orders;
    options.scan = plan->filter ? scan : NULL;
    options.dataset = dataset;
    options.user = cached;
    if (tierce_space_open(&cached->spaces[0], cached->cache, "order", &options))
        return false;
    options.scan = NULL;
    options.load_many = load_related;
    options.optional = plan->related_is_optional;
    return !tierce_space_open(&cached->spaces[1], cached->cache, "related", &options);
}

static bool open_cached(struct node *node) {
    struct cached *cached = calloc(1, sizeof *cached);
    if (!cached)
        return !tierce__out_of_memory();
    node->client = cached;
    cached->node = node;
    char url[PATH_MAX + 8];
    snprintf(url, sizeof url, "sqlite:%s", node->stage->database);
    tierce_options options = node->plan->cache;
    options.redis = node->stage->redis_url;
    if (tierce_sql_open(&cached->db, url, NULL) || tierce_open(&cached->cache, &options) ||
        !open_spaces(cached))
        return false;
    return lab_wait(is_ready, cached, PATIENCE_MS) ||
           !tierce__fail(TIERCE_ETIMEDOUT, "a node never reached Redis or got its filter");
}

static void close_cached(struct node *node) {
    struct cached *cached = node->client;
    if (!cached)
        return;
    tierce_close(cached->cache);
    tierce_sql_close(cached->db);
    free(cached);
}

static int read_cached(struct caller *caller, struct read read) {
    const struct cached *cached = caller->node->client;
    char text[DECIMAL_SIZE];
    tierce_id id = id_text(text, read.id);
    return tierce_get(cached->spaces[read.related], id.data, id.size, &caller->value);
}

static void invalidate(struct node *node, struct read read) {
    const struct cached *cached = node->client;
    char text[DECIMAL_SIZE];
    tierce_id id = id_text(text, read.id);
    tierce_invalidate(cached->spaces[read.related], id.data, id.size);
}

/* Counts the ids that are called absent. A read that fails is repeated, since
 * it has no traffic to keep up with. */
static bool read_range(struct node *node, int64_t first, int64_t last, int64_t step,
                       counter *absent) {
    const struct cached *cached = node->client;
    char texts[IDS_AT_ONCE][DECIMAL_SIZE];
    tierce_id ids[IDS_AT_ONCE];
    tierce_value values[IDS_AT_ONCE] = {0};
    int results[IDS_AT_ONCE];
    bool done = true;
    while (done && first <= last) {
        size_t count = 0;
        for (; count < IDS_AT_ONCE && first <= last; count++, first += step)
            ids[count] = id_text(texts[count], first);
        int64_t deadline = clock_now() + from_ms(PATIENCE_MS);
        do
            done = tierce_get_many(cached->spaces[0], ids, count, values, results) == TIERCE_OK;
        while (!done && lab_keep_waiting(deadline));
        for (size_t i = 0; done && i < count; i++) {
            if (results[i] == TIERCE_OK)
                node_note_life(node, values[i].age_ms, values[i].ttl_ms);
            else
                ++*absent;
        }
    }
    for (size_t i = 0; i < IDS_AT_ONCE; i++)
        tierce_value_free(&values[i]);
    return done;
}

static bool warm(struct node *node, int64_t first, int64_t last, int64_t step) {
    return read_range(node, first, last, step, &node->tally->wrong);
}

static void sample(struct node *node) {
    struct cached *cached = node->client;
    struct tally *tally = node->tally;
    tierce_snapshot now = stats_of(cached);
    const tierce_snapshot *last = cached->last.size ? &cached->last : &now;
    int64_t redis_reads = (int64_t)(now.redis_reads - last->redis_reads);
    tally->redis_reads += redis_reads;
    if (now.redis_breaker_open && last->redis_breaker_open)
        tally->redis_reads_while_open += redis_reads;
    tally->breaker_opened |= now.redis_breaker_open > 0;
    tally->redis_up = now.redis_up > 0;
    tally->filter_bytes = (int64_t)now.filter_bytes;
    tally->degraded = now.mode == TIERCE_MODE_DEGRADED;
    if (tally->degraded)
        tally->last_degraded = clock_now();
    cached->last = now;
}

static bool add_rows(struct node *node, int64_t first, int64_t last) {
    const struct cached *cached = node->client;
    bool done = database_insert(node->stage, first, last);
    for (int64_t number = first; done && number <= last; number++) {
        char text[DECIMAL_SIZE];
        tierce_id id = id_text(text, number);
        done = tierce_invalidate(cached->spaces[0], id.data, id.size) >= 0;
    }
    return done && read_range(node, first, last, 1, &node->tally->new_refused) &&
           tierce_flush(cached->cache, PATIENCE_MS) == TIERCE_OK;
}

/* Until a poll that was sent from now on has been answered. */
static bool catch_up(const struct cached *cached) {
    int64_t began = clock_now();
    for (int64_t now = began; lab_keep_waiting(began + from_ms(PATIENCE_MS)); now = clock_now())
        if (from_ms((int64_t)stats_of(cached).unconfirmed_ms + 1) < now - began)
            return true;
    return !tierce__fail(TIERCE_ETIMEDOUT, "a node never caught up with the log");
}

bool node_look_for_refusals(struct node *node) {
    int64_t rows = node->plan->rows;
    if (node->index == 0 && !add_rows(node, rows + 1, rows + NEW_ROWS))
        return false;
    node_meet(node);
    return catch_up(node->client) &&
           read_range(node, rows + 1, rows + NEW_ROWS, 1, &node->tally->new_refused) &&
           read_range(node, 1 + node->index, rows, NODES, &node->tally->real_refused);
}

const struct client tierce_client = {"tierce",    open_cached, close_cached, warm,
                                     read_cached, invalidate,  sample};
