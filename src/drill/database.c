#include "drill/database.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

bool database_insert(const struct stage *stage, int64_t first, int64_t last) {
    char sql[512];
    snprintf(sql, sizeof sql,
             "PRAGMA synchronous = OFF;"
             "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, cents INTEGER);"
             "WITH RECURSIVE n(i) AS (SELECT %" PRId64
             " UNION ALL SELECT i + 1 FROM n WHERE i < %" PRId64 ")"
             "INSERT INTO orders SELECT i, i * 7 %% 10000 FROM n",
             first, last);
    sqlite3 *db;
    bool done = !sqlite3_open(stage->database, &db) && !sqlite3_busy_timeout(db, 30000) &&
                !sqlite3_exec(db, sql, NULL, NULL, NULL);
    if (!done)
        tierce__fail(TIERCE_ESYSTEM, "cannot fill the database: %s", sqlite3_errmsg(db));
    sqlite3_close(db);
    return done;
}

bool database_row_matches(const tierce_value *value, int64_t id) {
    char start[64];
    int size = snprintf(start, sizeof start, "{\"id\":%" PRId64 ",\"cents\":%" PRId64 ",", id,
                        id * 7 % 10000);
    return value->size > (size_t)size && memcmp(value->data, start, (size_t)size) == 0;
}

static const struct trouble *trouble_of(const struct stage *stage, bool related) {
    return related && stage->troubled ? &stage->plan->trouble : NULL;
}

/* In steps, so that a query ends when a slow database recovers. */
static bool take_query_time(const struct stage *stage, bool related, int64_t deadline) {
    int64_t began = clock_now();
    for (int64_t now = began; now < deadline; now = clock_now()) {
        const struct trouble *trouble = trouble_of(stage, related);
        int64_t end = began + from_ms(max_i64(stage->query_ms, trouble ? trouble->query_ms : 0));
        if (now >= end)
            return true;
        lab_sleep_until(min_i64(min_i64(end, deadline), now + 50 * MILLISECOND));
    }
    return false;
}

const char *database_pass_gate(struct node *node, bool related, size_t ids, int64_t deadline) {
    struct stage *stage = node->stage;
    struct tally *tally = node->tally;
    if (!stage->measuring)
        return NULL;
    const struct trouble *trouble = trouble_of(stage, related);
    tally->queries++;
    tally->troubled_queries += trouble != NULL;
    tally->ids += (int64_t)ids;
    int64_t running = stage->running;
    do {
        if (running == DATABASE_CONNECTIONS)
            return "too many connections";
    } while (!atomic_compare_exchange_weak(&stage->running, &running, running + 1));
    counter_raise(&stage->peak, running + 1);
    counter_raise(&tally->peak, ++tally->running);
    bool in_time = take_query_time(stage, related, deadline);
    tally->running--;
    stage->running--;
    counter_lower(&stage->first_query_end, clock_now());
    if (!in_time)
        return "the query was stopped at its timeout";
    return trouble ? trouble->error : NULL;
}
