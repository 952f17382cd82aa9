/* Opening a config's spaces and certificate, at the start and again at each SIGHUP. */
#ifndef TIERCE_SERVER_RELOAD_H
#define TIERCE_SERVER_RELOAD_H

#include "server/server.h"

/* Fills in the rest from `generation->config`. `old` may be NULL. */
int generation_open(struct generation *generation, struct backend *backend,
                    const struct generation *old);

/* All but the config. `kept` is as in catalog_free. */
void generation_free(struct generation *generation, const struct generation *kept);

/* Logs the outcome. */
void server_reload(struct server *server);

#endif
