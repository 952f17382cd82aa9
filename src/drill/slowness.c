/* A server that still answers, but slowly. */
#include "base/list.h"
#include "drill/figures.h"
#include "drill/node.h"
#include "drill/traffic.h"

enum { HOT_KEYS = 500, STEP_MS = 800 };

static const int64_t redis_delays_ms[] = {0, 5, 20, 40, 80, 0};

static struct read pick_hot(const struct plan *plan, int64_t read) {
    return (struct read){.id = pick_popular(read, plan->rows)};
}

static bool slow_redis_down(struct stage *stage) {
    for (size_t i = 0; i < COUNT_OF(redis_delays_ms); i++) {
        stage_sleep_until(stage, (int64_t)i * STEP_MS);
        lab_relay_set(stage->relay, (struct lab_rule){.reply_delay_ms = redis_delays_ms[i]});
    }
    return true;
}

static void report_slow_redis(const struct stage *stage, json_t *figures) {
    if (stage->client == &tierce_client)
        figure(figures, "l1_hit_ppm",
               per_million(TOTAL(stage, real_l1_hits), TOTAL(stage, real_reads)));
    else
        figure(figures, "pool_waits", TOTAL(stage, pool_waits));
}

static void slow_redis(struct plan *plan) {
    plan->rows = plan->warm_keys = HOT_KEYS;
    plan->warm_everywhere = plan->relay = true;
    plan->query_ms = 5;
    plan->rate = 2000;
    plan->reads = plan->rate * (int64_t)(COUNT_OF(redis_delays_ms) - 1) * STEP_MS / 1000;
    plan->pick = pick_hot;
    plan->direct = slow_redis_down;
    plan->report = report_slow_redis;
    plan_tell(plan,
              "Reads ask for %d hot keys, while Redis's replies are delayed by 5, 20, 40 and "
              "then 80 ms.",
              HOT_KEYS);
}

const struct drill slow_redis_drill = {
    "slow-redis", "Redis slows until a connection pool runs out", {{"slow-redis", slow_redis}}};

enum { SLOW_FROM_MS = 500, SLOW_UNTIL_MS = 6500, TRAFFIC_MS = 14000, SLOW_QUERY_MS = 20000 };

static struct read pick_cold(const struct plan *plan, int64_t read) {
    (void)plan;
    return (struct read){.id = 1 + read, .related = read / NODES % 2};
}

static bool slow_database_down(struct stage *stage) {
    stage_sleep_until(stage, SLOW_FROM_MS);
    stage->slow_from = clock_now();
    stage->query_ms = SLOW_QUERY_MS;
    stage_sleep_until(stage, SLOW_UNTIL_MS);
    stage->slow_until = clock_now();
    stage->query_ms = stage->plan->query_ms;
    return true;
}

static void report_first_shed(const struct stage *stage, json_t *figures, const char *key,
                              bool optional) {
    counter first = 0;
    for (size_t i = 0; i < NODES; i++)
        if (stage->tallies[i].shed[optional])
            counter_lower(&first, stage->tallies[i].first_shed[optional]);
    if (first)
        figure(figures, key, max_i64(first - stage->slow_from, 0));
}

static void report_slow_database(const struct stage *stage, json_t *figures) {
    figure(figures, "longest_call_ns", HIGHEST(stage, longest_call));
    if (stage->client != &tierce_client)
        return;
    figure(figures, "required_shed", TOTAL(stage, shed[0]));
    figure(figures, "optional_shed", TOTAL(stage, shed[1]));
    report_first_shed(stage, figures, "required_first_shed_ns", false);
    report_first_shed(stage, figures, "optional_first_shed_ns", true);
    int64_t degraded = 0;
    for (size_t i = 0; i < NODES; i++)
        degraded += stage->tallies[i].last_degraded != 0;
    figure(figures, "nodes_degraded", degraded);
    figure(figures, "nodes_normal", NODES - TOTAL(stage, degraded));
    if (degraded && !TOTAL(stage, degraded))
        figure(figures, "normal_after_ns",
               max_i64(HIGHEST(stage, last_degraded) - stage->slow_until, 0));
}

static void slow_database(struct plan *plan) {
    plan->rate = 75;
    plan->rows = plan->reads = plan->rate * TRAFFIC_MS / 1000;
    plan->query_ms = 5;
    plan->pick = pick_cold;
    plan->related_is_optional = true;
    plan->direct = slow_database_down;
    plan->report = report_slow_database;
    plan_tell(plan, "Every read needs the database, and half are in an optional space. For 6 s a "
                    "query would take 20 s, ten times Tierce's default load_timeout.");
}

const struct drill slow_database_drill = {
    "slow-database", "the database all but stops", {{"slow-database", slow_database}}};
