#include "sql/follow/node.h"

#include <stdio.h>

#include "base/hash.h"

enum { USUAL_LIMIT_MS = 2000, INTERVALS_BETWEEN_TRACES = 3 };

enum outcome tierce__node_ask_loads(const struct feed_node *node,
                                    enum outcome (*run)(struct connection *loads, void *user),
                                    void *user) {
    tierce_sql *db = node->brief->db;
    int64_t limit_ms = db->shared_limit_ms > 0 ? db->shared_limit_ms : USUAL_LIMIT_MS;
    struct pool_job job = {run, user, limit_ms, clock_now() + from_ms(limit_ms + 1), LEND_SHARED};
    return tierce__sql_pool_run(db->pool, &job);
}

static enum outcome trace(struct connection *loads, void *user) {
    struct feed_node *node = user;
    struct lineage lineage;
    enum outcome outcome = node->driver->trace(loads, &lineage);
    if (outcome != SQL_DONE)
        return outcome;
    char facts[2 * sizeof(uint64_t)];
    store_le(facts, sizeof(uint64_t), loads->dataset);
    store_le(facts + sizeof(uint64_t), sizeof(uint64_t), lineage.timeline);
    node->loads = lineage;
    node->source = hash_bytes(facts, sizeof facts, node->brief->hash);
    return SQL_DONE;
}

/* Sooner than max_lag, so that a watermark from another timeline breaks no promise meanwhile. */
int64_t tierce__node_trace_due_at(const struct feed_node *node) {
    return node->traced_at ? node->traced_at + INTERVALS_BETWEEN_TRACES * node->state.interval : 0;
}

enum outcome tierce__node_trace(struct feed_node *node) {
    int64_t now = clock_now();
    if (now < tierce__node_trace_due_at(node))
        return SQL_DONE;
    enum outcome outcome = tierce__node_ask_loads(node, trace, node);
    if (outcome == SQL_DONE)
        node->traced_at = now;
    return outcome;
}

void tierce__node_look(struct feed_node *node) {
    tierce_sql_feed_info *info = &node->watch.draft;
    node->state.size = sizeof node->state;
    tierce_feed_look(node->feed, &node->state);
    info->leads = node->state.leads;
    snprintf(info->leader, sizeof info->leader, "%.127s", node->state.leader);
    tierce__watch_show(&node->watch, node->state.confirmed);
}
