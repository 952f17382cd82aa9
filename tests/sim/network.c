/* Connections between links and machines. Each direction keeps its order, as TCP does. */
#include "world.h"

enum packet_kind { OPENING, DATA, CLOSING };

struct packet {
    struct list node;
    enum packet_kind kind;
    int64_t due_at;
    size_t size;
    char bytes[];
};

struct lane {
    struct list packets;
    struct timer timer;
    struct connection *connection;
    enum direction direction;
};

struct connection {
    struct node *node;
    struct link *link; /* NULL once the node has closed its end */
    struct machine *machine;
    struct list of_node, of_machine; /* linked while that end is open */
    uint32_t session;
    struct lane requests, replies;
    bool silent;
    struct buffer input;
    int64_t blocked_until; /* by the XREAD that `input` begins with */
    struct timer unblock;
};

static struct packet *first_packet(const struct lane *lane) {
    return CONTAINER_OF(lane->packets.next, struct packet, node);
}

static bool hinders(const struct hindrance *hindrance, const struct lane *lane) {
    const struct connection *connection = lane->connection;
    return hindrance->until > now(connection->node->world) &&
           hindrance->directions & lane->direction &&
           (!hindrance->node || hindrance->node == connection->node) &&
           (!hindrance->machine || hindrance->machine == connection->machine) &&
           (!hindrance->only_sentinels || (connection->machine && connection->machine->sentinel));
}

static void arm(struct lane *lane) {
    if (!list_empty(&lane->packets) && !timer_armed(&lane->timer))
        tierce__timer_set(&lane->connection->node->world->timers, &lane->timer,
                          first_packet(lane)->due_at);
}

static void send_packet(struct lane *lane, enum packet_kind kind, struct bytes bytes) {
    struct world *world = lane->connection->node->world;
    if (lane->connection->silent)
        return;
    struct packet *packet = must(malloc(sizeof *packet + bytes.size));
    int64_t latency = world->plan.latency;
    *packet = (struct packet){.kind = kind,
                              .due_at = now(world) + latency - draw(world, latency * 3 / 4),
                              .size = bytes.size};
    for (size_t i = 0; i < world->hindrances.count; i++)
        if (hinders(&world->hindrances.at[i], lane))
            packet->due_at += draw(world, world->hindrances.at[i].delay);
    if (bytes.size)
        memcpy(packet->bytes, bytes.data, bytes.size);
    list_append(&lane->packets, &packet->node);
    arm(lane);
}

static void send_data(struct lane *lane, struct bytes bytes) {
    struct world *world = lane->connection->node->world;
    size_t first = chance(world, 10) ? (size_t)draw(world, (int64_t)bytes.size) : 0;
    if (first)
        send_packet(lane, DATA, (struct bytes){bytes.data, first});
    send_packet(lane, DATA, bytes_after(bytes, first));
}

static void drop_packets(struct lane *lane) {
    for (struct list *node; (node = list_pop(&lane->packets));)
        free(CONTAINER_OF(node, struct packet, node));
    tierce__timer_stop(&lane->timer);
}

/* The next packet, unless it must wait. */
static struct packet *take_packet(struct lane *lane) {
    struct world *world = lane->connection->node->world;
    struct packet *packet = first_packet(lane);
    for (size_t i = 0; i < world->hindrances.count; i++) {
        const struct hindrance *hindrance = &world->hindrances.at[i];
        if (!hindrance->delay && hinders(hindrance, lane))
            packet->due_at = hindrance->until + draw(world, world->plan.latency);
    }
    bool due = packet->due_at <= now(world);
    if (due)
        list_pop(&lane->packets);
    arm(lane);
    return due ? packet : NULL;
}

/* ---- The server's end ---- */

static bool take_number(struct bytes *rest, uint64_t *number) {
    const char *end = rest->size ? memchr(rest->data, '\n', rest->size) : NULL;
    if (!end)
        return false;
    bytes_to_number((struct bytes){rest->data + 1, (size_t)(end - rest->data) - 2}, number);
    *rest = bytes_after(*rest, (size_t)(end - rest->data) + 1);
    return true;
}

