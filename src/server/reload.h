/* Opening a config's spaces and certificate, at the start and again at each reload. */
#ifndef TIERCE_SERVER_RELOAD_H
#define TIERCE_SERVER_RELOAD_H

#include "base/buffer.h"
#include "server/server.h"

/* Fills in the rest from `generation->config`. `old` may be NULL. */
int generation_open(struct generation *generation, struct backend *backend,
                    const struct generation *old);

/* All but the config. `kept` is as in catalog_free. */
void generation_free(struct generation *generation, const struct generation *kept);

/* Logs the outcome, and adds the same lines to `report`. False if it failed. */
bool server_reload(struct server *server, struct buffer *report);

#endif
