/* What clients send to set up a connection. */
#include <fnmatch.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/integer.h"
#include "server/commands/commands.h"

enum { MAX_CLIENT_NAME = 255 };

/* These two write the error if they fail. */

static bool authenticate(struct connection *connection, struct bytes user, struct bytes given) {
    const char *password = connection->worker->server->config->password;
    if (bytes_equal(user, bytes_of("default")) &&
        (!password ||
         (given.size == strlen(password) && CRYPTO_memcmp(given.data, password, given.size) == 0)))
        return connection->authenticated = true;
    reply_error(pipeline_output(connection),
                "WRONGPASS invalid username-password pair; the only user is \"default\"");
    return false;
}

static bool set_name(struct connection *connection, struct bytes name) {
    bool fit = name.size <= MAX_CLIENT_NAME;
    for (size_t i = 0; fit && i < name.size; i++)
        fit = name.data[i] > ' ' && name.data[i] <= '~';
    if (!fit) {
        reply_error(pipeline_output(connection),
                    "ERR a client's name is up to %d printable characters, without spaces",
                    MAX_CLIENT_NAME);
        return false;
    }
    free(connection->name);
    connection->name = name.size ? strndup(name.data, name.size) : NULL;
    return true;
}

static void greet(struct connection *connection) {
    struct buffer *out = pipeline_output(connection);
    reply_map(out, connection->resp3, 7);
    resp_text(out, "server");
    resp_text(out, "tierce");
    resp_text(out, "version");
    resp_text(out, REDIS_VERSION);
    resp_text(out, "proto");
    reply_integer(out, connection->resp3 ? 3 : 2);
    resp_text(out, "id");
    reply_integer(out, connection->id);
    resp_text(out, "mode");
    resp_text(out, "standalone");
    resp_text(out, "role");
    resp_text(out, "master");
    resp_text(out, "modules");
    resp_array(out, 0);
}

void command_hello(struct connection *connection, const struct bytes *words, size_t count) {
    struct buffer *out = pipeline_output(connection);
    const struct bytes *credentials = NULL;
    const struct bytes *name = NULL;
    if (count && !word_is(words[0], "2") && !word_is(words[0], "3")) {
        reply_error(out, "NOPROTO unsupported protocol version");
        return;
    }
    for (size_t i = 1; i < count; i++) {
        if (word_is(words[i], "AUTH") && count - i > 2) {
            credentials = &words[i + 1];
            i += 2;
        } else if (word_is(words[i], "SETNAME") && count - i > 1) {
            name = &words[++i];
        } else {
            reply_error(out, "ERR syntax: HELLO [2|3 [AUTH default password] [SETNAME name]]");
            return;
        }
    }
    if (credentials && !authenticate(connection, credentials[0], credentials[1]))
        return;
    if (!connection->authenticated) {
        reply_error(out, "NOAUTH HELLO must be called with the client already authenticated, "
                         "or with AUTH default <password>");
    } else if (!name || set_name(connection, *name)) {
        connection->resp3 = count ? word_is(words[0], "3") : connection->resp3;
        greet(connection);
    }
}

void command_auth(struct connection *connection, const struct bytes *words, size_t count) {
    struct buffer *out = pipeline_output(connection);
    if (count == 1 && !connection->worker->server->config->password)
        reply_error(out, "ERR AUTH <password> called without any password configured for the "
                         "default user");
    else if (authenticate(connection, count == 2 ? words[0] : bytes_of("default"),
                          words[count - 1]))
        reply_status(out, "OK");
}

void command_ping(struct connection *connection, const struct bytes *words, size_t count) {
    if (count)
        command_echo(connection, words, count);
    else
        reply_status(pipeline_output(connection), "PONG");
}

void command_echo(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    resp_bytes(pipeline_output(connection), words[0]);
}

void command_quit(struct connection *connection, const struct bytes *words, size_t count) {
    (void)words, (void)count;
    reply_status(pipeline_output(connection), "OK");
    connection->phase = PHASE_CLOSING;
}

