/* Faults, and what the oracle is told of each. */
#include "world.h"

void note_trouble(struct world *world, int64_t duration) {
    world->faults++;
    world->calm_at = max_i64(world->calm_at, now(world) + duration);
}

void note_fault(struct world *world, enum fault_kind kind, const struct node *node,
                int64_t duration) {
    note_trouble(world, duration);
    record(world, &(struct event){.kind = EVENT_FAULT,
                                  .fault = kind,
                                  .node = node ? node->number : 0,
                                  .begin = now(world),
                                  .end = now(world) + duration});
}

void fault_hinder(struct world *world, struct hindrance hindrance, int64_t duration) {
    TRACE(world, "packets are %s: node %d, port %d%s, directions %d",
          hindrance.delay ? "delayed" : "held", hindrance.node ? hindrance.node->number : 0,
          hindrance.machine ? hindrance.machine->port : 0,
          hindrance.only_sentinels ? " of sentinels" : "", hindrance.directions);
    hindrance.until = now(world) + duration;
    *PUSH(world->hindrances) = hindrance;
    note_fault(world, FAULT_REDIS, hindrance.node, duration + hindrance.delay);
}

void fault_pause(struct node *node, int64_t duration) {
    node->paused_until = now(node->world) + duration;
    note_fault(node->world, FAULT_PAUSE, node, duration + MILLISECOND);
}

void fault_step_clock(struct machine *machine, int64_t step) {
    TRACE(machine->world, "the clock of %d steps by %.3f s", machine->port, (double)step / SECOND);
    machine->clock_offset += step;
    note_fault(machine->world, FAULT_CLOCK, NULL, 0);
}

void fault_origin(struct world *world, int space, bool fails, int64_t duration) {
    const char *name = space < 0 ? NULL : world->plan.spaces[space].name;
    TRACE(world, "the queries of %s %s", name ? name : "all spaces", fails ? "fail" : "are slow");
    world->troubled_space = space;
    world->is_unreachable = space < 0 && chance(world, 50);
    world->failing_until = fails ? now(world) + duration : 0;
    world->slow_until = fails ? 0 : now(world) + duration;
    world->slow_load_time =
        space < 0 ? draw_time(world, 100 * MILLISECOND, 2 * SECOND) : 4 * SECOND;
    duration += fails ? 0 : world->slow_load_time;
    note_trouble(world, duration);
    record(world, &(struct event){.kind = EVENT_FAULT,
                                  .fault = FAULT_ORIGIN,
                                  .name = name,
                                  .begin = now(world),
                                  .end = now(world) + duration});
}

void kill_all(void *subject) {
    struct world *world = subject;
    for (int i = 1; i <= world->node_count; i++)
        node_kill(world->nodes[i]);
}
