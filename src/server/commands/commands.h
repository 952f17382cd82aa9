/* The commands. Each gets its words without its name, and writes one reply. */
#ifndef TIERCE_SERVER_COMMANDS_H
#define TIERCE_SERVER_COMMANDS_H

#include "server/pipeline.h"
#include "server/resp/reply.h"

/* What clients are told: they choose their handshake and commands by it. */
#define REDIS_VERSION "7.0.0"

typedef void command_function(struct connection *connection, const struct bytes *words,
                              size_t count);

/* This one takes the name too. */
command_function command_run;

command_function command_get, command_mget, command_exists, command_ttl, command_pttl,
    command_expiretime, command_pexpiretime, command_type, command_strlen, command_marked_get,
    command_peek, command_fetch;
command_function command_fill, command_abort;
command_function command_del, command_mset, command_invalidate;
command_function command_set, command_setex, command_psetex, command_setnx, command_getset,
    command_getdel, command_getex, command_persist, command_expire, command_pexpire,
    command_expireat, command_pexpireat, command_incr, command_decr, command_incrbyfloat;
command_function command_scan, command_keys, command_flushdb;
command_function command_multi, command_discard;
command_function command_hello, command_auth, command_ping, command_echo, command_quit,
    command_select, command_client, command_config, command_subscribe, command_unsubscribe;
command_function command_info, command_inspect, command_warm;

void batch_add(struct connection *connection, const struct bytes *words, size_t count);
void batch_discard(struct connection *connection);

/* Answers EXEC: ends the batch, and gives each of its commands to `run`, with its name. */
void batch_run(struct connection *connection, command_function *run);

struct routed_key {
    const struct served_space *route;
    struct bytes id; /* in its one form */
    tierce_sql_id room;
};

enum key_status { KEY_VALID, KEY_MALFORMED, KEY_IN_NO_SPACE };

static inline enum key_status key_read(struct routed_key *key, const struct connection *connection,
                                       struct bytes text) {
    struct worker *worker = connection->worker;
    key->route = catalog_find(worker->catalog, worker->likely_route, text, &key->id);
    if (connection->database && key->route == worker->catalog->catch_all)
        key->route = catalog_database(worker->catalog, connection->database);
    if (!key->route)
        return KEY_IN_NO_SPACE;
    worker->likely_route = key->route;
    return route_normalize(key->route, &key->id, &key->room) ? KEY_VALID : KEY_MALFORMED;
}

/* Fails the invocation with the reason why the key is not valid. */
void key_refuse(struct invocation *invocation, enum key_status status, struct bytes text);

#endif
