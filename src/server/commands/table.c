/* Finding a command, and refusing those of Redis that a read cache cannot have. */
#include "base/error.h"
#include "server/commands/read.h"

enum { ANY = REQUEST_MAX_WORDS };

enum {
    BEFORE_AUTH = 1,
    NOT_BATCHED = 2, /* runs at once inside MULTI */
    READS = 4,
    WRITES = 8
};

static command_function command_command, command_exec;

static const struct command {
    const char *name;
    command_function *run;
    size_t least, most; /* words after the name */
    unsigned flags;
    int last_key, key_step; /* as COMMAND gives them */
    const char *summary;
} commands[] = {
    {"GET", command_get, 1, 1, READS, 1, 1, "Reads a key through the cache"},
    {"MGET", command_mget, 1, ANY, READS, -1, 1, "Reads keys through the cache"},
    {"DEL", command_del, 1, ANY, WRITES, -1, 1, "Invalidates keys"},
    {"TIERCE.GET", command_marked_get, 1, 1, READS, 1, 1, "Reads a key, with its state and age"},
    {"TIERCE.FETCH", command_fetch, 1, 4, READS, 1, 1, "Reads a key, or takes the duty to load it"},
    {"TIERCE.SYNC", command_sync, 0, 0, READS, 0, 0, "Catches up with the writes of other nodes"},
    {"TIERCE.FILL", command_fill, 3, ANY, WRITES, 1, 1, "Completes a load"},
    {"TIERCE.ABORT", command_abort, 2, 3, WRITES, 1, 1, "Reports that a load failed"},
    {"TIERCE.PEEK", command_peek, 1, 1, READS, 1, 1, "Reads a key if it is cached"},
    {"TIERCE.INVALIDATE", command_invalidate, 2, ANY, WRITES, 0, 0,
     "Invalidates keys, prefixes, tags, spaces or modules"},
    {"TIERCE.INSPECT", command_inspect, 1, 1, READS, 1, 1, "Says where a key is cached, in JSON"},
    {"TIERCE.WARM", command_warm, 1, ANY, READS, 0, 0, "Reads ids of a space in the background"},
    {"EXISTS", command_exists, 1, ANY, READS, -1, 1, "Reads keys, and counts those with a value"},
    {"UNLINK", command_del, 1, ANY, WRITES, -1, 1, "Invalidates keys"},
    {"SET", command_set, 2, ANY, WRITES, 1, 1, "Stores a value"},
    {"SETEX", command_setex, 3, 3, WRITES, 1, 1, "Stores a value for some seconds"},
    {"PSETEX", command_psetex, 3, 3, WRITES, 1, 1, "Stores a value for some milliseconds"},
    {"MSET", command_mset, 2, ANY, WRITES, -1, 2, "Stores values"},
    {"TTL", command_ttl, 1, 1, READS, 1, 1, "Gives the seconds that a cached value has left"},
    {"PTTL", command_pttl, 1, 1, READS, 1, 1, "Gives the milliseconds that a value has left"},
    {"MULTI", command_multi, 0, 0, NOT_BATCHED, 0, 0, "Begins a batch, ordered but not atomic"},
    {"EXEC", command_exec, 0, 0, NOT_BATCHED, 0, 0, "Runs the batch"},
    {"DISCARD", command_discard, 0, 0, NOT_BATCHED, 0, 0, "Drops the batch"},
    {"PING", command_ping, 0, 1, 0, 0, 0, "Answers PONG"},
    {"ECHO", command_echo, 1, 1, 0, 0, 0, "Answers with its argument"},
    {"INCR", command_incr, 1, 1, WRITES, 1, 1, "Adds one to a number"},
    {"INCRBY", command_incr, 2, 2, WRITES, 1, 1, "Adds to a number"},
    {"DECR", command_decr, 1, 1, WRITES, 1, 1, "Takes one from a number"},
    {"DECRBY", command_decr, 2, 2, WRITES, 1, 1, "Takes from a number"},
    {"INCRBYFLOAT", command_incrbyfloat, 2, 2, WRITES, 1, 1, "Adds a fraction to a number"},
    {"SETNX", command_setnx, 2, 2, WRITES, 1, 1, "Stores a value if there is none"},
    {"GETSET", command_getset, 2, 2, WRITES, 1, 1, "Stores a value, and gives the one before"},
    {"GETDEL", command_getdel, 1, 1, WRITES, 1, 1, "Deletes a value, and gives it"},
    {"GETEX", command_getex, 1, ANY, WRITES, 1, 1, "Gives a value, and changes its lifetime"},
    {"EXPIRE", command_expire, 2, ANY, WRITES, 1, 1, "Sets a lifetime in seconds"},
    {"PEXPIRE", command_pexpire, 2, ANY, WRITES, 1, 1, "Sets a lifetime in milliseconds"},
    {"EXPIREAT", command_expireat, 2, ANY, WRITES, 1, 1, "Sets the second of a value's end"},
    {"PEXPIREAT", command_pexpireat, 2, ANY, WRITES, 1, 1, "Sets the millisecond of its end"},
    {"PERSIST", command_persist, 1, 1, WRITES, 1, 1, "Takes a value's lifetime away"},
    {"EXPIRETIME", command_expiretime, 1, 1, READS, 1, 1, "Gives the second of a value's end"},
    {"PEXPIRETIME", command_pexpiretime, 1, 1, READS, 1, 1, "Gives the millisecond of its end"},
    {"TYPE", command_type, 1, 1, READS, 1, 1, "Reads a key, and gives string or none"},
    {"STRLEN", command_strlen, 1, 1, READS, 1, 1, "Reads a key, and gives its value's size"},
    {"SCAN", command_scan, 1, ANY, READS, 0, 0, "Gives a page of the keys in \"*\""},
    {"KEYS", command_keys, 1, 1, READS, 0, 0, "Gives the keys in \"*\""},
    {"FLUSHDB", command_flushdb, 0, ANY, WRITES, 0, 0, "Clears \"*\""},
    {"HELLO", command_hello, 0, ANY, BEFORE_AUTH, 0, 0, "Chooses the protocol"},
    {"AUTH", command_auth, 1, 2, BEFORE_AUTH, 0, 0, "Gives the password"},
    {"QUIT", command_quit, 0, ANY, BEFORE_AUTH | NOT_BATCHED, 0, 0, "Closes the connection"},
    {"SELECT", command_select, 1, 1, 0, 0, 0, "Chooses one of 16 separate \"*\""},
    {"CLIENT", command_client, 1, ANY, 0, 0, 0, "Names or describes this connection"},
    {"COMMAND", command_command, 0, ANY, 0, 0, 0, "Describes the commands"},
    {"CONFIG", command_config, 1, ANY, 0, 0, 0, "Gives the settings that clients ask for"},
    {"INFO", command_info, 0, ANY, 0, 0, 0, "Gives the state and the counters"},
    {"SUBSCRIBE", command_subscribe, 1, 1, 0, 0, 0, "Only for StackExchange.Redis's handshake"},
    {"UNSUBSCRIBE", command_unsubscribe, 0, 1, 0, 0, 0, "Only for StackExchange.Redis's handshake"},
};

