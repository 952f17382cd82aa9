/* Reads of ids that do not exist. */
#include <stdio.h>

#include "drill/figures.h"
#include "drill/node.h"
#include "drill/show.h"
#include "drill/traffic.h"

enum { FULL_ROWS = 1000000, QUERY_MS = 5, FULL_MEMORY_KIB = 64 * 1024 };

static struct read pick_missing(const struct plan *plan, int64_t read) {
    return (struct read){.id = plan->rows + NEW_ROWS + 1 + read};
}

static struct read pick_real(const struct plan *plan, int64_t read) {
    return (struct read){.id = pick_popular(read, plan->rows)};
}

/* Each node gets the real reads that pick_real gives it, with two missing ids after each. */
static struct read pick_both(const struct plan *plan, int64_t read) {
    int64_t turn = read / NODES;
    return turn % 3 ? pick_missing(plan, read) : pick_real(plan, turn / 3 * NODES + read % NODES);
}

static void report_filter(const struct stage *stage, json_t *figures) {
    bool filtered = stage->client == &tierce_client;
    int64_t reads = stage->plan->reads;
    int64_t passed = filtered ? max_i64(TOTAL(stage, redis_reads), TOTAL(stage, ids)) : reads;
    figure(figures, "passed_ppm", per_million(passed, reads));
    if (!filtered)
        return;
    figure(figures, "filter_bytes", HIGHEST(stage, filter_bytes));
    figure(figures, "real_refused", TOTAL(stage, real_refused));
    figure(figures, "new_refused", TOTAL(stage, new_refused));
}

static void with_filter(struct plan *plan) {
    plan->rows = plan->reads = plan_size(plan, FULL_ROWS);
    plan->rate = plan->percent < 50 ? 25000 : 50000;
    plan->query_ms = QUERY_MS;
    plan->filter = true;
    plan->pick = pick_missing;
    plan->follow_up = node_look_for_refusals;
    plan->report = report_filter;
    plan_tell(plan,
              "The table has %s rows, and every read asks for another id that is not among them. "
              "Tierce has built its key filter. Afterwards it reads every real id, and %d that "
              "one node inserts and invalidates.",
              show_count((uint64_t)plan->rows).text, NEW_ROWS);
}

static void report_hits(const struct stage *stage, json_t *figures) {
    if (stage->client == &tierce_client)
        figure(figures, "l1_hit_ppm",
               per_million(TOTAL(stage, real_l1_hits), TOTAL(stage, real_reads)));
}

/* Memory shrinks with the table, so that at every size the real rows alone overfill it. */
static void real_reads(struct plan *plan) {
    plan->rows = plan_size(plan, FULL_ROWS);
    plan->row_padding = 2000;
    plan->query_ms = QUERY_MS;
    plan->rate = 20000;
    plan->report = report_hits;
    char memory[32];
    snprintf(memory, sizeof memory, "%dKiB", (int)max_i64(plan_size(plan, FULL_MEMORY_KIB), 1024));
    if (plan->percent < 100)
        plan_set(plan, "memory", memory);
}

static void without_flood(struct plan *plan) {
    real_reads(plan);
    plan->reads = plan->rows / 2;
    plan->pick = pick_real;
    plan->tierce_only = true;
    plan_tell(plan, "For comparison with the next act: reads of real ids alone, a few of them "
                    "popular. The rows have 2 KB, and more of them are read than L1 holds.");
}

static void without_filter(struct plan *plan) {
    real_reads(plan);
    plan->reads = plan->rows / 2 * 3;
    plan->pick = pick_both;
    plan_tell(plan, "Every third read asks for a real id, and the rest each for another missing "
                    "one. Tierce has no filter.");
}

const struct drill penetration_drill = {
    "penetration",
    "a flood of ids that do not exist",
    {{"filter", with_filter}, {"no-flood", without_flood}, {"no-filter", without_filter}}};
