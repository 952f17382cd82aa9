#include "sql/follow/node.h"

#include <stdio.h>

#include "base/hash.h"

enum { INTERVALS_BETWEEN_TRACES = 3 };

static enum outcome trace(struct connection *loads, void *user) {
    struct feed_node *node = user;
    struct lineage lineage;
    enum outcome outcome = node->driver->trace(loads, &lineage);
    if (outcome != SQL_DONE)
        return outcome;
    char facts[2 * sizeof(uint64_t)];
    store_le(facts, sizeof(uint64_t), loads->dataset);
    store_le(facts + sizeof(uint64_t), sizeof(uint64_t), lineage.timeline);
    if (node->dataset != loads->dataset)
        node->latest[0] = node->read[0] = '\0';
    node->dataset = loads->dataset;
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
    enum outcome outcome = tierce__follow_ask_loads(node->brief, trace, node);
    if (outcome == SQL_DONE)
        node->traced_at = now;
    return outcome;
}

void tierce__node_look(struct feed_node *node) {
    tierce_sql_feed_info *info = &node->watch.draft;
    node->state.size = sizeof node->state;
    tierce_feed_look(node->feed, &node->state);
    if (*node->state.position && node->joined == node->source)
        memcpy(node->latest, node->state.position, sizeof node->latest);
    info->leads = node->state.leads;
    snprintf(info->leader, sizeof info->leader, "%.127s", node->state.leader);
    tierce__watch_show(&node->watch, node->state.confirmed);
}
