/* The servers, options and spaces that a seed chooses. */
#include "base/hash.h"
#include "traffic.h"

static int64_t pick_from(uint64_t *random, const int64_t *choices, size_t count) {
    return choices[random_next(random) % count];
}

#define PICK(...)                                                                                  \
    pick_from(random, (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__})))

/* One draw to a statement, since C leaves the order inside an initialiser open. */
static void plan_space(struct space_plan *space, uint64_t *random, bool lags) {
    tierce_space_options *options = &space->options;
    space->rows = USED_ROWS - 2;
    space->batches = PICK(0, 0, 1);
    space->filtered = PICK(0, 0, 0, 1);
    options->ttl_ms = PICK(300, 1500, 0, 0);
    options->absent_ttl_ms = PICK(200, 0, 0, TIERCE_OFF);
    options->l1_ttl_ms = PICK(100, 700, 0, 0);
    options->refresh_ahead_percent = PICK(0, 60, TIERCE_OFF);
    options->stale_while_refresh_ms = PICK(0, 0, 500, TIERCE_FOREVER);
    options->stale_if_error_ms = PICK(0, 0, 400, TIERCE_OFF);
    options->soft_timeout_ms = PICK(0, 20, TIERCE_OFF);
    options->second_delete_ms = lags ? 300 : PICK(TIERCE_OFF, TIERCE_OFF, 100, 0);
    options->optional = PICK(0, 0, 0, 1);
    options->fallback = PICK(0, 0, 0, 1) ? "fallback" : NULL;
    options->max_batch = PICK(0, 2);
    options->filter_rebuild_ms = PICK(0, 1000);
}

struct plan plan_of(uint64_t seed) {
    uint64_t *random = &(uint64_t){hash_bytes(&seed, sizeof seed, 0)};
    struct plan plan = {.seed = seed};
    plan.topology = (enum topology)PICK(TOPOLOGY_SINGLE, TOPOLOGY_SINGLE, TOPOLOGY_SINGLE,
                                        TOPOLOGY_SENTINEL, TOPOLOGY_CLUSTER);
    plan.shards = (int)(plan.topology == TOPOLOGY_SINGLE     ? PICK(1, 1, 1, 1, 2, 3)
                        : plan.topology == TOPOLOGY_SENTINEL ? PICK(1, 1, 1, 1, 1, 1, 1, 2)
                                                             : 1);
    plan.hides_info = PICK(0, 0, 0, 1);
    plan.versioned_loads = PICK(0, 1);
    plan.log_length = (uint64_t)PICK(0, 0, 3, 10);
    plan.busy_loads = (size_t)PICK(0, 1);
    plan.lease = PICK(0, 240) * MILLISECOND;
    plan.latency = PICK(100, 400, 1000) * MICROSECOND;
    plan.load_time = PICK(2, 20, 150, 150) * MILLISECOND;
    plan.replica_lag = PICK(0, 0, 0, 0, 250) * MILLISECOND;
    plan.clock_tick = PICK(1, 4) * MILLISECOND;
    plan.options.max_lag_ms = PICK(400, 1000, 1000);
    plan.options.redis_timeout_ms = PICK(50, 100);
    plan.options.memory_bytes = PICK(64, 256, 256) * 1024;
    plan.options.max_entries = PICK(0, 0, 0, 5);
    plan.origin.max_loads = PICK(1, 2, 4, 16, 16);
    plan.origin.load_timeout_ms = PICK(300, 800);
    plan.origin.max_load_rate = PICK(0, 0, 0, 50);
    plan.origin.breaker_failures = PICK(0, 2);
    plan.origin.breaker_pause_ms = 200;
    plan.origin.outage_reloads = PICK(0, 2);
    plan.space_count = (int)PICK(1, 2, 2, 3);
    for (int i = 0; i < plan.space_count; i++) {
        plan.spaces[i].name = (const char *[]){"shop:order", "shop:user", "note"}[i];
        plan_space(&plan.spaces[i], random, plan.replica_lag);
    }
    plan.spaces[1].nests = PICK(0, 1);
    plan.spaces[2].own_origin = true;
    plan.spaces[2].loaderless = !plan.spaces[2].filtered && PICK(0, 1);
    return plan;
}
