/* The admin port's sockets, and its limits on connections and requests. One connection too many
 * ends the oldest, so that idle or slow clients cannot keep a health check out. */
#ifndef TIERCE_SERVER_ADMIN_GATE_H
#define TIERCE_SERVER_ADMIN_GATE_H

#include <event2/http.h>

#include "server/config/config.h"

struct gate;

/* Close the gate even if this fails, and after evhttp_free. */
int gate_open(struct gate **gate, struct event_base *base, struct evhttp *http,
              const struct config *config);
void gate_close(struct gate *gate);

#endif