/* Takes a whole command, whose words are kept in `world->words`. */
static bool take_command(struct world *world, struct bytes *input, struct command *command) {
    struct bytes rest = *input;
    uint64_t count, size;
    if (!take_number(&rest, &count))
        return false;
    if (count > world->words.count)
        world->words.at =
            must(realloc(world->words.at, (world->words.count = count) * sizeof(struct bytes)));
    for (size_t i = 0; i < count; i++) {
        if (!take_number(&rest, &size) || rest.size < size + 2)
            return false;
        world->words.at[i] = (struct bytes){rest.data, size};
        rest = bytes_after(rest, size + 2);
    }
    *input = rest;
    *command = (struct command){world->words.at, count};
    return true;
}

/* True while an XREAD that found nothing must wait. */
static bool blocks(struct connection *connection, struct command command, struct bytes reply) {
    struct world *world = connection->node->world;
    uint64_t ms;
    if (!word_is(reply, "*-1\r\n") || !bytes_to_number(command.words[4], &ms))
        return false;
    if (!connection->blocked_until) {
        connection->blocked_until = now(world) + from_ms((int64_t)ms);
        tierce__timer_set(&world->timers, &connection->unblock, connection->blocked_until);
    }
    return now(world) < connection->blocked_until;
}

static void serve(struct connection *connection) {
    struct world *world = connection->node->world;
    struct buffer *out = &world->scratch;
    struct bytes rest = {connection->input.data, connection->input.size};
    out->size = 0;
    struct command command;
    for (struct bytes next = rest; take_command(world, &next, &command); rest = next) {
        size_t start = out->size;
        machine_run(connection->machine, connection->node, command, out);
        if (blocks(connection, command, (struct bytes){out->data + start, out->size - start})) {
            out->size = start;
            break;
        }
        connection->blocked_until = 0;
        tierce__timer_stop(&connection->unblock);
    }
    if (rest.size < connection->input.size)
        tierce__buffer_consume(&connection->input, connection->input.size - rest.size);
    if (out->size)
        send_data(&connection->replies, (struct bytes){out->data, out->size});
}

static void on_unblock(struct timer *timer) {
    serve(CONTAINER_OF(timer, struct connection, unblock));
}

static void wake_readers(struct machine *machine) {
    for (struct list *node = machine->connections.next; node != &machine->connections;
         node = node->next)
        if (CONTAINER_OF(node, struct connection, of_machine)->blocked_until)
            serve(CONTAINER_OF(node, struct connection, of_machine));
}

static void close_server_end(struct connection *connection) {
    list_remove(&connection->of_machine);
    tierce__timer_stop(&connection->unblock);
    drop_packets(&connection->requests);
    send_packet(&connection->replies, CLOSING, bytes_of(""));
}

static void on_request(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, requests.timer);
    struct machine *machine = connection->machine;
    struct packet *packet = take_packet(&connection->requests);
    if (!packet)
        return;
    if (packet->kind == OPENING && machine && !machine->down) {
        list_append(&machine->connections, &connection->of_machine);
        send_packet(&connection->replies, OPENING, bytes_of(""));
    } else if (packet->kind == DATA && list_linked(&connection->of_machine)) {
        uint64_t appends = connection->machine->fake.appends;
        buffer_append(&connection->input, packet->bytes, packet->size);
        serve(connection);
        if (connection->machine->fake.appends != appends)
            wake_readers(connection->machine);
    } else {
        close_server_end(connection);
    }
    free(packet);
}

void network_reset_machine(struct machine *machine) {
    for (struct list *node; (node = list_pop(&machine->connections));)
        close_server_end(CONTAINER_OF(node, struct connection, of_machine));
}

/* ---- The node's end ---- */

