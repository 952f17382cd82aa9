/* The reads and writes that a seed makes at random. */
#ifndef TIERCE_SIM_TRAFFIC_H
#define TIERCE_SIM_TRAFFIC_H

#include "world.h"

/* Hot rows see all the traffic. Quiet ones are written only under a fault, so that no later
 * write repairs what that one left wrong. */
enum { HOT_ROWS = 4, QUIET_ROWS = 4, USED_ROWS = HOT_ROWS + QUIET_ROWS };

struct row *row_for_fault(struct world *world);
struct node *any_node(struct world *world); /* that takes calls; may be NULL */

void read_all_later(struct node *node, int64_t delay);

/* The node changes a row now, which others read for about this long. */
void write_under_fault(struct node *node, struct row *row, int64_t duration);

/* Calls on one row in quick succession, after `delay`. */
struct burst *plan_burst(struct world *world, int64_t delay);
void read_space(struct node *node, int space, int stride);
void read_everything(struct world *world);

/* These run the world until their calls have been made. */
void run_calm_traffic(struct world *world);
void run_busy_key(struct world *world);
void run_bad_neighbour(struct world *world);

#endif
