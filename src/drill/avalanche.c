/* Many keys expire together, or Redis goes away. */
#include "drill/figures.h"
#include "drill/node.h"
#include "drill/show.h"
#include "drill/traffic.h"

enum { QUERY_MS = 20, OUTAGE_FROM_MS = 500, OUTAGE_UNTIL_MS = 4500, TRAFFIC_MS = 7500 };

static struct read pick_in_turn(const struct plan *plan, int64_t read) {
    return (struct read){.id = 1 + read % plan->rows};
}

static int64_t once_all_expired(const struct stage *stage) {
    return clock_now() + from_ms(plan_ttl_ms(stage->plan));
}

static void report_expiry(const struct stage *stage, json_t *figures) {
    int64_t step = from_ms(plan_ttl_ms(stage->plan)) / LIFETIME_STEPS;
    int64_t shortest = LIFETIME_STEPS;
    int64_t longest = 0;
    int64_t most = 0;
    for (int64_t i = 0; i <= LIFETIME_STEPS; i++) {
        if (stage->lifetimes[i]) {
            shortest = min_i64(shortest, i);
            longest = i;
        }
        most = max_i64(most, stage->lifetimes[i]);
    }
    figure(figures, "shortest_life_ns", shortest * step);
    figure(figures, "longest_life_ns", longest * step);
    figure(figures, "same_life_ppm", per_million(most, stage->plan->warm_keys));
}

static void expiry(struct plan *plan) {
    plan->rows = plan->warm_keys = plan->reads = plan_size(plan, 100000);
    plan->rate = 5000;
    plan->query_ms = QUERY_MS;
    plan->pick = pick_in_turn;
    plan->start = once_all_expired;
    plan->report = report_expiry;
    plan_set(plan, "ttl", "3s");
    plan_tell(plan, "%s keys are loaded together. When all have expired, each is read again.",
              show_count((uint64_t)plan->rows).text);
}

static struct read pick_held(const struct plan *plan, int64_t read) {
    return (struct read){.id = pick_any(read, plan->rows)};
}

struct mark {
    int64_t time, ids[NODES];
};

/* The most ids that a node has queried since the mark, which then moves to now. */
static int64_t move_mark(const struct stage *stage, struct mark *mark, int64_t *elapsed) {
    int64_t most = 0;
    for (size_t i = 0; i < NODES; i++) {
        int64_t ids = stage->tallies[i].ids;
        most = max_i64(most, ids - mark->ids[i]);
        mark->ids[i] = ids;
    }
    *elapsed = clock_now() - mark->time;
    mark->time += *elapsed;
    return most;
}

static bool direct_outage(struct stage *stage, bool freeze) {
    struct outage *outage = &stage->outage;
    struct mark mark = {0};
    stage_sleep_until(stage, OUTAGE_FROM_MS);
    move_mark(stage, &mark, &outage->length);
    (freeze ? lab_redis_freeze : lab_redis_kill)(stage->redis);
    lab_sleep_until(mark.time + from_ms(OUTAGE_UNTIL_MS - OUTAGE_FROM_MS));
    if (freeze)
        lab_redis_thaw(stage->redis);
    else if (!lab_redis_start(stage->redis))
        return false;
    outage->most_ids_during = move_mark(stage, &mark, &outage->length);

    int64_t end = stage->start + from_ms(TRAFFIC_MS);
    while (TOTAL(stage, redis_up) < NODES && lab_keep_waiting(end)) {
    }
    outage->recovery = TOTAL(stage, redis_up) == NODES ? clock_now() - mark.time : NEVER;
    lab_sleep_until(end);
    outage->most_ids_after = move_mark(stage, &mark, &outage->time_after);
    return true;
}

static bool kill_redis(struct stage *stage) {
    return direct_outage(stage, false);
}

static bool freeze_redis(struct stage *stage) {
    return direct_outage(stage, true);
}

static void report_outage(const struct stage *stage, json_t *figures) {
    const struct outage *outage = &stage->outage;
    figure(figures, "outage_ns", outage->length);
    figure(figures, "outage_ids", outage->most_ids_during);
    figure(figures, "after_outage_ns", outage->time_after);
    figure(figures, "after_outage_ids", outage->most_ids_after);
    if (stage->client != &tierce_client)
        return;
    figure(figures, "breakers_opened", TOTAL(stage, breaker_opened));
    figure(figures, "redis_reads_while_open", TOTAL(stage, redis_reads_while_open));
    if (outage->recovery != NEVER)
        figure(figures, "recovery_ns", outage->recovery);
}

static void outage(struct plan *plan, const char *what_happens) {
    plan->rows = plan->warm_keys = max_i64(plan_size(plan, 20000), 2000);
    plan->warm_everywhere = true;
    plan->rate = 4500;
    plan->reads = plan->rate * TRAFFIC_MS / 1000;
    plan->query_ms = QUERY_MS;
    plan->pick = pick_held;
    plan->report = report_outage;
    plan_set(plan, "max_lag", "1s");
    plan_tell(plan, "Reads are spread over %s keys that every node has read before. Redis is %s.",
              show_count((uint64_t)plan->rows).text, what_happens);
}

static void killed(struct plan *plan) {
    outage(plan, "killed, and comes back empty 4 s later");
    plan->direct = kill_redis;
}

static void frozen(struct plan *plan) {
    outage(plan, "frozen for 4 s");
    plan->direct = freeze_redis;
}

const struct drill avalanche_drill = {
    "avalanche",
    "many keys expire together, or Redis goes away",
    {{"expiry", expiry}, {"redis-killed", killed}, {"redis-frozen", frozen}}};
