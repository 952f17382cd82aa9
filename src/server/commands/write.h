/* What the commands that invalidate and store offer to others. */
#ifndef TIERCE_SERVER_WRITE_H
#define TIERCE_SERVER_WRITE_H

#include "server/commands/commands.h"

/* False if the invocation has failed. A key of a space with a query is invalidated all the same. */
bool key_read_writable(struct routed_key *key, struct invocation *invocation, struct bytes text);

/* Adds the task, and invalidates what other sidecars may call its key. */
void write_key(struct invocation *invocation, const struct action *action,
               const struct routed_key *key, struct bytes value, int64_t ttl_ms);

/* Runs a plain SET, with a lifetime of 0 if it has none. */
void store_one(struct connection *connection, struct bytes key, struct bytes value, int64_t ttl_ms);

#endif
