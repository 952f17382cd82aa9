/* A `tierce serve` in front of the shop, and a client of it. A function that fails sets
 * tierce_error. */
#ifndef TIERCE_DEMO_SIDECAR_H
#define TIERCE_DEMO_SIDECAR_H

#include "lab/lab.h"

enum { SIDECARS = 2 };

struct sidecar {
    char program[PATH_MAX], config[PATH_MAX];
    struct lab_port port, admin;
    pid_t pid;
    redisContext *client;
};

/* `spaces` is the rest of their config. Stop them even if this fails. */
bool sidecars_start(struct sidecar *sidecars, const char *folder, const char *redis_url,
                    const char *spaces);
void sidecars_stop(struct sidecar *sidecars);

void sidecar_kill(struct sidecar *sidecar);
bool sidecar_start(struct sidecar *sidecar); /* again */

/* Runs a command of tierce with its config, and prints what it says. `option` may be NULL. */
bool sidecar_print(const struct sidecar *sidecar, const char *command, const char *option);

/* Waits until it has caught up with every commit. */
bool sidecar_sync(struct sidecar *sidecar);

/* The next reply, for freeReplyObject. */
redisReply *sidecar_reply(const struct sidecar *sidecar);

#endif
