/* Restarts and failovers, and the writes that each node loses by them. */
#include "world.h"

struct handover {
    struct world *world;
    struct seat *seat;
    struct machine *old, *next;
    struct succession how;
    int64_t copied_at;
    int64_t vouched_at;    /* when a node that was there at the break first polled a successor */
    ARRAY(size_t) reports; /* the places of its losses in the history */
};

struct loss {
    struct list place;
    struct handover *handover;
    int64_t from;
    bool greeted, polled;
};

static void record_loss(struct node *node, const struct loss *loss, int64_t healed) {
    *PUSH(loss->handover->reports) = node->world->history->events.count;
    record(node->world, &(struct event){.kind = EVENT_FAULT,
                                        .fault = FAULT_LOST,
                                        .node = node->number,
                                        .begin = loss->handover->copied_at,
                                        .end = healed ? healed : node->gone_at,
                                        .from = loss->from,
                                        .healed = healed});
}

static void add_loss(struct node *node, struct handover *handover, int64_t from) {
    struct loss *loss = world_alloc(node->world, sizeof *loss);
    *loss = (struct loss){.handover = handover, .from = from};
    if (node->core)
        list_append(&node->losses, &loss->place);
    else if (node->gone_at >= handover->copied_at)
        record_loss(node, loss, 0);
}

void losses_inherit(struct node *node) {
    const struct world *world = node->world;
    for (size_t i = 0; i < world->machines.count; i++) {
        const struct machine *old = world->machines.at[i];
        if (old->deposed_at && !old->down && !old->fake.read_only)
            add_loss(node, old->handover, old->deposed_at);
    }
}

void losses_note_contact(struct node *node, const struct machine *machine, bool polled) {
    for (struct list *at = node->losses.next; at != &node->losses; at = at->next) {
        struct loss *loss = CONTAINER_OF(at, struct loss, place);
        if (machine->seat == loss->handover->seat && machine->born_at >= loss->from) {
            loss->greeted = true;
            loss->polled |= polled;
            if (polled && !loss->handover->vouched_at)
                loss->handover->vouched_at = now(node->world);
        }
    }
    if (node->core)
        losses_settle(node, false);
}

static bool is_healed(const struct world *world, const struct loss *loss, bool drained) {
    if (world->plan.topology != TOPOLOGY_CLUSTER)
        return loss->polled;
    int log_slot = tierce__cluster_slot(bytes_of("{log}"));
    bool holds_log = loss->handover->seat->index == log_slot * CLUSTER_SEATS / CLUSTER_SLOTS;
    return drained && (holds_log ? loss->polled : loss->greeted);
}

void losses_settle(struct node *node, bool drained) {
    struct world *world = node->world;
    for (struct list *at = node->losses.next, *next; at != &node->losses; at = next) {
        struct loss *loss = CONTAINER_OF(at, struct loss, place);
        next = at->next;
        if (node->core && !is_healed(world, loss, drained))
            continue;
        /* Until all have heard the news, some vouch for the old primary. */
        int64_t known_at = loss->from + (loss->handover->how.lingering ? LONGEST_NEWS_DELAY : 0);
        record_loss(node, loss, node->core ? max_i64(instant(world), known_at) : 0);
        list_remove(at);
    }
}

/* Lost writes may be missed only beside a deposed primary, on servers that give no INFO, or once a
 * node that did not see them has vouched for the successor. */
void losses_conclude(struct world *world) {
    for (size_t i = 0; i < world->machines.count; i++) {
        struct handover *handover = world->machines.at[i]->handover;
        if (!handover)
            continue;
        bool may_go_unnoticed = handover->how.lingering || world->plan.hides_info;
        for (size_t j = 0; !may_go_unnoticed && j < handover->reports.count; j++)
            world->history->events.at[handover->reports.at[j]].from =
                handover->vouched_at ? handover->vouched_at : NEVER;
        free(handover->reports.at);
    }
}

static void stop_machine(struct machine *machine) {
    TRACE(machine->world, "%d goes down", machine->port);
    machine->down = true;
    network_reset_machine(machine);
}

static void on_demoted(void *subject) {
    struct handover *handover = subject;
    struct machine *old = handover->old;
    TRACE(handover->world, "%d becomes a replica", old->port);
    handover->seat->changing = old->down = false;
    old->fake.read_only = true;
    if (chance(handover->world, 70))
        network_reset_machine(old);
}

static void on_succeeded(void *subject) {
    struct handover *handover = subject;
    struct world *world = handover->world;
    struct machine *next = handover->next;
    TRACE(world, "%d takes over from %d", next->port, handover->old->port);
    next->down = false;
    next->born_at = instant(world);
    next->before = handover->old;
    next->clock_offset = handover->old->clock_offset;
    handover->seat->primary = next;
    handover->seat->changing = !handover->how.restart;
    /* Nodes wait this long for one that can vouch for it. */
    note_fault(world, FAULT_REDIS, NULL, from_ms(world->history->limits.max_lag_ms));
    if (!handover->how.restart) {
        int64_t delay = handover->how.lingering ? handover->how.lingering : draw(world, SECOND);
        later(world, NULL, delay, on_demoted, handover);
        note_trouble(world, delay);
    }
    if (!handover->how.restart && chance(world, 30))
        fault_step_clock(next, draw(world, 4 * SECOND) - 2 * SECOND);
}

static void on_deposed(void *subject) {
    struct handover *handover = subject;
    struct world *world = handover->world;
    const struct succession *how = &handover->how;
    handover->old->deposed_at = instant(world);
    handover->old->handover = handover;
    for (int i = 1; i <= world->node_count; i++)
        add_loss(world->nodes[i], handover, handover->old->deposed_at);
    note_fault(world, how->lingering ? FAULT_SPLIT : FAULT_REDIS, NULL,
               how->lingering + how->downtime + LONGEST_NEWS_DELAY);
    if (how->kills_nodes)
        kill_all(world);
    if (how->lingering) {
        on_succeeded(handover);
    } else {
        stop_machine(handover->old);
        later(world, NULL, how->downtime, on_succeeded, handover);
    }
}

void fault_replace(struct world *world, struct seat *seat, struct succession how) {
    struct machine *old = seat->primary;
    struct handover *handover = world_alloc(world, sizeof *handover);
    *handover = (struct handover){world, seat, old, NULL, how, .copied_at = instant(world)};
    handover->next = machine_new(world, seat, how.restart ? old->port : 0, false);
    handover->next->down = seat->changing = true;
    if (how.restart)
        handover->next->epoch = old->epoch;
    TRACE(world, "the successor of %d %s", old->port, how.empty ? "will be empty" : "copies it");
    if (!how.empty)
        fake_copy(&handover->next->fake, &old->fake);
    note_trouble(world, how.lost);
    if (how.lost)
        later(world, NULL, how.lost, on_deposed, handover);
    else
        on_deposed(handover);
}
