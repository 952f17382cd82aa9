/* A Cluster's slot map, redirects and failovers. At each poll two servers are asked for the map.
 * One is another primary, taken in turn, which can confirm that the log's server is not deposed.
 * The other is the log's server, which knows if that primary is deposed itself. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "redis/deployment.h"

#define KEEP_WITHOUT_SLOTS (2 * SECOND)
/* A higher epoch wins a slot, but a Cluster that was built anew starts from low ones. So an epoch
 * stops counting once no map has named its server for this long. */
#define EPOCH_LAPSES (10 * SECOND)
#define LONGEST_LOG_MIGRATION SECOND
enum { MOST_MEMBERS = 1024 };

struct cluster_member {
    struct server server;
    struct expectation time, nodes;
    struct endpoint announced; /* what redirects call it, though it may be reached by a name */
    uint64_t node_id;          /* the hash of its id and epoch; 0 until a map names it */
    uint64_t known_run;
    int64_t named_at;
    size_t slot_count;
    int64_t needed_at;
};

struct cluster {
    struct deployment *deployment;
    struct timer tick;
    size_t member_count, turn;
    uint16_t log_slot;
    int64_t others_asked_at, log_asked_at; /* when the last confirming maps were asked for */
    int64_t log_migrating_since, log_refused_at;
    bool failed_over, may_have_restarted;
    struct server *slots[CLUSTER_SLOTS];
    uint32_t epochs[CLUSTER_SLOTS]; /* the epoch with which each slot was given to its owner */
};

static struct cluster *cluster_of(const struct server *server) {
    return ((struct deployment *)server->owner)->discovered;
}

static void on_time(struct expectation *time, const redisReply *reply);
static void on_nodes(struct expectation *nodes, const redisReply *reply);

static struct cluster_member *connect_to(struct cluster *cluster, const struct endpoint *endpoint,
                                         bool is_redirect) {
    struct deployment *deployment = cluster->deployment;
    struct cluster_member *member = NULL;
    LIST_EACH (struct cluster_member, each, &deployment->servers, server.node) {
        if (!each->server.wanted) {
            member = each;
        } else if (endpoint_equal(&each->server.endpoint, endpoint) ||
                   (is_redirect && endpoint_equal(&each->announced, endpoint))) {
            each->needed_at = deployment->hub->timers->now;
            return each;
        }
    }
    if (!member && cluster->member_count < MOST_MEMBERS) {
        member = (struct cluster_member *)tierce__deployment_add_server(deployment, sizeof *member);
        cluster->member_count += member != NULL;
    }
    if (!member)
        return NULL;
    member->time.done = on_time;
    member->nodes.done = on_nodes;
    member->announced = *endpoint;
    member->node_id = member->known_run = member->server.identity.epoch = 0;
    member->needed_at = member->named_at = deployment->hub->timers->now;
    member->server.problem[0] = '\0';
    tierce__server_point(&member->server, endpoint);
    return member;
}

static void assign(struct cluster *cluster, size_t slot, struct cluster_member *owner,
                   uint32_t epoch) {
    struct cluster_member *old = (struct cluster_member *)cluster->slots[slot];
    cluster->epochs[slot] = epoch;
    if (old == owner)
        return;
    assert(!old || old->slot_count);
    /* A migration moves one slot with its keys. Only a replaced primary loses them all. */
    if (old && --old->slot_count == 0)
        cluster->failed_over = true;
    owner->slot_count++;
    cluster->slots[slot] = &owner->server;
}

static void announce(struct cluster *cluster) {
    struct deployment *deployment = cluster->deployment;
    bool failed_over = cluster->failed_over;
    bool may_have_restarted = cluster->may_have_restarted;
    deployment->primary = cluster->slots[cluster->log_slot];
    cluster->failed_over = cluster->may_have_restarted = false;
    if (failed_over || may_have_restarted)
        deployment->events->failed_over(deployment, failed_over);
    deployment->events->changed(deployment);
}

/* A server that does not know its own address leaves the host out. */
static bool parse_address(struct endpoint *endpoint, struct bytes text, const struct server *from) {
    char full[sizeof(struct endpoint_text)];
    snprintf(full, sizeof full, "%s%.*s",
             text.size && text.data[0] == ':' && !memchr(text.data + 1, ':', text.size - 1)
                 ? from->endpoint.host
                 : "",
             (int)text.size, text.data);
    return tierce__endpoint_parse(endpoint, bytes_of(full), 0);
}

static void note_history(struct cluster_member *member) {
    struct server *server = &member->server;
    server->history = member->node_id ? member->node_id + server->identity.run : 0;
}

static void ask_for_time(struct cluster_member *member) {
    if (!expectation_open(&member->time))
        tierce__link_command(&member->server.link, &member->time, "TIME", NULL);
}

