/* The faults of a seed: which one strikes, whom, and for how long. */
#include "contests.h"
#include "traffic.h"

/* How long a node may take to notice that a connection has fallen silent. */
#define SILENCE_NOTICED (2500 * MILLISECOND)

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
