/* A blocking connection to the sidecar that a config describes. */
#ifndef TIERCE_CLI_CLIENT_H
#define TIERCE_CLI_CLIENT_H

#include <hiredis/hiredis.h>

#include "base/buffer.h"
#include "server/config/config.h"
#include "server/stream.h"
#include "server/text.h"

struct client {
    struct stream stream;
    struct buffer out;
    redisReader *reader;
    redisReply *reply;
};

/* Close the client even if this fails. */
int client_open(struct client *client, const struct config *config);
void client_close(struct client *client);

/* Queues a command: the words of `head`, up to a NULL, and then `rest`. */
void client_send(struct client *client, const char *const *head, const struct bytes *rest,
                 size_t count);

/* Sends what is queued and gives the next reply, which lasts until the one after it. NULL, with
 * the cause in tierce_error, if the connection failed or the reply is of another type. */
const redisReply *client_expect(struct client *client, int type);

static inline struct bytes reply_word(const redisReply *reply) {
    return (struct bytes){reply->str, reply->len};
}

#endif