static void note_named(struct cluster *cluster, struct cluster_member *member, struct bytes id,
                       uint64_t epoch) {
    struct server *server = &member->server;
    int64_t now = cluster->deployment->hub->timers->now;
    if (epoch < server->identity.epoch && now - member->named_at < EPOCH_LAPSES)
        return;
    uint64_t node_id = hash_bytes(id.data, id.size, epoch);
    bool is_first = !member->node_id;
    if (!is_first && node_id != member->node_id) {
        server->replication_id = 0; /* it may have changed on a connection that stayed open */
        cluster->failed_over |= !server->identity.run && member->slot_count;
    }
    member->node_id = node_id;
    member->named_at = now;
    server->identity.epoch = epoch;
    note_history(member);
    if (is_first && server->greeted)
        ask_for_time(member);
}

static bool is_overruled(const struct cluster *cluster, size_t slot, uint64_t epoch) {
    const struct cluster_member *owner = (const struct cluster_member *)cluster->slots[slot];
    return epoch < cluster->epochs[slot] &&
           cluster->deployment->hub->timers->now - owner->named_at < EPOCH_LAPSES;
}

/* Reads a line of CLUSTER NODES, and returns true if that server holds the log's slot:
 * id ip:port@bus[,hostname] flags primary ping pong epoch link slots... */
static bool read_node(struct cluster *cluster, struct bytes line, const struct server *from) {
    struct bytes field[8];
    for (size_t i = 0; i < COUNT_OF(field); i++)
        field[i] = bytes_split(&line, ' ');
    struct bytes address = bytes_split(&field[1], '@');
    bytes_split(&field[1], ',');
    struct bytes hostname = bytes_split(&field[1], ',');
    struct endpoint endpoint;
    uint64_t epoch;
    if (!line.size || !memmem(field[2].data, field[2].size, "master", 6) ||
        !bytes_to_number(field[6], &epoch) || !parse_address(&endpoint, address, from))
        return false;
    struct endpoint announced = endpoint;
    if (hostname.size && !memchr(hostname.data, '=', hostname.size) && from->url->tls)
        snprintf(endpoint.host, sizeof endpoint.host, "%.*s", (int)hostname.size, hostname.data);

    struct cluster_member *member = NULL;
    bool holds_log = false;
    while (line.size) {
        struct bytes range = bytes_split(&line, ' ');
        uint64_t first;
        uint64_t last;
        if (!bytes_to_number(bytes_split(&range, '-'), &first))
            continue; /* a migration in progress */
        if (!bytes_to_number(range, &last))
            last = first;
        for (uint64_t slot = first; slot <= last && slot < CLUSTER_SLOTS; slot++) {
            if (is_overruled(cluster, slot, epoch) ||
                !(member = member ? member : connect_to(cluster, &endpoint, false)))
                continue;
            assign(cluster, slot, member, (uint32_t)epoch);
            holds_log |= slot == cluster->log_slot;
        }
    }
    if (member) {
        member->announced = announced;
        note_named(cluster, member, field[0], epoch);
    }
    return holds_log;
}

static void on_nodes(struct expectation *nodes, const redisReply *reply) {
    struct cluster_member *member = CONTAINER_OF(nodes, struct cluster_member, nodes);
    struct cluster *cluster = cluster_of(&member->server);
    struct deployment *deployment = cluster->deployment;
    if (!reply)
        return;
    bool names_log = false;
    for (struct bytes rest = reply_bytes(reply); rest.size;)
        names_log |= read_node(cluster, bytes_split(&rest, '\n'), &member->server);
    bool holds_log = &member->server == cluster->slots[cluster->log_slot];
    if (names_log && holds_log)
        cluster->log_asked_at = max_i64(cluster->log_asked_at, nodes->sent_at);
    if (names_log && (!holds_log || member->slot_count == CLUSTER_SLOTS))
        cluster->others_asked_at = max_i64(cluster->others_asked_at, nodes->sent_at);
    deployment->vouched_at = min_i64(cluster->others_asked_at, cluster->log_asked_at);
    tierce__deployment_report(deployment, reply_failed(reply) ? reply->str
                                          : cluster->slots[cluster->log_slot]
                                              ? ""
                                              : "no server has the log's slot");
    deployment->searching = false;
    announce(cluster);
}

static void ask_for_map(struct cluster_member *member) {
    if (!expectation_open(&member->nodes))
        tierce__link_command(&member->server.link, &member->nodes, "CLUSTER", "NODES", NULL);
}

static void on_time(struct expectation *time, const redisReply *reply) {
    struct server *server = &CONTAINER_OF(time, struct cluster_member, time)->server;
    struct deployment *deployment = server->owner;
    if (!reply || server == deployment->primary) /* the log's poll judges that server */
        return;
    if (reply_failed(reply))
        tierce__server_refused(server, reply);
    if (reply_count(reply) != 2 || !server->history)
        return;
    bool was_up = tierce__server_reach(server) == REACH_UP;
    tierce__server_polled(server, time->sent_at,
                          reply_number(reply->element[0]) % (INT64_C(1) << 32) * 1000000 +
                              reply_number(reply->element[1]) % 1000000);
    if (!was_up)
        deployment->events->changed(deployment);
}

