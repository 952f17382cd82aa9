/* This node's part in a feed, whether it leads or stands by. */
#ifndef TIERCE_SQL_NODE_H
#define TIERCE_SQL_NODE_H

#include "sql/follow/feed_driver.h"
#include "sql/follow/watch.h"
#include "tierce-feed.h"

struct feed_node {
    const struct brief *brief;
    const struct feed_driver *driver;
    struct watch watch;
    tierce_feed *feed;
    tierce_feed_state state;

    struct lineage loads;
    uint64_t source; /* the hash of the rules, and of the data that this node's loads read */
    int64_t traced_at;
};

/* Runs a job on one of the loads' own connections, so that it sees what they do. */
enum outcome tierce__node_ask_loads(const struct feed_node *node,
                                    enum outcome (*run)(struct connection *loads, void *user),
                                    void *user);

/* Asks where loads go, if it is time to. That may change the source. */
enum outcome tierce__node_trace(struct feed_node *node);
int64_t tierce__node_trace_due_at(const struct feed_node *node);

/* Renews `state`. */
void tierce__node_look(struct feed_node *node);

#endif
