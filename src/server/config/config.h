/* tierce.yaml, read and checked. An error names its line. */
#ifndef TIERCE_SERVER_CONFIG_H
#define TIERCE_SERVER_CONFIG_H

#include "server/address.h"
#include "server/config/document.h"
#include "server/log.h"
#include "tierce-sql.h"

#define CATCH_ALL_SPACE "*"

struct address_list {
    struct address *items;
    size_t count;
};

struct config_limits {
    int64_t connections;
    int64_t pipeline;      /* one connection's commands that await their replies */
    int64_t request_bytes; /* one request, or one MULTI */
    int64_t unread_bytes;  /* one connection's unread replies, and the requests behind them */
    int64_t buffers_bytes; /* what all connections hold */
};

struct config_admin {
    struct address_list listen; /* resolved; empty without an admin port */
    const char *token;          /* or NULL */
    struct address_list peers;  /* not resolved */
};

struct config_follow {
    const struct node *node;       /* NULL unless the origin is followed */
    const char *url, *publication; /* or NULL */
    int64_t max_wal_bytes;         /* or 0 */
};

struct config_origin {
    const struct node *node; /* its key is the name */
    const char *url;         /* NULL: only a guard, for spaces that clients load */
    const char *dataset;     /* or NULL */
    tierce_origin_options options;
    struct config_follow follow;
};

struct config_space {
    const struct node *node; /* its key is the name */
    const struct config_origin *origin;
    tierce_space_options options;
    tierce_sql_options sql; /* without a query, only `id` or `parts` may be set */
    const tierce_sql_change *changes;
    size_t change_count;
};

/* Whether this config's own feed has rules for it. */
static inline bool space_is_fed(const struct config_space *space) {
    return space->origin && space->origin->follow.node && (space->sql.query || space->changes);
}

struct config {
    struct document document; /* owns all that follows */
    const char *folder;
    struct address_list listen; /* resolved */
    const char *password;       /* or NULL */
    const char *tls_cert, *tls_key;
    int64_t threads;
    struct config_limits limits;
    struct config_admin admin;
    const char *state_dir;
    struct log log;
    tierce_options cache;
    struct config_origin *origins;
    size_t origin_count;
    struct config_space *spaces;
    size_t space_count;
};

int config_load(struct config **config, const char *path);
void config_free(struct config *config);

/* Puts a line before the current error: that of the key under `section` which the message begins
 * with, or else the section's own. */
int config_blame(const struct config *config, const struct node *section);

#endif