static void on_greeted(struct server *server) {
    struct cluster_member *member = (struct cluster_member *)server;
    struct cluster *cluster = cluster_of(server);
    uint64_t run = server->identity.run;
    /* Without run_id, a restart from a snapshot looks like any reconnection. */
    cluster->may_have_restarted |= !run && member->node_id;
    cluster->failed_over |= member->known_run && member->known_run != run && member->slot_count;
    member->known_run = run;
    note_history(member);
    ask_for_map(member);
    ask_for_time(member);
}

static void on_tick(struct timer *tick) {
    struct cluster *cluster = CONTAINER_OF(tick, struct cluster, tick);
    struct deployment *deployment = cluster->deployment;
    struct timers *timers = deployment->hub->timers;
    struct cluster_member *others[MOST_MEMBERS];
    struct cluster_member *log_server = NULL;
    size_t count = 0;
    LIST_EACH (struct cluster_member, member, &deployment->servers, server.node) {
        if (member->server.wanted && !member->slot_count &&
            timers->now - member->needed_at > KEEP_WITHOUT_SLOTS)
            tierce__server_point(&member->server, NULL);
        if (!member->server.greeted)
            continue;
        ask_for_time(member);
        if (&member->server == deployment->primary)
            log_server = member;
        else if (!expectation_open(&member->nodes))
            others[count++] = member;
    }
    if (count)
        ask_for_map(others[cluster->turn++ % count]);
    if (log_server)
        ask_for_map(log_server);
    bool lost =
        !deployment->primary || (!count && (!log_server || log_server->slot_count < CLUSTER_SLOTS));
    for (size_t i = 0; lost && i < deployment->url.host_count; i++)
        connect_to(cluster, &deployment->url.hosts[i], false);
    deployment->searching = false;
    tierce__timer_set(timers, tick, timers->now + deployment->hub->poll_interval);
}

/* While the log's slot migrates, polls fail from the time that its keys leave the old owner. That
 * lasts only a moment, unless the migration was interrupted, which an operator must then mend. */
static void note_log_migrating(struct cluster *cluster, struct server *server) {
    int64_t now = cluster->deployment->hub->timers->now;
    if (server->verified_at > cluster->log_refused_at || !cluster->log_refused_at)
        cluster->log_migrating_since = now;
    cluster->log_refused_at = now;
    if (now - cluster->log_migrating_since < LONGEST_LOG_MIGRATION)
        return;
    char why[ERROR_SIZE];
    snprintf(
        why, sizeof why,
        "slot %u, which holds the log, is half migrated: finish that with redis-cli --cluster fix",
        cluster->log_slot);
    tierce__server_give_up(server, why);
}

static bool on_refused(struct server *server, struct request *request, const redisReply *error) {
    struct cluster *cluster = cluster_of(server);
    bool try_again = reply_is_error(error, "TRYAGAIN"); /* some of the keys have migrated */
    if (!request && (try_again || reply_is_error(error, "ASK "))) {
        note_log_migrating(cluster, server);
        return true;
    }
    if (try_again) {
        request->alone = true;
        return tierce__server_submit(server, request);
    }
    bool moved = reply_is_error(error, "MOVED ");
    if (!moved && !reply_is_error(error, "ASK "))
        return false;
    struct bytes address = {error->str, error->len};
    struct endpoint endpoint;
    uint64_t slot;
    bytes_split(&address, ' ');
    if (!bytes_to_number(bytes_split(&address, ' '), &slot) || slot >= CLUSTER_SLOTS ||
        !parse_address(&endpoint, address, server))
        return false;
    struct cluster_member *target = connect_to(cluster, &endpoint, true);
    if (!target)
        return false;
    if (moved) {
        /* Epoch 0 lets any map overrule this, even one of a Cluster that was built anew. */
        assign(cluster, slot, target, 0);
        if (server->greeted)
            ask_for_map((struct cluster_member *)server);
        announce(cluster);
    }
    if (request)
        request->alone = request->asking = !moved;
    return !request || tierce__server_submit(&target->server, request);
}

static int start(struct deployment *deployment) {
    struct cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster)
        return tierce__out_of_memory();
    cluster->deployment = deployment;
    cluster->tick.fire = on_tick;
    cluster->log_slot = tierce__cluster_slot(bytes_of(deployment->log_keys->entries));
    deployment->discovered = cluster;
    deployment->slots = cluster->slots;
    on_tick(&cluster->tick);
    deployment->searching = true;
    return TIERCE_OK;
}

static void stop(struct deployment *deployment) {
    tierce__timer_stop(&((struct cluster *)deployment->discovered)->tick);
}

const struct discovery tierce__cluster_discovery = {start, stop, on_refused, on_greeted};