static const struct {
    const char *names, *reason;
    bool is_probe; /* clients send it to learn what the server is, and expect an error */
} refusals[] = {
    {" EVAL EVALSHA EVAL_RO EVALSHA_RO SCRIPT FCALL FCALL_RO FUNCTION ",
     "the sidecar runs no scripts; point what needs them at Redis", false},
    {" WATCH UNWATCH MSETNX RENAME RENAMENX ",
     "a change is atomic for one key and one command only; send this to Redis", false},
    {" FLUSHALL ", "FLUSHDB clears \"*\", and TIERCE.INVALIDATE SPACE name another space", false},
    {" DBSIZE RANDOMKEY ", "only SCAN and KEYS list the keys of \"*\"", false},
    {" CLUSTER SENTINEL READONLY READWRITE ASKING ",
     "the sidecar is one standalone server, whatever Redis stands behind it", true},
};

static const struct command *find_command(struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (word_is(name, commands[i].name))
            return &commands[i];
    return NULL;
}

struct name {
    char text[24];
};

static struct name lower_name(const struct command *command) {
    struct name name = {0};
    for (size_t i = 0; command->name[i]; i++)
        name.text[i] = (char)(command->name[i] | 0x20);
    return name;
}

static void refuse_unknown(struct connection *connection, struct bytes name) {
    struct server *server = connection->worker->server;
    bool is_probe = false;
    const char *reason = "Tierce is a read cache of strings, not a Redis proxy; send this to Redis";
    char padded[40];
    int shown = name.size < sizeof padded - 3 ? (int)name.size : (int)sizeof padded - 3;
    snprintf(padded, sizeof padded, " %.*s ", shown, name.data);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (strcasestr(refusals[i].names, padded)) {
            reason = refusals[i].reason;
            is_probe = refusals[i].is_probe;
        }
    if (!is_probe)
        refusals_note(&server->refusals, server->log, name, reason);
    reply_error(pipeline_output(connection), "ERR unknown command '%.*s': %s", shown, name.data,
                reason);
}

