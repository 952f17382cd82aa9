/* Sidecars with different configs, as in a rolling deploy, keep one key under different names: in
 * its own space where that is configured, and in "*" where it is not. A write must reach them all.
 */
#ifndef TIERCE_SERVER_ALIASES_H
#define TIERCE_SERVER_ALIASES_H

#include "server/catalog.h"

/* Visits the whole keys under which other sidecars may hold this one. */
void aliases_visit(const struct catalog *catalog, const struct served_space *route, struct bytes id,
                   void (*visit)(struct bytes alias, void *user), void *user);

#endif
