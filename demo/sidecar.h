/* A `tierce serve` in front of the shop, and a client of it. A function that fails sets
 * tierce_error. */
#ifndef TIERCE_DEMO_SIDECAR_H
#define TIERCE_DEMO_SIDECAR_H

#include "lab/lab.h"

#define SIDECAR_SPACE "product"

enum { SIDECARS = 2, SIDECAR_MAX_LAG_SECONDS = 2 };

struct sidecar {
    char program[PATH_MAX], config[PATH_MAX];
    struct lab_port port, admin;
    pid_t pid;
    redisContext *client;
};

/* `folder` has shop.db. Stop them even if this fails. */
bool sidecars_start(struct sidecar *sidecars, const char *folder, const char *redis_url);
void sidecars_stop(struct sidecar *sidecars);

/* Runs `tierce status --all`, and prints what it says. */
bool sidecars_print_status(const struct sidecar *sidecars);

/* The next reply, for freeReplyObject. */
redisReply *sidecar_reply(const struct sidecar *sidecar);

#endif