static void refuse(struct connection *connection, const struct command *command,
                   struct bytes name) {
    struct buffer *out = pipeline_output(connection);
    if (!connection->authenticated && !(command && command->flags & BEFORE_AUTH))
        reply_error(out, "NOAUTH Authentication required.");
    else if (command)
        reply_error(out, "ERR wrong number of arguments for '%s' command",
                    lower_name(command).text);
    else
        refuse_unknown(connection, name);
    if (connection->batch)
        connection->batch->spoiled = true;
}

void command_run(struct connection *connection, const struct bytes *words, size_t count) {
    atomic_uint_fast64_t *counter = &connection->worker->commands;
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    const struct command *command = find_command(words[0]);
    if (!command || count - 1 < command->least || count - 1 > command->most ||
        !(connection->authenticated || command->flags & BEFORE_AUTH))
        refuse(connection, command, words[0]);
    else if (connection->batch && !(command->flags & NOT_BATCHED))
        batch_add(connection, words, count);
    else
        command->run(connection, words + 1, count - 1);
    if (connection->invocation_count)
        pipeline_reweigh(connection);
}

static void command_exec(struct connection *connection, const struct bytes *words, size_t count) {
    (void)words, (void)count;
    batch_run(connection, command_run);
}

static void reply_name(struct buffer *out, const struct command *command) {
    resp_text(out, lower_name(command).text);
}

static void describe(struct buffer *out, bool resp3, const struct command *command) {
    if (!command) {
        reply_nil(out, resp3);
        return;
    }
    int64_t arity = (int64_t)command->least + 1;
    resp_array(out, 10);
    reply_name(out, command);
    reply_integer(out, command->most == command->least ? arity : -arity);
    resp_array(out, 1);
    reply_status(out, command->flags & READS    ? "readonly"
                      : command->flags & WRITES ? "write"
                                                : "fast");
    reply_integer(out, command->key_step != 0);
    reply_integer(out, command->last_key);
    reply_integer(out, command->key_step);
    for (int i = 0; i < 4; i++) /* ACL categories, tips, key specifications, subcommands */
        resp_array(out, 0);
}

static void document(struct buffer *out, bool resp3, const struct bytes *names, size_t count) {
    bool wanted[COUNT_OF(commands)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        wanted[i] = !count;
        for (size_t j = 0; j < count; j++)
            wanted[i] |= word_is(names[j], commands[i].name);
        total += wanted[i];
    }
    reply_map(out, resp3, total);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!wanted[i])
            continue;
        reply_name(out, &commands[i]);
        reply_map(out, resp3, 3);
        const char *fields[] = {"summary", commands[i].summary, "since", TIERCE_VERSION, "group",
                                "generic"};
        for (size_t j = 0; j < COUNT_OF(fields); j++)
            resp_text(out, fields[j]);
    }
}

static void command_command(struct connection *connection, const struct bytes *words,
                            size_t count) {
    struct buffer *out = pipeline_output(connection);
    bool info = !count || word_is(words[0], "INFO");
    if (!connection_has_room(connection, 0)) {
        reply_error(out, "UNAVAILABLE there is no room for the reply");
    } else if (info && count > 1) {
        resp_array(out, count - 1);
        for (size_t i = 1; i < count; i++)
            describe(out, connection->resp3, find_command(words[i]));
    } else if (info || word_is(words[0], "LIST")) {
        resp_array(out, COUNT_OF(commands));
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            info ? describe(out, connection->resp3, &commands[i]) : reply_name(out, &commands[i]);
    } else if (word_is(words[0], "COUNT")) {
        reply_integer(out, COUNT_OF(commands));
    } else if (word_is(words[0], "DOCS")) {
        document(out, connection->resp3, words + 1, count - 1);
    } else {
        reply_error(out, "ERR unknown subcommand; COMMAND takes COUNT, DOCS, INFO or LIST");
    }
}
