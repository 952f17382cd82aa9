#include "cli/client.h"

#include "base/clock.h"
#include "base/error.h"
#include "server/resp/reply.h"

enum { LEAST_PATIENCE_SECONDS = 30 };

/* A reply may take as long as the slowest load. */
static int patience_seconds(const struct config *config) {
    int64_t longest_ms = config->cache.redis_timeout_ms;
    for (size_t i = 0; i < config->origin_count; i++)
        longest_ms = max_i64(longest_ms, config->origins[i].options.load_timeout_ms);
    return LEAST_PATIENCE_SECONDS + (int)min_i64(longest_ms / 1000, INT32_MAX / 2);
}

int client_open(struct client *client, const struct config *config) {
    *client = (struct client){.stream.fd = -1, .reader = redisReaderCreate()};
    if (!client->reader)
        return tierce__out_of_memory();
    const struct address *address = NULL;
    for (size_t i = 0; i < config->listen.count && client->stream.fd < 0; i++) {
        address = &config->listen.items[i];
        client->stream.fd = address_connect(address, patience_seconds(config));
    }
    if (client->stream.fd < 0)
        return tierce__fail(TIERCE_ESYSTEM, "%s; is tierce serve running with this config?",
                            tierce_error());
    if (config->tls_cert && !address_is_unix(address) &&
        stream_connect_tls(&client->stream, config->tls_cert))
        return TIERCE_ESYSTEM;
    if (!config->password)
        return TIERCE_OK;
    client_send(client, (const char *[]){"AUTH", config->password, NULL}, NULL, 0);
    return client_expect(client, REDIS_REPLY_STATUS) ? TIERCE_OK : TIERCE_EINVAL;
}

void client_close(struct client *client) {
    stream_close(&client->stream);
    tierce__buffer_free(&client->out);
    freeReplyObject(client->reply);
    if (client->reader)
        redisReaderFree(client->reader);
}

void client_send(struct client *client, const char *const *head, const struct bytes *rest,
                 size_t count) {
    size_t head_count = 0;
    while (head[head_count])
        head_count++;
    resp_array(&client->out, head_count + count);
    for (size_t i = 0; i < head_count; i++)
        resp_text(&client->out, head[i]);
    for (size_t i = 0; i < count; i++)
        resp_bytes(&client->out, rest[i]);
}

static const redisReply *give_up(ssize_t outcome) {
    tierce__fail(TIERCE_ESYSTEM, outcome < STREAM_FAILED ? "the sidecar did not answer in time"
                                                         : "the sidecar closed the connection");
    return NULL;
}

static const redisReply *client_read(struct client *client) {
    freeReplyObject(client->reply);
    client->reply = NULL;
    if (client->out.failed) {
        tierce__out_of_memory();
        return NULL;
    }
    for (size_t sent = 0; sent < client->out.size;) {
        ssize_t size =
            stream_write(&client->stream, client->out.data + sent, client->out.size - sent);
        if (size < 0)
            return give_up(size);
        sent += (size_t)size;
    }
    client->out.size = 0;
    void *reply = NULL;
    while (redisReaderGetReply(client->reader, &reply) == REDIS_OK && !reply) {
        char bytes[16384];
        ssize_t size = stream_read(&client->stream, bytes, sizeof bytes);
        if (size <= 0)
            return give_up(size);
        redisReaderFeed(client->reader, bytes, (size_t)size);
    }
    if (!reply)
        tierce__fail(TIERCE_ESYSTEM, "that is not a sidecar: %s", client->reader->errstr);
    return client->reply = reply;
}

const redisReply *client_expect(struct client *client, int type) {
    const redisReply *reply = client_read(client);
    if (!reply || reply->type == type)
        return reply;
    tierce__fail(TIERCE_EINVAL, "%s",
                 reply->type == REDIS_REPLY_ERROR ? reply->str : "an unexpected reply");
    return NULL;
}
