/* Server processes: a fake Redis each, and what it says of its Sentinel group or Cluster. */
#include "base/error.h"
#include "world.h"

enum { SENTINELS = 3, FIRST_PORT = 6000, SENTINEL_PORT = 26000, URL_SIZE = 128 };
#define YEAR_2027 (INT64_C(1800000000) * SECOND)

/* A fill that comes late may land on a shard that the key has left, where nobody looks. */
static bool is_of_an_old_ring(const struct world *world, const struct record *stored) {
    for (int i = 1; i <= world->node_count; i++)
        if (world->nodes[i]->core &&
            stored->ring_version < world->nodes[i]->core->log->ring->version)
            return true;
    return false;
}

static void note_stored(struct fake *fake, struct bytes key, struct bytes value) {
    struct world *world = CONTAINER_OF(fake, struct machine, fake)->world;
    struct record stored;
    struct bytes name = key;
    bytes_split(&name, ':');
    const struct row *row = row_named(world, name);
    if (row && tierce__record_read(&stored, key, value) && stored.kind != RECORD_LEASE &&
        !is_of_an_old_ring(world, &stored))
        record(world, &(struct event){.kind = EVENT_STORED,
                                      .begin = instant(world),
                                      .name = row->name,
                                      .version = stored.kind == RECORD_ABSENT
                                                     ? 0
                                                     : row_version_in(row, stored.value)});
}

struct machine *machine_new(struct world *world, struct seat *seat, int port, bool sentinel) {
    struct machine *machine = *PUSH(world->machines) = world_alloc(world, sizeof *machine);
    int number = (int)world->machines.count;
    *machine = (struct machine){.world = world,
                                .seat = seat,
                                .number = number,
                                .port = port ? port : FIRST_PORT + 100 + number,
                                .epoch = number,
                                .sentinel = sentinel,
                                .clock_offset = YEAR_2027 + draw(world, MILLISECOND),
                                .news_delay = draw(world, LONGEST_NEWS_DELAY)};
    list_init(&machine->connections);
    fake_init(&machine->fake, world->interpreter);
    machine->fake.on_set = note_stored;
    return machine;
}

static int seat_count(const struct world *world) {
    return world->plan.topology == TOPOLOGY_CLUSTER ? CLUSTER_SEATS : 1;
}

/* A ring has more shards at hand than it starts with. */
void machines_start(struct world *world) {
    int shards = world->plan.shards > 1 ? MOST_SHARDS : world->plan.shards;
    for (int shard = 0; shard < shards; shard++) {
        for (int index = 0; index < seat_count(world); index++) {
            struct seat *seat = &world->seats[shard][index];
            *seat = (struct seat){shard, index, NULL, false};
            seat->primary = machine_new(world, seat, FIRST_PORT + 10 * shard + index, false);
        }
        for (int i = 0; world->plan.topology == TOPOLOGY_SENTINEL && i < SENTINELS; i++)
            machine_new(world, world->seats[shard], SENTINEL_PORT + 10 * shard + i, true);
    }
}

const char *shard_url(struct world *world, int shard) {
    char *url = world_alloc(world, URL_SIZE);
    enum topology topology = world->plan.topology;
    int port = (topology == TOPOLOGY_SENTINEL ? SENTINEL_PORT : FIRST_PORT) + 10 * shard;
    if (topology == TOPOLOGY_SINGLE)
        snprintf(url, URL_SIZE, "redis://fake:%d", port);
    else
        snprintf(url, URL_SIZE, "redis+%s://fake:%d,fake:%d,fake:%d%s",
                 topology == TOPOLOGY_SENTINEL ? "sentinel" : "cluster", port, port + 1, port + 2,
                 topology == TOPOLOGY_SENTINEL ? "/main" : "");
    return url;
}

struct machine *machine_at(const struct world *world, int port) {
    for (size_t i = 0; i < world->machines.count; i++)
        if (world->machines.at[i]->port == port && !world->machines.at[i]->down)
            return world->machines.at[i];
    return NULL;
}

struct fake *machine_fake(struct machine *machine) {
    machine->fake.now_us = (now(machine->world) + machine->clock_offset) / MICROSECOND;
    return &machine->fake;
}

/* Who holds the seat, as far as `viewer` has heard. */
static const struct machine *holder(const struct machine *viewer, const struct seat *seat) {
    int64_t as_of = viewer->deposed_at && !viewer->fake.read_only
                        ? viewer->deposed_at - 1
                        : now(viewer->world) - viewer->news_delay;
    const struct machine *machine = seat->primary;
    while (machine->born_at > as_of && (machine != viewer || viewer->deposed_at) && machine->before)
        machine = machine->before;
    return machine;
}