void command_select(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    struct buffer *out = pipeline_output(connection);
    int64_t number;
    if (!integer_read(words[0], &number)) {
        reply_error(out, "ERR value is not an integer or out of range");
    } else if (number < 0 || number >= DATABASES) {
        reply_error(out, "ERR DB index is out of range");
    } else if (number && !catalog_database(connection->worker->catalog, (size_t)number)) {
        reply_error(out, "ERR DB index is out of range: %s", tierce_error());
    } else {
        connection->database = (size_t)number;
        reply_status(out, "OK");
    }
}

void command_client(struct connection *connection, const struct bytes *words, size_t count) {
    struct buffer *out = pipeline_output(connection);
    if (word_is(words[0], "ID")) {
        reply_integer(out, connection->id);
    } else if (word_is(words[0], "SETNAME") && count == 2) {
        if (set_name(connection, words[1]))
            reply_status(out, "OK");
    } else if (word_is(words[0], "GETNAME")) {
        connection->name ? resp_text(out, connection->name) : reply_nil(out, connection->resp3);
    } else if (word_is(words[0], "INFO")) {
        char line[MAX_CLIENT_NAME + 80];
        snprintf(line, sizeof line, "id=%" PRId64 " name=%s db=%zu resp=%d\n", connection->id,
                 connection->name ? connection->name : "", connection->database,
                 connection->resp3 ? 3 : 2);
        resp_text(out, line);
    } else if (word_is(words[0], "SETINFO") || word_is(words[0], "NO-EVICT") ||
               word_is(words[0], "NO-TOUCH") || word_is(words[0], "CAPA")) {
        reply_status(out, "OK");
    } else {
        reply_error(out, "ERR unknown subcommand; CLIENT takes ID, INFO, SETNAME, GETNAME or "
                         "SETINFO, and the sidecar sends no tracking or maintenance messages");
    }
}

void command_config(struct connection *connection, const struct bytes *words, size_t count) {
    static const char *const settings[][2] = {
        {"appendonly", "no"},         {"databases", "16"}, {"save", ""},
        {"replica-read-only", "yes"}, {"timeout", "0"},    {"slave-read-only", "yes"},
    };
    struct buffer *out = pipeline_output(connection);
    if (!word_is(words[0], "GET") || count < 2 || count > 64) {
        reply_error(out, "ERR only CONFIG GET works here: settings come from the config file");
        return;
    }
    bool wanted[COUNT_OF(settings)] = {0};
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        char pattern[64];
        for (size_t j = 1; j < count && !wanted[i]; j++)
            wanted[i] = word_to_text(words[j], pattern, sizeof pattern) &&
                        fnmatch(pattern, settings[i][0], FNM_CASEFOLD) == 0;
        total += wanted[i];
    }
    reply_map(out, connection->resp3, total);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        for (size_t j = 0; wanted[i] && j < 2; j++)
            resp_text(out, settings[i][j]);
}

/* StackExchange.Redis subscribes to hear of failovers, of which a sidecar has none. */
static void confirm_subscription(struct connection *connection, const char *verb,
                                 const struct bytes *channel, int64_t total) {
    struct buffer *out = pipeline_output(connection);
    resp_header(out, connection->resp3 ? '>' : '*', 3);
    resp_text(out, verb);
    channel ? resp_bytes(out, *channel) : reply_nil(out, connection->resp3);
    reply_integer(out, total);
}

void command_subscribe(struct connection *connection, const struct bytes *words, size_t count) {
    (void)count;
    static const char reason[] = "the sidecar has no Pub/Sub; use Redis";
    struct server *server = connection->worker->server;
    if (word_is(words[0], "__BOOKSLEEVE_MASTERCHANGED")) {
        confirm_subscription(connection, "subscribe", words, 1);
        return;
    }
    refusals_note(&server->refusals, server->log, bytes_of("SUBSCRIBE"), reason);
    reply_error(pipeline_output(connection), "ERR %s", reason);
}

void command_unsubscribe(struct connection *connection, const struct bytes *words, size_t count) {
    confirm_subscription(connection, "unsubscribe", count ? words : NULL, 0);
}
