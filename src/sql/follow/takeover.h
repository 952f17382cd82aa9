#ifndef TIERCE_SQL_TAKEOVER_H
#define TIERCE_SQL_TAKEOVER_H

#include "sql/follow/node.h"

/* Runs the feed until this node no longer leads it or is to stop. False after a failure, with its
 * cause in tierce_error. */
bool tierce__lead(struct feed_node *node);

#endif
