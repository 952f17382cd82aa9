/* A hot key expires. */
#include "drill/figures.h"
#include "drill/node.h"

#define STORY "Every read asks for one key, in the second around its expiry. "

static struct read pick_hot(const struct plan *plan, int64_t read) {
    (void)plan;
    (void)read;
    return (struct read){.id = 1};
}

static int64_t before_expiry(const struct stage *stage) {
    return stage->first_expiry - SECOND / 2;
}

static void report(const struct stage *stage, json_t *figures) {
    figure(figures, "waited", TOTAL(stage, waited));
}

static void hot_key(struct plan *plan) {
    plan->rows = plan->warm_keys = 1;
    plan->warm_everywhere = true;
    plan->query_ms = 200;
    plan->reads = plan->rate = plan_size(plan, 10000);
    plan->pick = pick_hot;
    plan->start = before_expiry;
    plan->report = report;
    plan_set(plan, "ttl", plan->quick ? "2s" : "3s");
}

static void refresh_ahead(struct plan *plan) {
    hot_key(plan);
    plan_tell(plan, STORY "Tierce reloads it shortly before, on one node.");
}

static void logical_expiry(struct plan *plan) {
    hot_key(plan);
    plan->tierce_only = true;
    plan_set(plan, "refresh_ahead", "off");
    plan_set(plan, "stale_while_refresh", "forever");
    plan_tell(plan, STORY "Tierce gives the expired value, marked stale, and reloads behind it.");
}

static void lease_alone(struct plan *plan) {
    hot_key(plan);
    plan->tierce_only = true;
    plan_set(plan, "refresh_ahead", "off");
    plan_tell(plan, STORY "With neither defence, readers wait, but all for the same query.");
}

const struct drill breakdown_drill = {"breakdown",
                                      "a hot key expires",
                                      {{"refresh-ahead", refresh_ahead},
                                       {"logical-expiry", logical_expiry},
                                       {"lease-alone", lease_alone}}};
