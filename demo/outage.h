/* Two sidecars under traffic: a write reaches the other node, and Redis dies and returns. */
#ifndef TIERCE_DEMO_OUTAGE_H
#define TIERCE_DEMO_OUTAGE_H

#include "shop.h"

/* `folder` has the shop, as shop.db. With `stay` the traffic goes on until the process is ended.
 * A failure sets tierce_error. */
bool outage_show(const char *folder, sqlite3 *shop, const struct trace *trace, bool stay);

#endif
