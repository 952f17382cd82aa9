/* Faults, and what the oracle is told of each. */
#include "contests.h"
#include "world.h"

/* How long a node may take to notice that a connection has fallen silent. */
#define SILENCE_NOTICED (2500 * MILLISECOND)

static void note_trouble(struct world *world, int64_t duration) {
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

/* ---- Lost writes ---- */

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

static void kill_all(void *subject) {
    struct world *world = subject;
    for (int i = 1; i <= world->node_count; i++)
        node_kill(world->nodes[i]);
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

/* ---- Faults at random ---- */

static int64_t any_duration(struct world *world) {
    int64_t max_lag = from_ms(world->history->limits.max_lag_ms);
    return chance(world, 50) ? draw_time(world, 10 * MILLISECOND, max_lag)
                             : max_lag + draw(world, max_lag);
}

static struct seat *any_seat(struct world *world) {
    int shards = world->plan.shards + (world->plan.shards > 1);
    int64_t shard = draw(world, shards);
    return &world->seats[shard]
                        [draw(world, world->plan.topology == TOPOLOGY_CLUSTER ? CLUSTER_SEATS : 1)];
}

static void hinder(struct world *world, struct node *node) {
    struct hindrance hindrance = {.node = chance(world, 80) ? node : NULL};
    hindrance.directions = chance(world, 60) ? BOTH_WAYS : REQUESTS + (unsigned)draw(world, 2);
    if (chance(world, 35))
        hindrance.delay = draw_time(world, 4 * MILLISECOND, 300 * MILLISECOND);
    if (chance(world, 35))
        hindrance.machine = any_seat(world)->primary;
    else
        hindrance.only_sentinels = world->plan.topology == TOPOLOGY_SENTINEL && chance(world, 40);
    fault_hinder(world, hindrance, any_duration(world));
}

/* The way to one row's server stumbles while a node writes that row, and the others go on. */
static void stumble(struct world *world, struct node *node) {
    int64_t duration = draw_time(world, 16 * world->plan.latency, 200 * MILLISECOND);
    struct row *row = row_for_fault(world);
    const struct server *server = node_route(node, row).server;
    fault_hinder(
        world,
        (struct hindrance){.node = node,
                           .machine = server ? machine_at(world, server->endpoint.port) : NULL,
                           .directions = chance(world, 70) ? REQUESTS : REPLIES},
        duration);
    write_under_fault(node, row, duration);
}

/* A node is cut off for so long that its copies are unconfirmed, and they are all read. */
static void cut_off(struct world *world, struct node *node) {
    int64_t max_lag = from_ms(world->history->limits.max_lag_ms);
    int64_t duration = max_lag * 5 / 4 + draw(world, max_lag);
    fault_hinder(world, (struct hindrance){.node = node, .directions = BOTH_WAYS}, duration);
    note_fault(world, FAULT_OUTAGE, node, duration);
    read_all_later(node, 0);
    for (int i = 0; i < 2; i++)
        read_all_later(node, max_lag + draw(world, duration - max_lag));
}

static void reset(struct world *world, struct node *node) {
    TRACE(world, "connections of node %d are reset", node->number);
    network_reset_node(node, chance(world, 50) ? 100 : 50);
    note_fault(world, FAULT_REDIS, node, 0);
}

static void silence(struct world *world, struct node *node) {
    TRACE(world, "connections of node %d fall silent", node->number);
    network_silence(node, chance(world, 50) ? 100 : 40);
    note_fault(world, FAULT_REDIS, node, SILENCE_NOTICED);
}

static void pause_node(struct world *world, struct node *node) {
    fault_pause(node, any_duration(world));
}

static void start_node(void *world) {
    node_start(world);
}

static void replace_node(struct world *world, struct node *node) {
    int64_t downtime = draw_time(world, MILLISECOND, SECOND);
    if (chance(world, 70))
        node_kill(node);
    else
        node_close(node);
    note_trouble(world, downtime);
    later(world, NULL, downtime, start_node, world);
}

static void start_and_read(void *world) {
    read_all_later(node_start(world), 0);
}

static void stop_node(void *subject) {
    struct node *node = subject;
    if (node_takes_calls(node))
        replace_node(node->world, node);
}

/* A node stops after a write and before its second delete. Sometimes all stop, and stay away. */
static void write_and_stop(struct world *world, struct node *node) {
    int64_t delay = draw_time(world, 8 * world->plan.latency, 200 * MILLISECOND);
    bool all = world->node_count < MOST_NODES / 3 && chance(world, 30);
    for (int writes = 0; writes < 3; writes++)
        write_under_fault(node, row_for_fault(world), delay);
    note_trouble(world, delay + 1);
    if (!all) {
        later(world, node, delay, stop_node, node);
        return;
    }
    later(world, NULL, delay, kill_all, world);
    for (int nodes = 0; nodes < 3; nodes++) {
        int64_t downtime = delay + SECOND + draw(world, SECOND);
        note_trouble(world, downtime);
        later(world, NULL, downtime, start_and_read, world);
    }
}

static void step_clock(struct world *world, struct node *node) {
    (void)node;
    int64_t step = draw_time(world, 10 * MILLISECOND, 3600 * SECOND);
    step *= chance(world, 50) ? 1 : -1;
    fault_step_clock(any_seat(world)->primary, step);
}

static void lose_keys(struct world *world, struct node *node) {
    (void)node;
    struct machine *machine = any_seat(world)->primary;
    int64_t count = chance(world, 30) ? (int64_t)machine->fake.keys.count : 1 + draw(world, 6);
    TRACE(world, "%d loses %d of its %zu keys", machine->port, (int)count,
          machine->fake.keys.count);
    while (count--)
        fake_evict(&machine->fake, (uint64_t)draw(world, ROWS));
    if (world->contests && !world->contests->keys_lost_at)
        world->contests->keys_lost_at = now(world);
    note_fault(world, FAULT_REDIS, NULL, 0);
}

static void flush_scripts(struct world *world, struct node *node) {
    (void)node;
    TRACE(world, "scripts are flushed");
    any_seat(world)->primary->fake.scripts_loaded = 0;
    note_fault(world, FAULT_REDIS, NULL, 0);
}

static void make_room(void *machine) {
    ((struct machine *)machine)->fake.full = false;
}

static void fill_redis(struct world *world, struct node *node) {
    (void)node;
    struct machine *machine = any_seat(world)->primary;
    int64_t duration = any_duration(world);
    TRACE(world, "%d is full", machine->port);
    machine->fake.full = true;
    later(world, NULL, duration, make_room, machine);
    note_fault(world, FAULT_REDIS, NULL, duration);
}

static void replace_server(struct world *world, struct node *node) {
    struct seat *seat = any_seat(world);
    struct succession how = {.restart =
                                 world->plan.topology == TOPOLOGY_SINGLE || chance(world, 20)};
    if (seat->changing)
        return;
    how.empty = how.restart && chance(world, 20);
    how.lost = how.empty || chance(world, 20) ? 0 : draw_time(world, 20 * MILLISECOND, SECOND);
    if (how.restart || chance(world, 35))
        how.downtime = any_duration(world) / 2;
    else
        how.lingering = any_duration(world) * 3 / 2;
    fault_replace(world, seat, how);
    for (int64_t writes = draw(world, 4); writes; writes--)
        write_under_fault(node, row_for_fault(world), how.lost + how.downtime + how.lingering);
    /* One node may be left with the old primary, and with nobody to tell it. */
    if (how.lingering && chance(world, 50))
        fault_hinder(world,
                     (struct hindrance){.node = node,
                                        .machine = world->plan.topology == TOPOLOGY_CLUSTER
                                                       ? any_seat(world)->primary
                                                       : NULL,
                                        .only_sentinels = world->plan.topology == TOPOLOGY_SENTINEL,
                                        .directions = BOTH_WAYS},
                     how.lost + how.lingering);
}

/* Redis comes back from an old snapshot, and no node is left that saw the writes after it. */
static void lose_power(struct world *world, struct node *node) {
    struct seat *seat = any_seat(world);
    struct succession how = {.restart = true, .kills_nodes = true};
    if (seat->changing || world->node_count > MOST_NODES / 3)
        return;
    how.lost = draw_time(world, 100 * MILLISECOND, SECOND);
    how.downtime = any_duration(world) / 4;
    fault_replace(world, seat, how);
    for (int writes = 0; writes < 4; writes++)
        write_under_fault(node, row_for_fault(world), how.lost + 2 * how.downtime);
    for (int nodes = 0; nodes < 3; nodes++) {
        int64_t delay = how.lost + 1 + draw(world, 2 * how.downtime);
        note_trouble(world, delay);
        later(world, NULL, delay, start_node, world);
    }
}

static void change_ring_once(struct world *world, struct node *node) {
    note_trouble(world, 0);
    bool adds = chance(world, 60);
    int first = adds ? world->plan.shards : 0;
    call_change_ring(node, first + (int)draw(world, MOST_SHARDS - first), adds, NULL);
}

/* Cuts a node off from one shard, a moment from now. */
static void cut_from_shard(void *subject) {
    struct world *world = subject;
    struct hindrance hindrance = {.node = any_node(world), .directions = BOTH_WAYS};
    hindrance.machine = world->seats[draw(world, MOST_SHARDS)][0].primary;
    if (hindrance.node)
        fault_hinder(world, hindrance, 2 * any_duration(world));
}

/* Often two at once, and with nodes that lose sight of some shards meanwhile. */
static void change_ring(struct world *world, struct node *node) {
    change_ring_once(world, node);
    if (chance(world, 50))
        change_ring_once(world, any_node(world));
    for (int64_t cuts = chance(world, 50) ? draw(world, 5) : 0; cuts; cuts--) {
        int64_t delay = draw(world, 16 * world->plan.latency);
        note_trouble(world, delay);
        later(world, NULL, delay, cut_from_shard, world);
    }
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

static void trouble_origin(struct world *world, struct node *node) {
    int64_t duration = any_duration(world);
    bool fails = chance(world, 50);
    fault_origin(world, -1, fails, duration);
    if (fails)
        read_all_later(node, draw(world, duration));
}

static void set_mode(struct world *world, struct node *node) {
    tierce_mode mode = (tierce_mode)(1 + draw(world, 3));
    int64_t ms = any_duration(world) / MILLISECOND;
    enum fault_kind kind = mode == TIERCE_MODE_BYPASS     ? FAULT_BYPASS
                           : mode == TIERCE_MODE_DEGRADED ? FAULT_DEGRADED
                                                          : FAULT_CACHE_ONLY;
    note_fault(world, kind, node, from_ms(ms) + MICROSECOND);
    node_enter(node);
    tierce__set_mode(node->core, mode, ms);
    node_leave(node);
}

static void update_space(struct world *world, struct node *node) {
    node_update_space(node, (int)draw(world, world->plan.space_count));
}

/* More distinct keys than a small outbox holds, from a node that is cut off. */
static void flood(struct world *world, struct node *node) {
    int space = (int)draw(world, world->plan.space_count);
    if (world->plan.shards)
        fault_hinder(world, (struct hindrance){.node = node, .directions = BOTH_WAYS},
                     any_duration(world));
    for (int id = 130; id >= 0; id--) {
        struct row *row = row_at(world, space, id);
        if (id < 20)
            row_commit(world, row, false, 0);
        call_write(node, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
    }
}

void fault_at_random(struct world *world) {
    const struct plan *plan = &world->plan;
    int redis = plan->shards > 0;
    const struct {
        void (*strike)(struct world *world, struct node *node);
        int weight;
    } faults[] = {
        {hinder, 14 * redis},
        {stumble, (plan->topology == TOPOLOGY_CLUSTER ? 20 : 6) * redis},
        {cut_off, 4 * redis},
        {reset, 4 * redis},
        {silence, 3 * redis},
        {pause_node, 4},
        {replace_node, 5 * redis},
        {write_and_stop, (plan->replica_lag ? 20 : 2) * redis},
        {step_clock, 2 * redis},
        {lose_keys, 5 * redis},
        {flush_scripts, 2 * redis},
        {fill_redis, 3 * redis},
        {replace_server, (plan->topology == TOPOLOGY_SINGLE ? 8 : 16) * redis},
        {lose_power, 4 * redis},
        {change_ring, plan->shards > 1 ? 20 : 0},
        {trouble_origin, 6},
        {set_mode, 3},
        {update_space, 2},
        {flood, plan->options.memory_bytes < 100000 ? 4 : 0},
    };
    int total = 0;
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        total += faults[i].weight;
    size_t chosen = 0;
    for (int64_t left = draw(world, total); left >= faults[chosen].weight; chosen++)
        left -= faults[chosen].weight;
    struct node *node = any_node(world);
    if (node)
        faults[chosen].strike(world, node);
    if (node && node_takes_calls(node) && chance(world, 40))
        write_under_fault(node, row_for_fault(world), from_ms(world->plan.options.max_lag_ms));
}