static void on_reply(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, replies.timer);
    struct node *node = connection->node;
    struct link *link = connection->link;
    if (!link) {
        drop_packets(&connection->replies);
        return;
    }
    /* Nobody watches an idle spare, until network_send arms it again. */
    if (node_defers(node, timer) ||
        (link->spare && link->state == LINK_READY && list_empty(&link->expected)))
        return;
    struct packet *packet = take_packet(&connection->replies);
    if (!packet)
        return;
    node_enter(node);
    if (packet->kind == OPENING)
        tierce__link_connected(link);
    else if (packet->kind == DATA)
        tierce__link_received(link, packet->bytes, packet->size);
    else
        tierce__link_close(link, "the connection was refused or reset");
    free(packet);
    node_leave(node);
}

/* What is on its way may still arrive. */
static void close_node_end(struct connection *connection) {
    struct world *world = connection->node->world;
    connection->link->transport = NULL;
    connection->link = NULL;
    list_remove(&connection->of_node);
    if (chance(world, 30))
        drop_packets(&connection->requests);
    send_packet(&connection->requests, CLOSING, bytes_of(""));
}

static void open_connection(struct node *node, struct link *link) {
    struct world *world = node->world;
    struct connection *connection = *PUSH(world->connections) =
        world_alloc(world, sizeof *connection);
    *connection = (struct connection){
        .node = node,
        .link = link,
        .machine = machine_at(world, link->endpoint.port),
        .requests = {.timer.fire = on_request, .connection = connection, .direction = REQUESTS},
        .replies = {.timer.fire = on_reply, .connection = connection, .direction = REPLIES},
        .unblock.fire = on_unblock};
    list_init(&connection->requests.packets);
    list_init(&connection->replies.packets);
    list_append(&node->connections, &connection->of_node);
    link->transport = connection;
    connection->session = link->session;
    send_packet(&connection->requests, OPENING, bytes_of(""));
}

void network_send(struct node *node, struct link *link) {
    struct buffer *taken = &node->world->scratch;
    taken->size = 0;
    tierce__link_take(link, taken);
    struct connection *connection = link->transport;
    if (taken->size)
        send_data(&connection->requests, (struct bytes){taken->data, taken->size});
    if (link->spare)
        arm(&connection->replies);
    if (link->spare && connection->silent) /* only now can the node notice */
        note_fault(node->world, FAULT_REDIS, node, node->core->hub.timeout);
}

void network_serve(struct node *node, bool writes) {
    struct hub *hub = &node->core->hub;
    for (struct list *changed; (changed = list_pop(&hub->changed));) {
        struct link *link = CONTAINER_OF(changed, struct link, changed);
        struct connection *connection = link->transport;
        if (connection && connection->session == link->session)
            continue;
        if (connection)
            close_node_end(connection);
        if (link->state == LINK_CONNECTING)
            open_connection(node, link);
    }
    while (writes && !list_empty(&hub->writable))
        network_send(node, CONTAINER_OF(hub->writable.next, struct link, writable));
}

void network_reset_node(struct node *node, int percent) {
    for (struct list *at = node->connections.next; at != &node->connections; at = at->next) {
        struct connection *connection = CONTAINER_OF(at, struct connection, of_node);
        if (!chance(node->world, percent))
            continue;
        drop_packets(&connection->replies);
        if (chance(node->world, 50))
            close_server_end(connection);
        else /* by something in between: the server still gets what was on its way */
            send_packet(&connection->replies, CLOSING, bytes_of(""));
    }
}

void network_silence(struct node *node, int percent) {
    for (struct list *at = node->connections.next; at != &node->connections; at = at->next) {
        struct connection *connection = CONTAINER_OF(at, struct connection, of_node);
        if (!chance(node->world, percent))
            continue;
        connection->silent = true;
        drop_packets(&connection->requests);
        drop_packets(&connection->replies);
    }
}

void network_forget(struct node *node) {
    for (struct list *at; (at = list_pop(&node->connections));)
        close_node_end(CONTAINER_OF(at, struct connection, of_node));
}

void network_free(struct world *world) {
    for (size_t i = 0; i < world->connections.count; i++) {
        drop_packets(&world->connections.at[i]->requests);
        drop_packets(&world->connections.at[i]->replies);
        free(world->connections.at[i]->input.data);
    }
    free((void *)world->connections.at);
}