static void answer_sentinel(const struct machine *sentinel, struct command command,
                            struct buffer *reply) {
    const struct machine *primary = holder(sentinel, sentinel->seat);
    bool asks_epoch = word_is(command.words[1], "MASTER");
    resp_array(reply, 2);
    resp_text(reply, asks_epoch ? "config-epoch" : "fake");
    resp_number(reply, (uint64_t)(asks_epoch ? primary->epoch : primary->port));
}

static int first_slot(int index) {
    return (index * CLUSTER_SLOTS + CLUSTER_SEATS - 1) / CLUSTER_SEATS;
}

static void answer_nodes(const struct machine *machine, struct buffer *reply) {
    char text[CLUSTER_SEATS * 128];
    int size = 0;
    for (int i = 0; i < CLUSTER_SEATS; i++) {
        const struct machine *owner = holder(machine, &machine->world->seats[0][i]);
        size += snprintf(text + size, sizeof text - (size_t)size,
                         "id%d fake:%d@1 %smaster - 0 0 %d connected %d-%d\n", owner->port,
                         owner->port, owner == machine ? "myself," : "", owner->epoch,
                         first_slot(i), first_slot(i + 1) - 1);
    }
    resp_text(reply, text);
}

static void answer_info(const struct machine *machine, struct buffer *reply) {
    char text[64] = "";
    if (!machine->world->plan.hides_info)
        snprintf(text, sizeof text, "run_id:%d\r\n", machine->number);
    resp_text(reply, text);
}

/* A Cluster member sends a key that is not its own elsewhere. */
static bool redirect(const struct machine *machine, struct command command, struct buffer *reply) {
    bool script = bytes_start_with(command.words[0], bytes_of("EVAL"));
    size_t key = script ? 3 : word_is(command.words[0], "XREAD") ? 6 : 1;
    if (machine->world->plan.topology != TOPOLOGY_CLUSTER || key >= command.count)
        return false;
    int slot = tierce__cluster_slot(command.words[key]);
    const struct machine *owner =
        holder(machine, &machine->world->seats[0][slot * CLUSTER_SEATS / CLUSTER_SLOTS]);
    if (owner->port != machine->port)
        tierce__buffer_format(reply, "-MOVED %d fake:%d\r\n", slot, owner->port);
    return owner->port != machine->port;
}

static void trace_words(FILE *to, struct bytes all) {
    for (size_t i = 0; i < all.size && i < 200; i++)
        if (all.data[i] != '\r')
            fputc(all.data[i] == '\n'                      ? ' '
                  : all.data[i] < ' ' || all.data[i] > '~' ? '.'
                                                           : all.data[i],
                  to);
}

static void trace_command(struct machine *machine, const struct node *from, struct command command,
                          bool polls, struct bytes reply) {
    bool script = bytes_start_with(command.words[0], bytes_of("EVAL"));
    char *text;
    size_t size;
    FILE *line = must(open_memstream(&text, &size));
    fputs(polls ? "poll " : "", line);
    for (size_t i = polls ? 6 : script ? 3 : 0; i < command.count; i++) {
        struct bytes word = command.words[i];
        if (script && !polls && bytes_start_with(word, bytes_of("Tc")))
            word.size = 4; /* a record, up to its kind */
        trace_words(line, word);
        fputc(' ', line);
    }
    fputs("=> ", line);
    trace_words(line, reply);
    fclose(line);
    trace_line(machine->world, "node %d to %d: %s", from->number, machine->port, text);
    free(text);
}

void machine_run(struct machine *machine, struct node *from, struct command command,
                 struct buffer *reply) {
    struct world *world = machine->world;
    struct bytes name = command.words[0];
    size_t start = reply->size;
    if (machine->sentinel) {
        answer_sentinel(machine, command, reply);
    } else if (word_is(name, "INFO")) {
        answer_info(machine, reply);
    } else if (word_is(name, "CLUSTER")) {
        answer_nodes(machine, reply);
    } else if (!redirect(machine, command, reply)) {
        machine_fake(machine)->script_wrote = false;
        if (world->tap)
            world->tap(machine, command, world->tap_user);
        fake_run(&machine->fake, command, reply);
    }
    bool polls = command.count > 12 && bytes_start_with(name, bytes_of("EVAL")) &&
                 word_is(command.words[3], "tierce:{log}:entries");
    /* From its first poll, a successor waits this long for a node that can vouch for it. */
    if (polls && machine->before && !machine->polled)
        note_fault(world, FAULT_REDIS, NULL, from_ms(world->history->limits.max_lag_ms));
    machine->polled |= polls;
    if (reply->data[start] != '-' && (polls || word_is(name, "TIME")))
        losses_note_contact(from, machine, polls);
    if (world->trace && !machine->sentinel && !word_is(name, "XREAD") && !word_is(name, "TIME") &&
        !word_is(name, "INFO"))
        trace_command(machine, from, command, polls,
                      (struct bytes){reply->data + start, reply->size - start});
}
