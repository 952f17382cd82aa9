/* Two spaces share a database. One gets into trouble, and the other should not notice. */
#include "drill/figures.h"
#include "drill/node.h"

enum { CALM_MS = 3000, TROUBLE_MS = 5000, RATE = 300, ONE_RELATED_IN = 5 };
enum { BUSY_QUERY_MS = 100, BUSY_WRITES_A_SECOND = 200, LOCKED_QUERY_MS = 60000 };

static struct read pick_cold(const struct plan *plan, int64_t read) {
    (void)plan;
    return (struct read){.id = 1 + read, .related = read % ONE_RELATED_IN == 0};
}

static struct read pick_busy(const struct plan *plan, int64_t read) {
    struct read picked = pick_cold(plan, read);
    if (picked.related)
        picked.id = BUSY_ROW;
    return picked;
}

static bool make_trouble(struct stage *stage) {
    stage_sleep_until(stage, CALM_MS);
    stage->troubled = true;
    stage_sleep_until(stage, CALM_MS + TROUBLE_MS);
    stage->troubled = false;
    return true;
}

static void report(const struct stage *stage, json_t *figures) {
    figure(figures, "healthy_errors", TOTAL(stage, errors) - TOTAL(stage, related_errors));
    figure(figures, "healthy_calm_p99_ns", latency_at(&stage->healthy_latency[false], 0.99));
    figure(figures, "healthy_troubled_p99_ns", latency_at(&stage->healthy_latency[true], 0.99));
    figure(figures, "troubled_errors", TOTAL(stage, related_errors));
    figure(figures, "troubled_queries", TOTAL(stage, troubled_queries));
    figure(figures, "longest_call_ns", HIGHEST(stage, longest_call));
}

static void share_a_database(struct plan *plan, const char *trouble) {
    plan->rate = RATE;
    plan->rows = plan->reads = RATE * (CALM_MS + TROUBLE_MS) / 1000;
    plan->query_ms = 5;
    plan->pick = pick_cold;
    plan->direct = make_trouble;
    plan->report = report;
    plan_tell(plan,
              "Four reads in five are of a healthy space, and each needs the database. The others "
              "are of a second space. After %d s, %s for %d s.",
              CALM_MS / 1000, trouble, TROUBLE_MS / 1000);
}

static void busy_row(struct plan *plan) {
    share_a_database(plan,
                     "its one row takes 100 ms to query and is invalidated 200 times a second");
    plan->pick = pick_busy;
    plan->trouble =
        (struct trouble){.query_ms = BUSY_QUERY_MS, .writes_a_second = BUSY_WRITES_A_SECOND};
}

static void broken_query(struct plan *plan) {
    share_a_database(plan, "its query fails");
    plan->trouble.error = "no such column: cents";
}

static void locked_table(struct plan *plan) {
    share_a_database(plan, "its table is locked");
    plan->trouble.query_ms = LOCKED_QUERY_MS;
}

const struct drill neighbours_drill = {
    "neighbours",
    "one space is in trouble, beside a healthy one",
    {{"locked-table", locked_table}, {"broken-query", broken_query}, {"busy-row", busy_row}}};
